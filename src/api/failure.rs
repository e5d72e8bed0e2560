//! Why an attempt failed, and whether a retry is worth it.

use std::{error::Error as StdError, fmt, sync::Arc, time::Duration};

use http::{HeaderMap, StatusCode, header};
use tower::BoxError;

use super::{call::Call, redact, tls};
use crate::{
    error::Error,
    input::{duration, excerpt},
};

/// A 500 whose message has one of these parts would be the same on any retry.
const LASTING_FAULTS: [&str; 17] = [
    // Storage cannot take the object.
    "too large",
    "larger than max",
    "resourceVersion should not be set",
    "strconv.ParseUint",
    // A custom resource lacks the field that its scale subresource names.
    "does not exist",
    // A patch does not fit the object's type.
    "failed to create typed patch object",
    "does not contain declared merge key",
    "unable to find api field",
    "unknown patch type",
    // Admission has judged the object.
    "denied the request",
    "insufficient quota to match these scopes",
    // A webhook has answered with a patch that does not fit the object.
    "attempted to modify the object",
    "operation does not apply",
    "Unable to remove nonexistent key",
    "invalid index referenced",
    ": test failed",
    "json: cannot unmarshal",
];
/// A 500 whose message has one of these parts quotes why a webhook gave no answer, which may be any text.
const WEBHOOK_OUTAGES: [&str; 2] = ["failed calling webhook", "conversion webhook for"];
/// The values of apimachinery's `StatusReason`.
const STATUS_REASONS: [&str; 19] = [
    "Unauthorized",
    "Forbidden",
    "NotFound",
    "AlreadyExists",
    "Conflict",
    "Gone",
    "Invalid",
    "ServerTimeout",
    "StorageReadError",
    "Timeout",
    "TooManyRequests",
    "BadRequest",
    "MethodNotAllowed",
    "NotAcceptable",
    "RequestEntityTooLarge",
    "UnsupportedMediaType",
    "InternalError",
    "Expired",
    "ServiceUnavailable",
];
const MAX_MESSAGE_CHARACTERS: usize = 600;

/// At which step an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// The server answered with an error status.
    Refused,
    /// The kubeconfig's plugin or provider gave no credential.
    NoCredential,
    /// One side rejected the other's certificate.
    Certificate,
    /// A closing connection turned the request away before the server looked at it.
    TurnedAway,
    /// The connection could not be made, or it broke.
    Connection,
    TimedOut,
    /// The request could not be built, or the answer is not what an API server sends.
    Unreadable,
}

/// One failed attempt. `Display` and `Debug` give the server's message, so a log must use [`Failure::class`].
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    call: String,
    kind: Kind,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    /// The `reason` of the server's Status, such as `AlreadyExists`.
    pub reason: String,
    pub message: String,
    /// An earlier attempt at the same request may have been stored.
    pub follows_lost_answer: bool,
    is_write: bool,
    is_transient: bool,
    retry_after: Duration,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Failure {
    fn new(call: &Call, kind: Kind, message: String) -> Self {
        Self {
            call: call.to_string(),
            kind,
            code: None,
            reason: String::new(),
            message,
            follows_lost_answer: false,
            is_write: call.is_write(),
            is_transient: matches!(kind, Kind::TurnedAway | Kind::Connection | Kind::TimedOut),
            retry_after: Duration::ZERO,
            source: None,
        }
    }

    /// The server answered with an error status.
    pub(super) fn refused(call: &Call, head: &http::response::Parts, body: &[u8]) -> Self {
        let retry_after = parse_retry_after(&head.headers).unwrap_or_default();
        Self { retry_after, ..Self::from_status(call, head.status.as_u16(), body) }
    }

    /// `body` is a Status, or any text: an overloaded server and a proxy answer in plain text.
    pub fn from_status(call: &Call, code: u16, body: &[u8]) -> Self {
        let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let whole_message = status["message"].as_str().unwrap_or(text.trim());
        let message = excerpt(whole_message, MAX_MESSAGE_CHARACTERS);
        let reason = status["reason"].as_str().unwrap_or_default().to_owned();

        let is_transient = match code {
            408 | 429 | 502..=504 => true,
            500 => !is_lasting_fault(whole_message),
            403 => message.contains("not yet ready to handle request"),
            _ => false,
        };

        let redacted = if call.writes_secret() { redact::secret_refusal(code, whole_message, &status) } else { None };
        let message = match redacted {
            Some(redacted) => excerpt(&redacted, MAX_MESSAGE_CHARACTERS),
            None => message,
        };
        Self { code: Some(code), reason, is_transient, ..Self::new(call, Kind::Refused, message) }
    }

    /// The request or its answer did not get through.
    pub(super) fn transport(call: &Call, address: &str, error: BoxError) -> Self {
        let root_cause = chain(&*error).last().unwrap_or(&*error).to_string();
        let refusal = tls::explain_refusal(&root_cause);
        let kind = if refusal.is_some() {
            Kind::Certificate
        } else if chain(&*error).any(turns_request_away) {
            Kind::TurnedAway
        } else {
            Kind::Connection
        };

        let message = format!("no answer from {address}: {}", refusal.unwrap_or(root_cause));
        Self { source: Some(error.into()), ..Self::new(call, kind, message) }
    }

    /// The request was not sent, or not sent again, since its credential could not be renewed.
    pub(super) fn no_credential(call: &Call, error: Error) -> Self {
        let failure = Self::new(call, Kind::NoCredential, error.to_string());
        Self { source: Some(Arc::new(error)), ..failure }
    }

    pub(super) fn timed_out(call: &Call, address: &str, timeout: Duration) -> Self {
        let message = format!("no answer from {address} within {}", duration::show(timeout));
        Self::new(call, Kind::TimedOut, message)
    }

    pub fn unreadable(call: &Call, problem: impl fmt::Display) -> Self {
        let message = format!("not what a Kubernetes API server sends or takes: {problem}");
        Self::new(call, Kind::Unreadable, message)
    }

    /// Like [`Failure::unreadable`], and keeps `error` as the source.
    pub fn unreadable_because(call: &Call, error: impl StdError + Send + Sync + 'static) -> Self {
        let failure = Self::unreadable(call, &error);
        Self { source: Some(Arc::new(error)), ..failure }
    }

    /// What was attempted, such as `create pods ns/a`. It is safe to log.
    pub fn call(&self) -> &str {
        &self.call
    }

    /// What went wrong, such as `409 AlreadyExists` or `timed out`. It is safe to log.
    pub fn class(&self) -> impl fmt::Display {
        fmt::from_fn(|f| match self.kind {
            Kind::Refused => self.write_code_and_reason(f),
            Kind::NoCredential => f.write_str("no credential"),
            Kind::Certificate => f.write_str("certificate rejected"),
            Kind::TurnedAway => f.write_str("turned away by a closing connection"),
            Kind::Connection => f.write_str("connection failed"),
            Kind::TimedOut => f.write_str("timed out"),
            Kind::Unreadable => f.write_str("unreadable"),
        })
    }

    fn write_code_and_reason(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code.unwrap_or_default())?;

        // A webhook may put any text into the reason, so only Kubernetes' own are shown.
        if STATUS_REASONS.contains(&self.reason.as_str()) {
            write!(f, " {}", self.reason)?;
        }
        Ok(())
    }

    /// Whether the server answered with this HTTP status.
    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    /// Whether the object that a request named by its uid is gone, or another object has its name.
    pub fn is_gone(&self) -> bool {
        let signs_of_other_uid = ["UID in precondition", "UID in the precondition"];
        let has_other_uid = self.is(409) && signs_of_other_uid.iter().any(|sign| self.message.contains(sign));
        self.is(404) || has_other_uid
    }

    pub fn is_name_taken(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    /// Whether someone else wrote the object since it was read.
    pub fn is_lost_race(&self) -> bool {
        self.is(409) && self.message.contains("has been modified")
    }

    /// Whether the server may have stored the write although the attempt failed.
    pub fn may_have_acted(&self) -> bool {
        let is_lasting_fault = self.is(500) && !self.is_transient;
        let was_sent = !matches!(self.kind, Kind::NoCredential | Kind::Certificate);
        self.is_write && was_sent && !is_lasting_fault && self.code.is_none_or(|code| code >= 500 || code == 408)
    }

    /// Marks the failure as transient, for a caller that knows more than the status says.
    pub fn worth_a_retry(self) -> Self {
        Self { is_transient: true, ..self }
    }

    /// Whether a retry may succeed.
    pub fn is_timeout(&self) -> bool {
        matches!(self.kind, Kind::TimedOut)
    }

    pub fn is_transient(&self) -> bool {
        self.is_transient
    }

    pub(super) fn is_turned_away(&self) -> bool {
        self.kind == Kind::TurnedAway
    }

    /// How long the server asked the client to wait. It is zero if the server did not ask.
    pub(super) fn retry_after(&self) -> Duration {
        self.retry_after
    }
}

/// Whether the message of a 500 says that the request itself is at fault.
fn is_lasting_fault(message: &str) -> bool {
    let has_any = |parts: &[&str]| parts.iter().any(|part| message.contains(part));
    has_any(&LASTING_FAULTS) && !has_any(&WEBHOOK_OUTAGES)
}

/// Reads the header's form in whole seconds, which is the one that Kubernetes sends.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    let seconds: u32 = text.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// An error and its sources, outermost first.
fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// Whether the error says that the server never looked at the request.
fn turns_request_away(error: &(dyn StdError + 'static)) -> bool {
    if let Some(error) = error.downcast_ref::<h2::Error>() {
        let is_graceful_close = error.is_remote() && error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        return is_graceful_close || error.reason() == Some(h2::Reason::REFUSED_STREAM);
    }
    error.downcast_ref().is_some_and(hyper::Error::is_canceled)
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: ", self.call)?;
        if let Some(code) = self.code
            && let Ok(status) = StatusCode::from_u16(code)
        {
            write!(f, "{status}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl StdError for Failure {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let mut error = Self::cluster(failure.to_string());
        if failure.is(401) {
            error = error.hint("the kubeconfig's credentials are wrong or have expired");
        }
        error.with_source(failure)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use serde_json::json;

    use super::*;
    use crate::api::{Key, Resource};

    fn create() -> Call {
        Call::create(&Resource::pods(), &Key::new("ns", "a"), "{}")
    }

    fn refusal(code: u16, reason: &str, message: &str) -> Failure {
        let status = json!({"kind": "Status", "reason": reason, "message": message});
        Failure::from_status(&create(), code, status.to_string().as_bytes())
    }

    fn broken(cause: &str) -> Failure {
        Failure::transport(&create(), "https://server", io::Error::other(cause).into())
    }

    #[test]
    fn only_overload_and_server_faults_are_transient() {
        for code in [408, 429, 500, 502, 503, 504] {
            assert!(refusal(code, "", "").is_transient(), "{code}");
        }
        for code in [301, 400, 401, 403, 404, 409, 410, 413, 422, 501] {
            assert!(!refusal(code, "", "").is_transient(), "{code}");
        }
    }

    #[test]
    fn a_500_that_would_recur_is_final() {
        let messages = [
            "etcdserver: request is too large",
            r#"admission webhook "a" denied the request"#,
            "resourceVersion should not be set on objects to be created",
            r#"Internal error occurred: add operation does not apply: doc is missing path: "/a/b": missing value"#,
            &format!("map: map[a:{}] does not contain declared merge key: name", "b".repeat(MAX_MESSAGE_CHARACTERS)),
        ];
        for message in messages {
            let failure = refusal(500, "", message);
            assert!(!failure.is_transient(), "{message}");
            assert!(!failure.may_have_acted(), "{message}");
        }
    }

    #[test]
    fn a_500_from_a_webhook_or_an_etcd_that_is_down_is_transient() {
        let messages = [
            r#"Internal error occurred: failed calling webhook "a": failed to call webhook: connection refused"#,
            r#"Internal error occurred: failed calling webhook "a": the backend does not exist"#,
            "conversion webhook for a.io/v1, Kind=Widget failed: json: cannot unmarshal string",
            "etcdserver: leader changed",
        ];
        for message in messages {
            assert!(refusal(500, "", message).is_transient(), "{message}");
        }
    }

    #[test]
    fn a_403_from_admission_that_is_not_ready_is_transient() {
        assert!(refusal(403, "Forbidden", "not yet ready to handle request").is_transient());
    }

    #[test]
    fn a_broken_connection_is_transient_unless_a_certificate_is_at_fault() {
        assert!(broken("connection reset").is_transient());
        assert!(!broken("invalid peer certificate: UnknownIssuer").is_transient());
        assert!(!broken("received fatal alert: CertificateRequired").is_transient());
    }

    #[test]
    fn a_write_may_have_acted_unless_the_server_clearly_refused_it() {
        assert!(broken("connection reset").may_have_acted());
        for (code, may_have_acted) in [(408, true), (500, true), (504, true), (409, false), (429, false)] {
            assert_eq!(refusal(code, "", "").may_have_acted(), may_have_acted, "{code}");
        }
    }

    #[test]
    fn a_read_never_acts() {
        assert!(!Failure::from_status(&Call::get("/version".into()), 504, b"").may_have_acted());
    }

    #[test]
    fn the_three_kinds_of_409_are_told_apart() {
        let classes = |failure: Failure| [failure.is_name_taken(), failure.is_lost_race(), failure.is_gone()];
        assert_eq!(classes(refusal(409, "AlreadyExists", "it exists")), [true, false, false]);
        assert_eq!(classes(refusal(409, "Conflict", "the object has been modified")), [false, true, false]);
        assert_eq!(classes(refusal(409, "Conflict", "UID in precondition: a")), [false, false, true]);
    }

    #[test]
    fn retry_after_is_read_only_as_whole_seconds() {
        let cases = [("7", Some(7)), ("-1", None), ("1.5", None), ("99999999999", None), ("Fri, 31 Dec 1999", None)];
        for (text, seconds) in cases {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(parse_retry_after(&headers), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[test]
    fn a_plain_text_refusal_is_quoted() {
        let failure = Failure::from_status(&create(), 429, b"slow down\n");
        assert_eq!(failure.to_string(), "cannot create pods ns/a: 429 Too Many Requests: slow down");
    }

    #[test]
    fn the_class_leaves_out_the_message() {
        assert_eq!(refusal(422, "Invalid", "bad value: hunter2").class().to_string(), "422 Invalid");
        assert_eq!(broken("hunter2").class().to_string(), "connection failed");
        assert_eq!(Failure::unreadable(&create(), "hunter2").class().to_string(), "unreadable");
    }

    #[test]
    fn the_class_leaves_out_a_reason_that_is_not_one_of_kubernetes() {
        assert_eq!(refusal(403, "swordfish", "denied").class().to_string(), "403");
    }

    #[test]
    fn the_class_leaves_out_a_reason_that_is_free_text() {
        assert_eq!(refusal(400, "the password hunter2 is weak", "").class().to_string(), "400");
    }

    #[test]
    fn an_error_leads_to_the_cause_of_a_broken_connection() {
        let error = Error::from(broken("connection reset"));
        assert!(chain(&error).any(|cause| cause.is::<io::Error>()));
    }
}
