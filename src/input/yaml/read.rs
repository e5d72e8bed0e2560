//! YAML as kubectl reads it: YAML 1.1 scalars, merge keys, and the last of equal keys wins.
//!
//! Built on the parser's events, because no serde mapping gives exactly those rules.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Tag};

use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES, json_number, type_of};

/// How much aliases and anchors may copy, in [`Node::weight`].
const MAX_COPIED: usize = 4 * MAX_OBJECT_BYTES;
/// How much one text may hold, in [`Node::weight`].
const MAX_WEIGHT: usize = 64 << 20;
/// Roughly the memory of a value, beside its text.
const VALUE_WEIGHT: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub(crate) struct YamlError {
    pub line: usize,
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
        let (mut event, span) =
            item.map_err(|error| YamlError { line: error.marker().line(), message: error.info().to_string() })?;
        // The parser gives a block a final newline even where the text ends without one.
        if let Event::Scalar(block, ScalarStyle::Literal | ScalarStyle::Folded, ..) = &mut event
            && span.end.byte_offset() == Some(text.len())
            && !text.trim_end_matches(' ').ends_with('\n')
            && block.ends_with('\n')
        {
            block.to_mut().pop();
        }
        let line = span.start.line();
        reader.take(event, line).map_err(|message| YamlError { line, message })?;
    }
    Ok(reader.documents)
}

#[derive(Clone)]
struct Node {
    value: Value,
    line: usize,
    weight: usize,
    height: usize,
    is_merge_key: bool,
}

impl Node {
    fn new(value: Value, line: usize) -> Self {
        let own = match &value {
            Value::String(text) => text.len(),
            // The smallest node of a B-tree has room for eleven entries.
            Value::Object(_) => 8 * VALUE_WEIGHT,
            _ => 0,
        };
        Self { value, line, weight: VALUE_WEIGHT + own, height: 0, is_merge_key: false }
    }
}

/// A list or map that has not ended yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Node>,
}

#[derive(Default)]
struct Reader {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    copied: usize,
    weight: usize,
    value_lines: BTreeMap<String, usize>,
    documents: Vec<Document>,
}

impl Reader {
    fn take(&mut self, event: Event<'_>, line: usize) -> Result<(), String> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let mut node = self.counted(scalar(&text, style, tag.as_deref())?, line)?;
                node.is_merge_key = style == ScalarStyle::Plain && text == "<<";
                self.finish(node, anchor)
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or("an alias refers to the value that holds it")?;
                self.copied = copied(self.copied, node)?;
                self.finish(node.clone(), 0)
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

    fn counted(&mut self, value: Value, line: usize) -> Result<Node, String> {
        let node = Node::new(value, line);
        self.weight += node.weight;
        if self.weight > MAX_WEIGHT {
            return Err("the YAML holds more values than the limit allows".into());
        }
        Ok(node)
    }

    fn start(&mut self, empty: Value, anchor: usize, line: usize) -> Result<(), String> {
        self.check_depth(1)?;
        let node = Node { height: 1, ..self.counted(empty, line)? };
        self.open.push(Open { node, anchor, key: None });
        Ok(())
    }

    fn check_depth(&self, height: usize) -> Result<(), String> {
        if self.open.len() + height > MAX_DEPTH {
            return Err(format!("values nest deeper than the limit of {MAX_DEPTH}"));
        }
        Ok(())
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), String> {
        self.check_depth(node.height)?;
        if anchor != 0 {
            self.copied = copied(self.copied, &node)?;
            self.anchors.insert(anchor, node.clone());
        }
        let is_top_level = self.open.len() == 1;
        let Some(parent) = self.open.last_mut() else {
            let value_lines = std::mem::take(&mut self.value_lines);
            if !node.value.is_null() {
                self.documents.push(Document { value: node.value, line: node.line, value_lines });
            }
            return Ok(());
        };
        parent.node.weight += node.weight;
        parent.node.height = parent.node.height.max(node.height + 1);
        match (&mut parent.node.value, parent.key.take()) {
            (Value::Array(items), _) => items.push(node.value),
            (Value::Object(map), Some(key)) if key.is_merge_key => merge(map, node.value)?,
            (Value::Object(map), Some(key)) => {
                let key = key_text(key.value)?;
                if is_top_level {
                    self.value_lines.insert(key.clone(), node.line);
                }
                map.insert(key, node.value);
            }
            _ => parent.key = Some(node),
        }
        Ok(())
    }
}

fn copied(so_far: usize, node: &Node) -> Result<usize, String> {
    Some(so_far + node.weight)
        .filter(|total| *total <= MAX_COPIED)
        .ok_or_else(|| "YAML aliases expand to more than the limit allows".into())
}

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

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let is_resolved = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    if !is_resolved {
        return Ok(text.into());
    }
    Ok(plain_scalar(text)?.unwrap_or_else(|| text.into()))
}

/// What an unquoted scalar means, unless it is a string.
pub(super) fn plain_scalar(text: &str) -> Result<Option<Value>, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(false.into()),
        _ if matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") => {
            return Err(format!("{text} cannot be written as JSON"));
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => number(&text.replace('_', "")),
        _ => None,
    })
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if !digits.starts_with('+')
        && let Ok(magnitude) = u64::from_str_radix(digits, radix)
    {
        if !text.starts_with('-') {
            return Some(magnitude.into());
        }
        if let Ok(negative) = i64::try_from(-i128::from(magnitude)) {
            return Some(negative.into());
        }
    }
    json_number(text.parse().ok()?)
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
    fn alias_bombs_and_deep_nesting_are_refused() {
        let mut bomb = "a0: &a0 [x, x, x, x]\n".to_owned();
        for n in 1..40 {
            bomb += &format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1);
        }
        assert!(read(&bomb).unwrap_err().contains("aliases expand"));
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(read(&nested(MAX_DEPTH)).is_ok());
        assert!(read(&nested(MAX_DEPTH + 1)).unwrap_err().contains("limit of 128"));
        assert!(read("&a [*a]").unwrap_err().contains("holds it"));
    }
}
