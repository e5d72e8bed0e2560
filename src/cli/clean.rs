//! `kwok-sim clean`.

use std::{collections::BTreeMap, time::Duration};

use clap::Args;

use super::{
    Exit,
    cluster::{Choice, ClusterFlags},
    console::Console,
    signals::Signals,
};
use crate::{
    api::{Discovery, Query, Resource},
    error::{Error, Result},
    input::suggest,
    load::Sweeper,
    names::RUN_LABEL,
    request::Limits,
    run::{Connection, Stage},
};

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

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let signals = Signals::install(console)?;
    let (cluster, stage) = (flags.cluster.open(Choice::Kubeconfig, false, &signals)?, Stage::new(console.warnings())?);
    let context = &stage.context;
    let clean = async {
        // Nothing is created, so real nodes are no danger.
        let api = Connection::open(&cluster, context, Limits::default(), None, true).await?.control.without_warnings();
        let discovery = Discovery::new(api.clone());
        let (mut runs, mut forbidden) = (BTreeMap::<String, Vec<(Resource, usize)>>::new(), Vec::new());
        for resource in discovery.deletable().await? {
            let objects = match api.list_metadata(Query { labels: RUN_LABEL, ..Query::all(&resource) }).await {
                Err(failure) if failure.is(403) => {
                    forbidden.push(resource.plural.clone());
                    continue;
                }
                objects => objects?,
            };
            let mut counts = BTreeMap::new();
            objects
                .into_iter()
                .filter_map(|mut object| object.labels.remove(RUN_LABEL))
                .for_each(|id| *counts.entry(id).or_default() += 1);
            counts.into_iter().for_each(|(id, count)| runs.entry(id).or_default().push((resource.clone(), count)));
        }
        if !forbidden.is_empty() {
            context.audit.warn(format!("not allowed to look at: {}", forbidden.join(", ")));
        }
        if let Some(id) = flags.run.iter().find(|id| !runs.contains_key(*id)) {
            return Err(suggest::unknown("run", id, runs.keys()));
        }
        console.result(if runs.is_empty() { "no run has objects in this cluster\n" } else { "" });
        let mut faults = Vec::new();
        for (run_id, found) in runs.into_iter().filter(|(id, _)| flags.run.is_empty() || flags.run.contains(id)) {
            let listing = found
                .iter()
                .map(|(resource, count)| format!("{count} {}", resource.plural))
                .collect::<Vec<_>>()
                .join(", ");
            console.result(&format!("{run_id}: {listing}\n"));
            if flags.all || !flags.run.is_empty() {
                let resources = found.into_iter().map(|(resource, _)| resource).collect();
                match Sweeper::new(&api, context, &run_id, resources, PATIENCE).sweep(async {}).await {
                    Ok(spared) if spared.is_empty() => console.result(&format!("{run_id}: removed\n")),
                    Ok(spared) => console.result(&format!("{run_id}: removed, but for {}\n", spared.join(", "))),
                    Err(fault) => faults.push(fault.at(run_id)),
                }
            }
        }
        faults.into_iter().reduce(Error::detail).map_or(Ok(Exit::Passed), Err)
    };
    signals.attend_to(&stage, context.halt.guard(clean))
}
