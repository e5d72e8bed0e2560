//! What a scalar means under the rules of YAML 1.1, which kubectl follows.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

use crate::input::json_number;

/// The value of a scalar. A tag decides whether it is a string; without a tag, quotes do.
pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let standard_type = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    if standard_type.as_deref() == Some("binary") {
        return decode_binary(text);
    }

    let is_string = match tag {
        Some(tag) => !matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style != ScalarStyle::Plain,
    };
    if is_string {
        return Ok(text.into());
    }

    Ok(resolve_plain(text)?.unwrap_or_else(|| text.into()))
}

/// The text that the base64 of a `!!binary` scalar stands for.
fn decode_binary(base64: &str) -> Result<Value, String> {
    let joined: String = base64.split_ascii_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(joined).map_err(|_| "a !!binary value is not base64")?;
    let text = String::from_utf8(bytes).map_err(|_| "a !!binary value is not UTF-8, so JSON cannot hold it")?;
    Ok(text.into())
}

/// The value of an unquoted scalar, or `None` if it is a string.
pub(super) fn resolve_plain(text: &str) -> Result<Option<Value>, String> {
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
    integer(text).or_else(|| json_number(text.parse().ok()?))
}

/// Reads an integer that fits 64 bits. A leading zero makes it octal.
fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };

    // `from_str_radix` would accept a second sign.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;

    if text.starts_with('-') {
        let negative = i64::try_from(-i128::from(magnitude)).ok()?;
        return Some(negative.into());
    }
    Some(magnitude.into())
}
