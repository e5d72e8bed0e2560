//! What the engine has to tell the run: its failures, its backlog, and the rules that it never played.

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::rule::Rule;
use crate::{api::Key, error::Error, load::Shared, state::TableId};

pub(super) struct Account {
    shared: Arc<Shared>,
    /// A failed play is counted and passed over, as under `on_error = "continue"`.
    continues_on_error: bool,
    /// When the work that has waited longest was due. It is `None` while the engine is idle.
    pub oldest_due: watch::Sender<Option<Duration>>,
    /// The script's rules that have not been played, by name, each with the last failure of its condition.
    unplayed: Mutex<BTreeMap<String, Option<Error>>>,
}

impl Account {
    pub fn new(shared: Arc<Shared>, continues_on_error: bool) -> Self {
        Self { shared, continues_on_error, oldest_due: watch::Sender::new(None), unplayed: Mutex::default() }
    }

    pub fn expect_play_of(&self, rule: &Rule) {
        self.unplayed.lock().insert(rule.name.clone(), None);
    }

    /// Notes a play that starts `wait` after it was due.
    ///
    /// What a rule stands in for would act on its objects side by side, so all of that wait is the engine's own.
    pub fn note_play(&self, rule: &Rule, table: TableId, key: &Key, wait: Duration) {
        self.unplayed.lock().remove(&rule.name);
        let is_on_a_clock = self.shared.tracker.edit(|state| state.add_stage_wait(table, key, wait));

        let mut evidence = self.shared.context.audit.evidence();
        evidence.stage_backlog.record(wait);
        if !is_on_a_clock {
            evidence.stage_backlog_off_the_clock.record(wait);
        }
    }

    /// Takes an expression that could not be evaluated on an object, and that was passed over.
    pub fn complain(&self, rule: &Rule, error: Error) {
        if rule.is_drawn() {
            let topic = format!("an expression of {rule} fails on some objects, and is passed over there");
            self.shared.context.audit.warn_once(&topic, || error.to_string());
        } else if let Some(last) = self.unplayed.lock().get_mut(&rule.name) {
            *last = Some(error);
        }
    }

    /// Takes a failure of `culprit`, which is most often a rule.
    pub fn fail(&self, culprit: &dyn Display, error: Error) {
        if self.continues_on_error { self.pass_over(culprit, &error) } else { self.stop(culprit, error) }
    }

    /// Ends a run. `serve` goes on, since one object must not take the cluster down.
    pub fn stop(&self, culprit: &dyn Display, error: Error) {
        match self.shared.stamp.run_id {
            Some(_) => self.shared.context.halt.raise(error.at(culprit)),
            None => self.pass_over(culprit, &error),
        }
    }

    fn pass_over(&self, culprit: &dyn Display, error: &Error) {
        self.shared.context.audit.tolerate(&format!("{culprit} has failed"), error);
    }

    /// A rule may well have nothing to do. But if its condition has failed too, that may be a mistake in it.
    pub fn warn_of_unplayed(&self) {
        for (name, failure) in std::mem::take(&mut *self.unplayed.lock()) {
            if let Some(failure) = failure {
                self.shared.context.audit.conclude(format!("{name} was never played, and its when fails: {failure}"));
            }
        }
    }
}
