//! The values of the label that metrics are split by.

use std::sync::Arc;

use crate::error::{Error, Result};

/// Each value has histograms of its own for every metric and phase, so memory grows with their number.
const MAX_VALUES: usize = 100;

/// A value's index among those seen so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SplitId(u8);

pub(crate) struct Splits {
    pub label: Arc<str>,
    values: Vec<Arc<str>>,
    /// The first value that found no room.
    one_too_many: Option<Arc<str>>,
}

impl Splits {
    pub(super) fn new(label: Arc<str>) -> Self {
        Self { label, values: Vec::new(), one_too_many: None }
    }

    /// `None` means that the value is past the limit, which [`Self::check`] reports.
    pub(super) fn id_of(&mut self, value: &Arc<str>) -> Option<SplitId> {
        if let Some(position) = self.values.iter().position(|known| known == value) {
            return Some(SplitId(position as u8));
        }
        if self.values.len() == MAX_VALUES {
            self.one_too_many.get_or_insert_with(|| value.clone());
            return None;
        }

        self.values.push(value.clone());
        Some(SplitId(self.values.len() as u8 - 1))
    }

    /// The label with one value, such as `class=large`.
    pub(super) fn selector(&self, id: SplitId) -> Arc<str> {
        format!("{}={}", self.label, self.values[usize::from(id.0)]).into()
    }

    pub fn is_unused(&self) -> bool {
        self.values.is_empty()
    }

    /// Fails past the limit, since a gate on every value would otherwise pass without some of them.
    pub fn check(&self) -> Result<()> {
        let Some(value) = &self.one_too_many else { return Ok(()) };

        let message =
            format!("split_by: the label {} has more than {MAX_VALUES} values, such as {value:?}", self.label);
        Err(Error::input(message).hint("split by a label that names a class of objects"))
    }
}
