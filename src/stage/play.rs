//! Plays the steps of one rule on one object. This file has those that change the object itself.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{Arc, atomic::AtomicU32},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    condition::{Subject, without_secrets},
    lineage::Lineage,
    rule::{Rendered, Rule, Step, finalizers_of},
};
use crate::{
    api::{Api, Call, Failure, Key, Patch, Resource, WithMetadata},
    error::{Error, Result},
    load::{Shared, edit},
    request::changes_only_status,
    state::{Observed, States, TableId},
    template::{Edit, Network},
};

/// How often a write is worked out anew because someone else has changed the object meanwhile.
pub(super) const MOST_RACES: u32 = 20;
/// The pause before a new try grows by this much with each race that was lost.
const RACE_PAUSE: Duration = Duration::from_millis(2);

/// A resource that has rules.
pub(super) struct Staged {
    pub resource: Resource,
    pub table: TableId,
    pub has_status_apart: bool,
}

/// What all plays share.
pub(super) struct Player {
    pub shared: Arc<Shared>,
    pub api: Api,
    pub lineage: Lineage,
    /// The streak with which each object that a play is creating starts, by its table. The driver takes it from here.
    pub births: Mutex<HashMap<TableId, HashMap<Key, u32>>>,
    /// How many objects have been created by those of a late generation.
    pub late_births: AtomicU32,
    /// The finalizers that rules have put on the objects of each resource. The lock is held for one lookup.
    pub added_finalizers: Mutex<HashMap<Resource, HashSet<String>>>,
}

impl Player {
    /// Remembers finalizers that are about to be added, so that clean-up can take them off again.
    pub fn note_finalizers(&self, resource: &Resource, names: Vec<String>) {
        if !names.is_empty() {
            self.added_finalizers.lock().entry(resource.clone()).or_default().extend(names);
        }
    }
}

pub(super) struct Play<'a> {
    pub player: &'a Player,
    pub kind: &'a Staged,
    pub rule: &'a Rule,
    pub key: &'a Key,
    /// The version that the rule was found to fit. As in kwok, every template gets this one.
    pub object: &'a Value,
    pub holds: States,
    pub plays: u64,
    pub streak: u32,
}

/// How far a play has come.
#[derive(Default)]
pub(super) struct Progress {
    /// The server's last word on the object, if it has said anything since the play began.
    current: Option<Bytes>,
    pub versions: Vec<u64>,
    /// The object has gone, or has stopped fitting before anything was done.
    is_void: bool,
    has_acted: bool,
}

/// A patch of the object.
struct Write {
    body: Value,
    patch: Patch,
    subresource: Option<Arc<str>>,
    /// The body was worked out from the object's present content, so it holds only for that version.
    is_computed: bool,
}

impl Write {
    fn merge(body: Value, is_computed: bool) -> Self {
        Self { body, patch: Patch::Merge, subresource: None, is_computed }
    }
}

impl Play<'_> {
    /// Plays the steps that `is_wanted` takes. An error names the object.
    pub async fn run(&self, is_wanted: fn(&Step) -> bool, progress: &mut Progress) -> Result<()> {
        // Events come last, so that they hold up no write that a clock waits for.
        let steps = self.rule.steps.iter().filter(|step| is_wanted(step));
        let (events, others): (Vec<&Step>, Vec<&Step>) = steps.partition(|step| matches!(step, Step::Event(_)));

        let kind = &self.kind.resource.kind;
        for step in others.into_iter().chain(events) {
            let is_about_object = !matches!(step, Step::Event(_));
            if progress.is_void && (is_about_object || !progress.has_acted) {
                continue;
            }

            let outcome = self.step(step, progress).await;
            outcome.map_err(|error| without_secrets(error, kind).at(format!("{kind} {}", self.key)))?;
        }
        Ok(())
    }

    async fn step(&self, step: &Step, progress: &mut Progress) -> Result<()> {
        match step {
            Step::Create(edit) => self.create(edit).await?,
            Step::Apply(rendered) => self.apply(rendered).await?,
            Step::Event(event) => self.record(event).await,
            Step::Patch(edit) => return self.edit(edit, progress).await,
            Step::Status(expression) => {
                let compute = |object: &Value| {
                    let status = json!({"status": expression.project(object)?});
                    let patch = edit::merge_patch(&json!({"status": object["status"]}), &status);
                    Ok(Some(self.to_status(Write::merge(patch, true))))
                };
                return self.write(compute, progress).await;
            }
            Step::Finalizers(change) => return self.set_finalizers(|before| change.applied_to(before), progress).await,
            Step::Render(rendered) => {
                let Some(body) = self.render_patch(rendered)? else { return Ok(()) };
                let Rendered { patch, subresource, .. } = rendered;
                let write = || Write {
                    body: body.clone(),
                    patch: *patch,
                    subresource: subresource.clone(),
                    is_computed: false,
                };
                return self.write(|_| Ok(Some(write())), progress).await;
            }
            Step::Delete { at_once } => {
                let call = Call::delete(&self.kind.resource, self.key, self.uid(), *at_once);
                match self.player.api.send_with_retries(&call).await {
                    Err(failure) if !failure.is_gone() => return Err(failure.into()),
                    _ => progress.is_void = true,
                }
            }
        }
        progress.has_acted = true;
        Ok(())
    }

    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap_or_default()
    }

    async fn set_finalizers(&self, change: impl Fn(&[String]) -> Vec<String>, progress: &mut Progress) -> Result<()> {
        let compute = |object: &Value| {
            let before = finalizers_of(object);
            let after = change(&before);
            Ok((after != before).then(|| Write::merge(json!({"metadata": {"finalizers": after}}), true)))
        };
        self.write(compute, progress).await
    }

    /// A script's `patch`. As with `Group:patch`, a change of status follows in a request of its own.
    async fn edit(&self, edit: &Edit, progress: &mut Progress) -> Result<()> {
        let status = Mutex::new(None);
        let compute = |object: &Value| {
            let mut patch = match edit {
                Edit::Merge(patch) => patch.clone(),
                Edit::Jq(expression) => edit::patch_for(object, expression, self.uid())?,
            };
            let is_computed = matches!(edit, Edit::Jq(_));
            if self.kind.has_status_apart && patch.get("status").is_some() {
                if changes_only_status(&patch) {
                    *status.lock() = None;
                    return Ok(Some(self.to_status(Write::merge(patch, is_computed))));
                }
                *status.lock() = patch.as_object_mut().and_then(|fields| fields.remove("status"));
            }
            Ok(Some(Write::merge(patch, is_computed)))
        };
        self.write(compute, progress).await?;

        let Some(status) = status.into_inner().filter(|_| !progress.is_void) else { return Ok(()) };
        self.write(|_| Ok(Some(self.to_status(Write::merge(json!({"status": status}), false)))), progress).await
    }

    fn to_status(&self, write: Write) -> Write {
        Write { subresource: self.kind.has_status_apart.then(|| "status".into()), ..write }
    }

    /// Runs a template on the object. One that writes nothing gives null.
    pub fn render(&self, rendered: &Rendered) -> Result<Value> {
        let seed = self.player.shared.stamp.seed.wrapping_add(self.plays);
        rendered.template.render(self.object, seed, self)
    }

    fn render_patch(&self, rendered: &Rendered) -> Result<Option<Value>> {
        let root = &rendered.root;
        match (self.render(rendered)?, rendered.patch) {
            (Value::Null, _) => Ok(None),
            (Value::Array(mut operations), Patch::Json) => {
                for path in operations.iter_mut().filter_map(|operation| operation.get_mut("path")) {
                    if let (Value::String(text), false) = (path, root.is_empty()) {
                        *text = format!("/{root}{text}");
                    }
                }
                Ok(Some(operations.into()))
            }
            (_, Patch::Json) => Err(Error::input("the template of a JSON patch must make a list of operations")),
            (value, _) if !root.is_empty() => Ok(Some(json!({root: value}))),
            (map @ Value::Object(_), _) => Ok(Some(map)),
            _ => Err(Error::input("the template of a merge patch must make a map")),
        }
    }

    /// Sends the patch that `compute` gives for the object, and starts again if that has changed meanwhile.
    async fn write(&self, compute: impl Fn(&Value) -> Result<Option<Write>>, progress: &mut Progress) -> Result<()> {
        let mut races = 0;
        loop {
            let parsed = progress.current.as_deref().map(parse).transpose()?;
            let object = parsed.as_ref().unwrap_or(self.object);
            let Some(mut write) = compute(object)? else { return Ok(()) };

            let call = self.call_for(&mut write, object)?;
            self.note_finalizers(&write, object);
            let failure = match self.player.api.send_with_retries(&call).await {
                Ok(answer) => return self.note_answer(&write, answer, progress),
                Err(failure) => failure,
            };

            let Some(fresh) = self.reread(&failure, progress).await? else { return Ok(()) };
            if failure.follows_lost_answer && shows(&fresh, &write) {
                progress.versions.push(version_of(&fresh));
                progress.has_acted = true;
                return Ok(());
            }

            races += 1;
            if version_of(&fresh) == version_of(object) || races == MOST_RACES {
                return Err(failure.into());
            }

            if !progress.has_acted && !self.still_fits(&fresh) {
                progress.is_void = true;
                return Ok(());
            }
            tokio::time::sleep(RACE_PAUSE * (races - 1)).await;
        }
    }

    fn still_fits(&self, object: &Value) -> bool {
        let subject = Subject::new(object, self.holds, self.player.shared.stamp.seed, self.plays - 1);
        subject.meets(&self.rule.conditions).unwrap_or(false)
    }

    /// The request for a write, which must not hit a later object that has taken the name.
    fn call_for(&self, write: &mut Write, object: &Value) -> Result<Call> {
        let resource = &self.kind.resource;
        let stamp = &self.player.shared.stamp;

        // Beside real nodes, a patch must not undo what keeps the run's objects apart from them.
        let is_guarded = write.subresource.is_none() && stamp.run_id.is_some();
        if is_guarded && as_merge_patches(&write.body).iter().any(|it| stamp.may_be_undone_by(it, resource.is_custom()))
        {
            if !matches!(write.patch, Patch::Merge) {
                let error = Error::input("this patch could undo what keeps the run's objects apart from real nodes");
                return Err(error.hint("give it `type: merge`, so that kwok-sim can keep those fields"));
            }
            write.body = edit::kept_apart(object, &write.body, stamp, self.uid())?;
            write.is_computed = true;
        }

        let mut body = write.body.clone();
        if let Value::Array(operations) = &mut body {
            operations.insert(0, json!({"op": "test", "path": "/metadata/uid", "value": self.uid()}));
        } else {
            let mut precondition = json!({"metadata": {"uid": self.uid()}});
            let ignores_uid = write.subresource.is_some() && !resource.checks_uid_of_subresources();
            if write.is_computed || ignores_uid {
                precondition["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
            }
            json_patch::merge(&mut body, &precondition);
        }

        let call = Call::patch(resource, self.key, write.patch, &body);
        Ok(write.subresource.iter().fold(call, |call, name| call.subresource(name.to_string())))
    }

    fn note_finalizers(&self, write: &Write, object: &Value) {
        let mut named = finalizers_of(&write.body);
        for operation in write.body.as_array().into_iter().flatten() {
            let is_about_them = operation["path"].as_str().is_some_and(|path| path.starts_with("/metadata/finalizers"));
            let value = &operation["value"];
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            named.extend(values.iter().filter(|_| is_about_them).filter_map(Value::as_str).map(str::to_owned));
        }

        let before = finalizers_of(object);
        named.retain(|name| !before.contains(name));
        self.player.note_finalizers(&self.kind.resource, named);
    }

    fn note_answer(&self, write: &Write, answer: Bytes, progress: &mut Progress) -> Result<()> {
        let written: WithMetadata = serde_json::from_slice(&answer).map_err(unreadable)?;
        progress.versions.extend(written.metadata.resource_version.parse::<u64>());
        progress.has_acted = true;

        // The answer of `/scale` is no version of the object.
        if write.subresource.as_deref() != Some("scale") {
            progress.current = Some(answer);
        }
        Ok(())
    }

    /// Reads the object after a write was refused. `None` means that it is gone.
    async fn reread(&self, failure: &Failure, progress: &mut Progress) -> Result<Option<Value>> {
        if !failure.is(404) && !failure.is(409) && !failure.is(422) {
            return Err(failure.clone().into());
        }

        let answer = match self.player.api.send_with_retries(&Call::read(&self.kind.resource, self.key)).await {
            Err(failure) if failure.is(404) => None,
            answer => Some(answer?),
        };
        let fresh = answer.as_deref().map(parse).transpose()?.filter(|fresh| fresh["metadata"]["uid"] == self.uid());

        progress.is_void |= fresh.is_none();
        progress.current = answer;
        Ok(fresh)
    }
}

impl Network for Play<'_> {
    fn node_name(&self) -> &str {
        let is_node = self.kind.resource == Resource::nodes();
        if is_node { self.key.name() } else { self.object["spec"]["nodeName"].as_str().unwrap_or_default() }
    }

    fn addresses_of_node(&self, name: &str) -> Vec<IpAddr> {
        self.player.shared.tracker.edit(|state| {
            let nodes = state.table(&Resource::nodes());
            state.addresses_of_node(nodes, &Key::new("", name))
        })
    }

    fn addresses_of_pod(&self) -> Vec<IpAddr> {
        self.player.shared.tracker.edit(|state| {
            let is_same = |object: &Observed| *object.uid == *self.uid();
            if !state.object(self.kind.table, self.key).is_some_and(is_same) {
                return Vec::new();
            }

            let nodes = state.table(&Resource::nodes());
            state.addresses_of_pod(self.kind.table, nodes, self.key)
        })
    }
}

/// Merge patches that touch the same fields as the body, which may be a list of JSON patch operations.
fn as_merge_patches(body: &Value) -> Vec<Value> {
    let Value::Array(operations) = body else { return vec![body.clone()] };

    let mut patches = Vec::new();
    for operation in operations.iter().filter(|operation| operation["op"] != "test") {
        for path in [&operation["path"], &operation["from"]].into_iter().filter_map(Value::as_str) {
            // Whoever replaces one of these whole also drops the fields that the new value leaves out.
            let value = match path {
                "" | "/spec" | "/metadata" | "/metadata/labels" | "/metadata/annotations" => json!({"labels": null}),
                _ => operation["value"].clone(),
            };
            patches.push(path.rsplit('/').fold(value, |inner, name| json!({name.replace("~1", "/"): inner})));
        }
    }
    patches
}

/// Whether an object has all that a merge patch would give it.
fn shows(object: &Value, write: &Write) -> bool {
    let mut patched = object.clone();
    json_patch::merge(&mut patched, &write.body);
    patched == *object
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or_default()
}

fn parse(answer: &[u8]) -> Result<Value> {
    serde_json::from_slice(answer).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::cluster("the server's answer cannot be read").because(error)
}
