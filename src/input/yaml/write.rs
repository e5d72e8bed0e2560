//! YAML in kubectl's layout, with every string that YAML 1.1 could misread in quotes.

use serde_json::{Map, Value};

use super::scalar::resolve_plain;

/// A key of more bytes than this needs YAML's explicit form, `? key`.
const LONGEST_SIMPLE_KEY: usize = 1000;

pub(crate) fn to_yaml(value: &Value) -> String {
    let mut text = String::new();
    write(&mut text, value, 0);
    text
}

/// Writes `value` from the middle of the current line, and ends the line. Further lines start with `indent` spaces.
fn write(text: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => write_list(text, items, indent),
        Value::Object(map) if !map.is_empty() => write_map(text, map, indent),
        Value::String(string) if fits_literal_block(string) => write_literal_block(text, string, indent),
        Value::String(string) => text.extend([&quote_if_needed(string), "\n"]),
        other => *text += &format!("{other}\n"),
    }
}

fn write_list(text: &mut String, items: &[Value], indent: usize) {
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            write_spaces(text, indent);
        }
        text.push_str("- ");
        write(text, item, indent + 2);
    }
}

fn write_map(text: &mut String, map: &Map<String, Value>, indent: usize) {
    for (index, (key, value)) in map.iter().enumerate() {
        if index > 0 {
            write_spaces(text, indent);
        }
        write_key(text, key, indent);

        // kubectl does not indent a list below its key.
        let value_indent = if value.is_array() { indent } else { indent + 2 };
        if is_filled_collection(value) {
            text.push('\n');
            write_spaces(text, value_indent);
        } else {
            text.push(' ');
        }
        write(text, value, value_indent);
    }
}

fn write_key(text: &mut String, key: &str, indent: usize) {
    let key = quote_if_needed(key);
    if key.len() > LONGEST_SIMPLE_KEY {
        text.extend(["? ", &key, "\n"]);
        write_spaces(text, indent);
    } else {
        text.push_str(&key);
    }
    text.push(':');
}

fn write_literal_block(text: &mut String, string: &str, indent: usize) {
    text.push_str(if string.ends_with('\n') { "|\n" } else { "|-\n" });

    for line in string.lines() {
        if !line.is_empty() {
            write_spaces(text, indent.max(2));
        }
        text.extend([line, "\n"]);
    }
}

fn write_spaces(text: &mut String, count: usize) {
    text.extend(std::iter::repeat_n(' ', count));
}

fn is_filled_collection(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => false,
    }
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

fn fits_literal_block(string: &str) -> bool {
    string.contains('\n')
        && !string.starts_with([' ', '\n'])
        && !string.ends_with("\n\n")
        && string.split('\n').all(|line| !line.ends_with(' ') && !line.contains(needs_escape))
}

fn quote_if_needed(string: &str) -> String {
    if reads_as_another_type(string) || string.contains(needs_escape) {
        return double_quoted(string);
    }
    if has_yaml_syntax(string) {
        return format!("'{}'", string.replace('\'', "''"));
    }
    string.to_owned()
}

fn reads_as_another_type(string: &str) -> bool {
    // Other YAML 1.1 readers take these for a time, a date or a number in base 60.
    let looks_like_time = string.starts_with(|c: char| c.is_ascii_digit())
        && string.contains([':', '-'])
        && string.chars().all(|c| c.is_ascii_digit() || ":-.+_TZ ".contains(c));

    resolve_plain(string) != Ok(None) || looks_like_time || matches!(string, "<<" | "=")
}

fn has_yaml_syntax(string: &str) -> bool {
    string.starts_with(|c| " ,[]{}#&*!|>'\"%@`".contains(c))
        || ["- ", "? ", ": ", "---", "..."].iter().any(|start| format!("{string} ").starts_with(start))
        || string.ends_with([' ', ':'])
        || string.contains(": ")
        || string.contains(" #")
}

/// A JSON string, with the further escapes that YAML needs.
fn double_quoted(string: &str) -> String {
    let json = Value::from(string).to_string();
    let escape = |c| if needs_escape(c) { format!("\\u{:04X}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn has_the_layout_of_kubectl() {
        let value = json!({"a": [{"b": "yes", "c": [1]}, "x: y"], "d": {"e": {}, "f": "one\ntwo\n"}});
        assert_eq!(to_yaml(&value), "a:\n- b: \"yes\"\n  c:\n  - 1\n- 'x: y'\nd:\n  e: {}\n  f: |\n    one\n    two\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_string_reads_back_as_itself(text in "[-?:,\\[\\]{}#&*!|>'\"%@`<=~ \n\t\r.0178xeyn_\u{85}\u{FEFF}é]{0,6}") {
            let value = json!({&text: [&text, {"k": &text}]});
            let read = crate::input::yaml::documents(&to_yaml(&value)).unwrap();
            prop_assert_eq!(&read[0].value, &value);
        }
    }
}
