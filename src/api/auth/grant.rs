//! The result of asking for a credential once, and the rules for when to ask again. Nothing here does I/O.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::HeaderValue;
use rustls::ClientConfig;
use tokio::{sync::Notify, time::Instant};

use super::credential::Credential;
use crate::{api::tls, error::Error, input::duration};

/// A credential is renewed once half of its life is left, but no earlier than this before its end.
const LONGEST_LEAD: Duration = Duration::from_secs(120);
/// The least time between two renewals that no request waits for.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A credential is used for at least this long, so that one with hardly any life cannot cost a run for each request.
const SHORTEST_LIFE: Duration = Duration::from_millis(250);
/// After a renewal that requests needed and that did not help, they fail for this long without another.
const HOLD_OFF: Duration = Duration::from_secs(5);

/// The credential that requests carry, from one renewal to the next.
pub(in crate::api) struct Grant {
    pub(super) credential: Credential,
    /// Grants with the same certificate share one value, by which connections are told apart.
    pub tls: Arc<ClientConfig>,
    /// Why the renewal failed. The credential is then that of the grant before.
    pub(super) failure: Option<Error>,
    made: Instant,
    /// `None` if it never expires, or had expired when it came. Only the server can then say that it is no good.
    expires: Option<Instant>,
    /// The renewal brought no later expiry, as with a plugin that has a cache.
    is_repeat: bool,
    /// The renewal was made because of a 401.
    pub(super) follows_refusal: bool,
    is_accepted: AtomicBool,
    is_refused: AtomicBool,
    /// A request is waiting for the next grant.
    pub(super) is_awaited: Notify,
}

impl Grant {
    /// `verifying` has the TLS settings without a client certificate.
    pub fn first(credential: Credential, verifying: &ClientConfig) -> Self {
        let tls = tls_for(&credential, verifying);
        Self::new(credential, tls)
    }

    fn new(credential: Credential, tls: Arc<ClientConfig>) -> Self {
        let made = Instant::now();
        let wall_clock = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let life = credential.expiry.and_then(|expiry| expiry.checked_sub(wall_clock));

        Self {
            credential,
            tls,
            failure: None,
            made,
            expires: life.map(|life| made + life.clamp(SHORTEST_LIFE, duration::LONGEST)),
            is_repeat: false,
            follows_refusal: false,
            is_accepted: AtomicBool::new(false),
            is_refused: AtomicBool::new(false),
            is_awaited: Notify::new(),
        }
    }

    /// The grant that follows this one, given the result of a renewal.
    pub(super) fn next(&self, renewal: Result<Credential, Error>, verifying: &ClientConfig) -> Self {
        let follows_refusal = self.is_refused();
        let credential = match renewal {
            Ok(credential) => credential,
            Err(error) => {
                let kept = Self::new(self.credential.clone(), self.tls.clone());
                return Self { failure: Some(error), expires: self.expires, is_repeat: true, follows_refusal, ..kept };
            }
        };

        let has_same_certificate = credential.identity == self.credential.identity;
        let tls = if has_same_certificate { self.tls.clone() } else { tls_for(&credential, verifying) };
        let is_repeat = credential.expiry <= self.credential.expiry;
        Self { is_repeat, follows_refusal, ..Self::new(credential, tls) }
    }

    /// The value of the `Authorization` header.
    pub fn header(&self) -> Option<&HeaderValue> {
        self.credential.header.as_ref()
    }

    /// When to renew ahead of the expiry. `None` means only once a request needs it.
    pub(super) fn renewal_time(&self) -> Option<Instant> {
        let expires = self.expires?;
        let life = expires.checked_duration_since(self.made).filter(|life| !life.is_zero())?;

        // A plugin with a cache may give nothing new until the very end, so it is asked only a few more times.
        let lead = LONGEST_LEAD.min(if self.is_repeat { life / 4 } else { life / 2 });
        Some((expires - lead).max(self.made + SHORTEST_PAUSE))
    }

    /// Whether a request may carry it.
    pub fn is_usable(&self) -> bool {
        !self.is_refused() && self.expires.is_none_or(|expires| Instant::now() < expires)
    }

    /// The failure of a renewal that has only just been tried for this expired credential.
    pub(super) fn recent_failure(&self) -> Option<&Error> {
        let had_expired = self.expires.is_some_and(|expires| expires <= self.made);
        self.failure.as_ref().filter(|_| had_expired && self.made.elapsed() < HOLD_OFF)
    }

    /// Notes that the server has taken the credential.
    pub fn accept(&self) {
        self.is_accepted.store(true, Ordering::Relaxed);
    }

    /// Notes a 401, unless a renewal has only just failed to cure one.
    pub(super) fn refuse(&self) {
        let is_futile = self.follows_refusal && !self.is_accepted.load(Ordering::Relaxed);
        if !is_futile || self.made.elapsed() >= HOLD_OFF {
            self.is_refused.store(true, Ordering::Relaxed);
        }
    }

    fn is_refused(&self) -> bool {
        self.is_refused.load(Ordering::Relaxed)
    }
}

fn tls_for(credential: &Credential, verifying: &ClientConfig) -> Arc<ClientConfig> {
    match &credential.identity {
        Some(identity) => Arc::new(tls::showing(verifying, identity)),
        None => Arc::new(verifying.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings() -> ClientConfig {
        let mut config = kube::Config::new(http::Uri::from_static("https://localhost"));
        config.root_cert = Some(vec![crate::credentials::Credentials::generate().unwrap().certificate_der().to_vec()]);
        tls::verifying(&config).unwrap()
    }

    fn lasting(seconds: u64) -> Credential {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        Credential { expiry: Some(now + Duration::from_secs(seconds)), ..Credential::default() }
    }

    fn seconds_to_renewal(grant: &Grant) -> f64 {
        (grant.renewal_time().unwrap() - grant.made).as_secs_f64().round()
    }

    #[test]
    fn a_credential_is_renewed_at_half_its_life_or_two_minutes_before_its_end() {
        for (life, expected) in [(60, 30.0), (3600, 3480.0)] {
            assert_eq!(seconds_to_renewal(&Grant::first(lasting(life), &settings())), expected, "{life}");
        }
    }

    #[test]
    fn a_credential_that_is_given_again_is_renewed_later() {
        let settings = settings();
        let first = Grant::first(lasting(60), &settings);

        assert_eq!(seconds_to_renewal(&first.next(Ok(first.credential.clone()), &settings)), 45.0);
    }

    #[test]
    fn a_credential_that_comes_expired_is_used_until_it_is_refused() {
        let grant = Grant::first(Credential { expiry: Some(Duration::ZERO), ..Credential::default() }, &settings());
        assert!(grant.is_usable());
        assert_eq!(grant.renewal_time(), None);

        grant.refuse();
        assert!(!grant.is_usable());
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_renewal_keeps_the_credential_until_it_expires() {
        let settings = settings();
        let kept = Grant::first(lasting(60), &settings).next(Err(Error::cluster("no")), &settings);
        assert!(kept.is_usable());

        tokio::time::advance(Duration::from_secs(61)).await;
        assert!(!kept.is_usable());
        assert!(kept.recent_failure().is_none());

        let failed_again = kept.next(Err(Error::cluster("no")), &settings);
        assert!(failed_again.recent_failure().is_some());
        tokio::time::advance(HOLD_OFF).await;
        assert!(failed_again.recent_failure().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewal_that_cured_no_401_is_not_repeated_at_once() {
        let settings = settings();
        let first = Grant::first(Credential::default(), &settings);
        first.refuse();

        let second = first.next(Ok(Credential::default()), &settings);
        second.refuse();
        assert!(second.is_usable());

        tokio::time::advance(HOLD_OFF).await;
        second.refuse();
        assert!(!second.is_usable());
    }
}
