//! Judges a scenario's expectations against the run's metrics.

use std::collections::BTreeMap;

use super::{
    schema::{Check, Gap, Server},
    text, values,
};
use crate::{
    input::suggest,
    metrics::{Buckets, Candidate, Condition, Figure, Recorded, Summaries, Summary, Values, matching},
};

#[derive(Clone)]
pub(crate) struct Expectation {
    /// The metric's name, which may have wildcards.
    pub metric: String,
    pub condition: Condition,
}

impl Expectation {
    /// Makes one check for each metric and value that the name matches. A check without data always fails.
    pub fn judge(&self, metrics: &Summaries, values: &Values, servers: &BTreeMap<String, Server>) -> Vec<Check> {
        let mut metric_names = matching(&self.metric, metrics.iter().map(Candidate::from));
        let mut value_names = matching(&self.metric, Recorded::candidates(values));

        // A wildcard stands only for what the condition can be about.
        let mut misfit = None;
        for (names, fit) in [
            (&mut metric_names, self.condition.check_fits_metric()),
            (&mut value_names, self.condition.check_fits_value()),
        ] {
            if let Err(error) = fit
                && !names.is_empty()
            {
                misfit = Some(error);
                names.clear();
            }
        }

        let of_metrics = metric_names.into_iter().map(|name| self.check_metric(name, &metrics[name]));
        let of_values = value_names.into_iter().map(|name| self.check_value(name, &values[name]));
        let of_gaps = servers.iter().flat_map(|(program, server)| self.checks_of_gaps(program, server));
        let checks: Vec<Check> = of_metrics.chain(of_values).chain(of_gaps).collect();
        if !checks.is_empty() {
            return checks;
        }

        let why_not = misfit.map_or_else(|| self.explain_no_match(metrics, values), |error| error.to_string());
        // A check's result is one line, so a hint joins the message.
        vec![self.check(&self.metric, Err(why_not.replace("\n  hint:", ";")))]
    }

    /// Says that a wildcard has been held to recorded values, where a forgotten unit may be the cause.
    pub fn warning(&self, metrics: &Summaries, values: &Values) -> Option<String> {
        let lacks_unit = self.condition.statistic.is_latency() && self.condition.check_fits_metric().is_err();
        if !lacks_unit || matching(&self.metric, Recorded::candidates(values)).is_empty() {
            return None;
        }

        let left_out = matching(&self.metric, metrics.iter().map(Candidate::from));
        let Self { metric, condition } = self;
        Some(format!(
            "{metric}: {condition} has no unit, so it is not checked on metrics such as {}",
            left_out.first()?
        ))
    }

    /// A wildcard must not pass on the other phases where one has no figures.
    fn checks_of_gaps(&self, program: &str, server: &Server) -> Vec<Check> {
        let bare = self.metric.rsplit('/').next().unwrap_or_default();
        let is_of_program = bare.split(['.', '*']).next() == Some(program) && bare != program;

        let mut checks = Vec::new();
        for Gap { phase, name, cause } in &server.gaps {
            let names: Vec<&str> = match name {
                Some(name) => vec![name],
                None => server.names.iter().map(String::as_str).chain(is_of_program.then_some(bare)).collect(),
            };

            let within_phase = |name| phase.iter().map(|phase| format!("{phase}/")).chain([name]).collect();
            for text in names.into_iter().map(str::to_owned).map::<String, _>(within_phase) {
                let candidate = Candidate { text: &text, phase: phase.as_deref(), is_split: false, is_of_server: true };
                if !matching(&self.metric, [candidate].into_iter()).is_empty() {
                    checks.push(self.check(&text, Err(format!("not known: {cause}"))));
                }
            }
        }
        checks
    }

    fn check_metric(&self, name: &str, summary: &Summary) -> Check {
        let of_bucket = summary.buckets.as_ref().and_then(|buckets| self.check_bucket(name, buckets, text::latency));
        of_bucket.unwrap_or_else(|| self.check(name, self.figure(summary)))
    }

    /// A server's percentile passes only if all of its bucket does. `None` if the condition is about no percentile.
    fn check_bucket(&self, name: &str, buckets: &Buckets, show: fn(f64) -> String) -> Option<Check> {
        let Figure::Percentile(percentile) = self.condition.statistic.figure else { return None };
        let bucket = buckets.of(percentile)?;

        let passed = self.condition.holds_throughout(bucket);
        let found = match bucket.up_to {
            Some(bound) if bucket.above == 0.0 || (passed && self.condition.limit() >= bound) => {
                format!("at most {}", show(bound))
            }
            Some(bound) => format!("over {} and at most {}", show(bucket.above), show(bound)),
            None => format!("over {}", show(bucket.above)),
        };
        Some(Check { value: bucket.up_to, passed, ..self.check(name, Err(found)) })
    }

    fn check_value(&self, name: &str, value: &Recorded) -> Check {
        if let Some(check) = value.buckets.as_ref().and_then(|buckets| self.check_bucket(name, buckets, values::show)) {
            return check;
        }

        match value.figure(&self.condition.statistic) {
            Some(figure) => Check { found: figure.to_string(), ..self.check(name, Ok(figure)) },
            None => self.check(name, Err("no samples".to_owned())),
        }
    }

    /// The figure that the condition is about, or why there is none.
    fn figure(&self, summary: &Summary) -> Result<f64, String> {
        let statistic = &self.condition.statistic;
        let Summary { count, errors, unfinished, .. } = *summary;

        match statistic.of(summary) {
            // With nothing finished, only a count of errors or unfinished objects says anything.
            Some(value) if count > 0 || value > 0.0 => Ok(value),
            _ if summary.is_of_server() && statistic.figure != Figure::Rate => {
                Err("not known: a server's histogram does not tell errors apart".to_owned())
            }
            _ if count == 0 => Err(format!("no samples: {errors} errors, {unfinished} unfinished")),
            _ if statistic.figure == Figure::Rate => Err("not known: one sample has no rate".to_owned()),
            _ if errors == 0 => Err(format!("not known: {unfinished} of the objects are unfinished")),
            _ if unfinished == 0 => Err(format!("not known: {errors} of the objects failed")),
            _ => Err(format!("not known: {errors} of the objects failed, and {unfinished} are unfinished")),
        }
    }

    fn explain_no_match(&self, metrics: &Summaries, values: &Values) -> String {
        if metrics.is_empty() && values.is_empty() {
            return "no samples: the run measured nothing".to_owned();
        }

        let all_as_own = metrics.iter().map(|metric| Candidate { is_of_server: false, ..metric.into() });
        if let Some(name) = matching(&self.metric, all_as_own).first() {
            return format!("no samples: a * does not stand for the name of a program, as in {name}");
        }

        let known = metrics.keys().map(|name| name.as_str()).chain(values.keys().map(String::as_str));
        format!("no samples: {}", suggest::unknown("metric", &self.metric, known))
    }

    fn check(&self, metric: &str, figure: Result<f64, String>) -> Check {
        let value = figure.as_ref().ok().copied();
        let found = match figure {
            Ok(value) if self.condition.statistic.is_latency() => text::latency(value),
            Ok(value) => value.to_string(),
            Err(why_not) => why_not,
        };

        let passed = value.is_some_and(|value| self.condition.holds_for(value));
        Check { metric: metric.to_owned(), condition: self.condition.to_string(), value, passed, found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(metric: &str, condition: &str) -> Vec<Check> {
        let metrics = [
            ("pod.full", Summary { count: 9, rate: 3.0, p99_ms: Some(5.0), ..Summary::default() }),
            ("pod.stuck", Summary { count: 9, unfinished: 1, ..Summary::default() }),
            ("job.refused", Summary { errors: 3, ..Summary::default() }),
            ("job.waiting", Summary { unfinished: 3, ..Summary::default() }),
            ("job.single", Summary { count: 1, ..Summary::default() }),
        ];
        let metrics = metrics.map(|(name, summary)| (name.to_owned().into(), summary)).into();
        Expectation { metric: metric.into(), condition: condition.parse().unwrap() }.judge(
            &metrics,
            &Values::new(),
            &BTreeMap::new(),
        )
    }

    fn passes(metric: &str, condition: &str) -> bool {
        judge(metric, condition).iter().all(|check| check.passed)
    }

    #[test]
    fn a_known_figure_is_held_to_its_condition() {
        assert!(passes("pod.full", "p99 < 1s"));
        assert!(!passes("pod.full", "p99 < 5ms"));
    }

    #[test]
    fn errors_and_unfinished_objects_can_be_counted_without_samples() {
        assert!(passes("job.refused", "errors == 3"));
        assert!(passes("job.waiting", "unfinished == 3"));
    }

    #[test]
    fn a_percentile_among_unfinished_objects_fails() {
        assert!(!passes("pod.stuck", "p99 < 1s"));
    }

    #[test]
    fn a_metric_without_samples_fails() {
        assert!(!passes("job.refused", "p99 < 1s"));
        assert!(!passes("job.refused", "rate < 9"));
        assert!(!passes("job.waiting", "errors == 0"));
    }

    #[test]
    fn the_rate_of_a_single_sample_fails() {
        assert!(!passes("job.single", "rate < 9"));
        assert!(!passes("job.single", "rate >= 0"));
    }

    #[test]
    fn a_name_that_matches_no_metric_fails() {
        assert!(!passes("typo", "errors == 0"));
        assert!(!passes("node.*", "errors == 0"));
    }

    #[test]
    fn a_wildcard_checks_every_match() {
        let checks = judge("pod.*", "unfinished == 0");

        let results: Vec<_> = checks.iter().map(|check| (check.metric.as_str(), check.passed)).collect();
        assert_eq!(results, [("pod.full", true), ("pod.stuck", false)]);
    }
}
