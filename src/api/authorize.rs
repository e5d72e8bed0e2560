//! Gives each request a credential, retries it once after a 401, and owns up to any time that it waited for one.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    auth::{Grant, Keeper},
    call::Call,
    failure::Failure,
};
use crate::{context::Audit, input::duration};

/// These are the limits of the generator's other delays: the usual one, and the one for a single request.
const TOLERATED_WAIT: Duration = Duration::from_millis(50);
const TOLERATED_GAP: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Authorizer {
    pub keeper: Arc<Keeper>,
    pub audit: Arc<Audit>,
    /// A clock may be running while a request waits.
    pub is_timed: bool,
}

/// One attempt's right to go.
#[derive(Default)]
pub(super) struct Pass {
    /// `None` if the transport needs no credential.
    pub grant: Option<Arc<Grant>>,
    pub is_retry: bool,
}

impl Authorizer {
    /// Makes an attempt, and a second one if the first gets a 401 that a renewed credential may cure.
    pub async fn run<T, F>(&self, call: &Call, attempt: impl Fn(Pass) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let no_credential = |error| Failure::no_credential(call, error);

        let mut grant = self.keeper.latest();
        if !grant.is_usable() {
            grant = self.within_request(self.keeper.usable()).await.map_err(no_credential)?;
        }
        let outcome = attempt(Pass { grant: Some(grant.clone()), is_retry: false }).await;
        match &outcome {
            Err(failure) if failure.is(401) => {}
            Err(_) => return outcome,
            Ok(_) => {
                grant.accept();
                return outcome;
            }
        }

        let renewed = self.within_request(self.keeper.replace(&grant)).await.map_err(no_credential)?;
        let Some(renewed) = renewed else { return outcome };

        let outcome = attempt(Pass { grant: Some(renewed.clone()), is_retry: true }).await;
        if outcome.is_ok() {
            renewed.accept();
        }
        outcome
    }

    /// Waits for a credential before a request's clocks start. If none comes, the request itself reports that.
    pub async fn before_request(&self) {
        let since = Instant::now();
        _ = self.keeper.usable().await;

        let waited = since.elapsed();
        if waited > TOLERATED_GAP {
            let instance = || format!("it paused for {}, which rates and later requests show", duration::show(waited));
            self.audit.doubt_once("the load had to wait for a new credential", instance);
        } else if waited > TOLERATED_WAIT {
            self.audit.warn("the load had to wait for a new credential, and that time counts as lag");
        }
    }

    /// A clock that runs cannot be stopped, so a long wait here puts the run in doubt.
    async fn within_request<T>(&self, waiting: impl Future<Output = T>) -> T {
        let since = Instant::now();
        let result = waiting.await;

        let waited = since.elapsed();
        if self.is_timed && waited > TOLERATED_WAIT {
            let instance = || format!("{} in some latencies is not the cluster's", duration::show(waited));
            self.audit.doubt_once("a request under way had to wait for a new credential", instance);
        }
        result
    }
}
