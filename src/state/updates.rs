//! Writes to objects that exist. A write starts a clock only for the states that it makes the object leave.

use std::{sync::Arc, time::Duration};

use super::{Lifecycle, Observed, RequestId, States, Stored, lifecycle::Clocks};
use crate::metrics::{Cause, End, Metrics};

/// An object's version and states at one time.
#[derive(Clone, Copy)]
struct Sight {
    version: u64,
    generation: i64,
    holds: States,
    missed: States,
    at: Duration,
}

impl Sight {
    fn of(seen: &Observed, at: Duration) -> Self {
        Self { version: seen.version, generation: seen.generation, holds: seen.holds, missed: seen.missed, at }
    }
}

/// How much is known about what a write has done.
enum Stage {
    /// The write has no answer yet. What the watch shows meanwhile is held, since it may or may not be its result.
    Unanswered { request: RequestId, sights: Vec<Sight> },
    /// The watch has yet to show the write's result, which is one of these versions.
    Answered { earliest: u64, latest: u64 },
    /// The write made a new generation, and a controller's first reaction may end more states. While a later write is
    /// unanswered, what the watch shows is held, since it may be that write and no reaction.
    AwaitingReaction { held: Vec<Sight> },
    /// It is known which states the object left, and their clocks run.
    Timing,
}

/// One write to an object.
struct Update {
    stage: Stage,
    clocks: Clocks,
    of_a_generation: States,
    /// The last sight that was taken into account.
    previous: Sight,
    /// The versions that the run's other writes have made since this one was sent.
    other_writes: Vec<u64>,
}

impl Update {
    /// Moves the write on by one sight of its object. Returns how many samples that gave.
    fn take(&mut self, sight: Sight, is_write_unanswered: bool, metrics: &mut Metrics) -> u64 {
        let left = self.previous.holds.without(sight.holds);
        let is_new_generation = sight.generation > self.previous.generation;

        match &mut self.stage {
            Stage::Unanswered { sights, .. } => {
                sights.push(sight);
                return 0;
            }
            // The sight is older than the write.
            Stage::Answered { earliest, .. } if sight.version < *earliest => {}
            Stage::Answered { latest, .. } => {
                let is_result = sight.version >= *latest || is_new_generation || left != States::NONE;
                if is_result {
                    self.start_clocks(sight, left, is_new_generation, metrics);
                }
            }
            Stage::AwaitingReaction { held } if is_write_unanswered => {
                held.push(sight);
                return 0;
            }
            Stage::AwaitingReaction { .. } if sight.version == self.previous.version => {}
            // This version is another write of the run, which times the states that it made the object leave.
            Stage::AwaitingReaction { .. } if self.other_writes.contains(&sight.version) && !is_new_generation => {
                self.clocks.rule_out(left);
                self.other_writes.retain(|version| *version > sight.version);
            }
            Stage::AwaitingReaction { .. } => {
                // If this is yet another generation, the states that it left belong to the write that made it.
                self.clocks.confirm(left.when(!is_new_generation), metrics);
                self.clocks.rule_out(States::ALL);
                self.stage = Stage::Timing;
            }
            Stage::Timing => {}
        }

        self.previous = sight;
        self.clocks.end(sight.missed, End::Failed(sight.at), metrics);
        self.clocks.end(sight.holds, End::Reached(sight.at), metrics)
    }

    fn answer(&mut self, stored: Stored, is_write_unanswered: bool, metrics: &mut Metrics) {
        // After a lost answer, the write may have been stored long before the version that its retry was given.
        let earliest = if stored.follows_lost_answer { self.previous.version + 1 } else { stored.version };
        let answered = Stage::Answered { earliest, latest: stored.version };

        let before = std::mem::replace(&mut self.stage, answered);
        let Stage::Unanswered { sights, .. } = before else { return };
        for sight in sights {
            self.take(sight, is_write_unanswered, metrics);
        }
    }

    /// `result` is the object as the write left it.
    fn start_clocks(&mut self, result: Sight, left: States, is_new_generation: bool, metrics: &mut Metrics) {
        let to_reach_anew = self.of_a_generation.when(is_new_generation).without(result.holds);
        self.clocks.confirm(left | to_reach_anew, metrics);

        // A state such as `.status.phase == "Ready"` holds until a controller has seen the new generation.
        let may_yet_leave = (result.holds & States::DEFINED).when(is_new_generation);
        self.clocks.rule_out(States::ALL.without(may_yet_leave));
        self.stage =
            if may_yet_leave == States::NONE { Stage::Timing } else { Stage::AwaitingReaction { held: Vec::new() } };
    }

    fn is_ahead_of_watch(&self) -> bool {
        matches!(self.stage, Stage::Unanswered { .. } | Stage::Answered { .. })
    }
}

/// The writes to one object whose results are still to come.
#[derive(Default)]
pub(super) struct Updates {
    open: Vec<Update>,
    /// The version that the last answer gave.
    last_written: u64,
}

impl Updates {
    /// Notes a write that goes out now, to an object that was last seen as `seen`.
    pub fn sent(&mut self, request: RequestId, seen: &Observed, lifecycle: &Arc<Lifecycle>, cause: Cause) {
        self.open.push(Update {
            stage: Stage::Unanswered { request, sights: Vec::new() },
            clocks: Clocks::possible(lifecycle, States::ARRIVAL.without(seen.lacks), cause),
            of_a_generation: lifecycle.of_a_generation,
            previous: Sight::of(seen, cause.start),
            other_writes: Vec::new(),
        });
    }

    pub fn stored(&mut self, request: RequestId, stored: Stored, metrics: &mut Metrics) {
        let Some(mut update) = self.take_unanswered(request) else { return };

        // The server answers a write that changes nothing with the version that the object had.
        let has_changed_object = stored.version > update.previous.version && stored.version != self.last_written;
        self.last_written = stored.version;

        if has_changed_object {
            for other in self.open.iter_mut().filter(|other| !matches!(other.stage, Stage::Timing)) {
                other.other_writes.push(stored.version);
            }
            update.answer(stored, self.is_write_unanswered(), metrics);
            self.open.push(update);
        }

        self.take_held_sights(metrics);
    }

    /// If the write was sure to make a new generation, the states of a generation count as failed with it.
    pub fn failed(&mut self, request: RequestId, meant_new_generation: bool, at: Duration, metrics: &mut Metrics) {
        let Some(mut update) = self.take_unanswered(request) else { return };

        update.clocks.confirm(update.of_a_generation.when(meant_new_generation), metrics);
        update.clocks.end_all(End::Failed(at), metrics);

        self.take_held_sights(metrics);
    }

    /// Adds the clocks of a change that the run makes without a write of the script's.
    pub fn time(&mut self, clocks: Clocks, seen: &Observed, at: Duration) {
        let previous = Sight::of(seen, at);
        self.open.push(Update {
            stage: Stage::Timing,
            clocks,
            of_a_generation: States::NONE,
            previous,
            other_writes: Vec::new(),
        });
    }

    /// Returns how many samples the sight gave.
    pub fn observe(&mut self, seen: &Observed, at: Duration, metrics: &mut Metrics) -> u64 {
        let sight = Sight::of(seen, at);
        let is_write_unanswered = self.is_write_unanswered();

        let mut samples = 0;
        for update in &mut self.open {
            samples += update.take(sight, is_write_unanswered, metrics);
        }

        self.forget_finished();
        samples
    }

    pub fn end_clocks(&mut self, end: End, metrics: &mut Metrics) {
        for clocks in self.clocks() {
            clocks.end_all(end, metrics);
        }
    }

    pub fn clocks(&mut self) -> impl Iterator<Item = &mut Clocks> {
        self.open.iter_mut().map(|update| &mut update.clocks)
    }

    /// How many of the writes the watch has yet to show.
    pub fn ahead_of_watch(&self) -> usize {
        self.open.iter().filter(|update| update.is_ahead_of_watch()).count()
    }

    fn is_write_unanswered(&self) -> bool {
        self.open.iter().any(|update| matches!(update.stage, Stage::Unanswered { .. }))
    }

    fn take_held_sights(&mut self, metrics: &mut Metrics) {
        let is_write_unanswered = self.is_write_unanswered();
        for update in &mut self.open {
            let Stage::AwaitingReaction { held } = &mut update.stage else { continue };
            for sight in std::mem::take(held) {
                update.take(sight, is_write_unanswered, metrics);
            }
        }
        self.forget_finished();
    }

    fn take_unanswered(&mut self, wanted: RequestId) -> Option<Update> {
        let is_wanted =
            |update: &Update| matches!(update.stage, Stage::Unanswered { request, .. } if request == wanted);
        let position = self.open.iter().position(is_wanted)?;
        Some(self.open.remove(position))
    }

    fn forget_finished(&mut self) {
        self.open.retain(|update| update.is_ahead_of_watch() || !update.clocks.are_over());
    }
}
