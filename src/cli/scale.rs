//! `kwok-sim scale`.

use std::{sync::Arc, time::Duration};

use clap::Args;

use super::{
    Exit,
    cluster::{Choice, ClusterFlags},
    console::Console,
    group::GroupFlags,
    parse_duration,
    signals::Signals,
};
use crate::{
    error::{Error, Result},
    load::{Load, Scaling},
    metrics::{MetricKey, Scope, Verb},
    report::text,
    run::{Connection, Stage},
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

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let mut request = flags.group.request()?;
    let Flags { qps, concurrency, request_timeout, retry_for, .. } = *flags;
    let limits = Options { qps: Some(qps), concurrency, request_timeout, retry_for, ..Options::default() }.limits();
    let signals = Signals::install(console)?;
    let cluster =
        flags.cluster.or_kubeconfig(flags.group.kwokctl_kubeconfig())?.open(Choice::Kubeconfig, false, &signals)?;
    let stage = Stage::new(console.warnings())?;
    let (context, replicas) = (&stage.context, flags.group.replicas);
    console.log(&format!(
        "scaling {} {:?} to {replicas} on {cluster}, {}",
        request.kind.name,
        request.name.name,
        limits.describe_rate()
    ));
    let connect = async {
        let connection = Connection::open(&cluster, context, limits, None, flags.cluster.allow_real_nodes).await?;
        connection.load(flags.group.namespace.clone(), Default::default()).await
    };
    let load = signals.attend_to(&stage, context.halt.guard(connect))?;
    let scaling =
        Scaling { kind: request.kind, group: request.name, replicas, pace: Pace::default(), scope: Scope::default() };
    if flags.dry_run {
        let changes = signals.attend_to(&stage, context.halt.guard(load.preview(scaling, &mut request.parameters)))?;
        changes.iter().for_each(|change| console.result(&format!("would {change}\n")));
        console.result(&format!("dry run: {} changes, none made\n", changes.len()));
        return Ok(Exit::Passed);
    }
    let outcome = signals.attend_to(&stage, async {
        let outcome = context.halt.guard(load.scale(scaling, &mut request.parameters)).await;
        load.finish().await;
        outcome
    });
    let counts = show_figures(&load, console);
    let target =
        outcome.map_err(|error| if counts.is_empty() { error } else { error.detail(format!("so far: {counts}")) })?;
    let size = load.size(&target);
    console.result(&format!(
        "{} has {size} members: {}\n",
        target.title(),
        if counts.is_empty() { "nothing to do" } else { &counts }
    ));
    if size != replicas {
        return Err(Error::cluster(format!("{target} was to have {replicas} members")));
    }
    Ok(Exit::Passed)
}

/// Prints the table, and returns the counts in words.
fn show_figures(load: &Arc<Load>, console: &Console) -> String {
    let mut metrics = load.tracker.snapshot(load.context.clock.now()).summaries();
    metrics.retain(|name, _| matches!(name.key(), MetricKey::Api { .. }));
    if !metrics.is_empty() {
        console.result(&text::table(&text::COLUMNS, metrics.iter().map(|(name, summary)| text::row(name, summary))));
    }
    let in_words = metrics.iter().map(|(name, summary)| {
        format!(
            "{} {}, {} failed",
            summary.count,
            if matches!(name.key(), MetricKey::Api { verb: Verb::Create, .. }) { "created" } else { "deleted" },
            summary.errors
        )
    });
    in_words.collect()
}
