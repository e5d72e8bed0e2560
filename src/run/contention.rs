//! Notices when processes that are no part of the run take this machine's CPUs.

use std::time::Duration;

use super::host::{self, CpuTime};
use crate::{context::Audit, input::duration};

/// Between two samples the CPUs were contended if less than `IDLE_SHARE` of their time was idle, and other
/// processes took more than `OTHERS_SHARE`.
const IDLE_SHARE: f64 = 0.1;
const OTHERS_SHARE: f64 = 0.25;
/// Contention gets a warning if it lasted longer than both this time and this share of the run.
const NOTABLE_SECONDS: f64 = 0.5;
const NOTABLE_SHARE: f64 = 0.2;

#[derive(Clone, Copy)]
struct Sample {
    machine: CpuTime,
    /// The CPU time that the run's own processes had used by then.
    own_cpu_seconds: f64,
}

#[derive(Default)]
pub(super) struct Contention {
    last: Option<Sample>,
    sampled_seconds: f64,
    contended_seconds: f64,
    /// The contended time, weighted by the share that others took.
    taken_seconds: f64,
}

impl Contention {
    pub fn sample(&mut self, own_cpu_seconds: f64) {
        if let Some(machine) = host::cpu_time() {
            self.add(Sample { machine, own_cpu_seconds });
        }
    }

    fn add(&mut self, sample: Sample) {
        let previous = self.last.replace(sample);
        let Some(previous) = previous else { return };

        let total = sample.machine.total_seconds - previous.machine.total_seconds;
        let idle = sample.machine.idle_seconds - previous.machine.idle_seconds;
        let own = sample.own_cpu_seconds - previous.own_cpu_seconds;
        let others = total - idle - own;

        let cores = sample.machine.cores as f64;
        let seconds = total / cores;
        self.sampled_seconds += seconds;
        if idle < IDLE_SHARE * total && others > OTHERS_SHARE * total {
            self.contended_seconds += seconds;
            self.taken_seconds += others / cores;
        }
    }

    /// Warns of notable contention, which also makes the run untrusted unless the cluster may be its cause.
    ///
    /// With `may_be_the_cluster`, the server runs on this machine without being one of the run's processes.
    pub fn explain(&self, may_be_the_cluster: bool, audit: &Audit) {
        if self.contended_seconds <= NOTABLE_SECONDS.max(NOTABLE_SHARE * self.sampled_seconds) {
            return;
        }

        let warning = format!(
            "the host was busy for {}: no CPU was free and other processes took {:.0}% of them, \
             so the run's threads stood still in turn",
            duration::show(Duration::from_secs_f64(self.contended_seconds)),
            100.0 * self.taken_seconds / self.contended_seconds
        );
        if may_be_the_cluster {
            audit.conclude(format!("{warning}; the cluster's own programs may be among those"));
        } else {
            audit.doubt(warning);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// Judges ten seconds on two cores. `idle` and `own` are the CPU seconds in each of them.
    fn is_in_doubt(idle: f64, own: f64) -> bool {
        let mut contention = Contention::default();
        for second in (0..=10).map(f64::from) {
            let machine = CpuTime { cores: 2, total_seconds: 2.0 * second, idle_seconds: idle * second };
            contention.add(Sample { machine, own_cpu_seconds: own * second });
        }

        let audit = Audit::new(Arc::new(|_| {}));
        contention.explain(false, &audit);
        audit.evidence().is_in_doubt
    }

    #[test]
    fn only_full_cpus_that_others_take_are_a_doubt() {
        assert!(is_in_doubt(0.0, 0.4));
        assert!(!is_in_doubt(0.0, 1.9), "the run's own programs fill the machine");
        assert!(!is_in_doubt(0.6, 0.4), "others leave room");
    }
}
