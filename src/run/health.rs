//! Judges from the run's evidence about itself whether its figures can be trusted.

use crate::{
    context::Audit,
    metrics::Percentile,
    report::{
        schema::{Health, Intake},
        text::latency,
    },
};

/// With more lag than these, the generator was short of CPU, and so it stamped answers late too.
const TOLERATED_LAG_P99_MS: f64 = 50.0;
const TOLERATED_LAG_MAX_MS: f64 = 500.0;
const TOLERATED_READING_AT_LIMIT_MS: f64 = 500.0;

/// Adds the last warnings to the audit, and returns the report's `health`.
pub(super) fn judge(audit: &Audit) -> Health {
    let evidence = audit.evidence();
    let intake = Intake {
        bytes: evidence.read_bytes,
        watcher_events: evidence.watcher_events,
        watcher_restarts: evidence.watcher_restarts,
        at_limit_seconds: evidence.reading_at_limit.as_millis() as f64 / 1e3,
    };
    let mut health = Health {
        trusted: true,
        warnings: Vec::new(),
        lag_p99_ms: evidence.lag.percentile_ms(Percentile::P99),
        lag_max_ms: evidence.lag.percentile_ms(Percentile::MAX),
        kubelet_backlog_p99_ms: evidence.kubelet_backlog.percentile_ms(Percentile::P99),
        stage_backlog_p99_ms: evidence.stage_backlog.percentile_ms(Percentile::P99),
        longest_pause_ms: evidence.longest_pause.as_micros() as f64 / 1e3,
        retries: evidence.retries + evidence.unmeasured_retries,
        conflicts: evidence.conflicts,
        relists: evidence.relists,
        upper_bounds: evidence.upper_bounds,
        tolerated_errors: evidence.tolerated_errors,
        closed_loop: evidence.closed_loop,
        intake: (intake != Intake::default()).then_some(intake),
    };
    let unmeasured_retries = evidence.unmeasured_retries;
    let oversleep_ms = evidence.longest_oversleep.as_secs_f64() * 1e3;
    // Each warning takes this lock again.
    drop(evidence);

    doubt_timing(&health, oversleep_ms, audit);
    warn_of_counts(&health, unmeasured_retries, audit);

    let evidence = audit.evidence();
    health.trusted = !evidence.is_in_doubt;
    health.warnings = evidence.warnings.clone();
    health
}

/// The count, followed by the words that agree with it.
pub(super) fn counted(count: u64, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

fn doubt_timing(health: &Health, oversleep_ms: f64, audit: &Audit) {
    if let Some(p99) = health.lag_p99_ms
        && let Some(max) = health.lag_max_ms
        && (p99 > TOLERATED_LAG_P99_MS || max > TOLERATED_LAG_MAX_MS)
    {
        audit.doubt(format!(
            "the generator sent requests late (p99 {}, max {}): it was short of CPU, or the script held it up",
            latency(p99),
            latency(max)
        ));
    }

    // A pause makes a sleep late too, and is then the better explanation.
    if health.longest_pause_ms > TOLERATED_LAG_MAX_MS {
        audit.doubt(format!(
            "the generator stood still for {}, and that time is in the latencies of whatever was under way",
            latency(health.longest_pause_ms)
        ));
    } else if oversleep_ms > TOLERATED_LAG_MAX_MS {
        audit.doubt(format!(
            "a sleep ended {} late, since another branch kept the script busy, so the load after it came late",
            latency(oversleep_ms)
        ));
    }

    let at_limit_ms = health.intake.as_ref().map_or(0.0, |intake| intake.at_limit_seconds * 1e3);
    if at_limit_ms > TOLERATED_READING_AT_LIMIT_MS {
        audit.doubt(format!(
            "the generator could not keep up with its reads and watchers for {}, and their latencies include that: \
             lower the load, or spread it over more processes",
            latency(at_limit_ms)
        ));
    }

    if health.upper_bounds > 0 {
        audit.doubt(counted(
            health.upper_bounds,
            "state was first seen after a gap in a watch, so its time is an upper bound",
            "states were first seen after a gap in a watch, so their times are upper bounds",
        ));
    }
}

fn warn_of_counts(health: &Health, unmeasured_retries: u64, audit: &Audit) {
    let warn = |count, singular, plural| {
        if count > 0 {
            audit.warn(counted(count, singular, plural));
        }
    };

    warn(health.retries, "attempt was a retry", "attempts were retries");
    warn(
        unmeasured_retries,
        "retry was outside the load, such as the fake kubelet's, and may have delayed states",
        "of them were outside the load, such as the fake kubelet's, and may have delayed states",
    );
    warn(health.conflicts, "write met a conflict", "writes met a conflict");
    warn(health.relists, "watch expired and was listed again", "watches expired and were listed again");
    let watcher_restarts = health.intake.as_ref().map_or(0, |intake| intake.watcher_restarts);
    warn(watcher_restarts, "watcher's watch was closed and resumed", "watches of watchers were closed and resumed");
    warn(health.tolerated_errors, "error did not stop the run", "errors did not stop the run");
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn warnings_with_each_count_at(count: u64) -> Vec<String> {
        let audit = Audit::new(Arc::new(|_| {}));
        let mut evidence = audit.evidence();
        evidence.retries = count;
        evidence.conflicts = count;
        evidence.relists = count;
        evidence.tolerated_errors = count;
        drop(evidence);

        judge(&audit).warnings
    }

    #[test]
    fn a_count_of_one_is_in_the_singular() {
        let expected = [
            "1 attempt was a retry",
            "1 write met a conflict",
            "1 watch expired and was listed again",
            "1 error did not stop the run",
        ];
        assert_eq!(warnings_with_each_count_at(1), expected);
    }

    #[test]
    fn a_higher_count_is_in_the_plural() {
        let expected = [
            "2 attempts were retries",
            "2 writes met a conflict",
            "2 watches expired and were listed again",
            "2 errors did not stop the run",
        ];
        assert_eq!(warnings_with_each_count_at(2), expected);
    }
}
