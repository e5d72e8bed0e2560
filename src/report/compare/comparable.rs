//! Decides whether runs can be compared at all, and describes the differences that are allowed.

use std::collections::BTreeSet;

use crate::{
    error::{Error, Result},
    report::{
        schema::Data,
        settings::{Settings, describe_host},
    },
};

const MOST_VALUES_NAMED: usize = 4;

/// Refuses runs that measured different things.
pub(super) fn check(all: &[&Data]) -> Result<()> {
    require_same(
        all,
        "scenarios",
        |a, b| a.scenario.sha256 == b.scenario.sha256,
        |run| format!("{} with the hash {}", run.scenario.name, run.scenario.sha256),
    )?;
    require_same(all, "arguments", |a, b| a.scenario.args == b.scenario.args, Data::arguments)?;
    require_same(all, "kinds of cluster", |a, b| a.cluster.kind == b.cluster.kind, |run| run.cluster.kind.clone())
}

fn require_same(
    all: &[&Data],
    what: &str,
    agree: fn(&Data, &Data) -> bool,
    describe: fn(&Data) -> String,
) -> Result<()> {
    let Some(other) = all.iter().find(|run| !agree(all[0], run)) else { return Ok(()) };
    Err(Error::input(format!(
        "the runs have different {what}: {} in one, {} in another",
        describe(all[0]),
        describe(other)
    )))
}

/// Lists how the sides differ, and what weakens the comparison. The first `base_count` runs of `all` are the base.
pub(super) fn notes(all: &[&Data], base_count: usize) -> Vec<String> {
    let settings: Vec<Settings> = all.iter().map(|run| run.settings()).collect();
    let (base, new) = settings.split_at(base_count);
    let mut notes = Vec::new();

    for name in BTreeSet::from_iter(settings.iter().flat_map(Settings::keys)) {
        let in_base = setting_in(base, name);
        let in_new = setting_in(new, name);
        if in_base != in_new {
            notes.push(format!("{name} differs: {in_base} in base, {in_new} in new"));
        }
    }

    let hosts = BTreeSet::from_iter(all.iter().map(|run| describe_host(&run.host)));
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

/// The values that one setting has on one side, in words.
fn setting_in(side: &[Settings], name: &str) -> String {
    let values = BTreeSet::from_iter(side.iter().map(|settings| settings.get(name).map_or("none", String::as_str)));
    match values.len() {
        ..=MOST_VALUES_NAMED => Vec::from_iter(values).join(" or "),
        count => format!("{count} different values"),
    }
}
