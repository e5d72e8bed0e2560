//! From the lines of a watch to facts for the state.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::decode::Decoder;
use crate::{
    api::{Call, Failure},
    state::Fact,
};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Why a watch cannot be read any further.
pub(super) enum Fault<'a> {
    /// The server sent an `ERROR` event with this Status.
    Reported {
        status: &'a str,
    },
    Unreadable(serde_json::Error),
}

impl From<serde_json::Error> for Fault<'_> {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl Fault<'_> {
    pub fn into_failure(self, call: &Call) -> Failure {
        match self {
            Self::Reported { status } => Failure::from_status(call, code_of(status).unwrap_or(500), status.as_bytes()),
            Self::Unreadable(error) => Failure::unreadable_because(call, error),
        }
    }
}

fn code_of(status: &str) -> Option<u16> {
    let status: Value = serde_json::from_str(status).ok()?;
    status["code"].as_u64()?.try_into().ok()
}

/// Adds the facts in `lines`, which are whole events, to `facts`. Those before a fault stay there.
pub(super) fn decode<'a>(lines: &'a [u8], decoder: &mut Decoder, facts: &mut Vec<Fact>) -> Result<(), Fault<'a>> {
    let mut rest = lines;
    while let Some((r#type, json, after)) = leading_event(rest) {
        decode_one(r#type, json, decoder, facts)?;
        rest = after;
    }

    for event in serde_json::Deserializer::from_slice(rest).into_iter::<Event<'a>>() {
        let event = event?;
        decode_one(&event.r#type, event.object.get(), decoder, facts)?;
    }
    Ok(())
}

/// Cuts the type and the object out of a line in the form that API servers write, which saves one pass over the object.
fn leading_event(lines: &[u8]) -> Option<(&str, &str, &[u8])> {
    let (line, after) = lines.split_at(memchr::memchr(b'\n', lines)? + 1);
    let fields = str::from_utf8(line).ok()?.strip_prefix(r#"{"type":""#)?.strip_suffix("}\n")?;
    let (r#type, rest) = fields.split_once('"')?;
    let json = rest.strip_prefix(r#","object":"#).filter(|json| json.ends_with('}'))?;
    Some((r#type, json, after))
}

fn decode_one<'a>(r#type: &str, json: &'a str, decoder: &mut Decoder, facts: &mut Vec<Fact>) -> Result<(), Fault<'a>> {
    match r#type {
        "ERROR" => return Err(Fault::Reported { status: json }),
        "BOOKMARK" => decoder.bookmark(json)?,
        "DELETED" => facts.push(Fact::Deleted(decoder.object(json)?)),
        _ => facts.push(Fact::Seen(decoder.object(json)?)),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Resource;

    const ADDED: &str = r#"{"type":"ADDED","object":{"metadata":{"name":"a","resourceVersion":"7"}}}"#;
    const BOOKMARK: &str =
        r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"},"spec":{"containers":null}}}"#;
    const EXPIRED: &str = r#"{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}"#;

    struct Decoded {
        facts: Vec<Fact>,
        version: String,
        failure: Option<Failure>,
    }

    fn decoded(events: &[&str]) -> Decoded {
        let lines = events.join("\n");
        let mut decoder = Decoder::new(Resource::pods(), Default::default());
        let mut facts = Vec::new();

        let fault = decode(lines.as_bytes(), &mut decoder, &mut facts).err();
        let failure = fault.map(|fault| fault.into_failure(&Call::get("/".into())));
        Decoded { facts, version: decoder.version, failure }
    }

    #[test]
    fn a_bookmark_advances_the_version_and_is_no_fact() {
        let decoded = decoded(&[ADDED, BOOKMARK]);
        assert_eq!(decoded.version, "9");
        assert_eq!(decoded.facts.len(), 1);
    }

    #[test]
    fn an_event_in_another_layout_is_read_too() {
        let swapped = r#"{"object": {"metadata": {"name": "b", "resourceVersion": "8"}}, "type": "DELETED"}"#;
        let decoded = decoded(&[ADDED, swapped, ADDED, ""]);
        assert!(matches!(decoded.facts[..], [Fact::Seen(_), Fact::Deleted(_), Fact::Seen(_)]));
    }

    #[test]
    fn an_error_event_fails_with_its_own_code() {
        assert!(decoded(&[EXPIRED]).failure.unwrap().is(410));
    }

    #[test]
    fn facts_before_an_unreadable_event_are_kept() {
        let decoded = decoded(&[ADDED, "<html>", BOOKMARK]);
        assert!(decoded.failure.is_some());
        assert!(matches!(decoded.facts[..], [Fact::Seen(_)]));
        assert_eq!(decoded.version, "7");
    }
}
