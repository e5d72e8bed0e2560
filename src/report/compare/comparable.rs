//! Decides whether runs can be compared at all, and describes the differences that are allowed.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    report::schema::Data,
};

/// Refuses runs that measured different things.
pub(super) fn check(all: &[&Data]) -> Result<()> {
    require_same(all, "scenarios", |run| json!(run.scenario.sha256))?;
    require_same(all, "arguments", |run| json!(run.scenario.args))?;
    require_same(all, "kinds of cluster", |run| json!(run.cluster.kind))
}

fn require_same(all: &[&Data], what: &str, part: fn(&Data) -> Value) -> Result<()> {
    let found = distinct(all, part);
    if found.len() > 1 {
        return Err(Error::input(format!("the runs have different {what}: {}", found.join(" and "))));
    }
    Ok(())
}

/// Lists how the sides differ, and what weakens the comparison. The first `base_count` runs of `all` are the base.
pub(super) fn notes(all: &[&Data], base_count: usize) -> Vec<String> {
    let (base, new) = all.split_at(base_count);
    let mut notes = Vec::new();

    for name in setting_names(all) {
        let in_base = setting_in(base, &name);
        let in_new = setting_in(new, &name);
        if in_base != in_new {
            notes.push(format!("{name} differs: {in_base} in base, {in_new} in new"));
        }
    }

    let hosts = distinct(all, |run| json!(run.host));
    if hosts.len() > 1 {
        notes.push("the runs are from different hosts, which makes false alarms likely".to_owned());
    }

    let untrusted = all.iter().filter(|run| !run.health.trusted).count();
    if untrusted > 0 {
        notes.push(format!("{untrusted} of the runs are not trusted"));
    }

    notes.extend(all[0].cluster.note.clone());
    notes
}

/// The settings of a run that may differ between the sides, as one JSON object.
fn settings(run: &Data) -> Value {
    let beyond_limits = json!({
        "programs": run.cluster.programs,
        "version": run.cluster.version,
        "seed": run.scenario.seed,
        "kwok-sim": run.tool_version,
    });

    let mut settings = json!(run.limits);
    json_patch::merge(&mut settings, &beyond_limits);
    settings
}

fn setting_names(runs: &[&Data]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for run in runs {
        if let Value::Object(settings) = settings(run) {
            names.extend(settings.keys().cloned());
        }
    }
    names
}

/// The values that one setting has on one side, in words.
fn setting_in(side: &[&Data], name: &str) -> String {
    distinct(side, |run| settings(run)[name].clone()).join(" or ")
}

/// The different values that `part` has in these runs, as sorted JSON texts.
fn distinct(runs: &[&Data], part: impl Fn(&Data) -> Value) -> Vec<String> {
    let values: BTreeSet<String> = runs.iter().map(|run| part(run).to_string()).collect();
    values.into_iter().collect()
}
