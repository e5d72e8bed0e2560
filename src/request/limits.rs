//! How hard a run pushes, and how long it waits.

use std::time::Duration;

use crate::{
    api::Patience,
    error::{Error, Result},
    schedule::check_rate,
};

const DEFAULT_RATE: f64 = 100.0;
const MAX_CONCURRENCY: usize = 10_000;
const MAX_CATCH_UP: f64 = 1e6;

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// The cap on all load together, in requests a second. It is also the rate of a call without a pace.
    ///
    /// With `None`, such calls go at 100 a second and nothing caps the total. With 0, they are bursts.
    pub qps: Option<f64>,
    /// How many measured requests may be in flight. Each holds one slot.
    pub concurrency: usize,
    /// How many times the planned rate a backlog may drain at.
    pub catch_up: f64,
    pub request_timeout: Duration,
    pub wait_timeout: Duration,
    pub retry_for: Duration,
    pub continue_on_error: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            qps: None,
            concurrency: 64,
            catch_up: 2.0,
            request_timeout: Duration::from_secs(30),
            wait_timeout: Duration::from_secs(300),
            retry_for: Duration::from_secs(60),
            continue_on_error: false,
        }
    }
}

impl Limits {
    pub fn check(&self) -> Result<()> {
        if let Some(qps) = self.cap() {
            check_rate("qps", qps)?;
        }

        if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            let message = format!("concurrency must be between 1 and {MAX_CONCURRENCY}, not {}", self.concurrency);
            return Err(Error::input(message));
        }
        if !(1.0..=MAX_CATCH_UP).contains(&self.catch_up) {
            return Err(Error::input(format!(
                "catch-up must be a factor of at least 1 and at most {MAX_CATCH_UP}, not {}",
                self.catch_up
            )));
        }
        if self.request_timeout.is_zero() {
            return Err(Error::input("the request timeout must be more than 0"));
        }
        Ok(())
    }

    /// The most that all load together may plan for, in requests a second.
    pub fn cap(&self) -> Option<f64> {
        self.qps.filter(|qps| *qps != 0.0)
    }

    /// The rate of a call without a pace. `None` means that such a call is a burst.
    pub fn default_rate(&self) -> Option<f64> {
        match self.qps {
            Some(_) => self.cap(),
            None => Some(DEFAULT_RATE),
        }
    }

    pub fn patience(&self) -> Patience {
        Patience { request_timeout: self.request_timeout, retry_for: self.retry_for }
    }

    pub fn describe_rate(&self) -> String {
        let rate = match (self.qps, self.cap()) {
            (_, Some(cap)) => format!("at most {cap} requests a second"),
            (None, _) => format!("at each call's own pace, else {DEFAULT_RATE} requests a second"),
            (Some(_), None) => "with no rate limit".to_owned(),
        };
        format!("{rate}, {} in flight", self.concurrency)
    }
}
