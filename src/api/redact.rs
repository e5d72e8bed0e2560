//! Keeps a Secret's content out of errors, since those reach terminals, CI logs and reports.
//!
//! When kube-apiserver cannot decode a patched Secret, its refusal quotes the whole object. A webhook may quote anything.

use serde_json::Value;

/// What to show in place of the server's message for a refused write to a Secret.
///
/// `None` means that the message is of a kind that quotes no content, such as one about RBAC, a quota or a name.
pub(super) fn secret_refusal(code: u16, message: &str, status: &Value) -> Option<String> {
    let is_from_admission = message.contains("denied");
    let is_about_request_alone = matches!(code, 401 | 403 | 404 | 409 | 429);
    if is_about_request_alone && !is_from_admission {
        return None;
    }

    let mut shown = "the server's message is left out, since it may quote the Secret".to_owned();
    if is_from_admission {
        shown += "; an admission webhook or policy denied the request";
    } else if message.contains("base64") {
        shown += "; a value under data is not base64";
    } else if let Some(fields) = faulty_fields(status) {
        shown += &format!("; it finds fault with {fields}");
    }
    Some(shown)
}

/// The paths that validation names, such as `metadata.name, data[tls.crt]`.
fn faulty_fields(status: &Value) -> Option<String> {
    let causes = status["details"]["causes"].as_array()?;
    let fields: Vec<&str> = causes.iter().filter_map(|cause| cause["field"].as_str()).collect();
    (!fields.is_empty()).then(|| fields.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_that_may_quote_the_secret_is_left_out() {
        let cases = [
            (400, "cannot decode hunter2"),
            (422, r#"Invalid value: "{\"data\":{\"p\":\"hunter2\"}}": illegal base64 data"#),
            (403, r#"admission webhook "a" denied the request: hunter2 is too short"#),
            (500, "hunter2"),
        ];
        for (code, message) in cases {
            let shown = secret_refusal(code, message, &Value::Null);
            assert!(shown.is_some_and(|shown| !shown.contains("hunter2")), "{code} {message}");
        }
    }

    #[test]
    fn the_fields_at_fault_are_named() {
        let status = json!({"details": {"causes": [{"field": "data[tls.crt]", "message": "hunter2"}]}});

        let shown = secret_refusal(422, "invalid", &status).unwrap();
        assert!(shown.ends_with("; it finds fault with data[tls.crt]"), "{shown}");
    }

    #[test]
    fn a_message_about_rights_or_names_is_kept() {
        assert_eq!(secret_refusal(403, "exceeded quota: q", &Value::Null), None);
        assert_eq!(secret_refusal(409, r#"secrets "a" already exists"#, &Value::Null), None);
    }
}
