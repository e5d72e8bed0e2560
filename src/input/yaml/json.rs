//! JSON values that follow each other with nothing between them, as `jq` prints them. That is not YAML.

use serde_json::{Deserializer, Value, value::RawValue};

use super::read::{self, Document, MAP_WEIGHT, MAX_WEIGHT, VALUE_WEIGHT, YamlError};
use crate::input::json_number;

/// Every document of `text` that is not empty. Like kubectl, this reads JSON for as long as it can, and then YAML.
pub(super) fn documents_of_json_or_yaml(text: &str) -> Result<Vec<Document>, YamlError> {
    if !text.trim_start().starts_with('{') {
        return read::documents(text);
    }

    let mut stream = Stream { rest: text, line: 1, weight: 0, documents: Vec::new() };
    while let Some(json) = stream.next_value()? {
        stream.add(json)?;
    }
    stream.finish_as_yaml()
}

struct Stream<'a> {
    rest: &'a str,
    /// The line on which `rest` starts.
    line: usize,
    weight: usize,
    documents: Vec<Document>,
}

impl<'a> Stream<'a> {
    /// The text of the JSON value that comes next. `None` means that the rest is YAML, or empty.
    fn next_value(&mut self) -> Result<Option<&'a str>, YamlError> {
        let value_start = self.rest.trim_start_matches([' ', '\t', '\n']);
        let error = match Deserializer::from_str(value_start).into_iter::<&RawValue>().next() {
            None => return Ok(None),
            Some(Err(error)) => error,
            Some(Ok(json)) => {
                self.advance(self.rest.len() - value_start.len());
                return Ok(Some(json.get()));
            }
        };

        // Where a text is neither, the complaint of the format that it resembles is the clearer one.
        let resembles_json = value_start.strip_prefix('{').is_some_and(|inside| inside.trim_start().starts_with('"'));
        if resembles_json && read::documents(self.rest).is_err() {
            self.advance(self.rest.len() - value_start.len());
            return Err(self.unreadable(&error));
        }
        Ok(None)
    }

    /// Reads `json`, which is the start of the rest.
    fn add(&mut self, json: &str) -> Result<(), YamlError> {
        self.weight += weight_of_json(json);
        if self.weight > MAX_WEIGHT {
            return Err(self.error(self.line, "the JSON holds more values than the limit allows"));
        }

        let mut value: Value = serde_json::from_str(json).map_err(|error| self.unreadable(&error))?;
        make_whole_numbers_integers(&mut value);
        if !value.is_null() {
            self.documents.push(Document { value, line: self.line, value_lines: Default::default() });
        }

        self.advance(json.len());
        Ok(())
    }

    fn finish_as_yaml(mut self) -> Result<Vec<Document>, YamlError> {
        let lines_before = self.line - 1;
        let documents = read::documents(self.rest).map_err(|error| YamlError {
            line: lines_before + error.line,
            document: self.documents.len() + error.document,
            message: error.message,
        })?;

        let in_whole_text = |document: Document| Document { line: lines_before + document.line, ..document };
        self.documents.extend(documents.into_iter().map(in_whole_text));
        Ok(self.documents)
    }

    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += passed.matches('\n').count();
        self.rest = rest;
    }

    /// Words an error in the value at the start of the rest.
    fn unreadable(&self, error: &serde_json::Error) -> YamlError {
        // The error's own position counts from the start of the value.
        let text = error.to_string();
        let message = text.rsplit_once(" at line ").map_or(&*text, |(message, _position)| message);
        self.error(self.line + error.line().saturating_sub(1), message)
    }

    fn error(&self, line: usize, message: &str) -> YamlError {
        YamlError { line, document: self.documents.len() + 1, message: message.to_owned() }
    }
}

/// Roughly the bytes of memory that valid JSON would take once it is read.
fn weight_of_json(json: &str) -> usize {
    let mut weight = VALUE_WEIGHT + json.len();
    let mut is_in_string = false;

    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'{' => weight += MAP_WEIGHT,
            b'[' | b',' | b':' => weight += VALUE_WEIGHT,
            _ => {}
        }
    }
    weight
}

fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(map) => map.values_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) if number.is_f64() => *value = number.as_f64().and_then(json_number).unwrap_or_default(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Vec<Value> {
        documents_of_json_or_yaml(text).unwrap().into_iter().map(|document| document.value).collect()
    }

    fn refusal(text: &str) -> YamlError {
        documents_of_json_or_yaml(text).err().unwrap()
    }

    #[test]
    fn json_and_yaml_may_be_mixed() {
        let texts = [
            r#"{"a":1}{"b":2}"#,
            "\t{\"a\":\t1}\nnull\n{\"b\": 2}\n\n",
            "{\"a\": 1}\n---\n{\"b\": 2}",
            "{\"a\": 1} # one\n---\nb: 2",
            "{a: 1}\n---\n{\"b\": 2,}",
        ];
        for text in texts {
            assert_eq!(read(text), [json!({"a": 1}), json!({"b": 2})], "{text}");
        }
    }

    #[test]
    fn escapes_and_numbers_mean_what_they_mean_to_kubectl() {
        assert_eq!(read(r#"{"a": ["\ud83d\ude00\/", 3.0, 1e3, 0.5]}"#), [json!({"a": ["😀/", 3, 1000, 0.5]})]);
    }

    #[test]
    fn each_document_knows_its_line() {
        let documents = documents_of_json_or_yaml("\n{\n}\n\n{} {}\n---\na: 1").unwrap();
        assert_eq!(documents.iter().map(|document| document.line).collect::<Vec<_>>(), [2, 5, 5, 7]);
    }

    #[test]
    fn an_error_has_its_line_and_document_in_the_whole_text() {
        for text in ["{}\n{}\n{\"a\":\n]", "{}\n{}\n---\na: b: c"] {
            let error = refusal(text);
            assert_eq!([error.line, error.document], [4, 3], "{error}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        let text = format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(refusal(&text).message, "recursion limit exceeded");
    }

    #[test]
    fn only_values_outside_strings_count_towards_the_limit() {
        let maps = "{},".repeat(MAX_WEIGHT / MAP_WEIGHT);
        assert!(refusal(&format!("{{\"a\": [{maps} 1]}}")).message.contains("limit"));
        assert_eq!(read(&format!(r#"{{"a": "\"{maps}"}}"#)).len(), 1);
    }
}
