//! How large a change must be to matter.

use crate::error::{Error, Result};

pub(super) const USUAL_PERCENT: f64 = 10.0;

/// A change matters only if a figure is worse by more than this.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threshold {
    percent: f64,
}

impl Default for Threshold {
    fn default() -> Self {
        Self { percent: USUAL_PERCENT }
    }
}

impl Threshold {
    /// At 100%, no fall of a rate could matter.
    pub fn new(percent: f64) -> Result<Self> {
        if !(0.0..100.0).contains(&percent) {
            return Err(Error::input(format!("the threshold must be at least 0 and under 100 percent, not {percent}")));
        }
        Ok(Self { percent })
    }

    pub fn share(self) -> f64 {
        self.percent / 100.0
    }
}
