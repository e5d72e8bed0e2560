//! YAML in kubectl's layout, with every string that YAML 1.1 could misread in quotes.

use serde_json::Value;

use super::read::plain_scalar;

/// Longer keys need YAML's explicit form.
const LONGEST_SIMPLE_KEY: usize = 1000;

pub(crate) fn to_yaml(value: &Value) -> String {
    let mut text = String::new();
    write(&mut text, value, 0);
    text
}

/// Goes on from the middle of a line. Further lines get `indent`.
fn write(text: &mut String, value: &Value, indent: usize) {
    let margin =
        |text: &mut String, line: usize| text.extend(std::iter::repeat_n(' ', if line == 0 { 0 } else { indent }));
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (line, item) in items.iter().enumerate() {
                margin(text, line);
                text.push_str("- ");
                write(text, item, indent + 2);
            }
        }
        Value::Object(map) if !map.is_empty() => {
            for (line, (key, entry)) in map.iter().enumerate() {
                margin(text, line);
                match quoted(key) {
                    key if key.len() > LONGEST_SIMPLE_KEY => *text += &format!("? {key}\n{:indent$}:", ""),
                    key => text.extend([&key, ":"]),
                }
                let inner = if entry.is_array() { indent } else { indent + 2 };
                let is_block = entry.as_array().is_some_and(|it| !it.is_empty())
                    || entry.as_object().is_some_and(|it| !it.is_empty());
                *text += &if is_block { format!("\n{:inner$}", "") } else { " ".into() };
                write(text, entry, inner);
            }
        }
        Value::String(string) if fits_literal_block(string) => {
            text.push_str(if string.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in string.lines() {
                *text += &format!("{:width$}{line}\n", "", width = if line.is_empty() { 0 } else { indent.max(2) });
            }
        }
        Value::String(string) => text.extend([&quoted(string), "\n"]),
        other => *text += &format!("{other}\n"),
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

fn quoted(string: &str) -> String {
    // Other YAML 1.1 readers take these for a time, a date or a number in base 60.
    let looks_like_time = string.starts_with(|c: char| c.is_ascii_digit())
        && string.contains([':', '-'])
        && string.chars().all(|c| c.is_ascii_digit() || ":-.+_TZ ".contains(c));
    if plain_scalar(string) != Ok(None)
        || looks_like_time
        || matches!(string, "<<" | "=")
        || string.contains(needs_escape)
    {
        let json = Value::from(string).to_string();
        return json
            .chars()
            .map(|c| if needs_escape(c) { format!("\\u{:04X}", u32::from(c)) } else { c.into() })
            .collect();
    }
    let has_syntax = string.starts_with(|c| " ,[]{}#&*!|>'\"%@`".contains(c))
        || ["- ", "? ", ": ", "---", "..."].iter().any(|start| format!("{string} ").starts_with(start))
        || string.ends_with([' ', ':'])
        || string.contains(": ")
        || string.contains(" #");
    if has_syntax { format!("'{}'", string.replace('\'', "''")) } else { string.to_owned() }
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
