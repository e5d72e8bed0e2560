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
    load::{Places, Sweeper},
    names::RUN_LABEL,
    request::Limits,
    run::{Connection, Runtimes},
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
    let runtimes = Runtimes::new(console.warnings())?;

    let context = &runtimes.context;
    signals.attend_to(&runtimes, context.halt.guard(clean(flags, &cluster, context, console)))
}

async fn clean(flags: &Flags, cluster: &Cluster, context: &Context, console: &Console) -> Result<Exit> {
    // Nothing is created, so real nodes are no danger.
    let allow_real_nodes = true;
    let connection = Connection::open(cluster, context, Limits::default(), None, allow_real_nodes);
    let api = connection.await?.control.without_warnings();

    let mut faults = Vec::new();
    let mut runs = find_runs(&api, context, &mut faults).await?;
    if let Some(unknown) = flags.run.iter().find(|id| !runs.contains_key(*id)) {
        return Err(suggest::unknown("run", unknown, runs.keys()));
    }
    if runs.is_empty() && faults.is_empty() {
        console.result("no run has objects in this cluster\n");
    }
    if !flags.run.is_empty() {
        runs.retain(|id, _| flags.run.contains(id));
    }

    let only_lists = !flags.all && flags.run.is_empty();
    for (run_id, leftovers) in runs {
        console.result(&format!("{run_id}: {}\n", describe(&leftovers)));
        if only_lists {
            continue;
        }

        info!(run = run_id, "removing a run's objects");
        let mut places = Places::default();
        for found in &leftovers {
            places.add_found(&found.resource);
        }

        let sweeper = Sweeper::new(&api, context, &run_id, places, PATIENCE);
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

/// What each run has in the cluster, by run id.
///
/// A resource that may not be listed, or whose API is down, gets a warning. One whose list fails is added to `faults`.
async fn find_runs(api: &Api, context: &Context, faults: &mut Vec<Error>) -> Result<BTreeMap<String, Vec<Leftovers>>> {
    let mut runs: BTreeMap<String, Vec<Leftovers>> = BTreeMap::new();
    let mut forbidden = Vec::new();

    let deletable = Discovery::new(api.clone()).deletable().await?;
    for version in &deletable.down {
        context.audit.warn(format!("{version}, so any objects that runs have in it stay"));
    }

    for resource in deletable.resources {
        let labelled = Query { labels: RUN_LABEL, ..Query::all(&resource) };
        let run_ids = match api.pick_from_metadata(labelled, |mut object| object.labels.remove(RUN_LABEL)).await {
            // The resource's CRD has gone since discovery.
            Err(failure) if failure.is(404) => continue,
            Err(failure) if failure.is(403) => {
                forbidden.push(resource.plural.clone());
                continue;
            }
            Err(failure) if api.is_up_despite(&failure).await => {
                faults.push(failure.into());
                continue;
            }
            run_ids => run_ids?,
        };

        let mut counts = BTreeMap::new();
        for run_id in run_ids {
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
