//! Whether a successful answer is the one that was asked for. A proxy's log-in page has the status 200 too.

use std::borrow::Cow;

use serde::Deserialize;

use super::{call::Call, failure::Failure};
use crate::input::excerpt;

/// The fields that tell which object an answer is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    metadata: Identity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
}

/// Checks that `body` answers `call`. Returns the object's `resourceVersion`, or 0 if the answer has none.
pub(super) fn check(call: &Call, body: &[u8]) -> Result<u64, Failure> {
    let Some(name) = call.name_in_answer() else { return Ok(0) };
    let Head { kind, metadata } = serde_json::from_slice(body).unwrap_or_default();

    let is_stored = !metadata.uid.is_empty() || !metadata.resource_version.is_empty();
    if metadata.name == name && is_stored {
        return Ok(metadata.resource_version.parse().unwrap_or_default());
    }

    // The server answers the delete of most kinds with a Status, and not with the object.
    if kind == "Status" && call.is_delete() && is_success(body) {
        return Ok(0);
    }

    Err(Failure::unreadable(call, format!("the answer is {}, and not the object", describe(body))))
}

fn is_success(status: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(status).is_ok_and(|status| status["status"] == "Success")
}

/// Words a wrong answer for a message.
fn describe(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);

    // JSON may be another object, such as a Secret, so it is never quoted.
    if text.trim_start().starts_with('{') {
        return "other JSON".into();
    }
    format!("{:?}", excerpt(text.trim(), 60))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Key, Resource};

    const OBJECT: &str = r#"{"kind":"Pod","metadata":{"name":"a","uid":"u","resourceVersion":"7"},"status":{}}"#;
    const SUCCESS: &str = r#"{"kind":"Status","metadata":{},"status":"Success"}"#;

    fn version(call: &Call, body: &str) -> Option<u64> {
        check(call, body.as_bytes()).ok()
    }

    #[test]
    fn only_the_stored_object_answers_a_create() {
        let create = Call::create(&Resource::pods(), &Key::new("ns", "a"), "{}");
        assert_eq!(version(&create, OBJECT), Some(7));

        let other = OBJECT.replace(r#""a""#, r#""b""#);
        let echo = r#"{"kind":"Pod","metadata":{"name":"a"}}"#;
        for wrong in ["<html>log in</html>", "", "{}", "[]", SUCCESS, echo, &other, &OBJECT[..50]] {
            assert_eq!(version(&create, wrong), None, "{wrong}");
        }
    }

    #[test]
    fn the_object_or_a_status_of_success_answers_a_delete() {
        let delete = Call::delete(&Resource::pods(), &Key::new("ns", "a"), "u", false);
        assert_eq!(version(&delete, OBJECT), Some(7));
        assert_eq!(version(&delete, SUCCESS), Some(0));

        for wrong in ["ok", "{}", &SUCCESS.replace("Success", "Failure")] {
            assert_eq!(version(&delete, wrong), None, "{wrong}");
        }
    }

    #[test]
    fn anything_answers_a_dry_run() {
        let dry_run = Call::create(&Resource::pods(), &Key::new("ns", "b"), "{}").dry_run();
        assert_eq!(version(&dry_run, OBJECT), Some(0));
    }

    #[test]
    fn a_wrong_answer_is_quoted_unless_it_is_json() {
        assert_eq!(describe(b" <html>log in</html>\n"), r#""<html>log in</html>""#);
        assert_eq!(describe(br#" {"data": {"password": "hunter2"}}"#), "other JSON");
    }
}
