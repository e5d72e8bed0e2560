//! How hard a run pushes, and how long it waits.

use std::time::Duration;

use crate::{
    api::Patience,
    error::{Error, Result},
    schedule::check_rate,
};

const DEFAULT_RATE: f64 = 100.0;
const MAX_CONCURRENCY: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// Unset, calls without a pace go at 100 a second and nothing is capped. Zero lifts that default too.
    pub qps: Option<f64>,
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
        self.cap().map(|qps| check_rate("qps", qps)).transpose()?;
        let fault = if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            format!("concurrency must be between 1 and {MAX_CONCURRENCY}, not {}", self.concurrency)
        } else if !(1.0..=1e6).contains(&self.catch_up) {
            format!("catch-up must be a factor of at least 1, not {}", self.catch_up)
        } else if self.request_timeout.is_zero() {
            "the request timeout must be more than 0".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input(fault))
    }

    /// The most that all load together may plan for, in requests a second.
    pub fn cap(&self) -> Option<f64> {
        self.qps.filter(|qps| *qps != 0.0)
    }

    /// The rate of a call without a pace. Without one it is a burst.
    pub fn default_rate(&self) -> Option<f64> {
        self.qps.map_or(Some(DEFAULT_RATE), |_| self.cap())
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
