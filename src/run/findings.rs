//! Takes a run's figures, and puts its report together.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    caveats,
    connection::Connection,
    health::{self, counted},
    host,
    monitor::Samples,
    queues,
    settings::Settings,
};
use crate::{
    cluster::{Cluster, Programs},
    context::Context,
    error::{Error, ErrorKind},
    metrics::{Second, Snapshot, Summaries, Timing, Values},
    report::{
        Expectation, Report,
        schema::{self, Data, Status},
    },
    schedule::Delay,
    scrape::{Profiled, Scraped, Servers},
    script::{Options, Transcript},
};

const SYNTHETIC: &str =
    "these figures are synthetic: they come from the embedded in-memory API server, not from Kubernetes";

pub(super) struct Findings<'a> {
    settings: &'a Settings,
    cluster: &'a Cluster,
    run_id: &'a str,
    started_at: jiff::Timestamp,
    figures: Figures,
}

/// These stay empty if the script never reached the cluster.
#[derive(Default)]
struct Figures {
    server_version: Option<String>,
    /// When the figures were taken, on the run's clock.
    ended: Duration,
    metrics: Summaries,
    series: BTreeMap<String, Vec<Second>>,
    timings: Option<Vec<Timing>>,
    samples: Samples,
    scraped: Scraped,
    profiled: Profiled,
}

/// What the state holds when the run ends.
struct Measured {
    series: BTreeMap<String, Vec<Second>>,
    timings: Option<Vec<Timing>>,
    snapshot: Snapshot,
    lost_members: u64,
    /// The label to split by, if no object had it.
    unused_label: Option<Arc<str>>,
}

impl<'a> Findings<'a> {
    /// The run counts as started at this call.
    pub fn new(settings: &'a Settings, cluster: &'a Cluster, run_id: &'a str) -> Self {
        Self { settings, cluster, run_id, started_at: jiff::Timestamp::now(), figures: Figures::default() }
    }

    /// Takes the figures before clean-up can touch them, and warns of what they do not show by themselves.
    pub fn measure(&mut self, connection: &Connection, context: &Context, samples: Samples) {
        let figures = &mut self.figures;
        figures.server_version = Some(connection.version.clone());
        figures.ended = context.clock.now();
        figures.samples = samples;

        // All is read under one lock, so that the series, the timings and the summaries agree.
        let Measured { series, timings, snapshot, lost_members, unused_label } =
            connection.tracker.read(|state| Measured {
                series: state.metrics.timelines(),
                timings: state.metrics.timings(),
                snapshot: state.metrics.snapshot(figures.ended),
                lost_members: state.lost_members(),
                unused_label: state
                    .metrics
                    .splits()
                    .filter(|splits| splits.is_unused())
                    .map(|splits| splits.label.clone()),
            });
        figures.series = series;
        figures.timings = timings;
        figures.metrics = snapshot.summaries();

        let audit = &context.audit;
        if lost_members > 0 {
            audit.conclude(counted(
                lost_members,
                "member of the run's groups was deleted by someone else",
                "members of the run's groups were deleted by someone else",
            ));
        }
        if let Some(label) = unused_label {
            audit.conclude(format!("split_by had no effect: no object that was timed has the label {label}"));
        }
        caveats::explain_errors(&figures.metrics, audit);
        caveats::explain_throughput(&figures.metrics, self.cluster.programs(), audit);
        caveats::explain_garbage_collector(&figures.metrics, audit);
        queues::explain(&snapshot, audit);

        let is_neighbour = self.cluster.is_shared() && self.cluster.access().is_on_this_machine();
        figures.samples.contention.explain(is_neighbour, audit);
    }

    /// Adds what programs have said about themselves.
    pub fn add_servers(&mut self, servers: &Servers, context: &Context) {
        let (scraped, profiled) = servers.report(&self.figures.metrics);
        for warning in scraped.warnings.iter().chain(&profiled.warnings) {
            context.audit.conclude(warning);
        }
        self.figures.scraped = scraped;
        self.figures.profiled = profiled;
    }

    pub fn into_report(self, transcript: &Transcript, context: &Context, error: Option<Error>) -> Report {
        let settings = self.settings;
        let cluster = self.describe_cluster();
        let Figures { ended, mut metrics, series, timings, samples, scraped, profiled, .. } = self.figures;

        let mut values = transcript.recordings.values();
        let has_own_figures = !metrics.is_empty() || !values.is_empty();
        let error = error.or_else(|| refuse_namesakes(&metrics, &values, &scraped));
        metrics.extend(scraped.metrics);
        values.extend(scraped.values);

        let servers = scraped.servers;
        let judge = |expectation: &Expectation| expectation.judge(&metrics, &values, &servers);
        let checks: Vec<_> = transcript.expectations.iter().flat_map(judge).collect();
        caveats::explain_late_readings(&checks, &servers, &context.audit);
        for warning in transcript.expectations.iter().filter_map(|expectation| expectation.warning(&metrics, &values)) {
            context.audit.conclude(warning);
        }

        let status = match error.as_ref().map(Error::kind) {
            Some(ErrorKind::Interrupted) => Status::Interrupted,
            Some(_) => Status::Error,
            None if checks.iter().all(|check| check.passed) => Status::Passed,
            None => Status::Failed,
        };
        if !has_own_figures && !checks.iter().any(|check| check.passed) && error.is_none() {
            context.audit.conclude("the scenario measured nothing: it sent no load");
        }

        let data = Data {
            schema: schema::SCHEMA,
            definitions: Some(schema::DEFINITIONS),
            status,
            error: error.as_ref().map(Error::to_stored),
            run_id: self.run_id.to_owned(),
            tool_version: env!("CARGO_PKG_VERSION").into(),
            started_at: format!("{:.0}", self.started_at),
            seconds: seconds(ended),
            tags: settings.tags.clone(),
            scenario: describe_scenario(settings, transcript),
            plan_sha256: transcript.plan.hex(),
            cluster,
            limits: describe_limits(&settings.options.or(&transcript.options), settings),
            host: host::facts(),
            health: health::judge(&context.audit),
            processes: samples.meter.processes,
            series,
            timings,
            objects: samples.objects,
            phases: describe_phases(transcript, ended),
            metrics,
            values,
            servers,
            profiles: profiled.profiles,
            checks,
        };
        Report { data, error, profiles: profiled.files }
    }

    fn describe_cluster(&self) -> schema::Cluster {
        let is_synthetic = self.cluster.is_synthetic();
        schema::Cluster {
            kind: self.cluster.kind().into(),
            version: self.figures.server_version.clone(),
            synthetic: is_synthetic,
            note: is_synthetic.then(|| SYNTHETIC.into()),
            programs: self.describe_programs(),
        }
    }

    /// What ran beside the API server, by its role.
    fn describe_programs(&self) -> BTreeMap<String, String> {
        let mut programs = BTreeMap::new();

        if let Some(Programs { scheduler, scheduler_config, controllers, arguments }) = self.cluster.programs() {
            let roles =
                [("scheduler", scheduler), ("scheduler_config", scheduler_config), ("controllers", controllers)];
            for (role, path) in roles {
                let Some(path) = path else { continue };
                programs.insert(role.to_owned(), path.display().to_string());
            }
            programs.extend(arguments.describe().map(|(program, flags)| (format!("{program}_flags"), flags)));
        }
        for (number, exec) in (1..).zip(&self.settings.execs) {
            programs.insert(format!("exec-{number}"), exec.describe());
        }
        programs
    }
}

/// `record` cannot foresee the metrics of kinds that only the cluster knows, or that are defined later.
fn refuse_namesakes(metrics: &Summaries, values: &Values, scraped: &Scraped) -> Option<Error> {
    if let Some(name) = values.keys().find(|name| metrics.contains_key(name.as_str())) {
        let error = Error::input(format!("{name} names both a metric and a recorded value"));
        return Some(error.hint("give the value another name"));
    }

    let value_and_metric = || scraped.values.keys().find(|name| scraped.metrics.contains_key(name.as_str()));
    if let Some(name) = scraped.namesake.as_ref().or_else(value_and_metric) {
        let error = Error::input(format!("{name} names two figures of servers"));
        return Some(error.hint("give scrape another name"));
    }

    let mut of_servers =
        scraped.metrics.keys().map(|name| name.as_str()).chain(scraped.values.keys().map(String::as_str));
    let name = of_servers.find(|name| metrics.contains_key(*name) || values.contains_key(*name))?;
    Some(Error::input(format!("{name} names both a figure of the run's and one of a server's")))
}

fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

fn describe_scenario(settings: &Settings, transcript: &Transcript) -> schema::Scenario {
    schema::Scenario {
        name: settings.scenario.name.clone(),
        sha256: transcript.scenario_hash(&settings.scenario.source),
        args: transcript.arguments.clone(),
        seed: settings.seed,
    }
}

/// A phase that the script never left ends with the run.
fn describe_phases(transcript: &Transcript, run_ended: Duration) -> Vec<schema::Phase> {
    let phases = transcript.phases.iter().map(|phase| schema::Phase {
        name: phase.name.clone(),
        start_seconds: seconds(phase.start),
        end_seconds: seconds(phase.end.unwrap_or(run_ended)),
    });
    phases.collect()
}

fn describe_limits(options: &Options, settings: &Settings) -> schema::Limits {
    let range = |delay: Delay| [delay.least, delay.most].map(seconds);
    let kubelet = options.kubelet().map(|behaviour| schema::Kubelet {
        start_seconds: range(behaviour.start),
        run_seconds: behaviour.run.map(range),
        failures: behaviour.failures,
    });

    let limits = options.limits();
    schema::Limits {
        qps: limits.qps,
        concurrency: limits.concurrency,
        catch_up: limits.catch_up,
        request_timeout_seconds: seconds(limits.request_timeout),
        wait_timeout_seconds: seconds(limits.wait_timeout),
        retry_for_seconds: seconds(limits.retry_for),
        on_error: if limits.continue_on_error { "continue" } else { "stop" }.into(),
        namespace: settings.namespace.clone(),
        allow_real_nodes: settings.allow_real_nodes,
        kubelet,
        stages_sha256: settings.config.stages.sha256(),
    }
}
