//! Why an attempt failed, and whether another is worth it.

use std::{error::Error as StdError, fmt, time::Duration};

use tokio::time::Instant;

use super::{Call, kubeconfig};
use crate::{
    error::Error,
    input::{duration, excerpt},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A connection that is being replaced can turn a request away more than once.
const RETRIES_WITHOUT_PAUSE: u8 = 3;

/// Parts of the message of a 500 that would be the same on any retry.
const LASTING_FAULTS: [&str; 4] = ["too large", "larger than max", "does not exist", "denied the request"];

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    call: String,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    /// The `reason` of the server's Status, such as `AlreadyExists`.
    pub reason: String,
    pub message: String,
    /// An earlier attempt at the same request may have been stored.
    pub follows_lost_answer: bool,
    is_write: bool,
    is_transient: bool,
    /// A closing connection turned the request away before the server looked at it.
    is_turned_away: bool,
    retry_after: Option<Duration>,
}

impl Failure {
    fn new(call: &Call, message: String, is_transient: bool) -> Self {
        Self {
            call: call.to_string(),
            code: None,
            reason: String::new(),
            message,
            follows_lost_answer: false,
            is_write: call.is_write(),
            is_transient,
            is_turned_away: false,
            retry_after: None,
        }
    }

    pub(super) fn refused(call: &Call, head: &http::response::Parts, body: &[u8]) -> Self {
        let retry_after =
            head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let retry_after = retry_after.map(|seconds| Duration::from_secs(seconds.into()));
        Self { retry_after, ..Self::from_status(call, head.status.as_u16(), body) }
    }

    /// `body` is a Status, or any text: an overloaded server and a proxy answer in plain text.
    pub fn from_status(call: &Call, code: u16, body: &[u8]) -> Self {
        let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let message = excerpt(status["message"].as_str().unwrap_or(text.trim()), 600);
        let is_transient = match code {
            408 | 429 | 502..=504 => true,
            500 => !LASTING_FAULTS.iter().any(|fault| message.contains(fault)),
            403 => message.contains("not yet ready to handle request"),
            _ => false,
        };
        let reason = status["reason"].as_str().unwrap_or_default().to_owned();
        Self { code: Some(code), reason, ..Self::new(call, message, is_transient) }
    }

    pub(super) fn transport(call: &Call, address: &str, error: &(dyn StdError + 'static)) -> Self {
        let chain = || std::iter::successors(Some(error), |error| (*error).source());
        if let Some(credentials) = chain().find_map(|error| error.downcast_ref::<kube::client::AuthError>()) {
            return Self::new(call, kubeconfig::describe_auth_error(credentials), false);
        }
        let cause = chain().last().unwrap_or(error).to_string();
        let is_transient = !cause.contains("certificate") && !cause.contains("Certificate");
        let is_turned_away = chain().any(|error| {
            let is_refusal = |error: &h2::Error| {
                error.is_remote() && error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)
                    || error.reason() == Some(h2::Reason::REFUSED_STREAM)
            };
            error.downcast_ref().is_some_and(is_refusal) || error.downcast_ref().is_some_and(hyper::Error::is_canceled)
        });
        Self { is_turned_away, ..Self::new(call, format!("no answer from {address}: {cause}"), is_transient) }
    }

    pub(super) fn timed_out(call: &Call, address: &str, timeout: Duration) -> Self {
        Self::new(call, format!("no answer from {address} within {}", duration::show(timeout)), true)
    }

    pub fn unreadable(call: &Call, error: &dyn fmt::Display) -> Self {
        Self::new(call, format!("not what a Kubernetes API server sends or takes: {error}"), false)
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    /// For a request that names a uid: the object is gone, or another has its name.
    pub fn is_gone(&self) -> bool {
        let names_other_uid = ["UID in precondition", "UID in the precondition"];
        self.is(404) || self.is(409) && names_other_uid.iter().any(|sign| self.message.contains(sign))
    }

    pub fn is_name_taken(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    /// Someone else wrote the object since it was read.
    pub fn is_lost_race(&self) -> bool {
        self.is(409) && self.message.contains("has been modified")
    }

    /// The server may have stored the write all the same.
    pub fn may_have_acted(&self) -> bool {
        self.is_write && self.code.is_none_or(|code| code >= 500 || code == 408)
    }

    pub fn worth_a_retry(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub fn is_transient(&self) -> bool {
        self.is_transient
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: ", self.call)?;
        if let Some(status) = self.code.and_then(|code| http::StatusCode::from_u16(code).ok()) {
            write!(f, "{status}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let error = Self::cluster(failure.to_string());
        if failure.is(401) { error.hint("the kubeconfig's credentials are wrong or have expired") } else { error }
    }
}

/// The pauses between the attempts at one request.
pub(crate) struct Backoff {
    retry_for: Duration,
    first_failure: Option<Instant>,
    pause: Duration,
    turned_away: u8,
    has_lost_answer: bool,
}

impl Backoff {
    pub fn new(retry_for: Duration) -> Self {
        Self { retry_for, first_failure: None, pause: FIRST_PAUSE, turned_away: 0, has_lost_answer: false }
    }

    pub fn has_lost_answer(&self) -> bool {
        self.has_lost_answer
    }

    /// How long to wait before the next attempt, or the failure again if there is to be none.
    pub fn after(&mut self, mut failure: Failure) -> Result<Duration, Failure> {
        failure.follows_lost_answer = self.has_lost_answer;
        self.has_lost_answer |= failure.may_have_acted();
        if !failure.is_transient {
            return Err(failure);
        }
        // A healthy server sends GOAWAY to spread its clients, and a pause of ours would pass for its latency.
        if failure.is_turned_away && self.turned_away < RETRIES_WITHOUT_PAUSE {
            self.turned_away += 1;
            return Ok(Duration::ZERO);
        }
        let tried_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        // Jitter keeps requests that failed together from returning together.
        let pause = failure.retry_after.unwrap_or_default() + self.pause.mul_f64(rand::random_range(0.5..1.0));
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        if tried_for + pause <= self.retry_for {
            return Ok(pause);
        }
        if tried_for >= FIRST_PAUSE / 2 {
            failure.message += &format!(" (retried for {})", duration::show(tried_for));
        }
        Err(failure)
    }
}
