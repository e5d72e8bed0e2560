//! `kwok-sim clean`: finds what runs have left in a cluster by their label, and removes it.

use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use tracing::info;

use super::{
    Exit,
    cluster::{ClusterFlags, Wanted},
    console::Console,
    signals::Signals,
};
use crate::{
    api::{Api, Discovery, Query, Resource},
    cluster::Cluster,
    context::Context,
    error::{Error, Result},
    input::suggest,
    load::Sweeper,
    names::RUN_LABEL,
    request::Limits,
    run::{Connection, Stage},
};

/// How long deleted objects may linger with none of them going.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(super) struct Flags {
    /// Remove what this run made; repeatable
    #[arg(long, value_name = "ID")]
    run: Vec<String>,
    /// Remove what every run made, live ones too
    #[arg(long, conflicts_with = "run")]
    all: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// One run's objects of one resource.
struct Leftovers {
    resource: Resource,
    count: usize,
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let signals = Signals::install(console)?;
    let cluster = flags.cluster.open(Wanted::EXISTING, &signals)?;
    let stage = Stage::new(console.warnings())?;

    let context = &stage.context;
    signals.attend_to(&stage, context.halt.guard(clean(flags, &cluster, context, console)))
}

async fn clean(flags: &Flags, cluster: &Cluster, context: &Context, console: &Console) -> Result<Exit> {
    // Nothing is created, so real nodes are no danger.
    let allow_real_nodes = true;
    let connection = Connection::open(cluster, context, Limits::default(), None, allow_real_nodes);
    let api = connection.await?.control.without_warnings();

    let mut runs = find_runs(&api, context).await?;
    if let Some(unknown) = flags.run.iter().find(|id| !runs.contains_key(*id)) {
        return Err(suggest::unknown("run", unknown, runs.keys()));
    }
    if runs.is_empty() {
        console.result("no run has objects in this cluster\n");
    }
    if !flags.run.is_empty() {
        runs.retain(|id, _| flags.run.contains(id));
    }

    let only_lists = !flags.all && flags.run.is_empty();
    let mut faults = Vec::new();
    for (run_id, leftovers) in runs {
        console.result(&format!("{run_id}: {}\n", describe(&leftovers)));
        if only_lists {
            continue;
        }

        info!(run = run_id, "removing a run's objects");
        let resources = leftovers.into_iter().map(|found| found.resource).collect();
        let sweeper = Sweeper::new(&api, context, &run_id, resources, PATIENCE);
        match sweeper.sweep(async {}).await {
            Ok(spared) if spared.is_empty() => console.result(&format!("{run_id}: removed\n")),
            Ok(spared) => console.result(&format!("{run_id}: removed, but for {}\n", spared.join(", "))),
            Err(fault) => faults.push(fault.at(&run_id)),
        }
    }

    match faults.into_iter().reduce(Error::detail) {
        Some(all_faults) => Err(all_faults),
        None => Ok(Exit::Passed),
    }
}

/// What each run has in the cluster, by run id. Resources that may not be listed get a warning.
async fn find_runs(api: &Api, context: &Context) -> Result<BTreeMap<String, Vec<Leftovers>>> {
    let mut runs: BTreeMap<String, Vec<Leftovers>> = BTreeMap::new();
    let mut forbidden = Vec::new();

    for resource in Discovery::new(api.clone()).deletable().await?.resources {
        let labelled = Query { labels: RUN_LABEL, ..Query::all(&resource) };
        let objects = match api.list_metadata(labelled).await {
            Err(failure) if failure.is(403) => {
                forbidden.push(resource.plural.clone());
                continue;
            }
            objects => objects?,
        };

        let mut counts = BTreeMap::new();
        for mut object in objects {
            let Some(run_id) = object.labels.remove(RUN_LABEL) else { continue };
            *counts.entry(run_id).or_default() += 1;
        }
        for (run_id, count) in counts {
            runs.entry(run_id).or_default().push(Leftovers { resource: resource.clone(), count });
        }
    }

    if !forbidden.is_empty() {
        context.audit.warn(format!("not allowed to look at: {}", forbidden.join(", ")));
    }
    Ok(runs)
}

/// Such as `3 nodes, 20 pods`.
fn describe(leftovers: &[Leftovers]) -> String {
    let parts: Vec<String> =
        leftovers.iter().map(|found| format!("{} {}", found.count, found.resource.plural)).collect();
    parts.join(", ")
}
