//! How long pods take, and which of them fail.

use std::time::Duration;

use crate::schedule::{Delay, fractions};

#[derive(Clone, Copy, Debug, Default)]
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
    pub start: Duration,
    pub run: Option<Duration>,
    pub fails: bool,
}

impl Behaviour {
    /// Draws a pod's fate. The same seed and identity always give the same one.
    pub(super) fn fate(&self, seed: u64, identity: &str) -> Fate {
        let [start, run, luck] = fractions(seed, identity);
        Fate { start: self.start.at(start), run: self.run.map(|delay| delay.at(run)), fails: luck < self.failures }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Delay = Delay { least: Duration::from_secs(1), most: Duration::from_secs(3) };

    /// The fates of 10,000 pods, of which a tenth are to fail.
    fn fates(seed: u64) -> impl Iterator<Item = Fate> {
        let behaviour = Behaviour { start: START, run: None, failures: 0.1 };
        (0..10_000).map(move |n| behaviour.fate(seed, &format!("ns/web-{n}")))
    }

    #[test]
    fn the_seed_decides_which_pods_fail() {
        let failing = |seed| fates(seed).map(|fate| fate.fails).collect::<Vec<_>>();
        assert!(failing(1) == failing(1), "one seed gave two results");
        assert!(failing(1) != failing(2), "two seeds gave one result");
    }

    #[test]
    fn the_given_fraction_of_pods_fails() {
        let failures = fates(1).filter(|fate| fate.fails).count();
        assert!((900..1100).contains(&failures), "{failures}");
    }

    #[test]
    fn start_times_are_spread_evenly_over_their_range() {
        assert!(fates(1).all(|fate| (START.least..=START.most).contains(&fate.start)));

        let in_first_quarter = fates(1).filter(|fate| fate.start < Duration::from_millis(1500)).count();
        assert!((2350..2650).contains(&in_first_quarter), "{in_first_quarter}");
    }
}
