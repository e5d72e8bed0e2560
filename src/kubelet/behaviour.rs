//! How long pods take, and which of them fail.

use std::time::Duration;

use super::status::{Fault, Outcome};
use crate::{
    schedule::{Delay, fractions},
    state::{PodDetail, PodWishes, Restart},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Behaviour {
    /// How long a bound pod takes to start.
    pub start: Delay,
    /// How long a pod that does not restart runs. If this is unset, those of a Job finish at once and others run on.
    pub run: Option<Delay>,
    /// The fraction of pods that fail in place of starting.
    pub failures: f64,
}

/// What a [`Behaviour`] means for one pod.
pub(super) struct Fate {
    pub start: Change,
    /// What follows once the pod runs, unless it runs for ever.
    pub end: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Change {
    pub after: Duration,
    pub outcome: Outcome,
}

impl Behaviour {
    /// Draws a pod's fate. The same seed and identity always give the same one. The pod's own wishes win.
    pub(super) fn fate(&self, pod: &PodDetail, seed: u64, identity: &str) -> Fate {
        let [start_draw, run_draw, luck] = fractions(seed, identity);
        let PodWishes { start, run, failure } = pod.wishes.as_deref().cloned().unwrap_or_default();
        let restarts = pod.spec.restart == Restart::Always;

        let start_time = start.unwrap_or(self.start).at(start_draw);
        let run_time = run.or(self.run.filter(|_| !restarts)).map(|delay| delay.at(run_draw));
        let starting = |outcome| Change { after: start_time, outcome };
        let ending = |after, outcome| Fate { start: starting(Outcome::Running), end: Some(Change { after, outcome }) };

        if luck < failure.unwrap_or(self.failures) {
            let is_wished = failure.is_some();
            let outcome = if is_wished && restarts { Outcome::Crashed } else { Outcome::Failed(Fault::Error) };
            return match run_time {
                Some(after) if is_wished => ending(after, outcome),
                _ => Fate { start: starting(outcome), end: None },
            };
        }

        let is_of_job = pod.spec.controller_kind.as_deref() == Some("Job");
        match run_time.or(is_of_job.then_some(Duration::ZERO)) {
            Some(after) if !restarts => ending(after, Outcome::Succeeded),
            _ => Fate { start: starting(Outcome::Running), end: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::state::{PodPhase, PodSpec};

    const START: Delay = Delay { least: Duration::from_secs(1), most: Duration::from_secs(3) };

    const FAILED: Outcome = Outcome::Failed(Fault::Error);

    fn pod(restart: Restart, wishes: PodWishes) -> PodDetail {
        PodDetail {
            node: None,
            phase: PodPhase::Pending,
            address: None,
            is_released: false,
            has_finalizers: false,
            reports_scheduled: false,
            wishes: Some(Box::new(wishes)),
            spec: Arc::new(PodSpec { restart, ..PodSpec::default() }),
        }
    }

    /// The fates of 10,000 pods, of which a tenth are to fail.
    fn fates(seed: u64) -> impl Iterator<Item = Fate> {
        let behaviour = Behaviour { start: START, run: None, failures: 0.1 };
        let pod = pod(Restart::Always, PodWishes::default());
        (0..10_000).map(move |n| behaviour.fate(&pod, seed, &format!("ns/web-{n}")))
    }

    #[test]
    fn the_seed_decides_which_pods_fail() {
        let failing = |seed| fates(seed).map(|fate| fate.start.outcome == FAILED).collect::<Vec<_>>();
        assert!(failing(1) == failing(1), "one seed gave two results");
        assert!(failing(1) != failing(2), "two seeds gave one result");
    }

    #[test]
    fn the_given_fraction_of_pods_fails() {
        let failures = fates(1).filter(|fate| fate.start.outcome == FAILED).count();
        assert!((900..1100).contains(&failures), "{failures}");
    }

    #[test]
    fn a_pods_wishes_win_over_the_runs_options() {
        let all_fail = Behaviour { start: START, run: None, failures: 1.0 };
        let run = Some(Delay::exactly(Duration::from_secs(9)));
        let cases = [
            (Restart::Never, run, None, FAILED, None),
            (Restart::Never, run, Some(0.0), Outcome::Running, Some(Outcome::Succeeded)),
            (Restart::Never, run, Some(1.0), Outcome::Running, Some(FAILED)),
            (Restart::Never, None, Some(1.0), FAILED, None),
            (Restart::Always, run, Some(0.0), Outcome::Running, None),
            (Restart::Always, run, Some(1.0), Outcome::Running, Some(Outcome::Crashed)),
            (Restart::Always, None, Some(1.0), Outcome::Crashed, None),
        ];
        for (restart, run, failure, start, end) in cases {
            let pod = pod(restart, PodWishes { start: Some(Delay::default()), run, failure });
            let fate = all_fail.fate(&pod, 1, "web");

            assert_eq!(fate.start, Change { after: Duration::ZERO, outcome: start }, "{pod:?}");
            assert_eq!(fate.end, end.map(|outcome| Change { after: Duration::from_secs(9), outcome }), "{pod:?}");
        }
    }

    #[test]
    fn start_times_are_spread_evenly_over_their_range() {
        assert!(fates(1).all(|fate| (START.least..=START.most).contains(&fate.start.after)));

        let in_first_quarter = fates(1).filter(|fate| fate.start.after < Duration::from_millis(1500)).count();
        assert!((2350..2650).contains(&in_first_quarter), "{in_first_quarter}");
    }
}
