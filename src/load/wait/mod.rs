//! The `wait` command, which returns once every member of a target is in a state.

mod explain;

use std::{sync::Arc, time::Duration};

use tracing::info;

use super::{
    shared::{Shared, Surroundings},
    target::Target,
};
use crate::{
    api::Key,
    context::{Activity, Context},
    error::{Error, Result},
    input::duration,
    metrics::MetricKey,
    state::{Shape, Standing, State, States, Tracker},
};

/// A full count looks at every subject under the state's lock, so two counts are at least this far apart.
const COUNT_PAUSE: Duration = Duration::from_millis(200);
/// The pause grows with the number of subjects, so that counting stays a small share of the time.
const COUNT_PAUSE_PER_SUBJECT: Duration = Duration::from_micros(20);

pub(crate) struct Waiter {
    context: Context,
    tracker: Arc<Tracker>,
    default_timeout: Duration,
    has_controllers: bool,
}

impl Waiter {
    pub(super) fn new(shared: &Shared, surroundings: Surroundings) -> Self {
        Self {
            context: shared.context.clone(),
            tracker: shared.tracker.clone(),
            default_timeout: shared.wait_timeout,
            has_controllers: surroundings.has_controllers,
        }
    }

    /// Returns once every subject is in the state at the same moment.
    pub async fn wait(&self, target: &Target, state_name: &str, timeout: Option<Duration>) -> Result<()> {
        let wanted = target.lifecycle.state(state_name)?;
        self.check_reachable(target, wanted, state_name)?;

        let timeout = timeout.unwrap_or(self.default_timeout);
        let label = format!("wait for {target} to be {state_name}");
        info!(timeout = %duration::show(timeout), "{label}");

        let metric = MetricKey::state(&target.lifecycle.kind, state_name);
        let mut wait = Wait::new(target, wanted, metric, self.context.board.begin(label, 0));
        let verdict = self.tracker.until(timeout, |state| wait.look(state, self.context.clock.now())).await;

        let ending = match verdict {
            Some(Verdict::AllReached) => {
                info!("{target} is {state_name}");
                return Ok(());
            }
            Some(Verdict::NobodyToWaitFor) => return self.judge_empty_wait(target, wanted, state_name),
            Some(Verdict::SomeMissed) => format!("can no longer be {state_name}"),
            None => format!("were not {state_name} after {}", duration::show(timeout)),
        };
        Err(self.give_up(&wait, &ending))
    }

    fn check_reachable(&self, target: &Target, wanted: States, state_name: &str) -> Result<()> {
        let is_workload = Shape::of(&target.resource) == Shape::Workload;
        let needs_controllers = is_workload && (States::READY | States::DONE).has(wanted);
        if !needs_controllers || self.has_controllers {
            return Ok(());
        }

        let error = Error::input(format!("{target} cannot become {state_name}: no controller-manager is running"));
        Err(error.hint("add --with controllers, or use --cluster local"))
    }

    fn give_up(&self, wait: &Wait, ending: &str) -> Error {
        let Wait { target, wanted, total, .. } = *wait;
        let now = self.context.clock.now();

        self.tracker.edit(|state| {
            let subjects: Vec<Key> = target.subjects(state, wanted).cloned().collect();
            for key in &subjects {
                state.give_up_on(target.table, key, wanted, now);
            }
            explain::failed_wait(state, target, wanted, total, ending)
        })
    }

    /// A wait for nobody is over at once, which must not pass for a result. It gets a warning or an error.
    fn judge_empty_wait(&self, target: &Target, wanted: States, state_name: &str) -> Result<()> {
        let history = self.tracker.read(|state| target.history(state));
        let is_removal = States::REMOVAL.has(wanted);
        let lost = history.lost;

        let reason = if target.selection.is_some() {
            "the selection matched nothing".to_owned()
        } else if is_removal && history.has_shrunk {
            // The removed members were gone before the wait began.
            return Ok(());
        } else if history.lost_before.has(wanted) {
            return Err(Error::cluster(format!(
                "{target} can no longer be {state_name}: someone else deleted {lost} of its members, and none is left"
            )));
        } else if lost > 0 {
            format!("someone else deleted {lost} of its members")
        } else if is_removal {
            "the run has removed none of its members".to_owned()
        } else {
            "it has no members".to_owned()
        };

        self.context.audit.warn(format!("the wait for {target} to be {state_name} had nothing to wait for: {reason}"));
        Ok(())
    }
}

enum Verdict {
    AllReached,
    NobodyToWaitFor,
    /// A subject will never reach the state.
    SomeMissed,
}

/// How far one wait has come.
struct Wait<'a> {
    target: &'a Target,
    wanted: States,
    metric: MetricKey,
    activity: Arc<Activity>,
    /// The most subjects that any count has found.
    total: usize,
    /// The subjects that were pending at the last count. They are in reverse order, so that `pop` takes the first.
    pending: Vec<Key>,
    next_count: Duration,
}

impl<'a> Wait<'a> {
    fn new(target: &'a Target, wanted: States, metric: MetricKey, activity: Arc<Activity>) -> Self {
        Self { target, wanted, metric, activity, total: 0, pending: Vec::new(), next_count: Duration::ZERO }
    }

    /// `None` means that the wait goes on.
    fn look(&mut self, state: &State, now: Duration) -> Option<Verdict> {
        // Between full counts only the first pending subject matters, which keeps a look cheap.
        while let Some(first) = self.pending.last() {
            if self.target.standing(state, first, self.wanted) == Standing::Pending {
                break;
            }
            self.pending.pop();
        }

        if !self.pending.is_empty() && now < self.next_count {
            return None;
        }
        self.count(state, now)
    }

    fn count(&mut self, state: &State, now: Duration) -> Option<Verdict> {
        let mut subjects = 0;
        let mut has_missed = false;
        self.pending.clear();
        for key in self.target.subjects(state, self.wanted).rev() {
            subjects += 1;
            match self.target.standing(state, key, self.wanted) {
                Standing::Reached => {}
                Standing::Pending => self.pending.push(key.clone()),
                Standing::Missed => has_missed = true,
            }
        }

        self.total = self.total.max(subjects);
        if has_missed {
            return Some(Verdict::SomeMissed);
        }

        self.activity.set(self.total - self.pending.len(), self.total);
        self.next_count = now + COUNT_PAUSE.max(COUNT_PAUSE_PER_SUBJECT * self.total as u32);
        if !self.pending.is_empty() {
            if let Some(p99) = state.metrics.latest_p99_ms(&self.metric) {
                self.activity.set_p99(Duration::from_secs_f64(p99 / 1e3));
            }
            return None;
        }

        // The subjects of a wait for removal leave as they get there, so none being left is success.
        let waited_for = if States::REMOVAL.has(self.wanted) { self.total } else { subjects };
        Some(if waited_for == 0 { Verdict::NobodyToWaitFor } else { Verdict::AllReached })
    }
}
