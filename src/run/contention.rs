//! Notices when processes that are no part of the run take this machine's CPUs.

use std::time::Duration;

use super::host::{self, CpuTime};
use crate::{context::Audit, input::duration};

/// Between two samples the CPUs were contended if less than this share was idle, and others took more than that.
const IDLE_SHARE: f64 = 0.1;
const OTHERS_SHARE: f64 = 0.25;
/// It matters if that went on for this long, and for this share of the run.
const NOTABLE_SECONDS: f64 = 0.5;
const NOTABLE_SHARE: f64 = 0.2;

#[derive(Default)]
pub(super) struct Contention {
    /// With the CPU seconds that the run's own processes had used by then.
    last: Option<(CpuTime, f64)>,
    sampled_seconds: f64,
    contended_seconds: f64,
    /// The contended time, weighted by the share that others took.
    taken_seconds: f64,
}

impl Contention {
    pub fn sample(&mut self, own_cpu_seconds: f64) {
        if let Some(time) = host::cpu_time() {
            self.add(time, own_cpu_seconds);
        }
    }

    fn add(&mut self, time: CpuTime, own_cpu_seconds: f64) {
        let Some((before, own_before)) = self.last.replace((time, own_cpu_seconds)) else { return };
        let total = time.total_seconds - before.total_seconds;
        let idle = time.idle_seconds - before.idle_seconds;
        let others = total - idle - (own_cpu_seconds - own_before);

        let seconds = total / time.cores as f64;
        self.sampled_seconds += seconds;
        if idle < IDLE_SHARE * total && others > OTHERS_SHARE * total {
            self.contended_seconds += seconds;
            self.taken_seconds += others / time.cores as f64;
        }
    }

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

    /// Ten seconds on two cores, with these CPU seconds in each.
    fn is_in_doubt(idle: f64, own: f64) -> bool {
        let mut contention = Contention::default();
        for second in (0..=10).map(f64::from) {
            contention
                .add(CpuTime { cores: 2, total_seconds: 2.0 * second, idle_seconds: idle * second }, own * second);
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
