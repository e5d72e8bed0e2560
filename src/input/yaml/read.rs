//! YAML as kubectl reads it: YAML 1.1 scalars, merge keys, and the last of equal keys wins.
//!
//! The reader works on the parser's events, because no serde mapping gives exactly those rules.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::scalar;
use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES, type_of};

/// How much aliases and anchors may copy, in [`Node::weight`].
const MAX_COPIED: usize = 4 * MAX_OBJECT_BYTES;
/// How much one text may hold, in [`Node::weight`].
pub(super) const MAX_WEIGHT: usize = 64 << 20;
/// Roughly the bytes of memory that a value takes, without its text.
pub(super) const VALUE_WEIGHT: usize = 32;
/// What a map takes beyond that. The smallest node of a B-tree has room for eleven entries.
pub(super) const MAP_WEIGHT: usize = 8 * VALUE_WEIGHT;
/// The anchor id that the parser gives to a value without an anchor.
const NO_ANCHOR: usize = 0;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub(crate) struct YamlError {
    pub line: usize,
    /// The number of the document, counted from 1 among those that are not empty.
    pub document: usize,
    pub message: String,
}

pub(crate) struct Document {
    pub value: Value,
    pub line: usize,
    /// The line on which the value of each top-level key starts.
    pub value_lines: BTreeMap<String, usize>,
}

/// Every document of `text` that is not empty.
pub(crate) fn documents(text: &str) -> Result<Vec<Document>, YamlError> {
    let mut reader = Reader::default();
    for item in Parser::new_from_str(text) {
        let (mut event, span) = item.map_err(|error| reader.error(error.marker().line(), error.info().to_string()))?;

        let ends_the_text = span.end.byte_offset() == Some(text.len());
        if ends_the_text {
            drop_invented_newline(&mut event, text);
        }

        let line = span.start.line();
        reader.on_event(event, line).map_err(|message| reader.error(line, message))?;
    }
    Ok(reader.documents)
}

/// The parser ends a block scalar with a newline even where the text ends without one. kubectl does not.
fn drop_invented_newline(last_event: &mut Event<'_>, text: &str) {
    let Event::Scalar(block, ScalarStyle::Literal | ScalarStyle::Folded, ..) = last_event else { return };

    let text_ends_in_newline = text.trim_end_matches(' ').ends_with('\n');
    if block.ends_with('\n') && !text_ends_in_newline {
        block.to_mut().pop();
    }
}

/// A value, with what the limits need to know about it.
#[derive(Clone)]
struct Node {
    value: Value,
    line: usize,
    /// Roughly the bytes of memory that the value takes, with everything in it.
    weight: usize,
    /// How many lists and maps nest in the value, itself included. A scalar has 0.
    height: usize,
    is_merge_key: bool,
}

impl Node {
    fn new(value: Value, line: usize) -> Self {
        Self { weight: weight_of(&value), value, line, height: 0, is_merge_key: false }
    }
}

/// Roughly the bytes of memory that a value takes, with everything in it.
pub(super) fn weight_of(value: &Value) -> usize {
    let weight_of_entry = |(key, value): (&String, &Value)| VALUE_WEIGHT + key.len() + weight_of(value);
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight_of).sum(),
        Value::Object(map) => MAP_WEIGHT + map.iter().map(weight_of_entry).sum::<usize>(),
        _ => 0,
    };
    VALUE_WEIGHT + content
}

/// A list or map that has not ended yet.
struct OpenCollection {
    node: Node,
    anchor: usize,
    /// In a map, the key whose value comes next.
    pending_key: Option<Node>,
}

/// Builds documents from the parser's events.
#[derive(Default)]
struct Reader {
    /// The collections around the current event, outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Node>,
    /// The weight that anchors and aliases have copied.
    copied: usize,
    /// The weight of the values that the text spells out.
    weight: usize,
    /// The [`Document::value_lines`] of the current document.
    value_lines: BTreeMap<String, usize>,
    documents: Vec<Document>,
}

impl Reader {
    fn error(&self, line: usize, message: String) -> YamlError {
        YamlError { line, document: self.documents.len() + 1, message }
    }

    fn on_event(&mut self, event: Event<'_>, line: usize) -> Result<(), String> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let value = scalar::resolve(&text, style, tag.as_deref())?;
                let mut node = self.new_node(value, line)?;
                node.is_merge_key = style == ScalarStyle::Plain && text == "<<";
                self.finish(node, anchor)
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or("an alias refers to the value that holds it")?;
                let copy = copy_within_limit(node, &mut self.copied)?;
                self.finish(copy, NO_ANCHOR)
            }
            Event::UnresolvedAlias(name) => Err(format!("unknown anchor {name:?}")),
            Event::SequenceStart(_, anchor, _) => self.start(Value::Array(Vec::new()), anchor, line),
            Event::MappingStart(_, anchor, _) => self.start(Value::Object(Map::new()), anchor, line),
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(open) => self.finish(open.node, open.anchor),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Makes a node, and counts its weight against [`MAX_WEIGHT`].
    fn new_node(&mut self, value: Value, line: usize) -> Result<Node, String> {
        let node = Node::new(value, line);

        self.weight += node.weight;
        if self.weight > MAX_WEIGHT {
            return Err("the YAML holds more values than the limit allows".into());
        }
        Ok(node)
    }

    fn start(&mut self, empty: Value, anchor: usize, line: usize) -> Result<(), String> {
        self.check_depth(1)?;

        let node = Node { height: 1, ..self.new_node(empty, line)? };
        self.open.push(OpenCollection { node, anchor, pending_key: None });
        Ok(())
    }

    fn check_depth(&self, height: usize) -> Result<(), String> {
        if self.open.len() + height > MAX_DEPTH {
            return Err(format!("values nest deeper than the limit of {MAX_DEPTH}"));
        }
        Ok(())
    }

    /// Puts a complete value into the collection around it, or makes it a document if there is none.
    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), String> {
        self.check_depth(node.height)?;

        if anchor != NO_ANCHOR {
            let copy = copy_within_limit(&node, &mut self.copied)?;
            self.anchors.insert(anchor, copy);
        }

        let is_top_level = self.open.len() == 1;
        let Some(parent) = self.open.last_mut() else {
            self.finish_document(node);
            return Ok(());
        };
        parent.node.weight += node.weight;
        parent.node.height = parent.node.height.max(node.height + 1);

        let key = parent.pending_key.take();
        match (&mut parent.node.value, key) {
            (Value::Array(items), _) => items.push(node.value),
            (Value::Object(map), Some(key)) if key.is_merge_key => merge(map, node.value)?,
            (Value::Object(map), Some(key)) => {
                let key = key_text(key.value)?;
                if is_top_level {
                    self.value_lines.insert(key.clone(), node.line);
                }
                map.insert(key, node.value);
            }
            _ => parent.pending_key = Some(node),
        }
        Ok(())
    }

    fn finish_document(&mut self, root: Node) {
        let value_lines = std::mem::take(&mut self.value_lines);
        if !root.value.is_null() {
            self.documents.push(Document { value: root.value, line: root.line, value_lines });
        }
    }
}

/// Copies `node` and adds its weight to `copied`, unless that passes [`MAX_COPIED`].
fn copy_within_limit(node: &Node, copied: &mut usize) -> Result<Node, String> {
    *copied += node.weight;
    if *copied > MAX_COPIED {
        return Err("YAML aliases expand to more than the limit allows".into());
    }
    Ok(node.clone())
}

/// Adds the entries that a merge key (`<<`) names.
fn merge(into: &mut Map<String, Value>, from: Value) -> Result<(), String> {
    match from {
        Value::Object(entries) => into.extend(entries),
        // Of several merged maps, the first wins.
        Value::Array(maps) if maps.iter().all(Value::is_object) => {
            maps.into_iter().rev().try_for_each(|map| merge(into, map))?;
        }
        _ => return Err("`<<` needs a map or a list of maps".into()),
    }
    Ok(())
}

fn key_text(key: Value) -> Result<String, String> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err(format!("a key must be a string, not {}", type_of(&key))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Vec<Value>, String> {
        let documents = documents(text).map_err(|error| error.to_string())?;
        Ok(documents.into_iter().map(|document| document.value).collect())
    }

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let text = "[yes, 'yes', Off, 0644, 089, 0x1F, 1_000, -0, 1.0, .5, 12:30:45, 2031-04-05, !!str 1, +inf, ~]";
        let expected =
            json!([true, "yes", false, 420, 89, 31, 1000, 0, 1, 0.5, "12:30:45", "2031-04-05", "1", "+inf", null]);
        assert_eq!(read(text).unwrap(), [expected]);
    }

    #[test]
    fn a_binary_scalar_is_decoded() {
        assert_eq!(read("- !!binary |\n  aGVs\n  bG8=\n").unwrap(), [json!(["hello"])]);
        assert!(read("!!binary /w==").unwrap_err().contains("not UTF-8"));
    }

    #[test]
    fn merges_and_repeated_keys_resolve_in_order() {
        let text = "---\n---\na: &a {x: 1, z: 1}\nb: {<<: *a, x: 2, 3: c}\nk: 1\nk: 2\n---\n";
        assert_eq!(read(text).unwrap(), [json!({"a": {"x": 1, "z": 1}, "b": {"x": 2, "z": 1, "3": "c"}, "k": 2})]);
    }

    #[test]
    fn a_block_ends_in_a_newline_only_if_its_text_does() {
        for (text, value) in
            [("a: |\n  é", "é"), ("a: |\n  é\n", "é\n"), ("a: |\n  é\n# c", "é\n"), ("a: |-\n  é", "é")]
        {
            assert_eq!(read(text).unwrap(), [json!({"a": value})], "{text:?}");
        }
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut bomb = "a0: &a0 [x, x, x, x]\n".to_owned();
        for n in 1..40 {
            bomb += &format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1);
        }
        assert!(read(&bomb).unwrap_err().contains("aliases expand"));
    }

    #[test]
    fn nesting_beyond_the_limit_is_refused() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(read(&nested(MAX_DEPTH)).is_ok());
        assert!(read(&nested(MAX_DEPTH + 1)).unwrap_err().contains("limit of 128"));
    }

    #[test]
    fn an_alias_inside_its_own_anchor_is_refused() {
        assert!(read("&a [*a]").unwrap_err().contains("holds it"));
    }
}
