//! How long pods take, and which of them fail.

use std::time::Duration;

use crate::schedule::{Delay, fractions};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Behaviour {
    pub start: Delay,
    /// For pods that do not restart. Unset, those of a Job finish at once and others run on.
    pub run: Option<Delay>,
    /// The fraction of pods that fail in place of starting.
    pub failures: f64,
}

pub(super) struct Fate {
    pub start: Duration,
    pub run: Option<Duration>,
    pub fails: bool,
}

impl Behaviour {
    pub(super) fn fate(&self, seed: u64, identity: &str) -> Fate {
        let [start, run, luck] = fractions(seed, identity);
        Fate { start: self.start.at(start), run: self.run.map(|delay| delay.at(run)), fails: luck < self.failures }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fates_are_seeded_and_spread_as_asked() {
        let start = Delay { least: Duration::from_secs(1), most: Duration::from_secs(3) };
        let behaviour = Behaviour { start, run: None, failures: 0.1 };
        let fates = |seed| (0..10_000).map(move |n| behaviour.fate(seed, &format!("ns/web-{n}")));
        let failing = |seed| fates(seed).map(|fate| fate.fails).collect::<Vec<_>>();
        assert!(failing(1) == failing(1) && failing(1) != failing(2));
        assert!((900..1100).contains(&fates(1).filter(|fate| fate.fails).count()));
        assert!(fates(1).all(|fate| (start.least..=start.most).contains(&fate.start)));
        assert!((2350..2650).contains(&fates(1).filter(|fate| fate.start < Duration::from_millis(1500)).count()));
    }
}
