//! One metric's window in each scope, and what those add up to for a phase.
//!
//! Each run of a phase ends with the figures of all its runs so far. In a loop, adding up every run each time would
//! cost the square of their number, so the runs that are long over are kept as a sum.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{
    Scope, Scopes,
    scope::PhaseId,
    window::{RateTimes, Window},
};

/// This many of a phase's last scopes stay out of the sum, since their clocks may well go on.
const RECENT_SCOPES: usize = 16;

#[derive(Default)]
pub(super) struct Windows {
    /// A scope's own window leaves out the clocks of the scopes inside it.
    own: BTreeMap<Scope, Window>,
    past: HashMap<PhaseId, PastRuns>,
}

/// The sum of a phase's first runs. It is dropped if anything in them changes.
#[derive(Default)]
struct PastRuns {
    /// How many of the scopes within the phase it covers, and the last of those.
    scopes: usize,
    last: Scope,
    times: RateTimes,
}

impl Windows {
    pub fn cover(&mut self, scope: Scope, window: Window, scopes: &Scopes) {
        self.forget_sums_with(scope, scopes);
        self.own.entry(scope).and_modify(|known| known.cover(window)).or_insert(window);
    }

    pub fn get_mut(&mut self, scope: Scope, scopes: &Scopes) -> Option<&mut Window> {
        self.forget_sums_with(scope, scopes);
        self.own.get_mut(&scope)
    }

    fn forget_sums_with(&mut self, scope: Scope, scopes: &Scopes) {
        for phase in scopes.around(scope) {
            if self.past.get(phase).is_some_and(|past| scope <= past.last) {
                self.past.remove(phase);
            }
        }
    }

    /// The window of every scope, grown to cover those of the scopes inside it.
    pub fn all(&self, scopes: &Scopes, now: Duration) -> BTreeMap<Scope, Window> {
        with_inner_scopes(self.own.iter(), scopes, now)
    }

    /// The windows of all runs of a phase.
    pub fn of_phase(&mut self, phase: PhaseId, scopes: &Scopes, now: Duration) -> RateTimes {
        let within = scopes.within(phase);
        let mut past = self.past.remove(&phase).unwrap_or_default();
        self.add_old_runs(&mut past, phase, scopes, now);

        let Some(mut times) = self.after(&past, &within[past.scopes..], phase, scopes, now) else {
            return self.of_runs(within, phase, scopes, now);
        };
        times.merge(&past.times);

        if past.scopes > 0 {
            self.past.insert(phase, past);
        }
        times
    }

    fn add_old_runs(&self, past: &mut PastRuns, phase: PhaseId, scopes: &Scopes, now: Duration) {
        let rest = &scopes.within(phase)[past.scopes..];
        let not_recent = &rest[..rest.len().saturating_sub(RECENT_SCOPES)];

        // The sum ends where a run begins, so that no run is parted from the scopes inside it.
        let begins_run =
            |scope: &Scope| scopes.lineage(*scope).skip(1).all(|outer| scopes.phase_of(outer) != Some(phase));
        let old = &not_recent[..not_recent.iter().rposition(begins_run).unwrap_or(0)];
        let Some(last) = old.last() else { return };

        let is_over = |scope: &Scope| {
            scopes.has_ended_for_good(*scope) && !self.own.get(scope).is_some_and(Window::has_running_clocks)
        };
        if old.iter().all(is_over)
            && let Some(times) = self.after(past, old, phase, scopes, now)
        {
            past.scopes += old.len();
            past.last = *last;
            past.times.merge(&times);
            past.times.condense();
        }
    }

    /// The windows of the runs among `later`, or `None` if they cannot be added to the sum exactly.
    fn after(
        &self,
        past: &PastRuns,
        later: &[Scope],
        phase: PhaseId,
        scopes: &Scopes,
        now: Duration,
    ) -> Option<RateTimes> {
        let is_past_run = |scope: Scope| scope <= past.last && scopes.phase_of(scope) == Some(phase);
        if later.iter().any(|scope| scopes.lineage(*scope).any(is_past_run)) {
            return None;
        }

        let times = self.of_runs(later, phase, scopes, now);
        times.can_follow(&past.times).then_some(times)
    }

    fn of_runs(&self, within: &[Scope], phase: PhaseId, scopes: &Scopes, now: Duration) -> RateTimes {
        let own = within.iter().filter_map(|scope| self.own.get_key_value(scope));

        let mut times = RateTimes::default();
        for (scope, window) in with_inner_scopes(own, scopes, now) {
            if scopes.phase_of(scope) == Some(phase) {
                times.add(window);
            }
        }
        times
    }
}

fn with_inner_scopes<'a>(
    own: impl Iterator<Item = (&'a Scope, &'a Window)>,
    scopes: &Scopes,
    now: Duration,
) -> BTreeMap<Scope, Window> {
    let mut windows: BTreeMap<Scope, Window> = BTreeMap::new();
    for (own_scope, own_window) in own {
        let mut window = *own_window;
        for scope in scopes.lineage(*own_scope) {
            window = window.as_of(scopes.ended(scope), now);
            windows.entry(scope).and_modify(|known| known.cover(window)).or_insert(window);
        }
    }
    windows
}
