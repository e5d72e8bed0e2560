//! Puts a run's report together, and judges its health.

use std::{collections::BTreeMap, time::Duration};

use super::{Simulation, caveats, connection::Connection, engine::Samples, host, queues};
use crate::{
    cluster::Cluster,
    context::Context,
    error::{Error, ErrorKind},
    metrics::{Percentile, Second, Summaries, Timing},
    report::{
        Report,
        schema::{self, Data, Status},
        text::latency,
    },
    schedule::Delay,
    script::{Options, Transcript},
};

/// Beyond these the generator was short of CPU, and its stamps on answers were as late as its requests.
const TOLERATED_LAG_P99_MS: f64 = 50.0;
const TOLERATED_LAG_MAX_MS: f64 = 500.0;
const SYNTHETIC: &str =
    "these figures are synthetic: they come from the embedded in-memory API server, not from Kubernetes";

pub(super) struct Findings<'a> {
    simulation: &'a Simulation,
    cluster: &'a Cluster,
    run_id: &'a str,
    started_at: jiff::Timestamp,
    version: Option<String>,
    ended: Duration,
    metrics: Summaries,
    series: BTreeMap<String, Vec<Second>>,
    timings: Option<Vec<Timing>>,
    samples: Samples,
}

impl<'a> Findings<'a> {
    pub fn new(simulation: &'a Simulation, cluster: &'a Cluster, run_id: &'a str, started_at: jiff::Timestamp) -> Self {
        let (ended, metrics, series, samples) = Default::default();
        Self { simulation, cluster, run_id, started_at, version: None, ended, metrics, series, timings: None, samples }
    }

    /// Takes the figures, before clean-up can touch them.
    pub fn measure(&mut self, connection: &Connection, context: &Context, samples: Samples) {
        self.version = Some(connection.version.clone());
        self.ended = context.clock.now();
        self.samples = samples;

        let (snapshot, lost) = connection.tracker.read(|state| {
            self.series = state.metrics.timelines();
            self.timings = state.metrics.timings();
            (state.metrics.snapshot(self.ended), state.lost_members)
        });
        self.metrics = snapshot.summaries();

        let audit = &context.audit;
        if lost > 0 {
            audit.conclude(format!("{lost} members of the run's groups were deleted by someone else"));
        }
        caveats::explain_errors(&self.metrics, audit);
        caveats::explain_throughput(&self.metrics, self.cluster.programs(), audit);
        caveats::explain_garbage_collector(&self.metrics, audit);
        queues::explain(&snapshot, audit);

        let is_neighbour = self.cluster.programs().is_none() && self.cluster.access().is_on_this_machine();
        self.samples.contention.explain(is_neighbour, audit);
    }

    fn programs(&self) -> BTreeMap<String, String> {
        let attached = self.cluster.programs().into_iter().flat_map(|it| {
            [("scheduler", &it.scheduler), ("scheduler_config", &it.scheduler_config), ("controllers", &it.controllers)]
        });
        let attached =
            attached.filter_map(|(role, path)| Some((role.to_owned(), path.as_ref()?.display().to_string())));
        attached
            .chain((1..).zip(&self.simulation.execs).map(|(number, exec)| (format!("exec-{number}"), exec.describe())))
            .collect()
    }

    pub fn into_report(self, transcript: &Transcript, context: &Context, error: Option<Error>) -> Report {
        let Simulation { scenario, seed, options, .. } = self.simulation;
        let checks: Vec<_> =
            transcript.expectations.iter().flat_map(|expectation| expectation.judge(&self.metrics)).collect();
        if self.metrics.is_empty() && error.is_none() {
            context.audit.conclude("the scenario measured nothing: it sent no load");
        }

        let programs = self.programs();
        let phases = transcript.phases.iter().map(|phase| schema::Phase {
            name: phase.name.clone(),
            start_seconds: seconds(phase.start),
            end_seconds: seconds(phase.end.unwrap_or(self.ended)),
        });
        let is_synthetic = self.cluster.is_synthetic();
        let data = Data {
            schema: schema::SCHEMA,
            definitions: Some(schema::DEFINITIONS),
            status: match error.as_ref().map(Error::kind) {
                Some(ErrorKind::Interrupted) => Status::Interrupted,
                Some(_) => Status::Error,
                None if checks.iter().all(|check| check.passed) => Status::Passed,
                None => Status::Failed,
            },
            error: error.as_ref().map(Error::to_stored),
            run_id: self.run_id.to_owned(),
            tool_version: env!("CARGO_PKG_VERSION").into(),
            started_at: format!("{:.0}", self.started_at),
            seconds: seconds(self.ended),
            scenario: schema::Scenario {
                name: scenario.name.clone(),
                sha256: transcript.scenario_hash(&scenario.source),
                args: transcript.arguments.clone(),
                seed: *seed,
            },
            plan_sha256: transcript.plan.hex(),
            cluster: schema::Cluster {
                kind: self.cluster.kind().into(),
                version: self.version,
                synthetic: is_synthetic,
                note: is_synthetic.then(|| SYNTHETIC.into()),
                programs,
            },
            limits: limits(&options.or(transcript.options), self.simulation),
            host: host::facts(),
            health: health(context),
            processes: self.samples.meter.processes,
            series: self.series,
            timings: self.timings,
            objects: self.samples.objects,
            phases: phases.collect(),
            metrics: self.metrics,
            checks,
        };
        Report { data, error }
    }
}

fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

fn limits(options: &Options, simulation: &Simulation) -> schema::Limits {
    let (limits, range) = (options.limits(), |delay: Delay| [delay.least, delay.most].map(seconds));
    schema::Limits {
        qps: limits.qps,
        concurrency: limits.concurrency,
        catch_up: limits.catch_up,
        request_timeout_seconds: seconds(limits.request_timeout),
        wait_timeout_seconds: seconds(limits.wait_timeout),
        retry_for_seconds: seconds(limits.retry_for),
        on_error: if limits.continue_on_error { "continue" } else { "stop" }.into(),
        namespace: simulation.namespace.clone(),
        allow_real_nodes: simulation.allow_real_nodes,
        kubelet: options.kubelet().map(|it| schema::Kubelet {
            start_seconds: range(it.start),
            run_seconds: it.run.map(range),
            failures: it.failures,
        }),
    }
}

fn health(context: &Context) -> schema::Health {
    let audit = &context.audit;
    let evidence = audit.evidence();
    let mut health = schema::Health {
        trusted: true,
        warnings: Vec::new(),
        lag_p99_ms: evidence.lag.percentile_ms(Percentile::P99),
        lag_max_ms: evidence.lag.percentile_ms(Percentile::MAX),
        kubelet_backlog_p99_ms: evidence.kubelet_backlog.percentile_ms(Percentile::P99),
        longest_pause_ms: evidence.longest_pause.as_micros() as f64 / 1e3,
        retries: evidence.retries + evidence.unmeasured_retries,
        conflicts: evidence.conflicts,
        relists: evidence.relists,
        upper_bounds: evidence.upper_bounds,
        tolerated_errors: evidence.tolerated_errors,
        closed_loop: evidence.closed_loop,
    };
    let unmeasured_retries = evidence.unmeasured_retries;
    let oversleep_ms = evidence.longest_oversleep.as_secs_f64() * 1e3;
    drop(evidence);

    if let (Some(p99), Some(max)) = (health.lag_p99_ms, health.lag_max_ms)
        && (p99 > TOLERATED_LAG_P99_MS || max > TOLERATED_LAG_MAX_MS)
    {
        audit.doubt(format!(
            "the generator sent requests late (p99 {}, max {}): it was short of CPU, or the script held it up",
            latency(p99),
            latency(max)
        ));
    }
    if health.longest_pause_ms > TOLERATED_LAG_MAX_MS {
        audit.doubt(format!(
            "the generator stood still for {}, and that time is in the latencies of whatever was under way",
            latency(health.longest_pause_ms)
        ));
    }
    if oversleep_ms > TOLERATED_LAG_MAX_MS && health.longest_pause_ms <= TOLERATED_LAG_MAX_MS {
        audit.doubt(format!(
            "a sleep ended {} late, since another branch kept the script busy, so the load after it came late",
            latency(oversleep_ms)
        ));
    }
    if health.upper_bounds > 0 {
        audit.doubt(format!(
            "{} states were first seen after a gap in a watch, so their times are upper bounds",
            health.upper_bounds
        ));
    }
    let counts = [
        (health.retries, "attempts were retries"),
        (unmeasured_retries, "of them were outside the load, such as the fake kubelet's, and may have delayed states"),
        (health.conflicts, "writes met a conflict"),
        (health.relists, "watches expired and were listed again"),
        (health.tolerated_errors, "errors did not stop the run"),
    ];
    for (count, what) in counts.into_iter().filter(|(count, _)| *count > 0) {
        audit.warn(format!("{count} {what}"));
    }
    let evidence = audit.evidence();
    (health.trusted, health.warnings) = (!evidence.is_in_doubt, evidence.warnings.clone());
    health
}
