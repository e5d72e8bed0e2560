//! `kwok-sim scale`: brings one group to a size, without a scenario, a kubelet or clean-up.

use std::time::Duration;

use clap::Args;

use super::{
    Exit,
    cluster::{ClusterFlags, Wanted},
    console::Console,
    group::{GroupFlags, GroupRequest},
    parse_duration,
    signals::Signals,
};
use crate::{
    error::{Error, Result},
    load::{Scaling, Surroundings},
    metrics::{MetricKey, Scope, Summaries, Verb},
    report::{self, text},
    request::Limits,
    run::{Connection, Runtimes},
    schedule::Pace,
    script::Options,
};

#[derive(Args)]
pub(super) struct Flags {
    #[command(flatten)]
    group: GroupFlags,
    /// List what would be created or deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Requests a second; 0 is no limit
    #[arg(long, value_name = "RATE", default_value_t = 0.0)]
    qps: f64,
    /// The most requests in flight [default: 64]
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    /// The deadline of each attempt at a request [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    request_timeout: Option<Duration>,
    /// How long a request is retried [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    retry_for: Option<Duration>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Flags {
    fn limits(&self) -> Limits {
        let Self { qps, concurrency, request_timeout, retry_for, .. } = *self;
        Options { qps: Some(qps), concurrency, request_timeout, retry_for, ..Options::default() }.limits()
    }
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let GroupRequest { kind, name, mut parameters } = flags.group.request(flags.cluster.allow_real_nodes, console)?;
    let replicas = flags.group.replicas;
    let limits = flags.limits();

    let signals = Signals::install(console)?;
    let cluster_flags = flags.cluster.or_kubeconfig(flags.group.kwokctl_kubeconfig())?;
    let cluster = cluster_flags.open(Wanted::EXISTING, &signals)?;
    let runtimes = Runtimes::new(console.warnings())?;
    let context = &runtimes.context;

    let rate = limits.describe_rate();
    console.message(&format!("scaling {} {:?} to {replicas} on {cluster}, {rate}", kind.name, name.name));
    let connect = async {
        let connection = Connection::open(&cluster, context, limits, None, flags.cluster.allow_real_nodes).await?;
        let load = connection.load(flags.group.namespace.clone(), Surroundings::default()).await?;
        Ok((load, connection.tracker))
    };
    let (load, tracker) = signals.attend_to(&runtimes, context.halt.guard(connect))?;

    let scaling =
        Scaling { kind, group: name, namespaces: None, replicas, pace: Pace::default(), scope: Scope::default() };
    if flags.dry_run {
        let preview = context.halt.guard(load.scaler.preview(scaling, &mut parameters));
        let changes = signals.attend_to(&runtimes, preview)?;
        let lines: String = changes.iter().map(|change| format!("would {change}\n")).collect();
        console.result(&format!("{lines}dry run: {} changes, none made\n", changes.len()));
        return Ok(Exit::Passed);
    }

    let outcome = signals.attend_to(&runtimes, async {
        let outcome = context.halt.guard(load.scaler.scale(scaling, &mut parameters)).await;
        load.finish().await;
        outcome
    });

    let mut requests = tracker.snapshot(context.clock.now()).summaries();
    requests.retain(|name, _| matches!(name.key(), MetricKey::Api { .. }));
    print_table(&requests, console);

    let counts = counts_in_words(&requests);
    let target = match outcome {
        Ok(target) => target,
        Err(error) if counts.is_empty() => return Err(error),
        Err(error) => return Err(error.detail(format!("so far: {counts}"))),
    };

    let size = load.finder.size(&target);
    let work = if counts.is_empty() { "nothing to do" } else { &counts };
    console.result(&format!("{} has {size} members: {work}\n", target.title()));
    if size != replicas {
        return Err(Error::cluster(format!("{target} was to have {replicas} members")));
    }
    Ok(Exit::Passed)
}

fn print_table(requests: &Summaries, console: &Console) {
    if requests.is_empty() {
        return;
    }

    // The table belongs below the log.
    console.flush_briefly();
    let rows = requests.iter().map(|(name, summary)| text::row(name, summary));
    console.result(&report::table(&text::COLUMNS, rows, super::terminal::width()));
}

/// Such as `10 created, 0 failed`. It is empty if nothing was sent.
fn counts_in_words(requests: &Summaries) -> String {
    let mut words = String::new();
    for (name, summary) in requests {
        let is_create = matches!(name.key(), MetricKey::Api { verb: Verb::Create, .. });
        let done = if is_create { "created" } else { "deleted" };
        words += &format!("{} {done}, {} failed", summary.count, summary.errors);
    }
    words
}
