//! An update that depends on the object: read it, and write only onto the version that was read.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    api::{Answer, Call, Failure, Key, Patch, Resource},
    context::{Context, joined},
    error::{Error, Result},
};

/// Gives the JSON merge patch for an object. It runs off the thread that times requests.
type Revise = Arc<dyn Fn(&Value) -> Result<Value> + Send + Sync>;

/// Hears of each patch before it is sent, with the object that it was made from and the subresource that it goes to.
/// It runs off that thread too.
pub(crate) type Journal = Arc<dyn Fn(&Value, &Value, Option<&str>) -> Option<Receipt> + Send + Sync>;

/// Takes the server's verdict on one patch. It is dropped if nobody knows whether the patch was stored.
pub(crate) type Receipt = Box<dyn FnOnce(Verdict) + Send + Sync>;

pub(crate) enum Verdict {
    /// With the server's answer.
    Stored(Value),
    Refused,
}

/// An object that was read before its write is due, so that the first attempt is one request.
#[derive(Clone)]
pub(crate) struct ReadAhead {
    pub object: Bytes,
    /// The object's version as the watch has last shown it. This takes the state's lock.
    pub newest_version: Arc<dyn Fn() -> Option<u64> + Send + Sync>,
}

#[derive(Clone)]
pub(crate) struct Revision {
    resource: Resource,
    read_from: Option<&'static str>,
    write_to: Option<&'static str>,
    /// The server takes a change of `status` only through that subresource.
    has_status_apart: bool,
    revise: Revise,
    journal: Option<Journal>,
    read_ahead: Option<ReadAhead>,
}

/// A merge patch that holds only for the version which was read.
pub(super) struct Plan {
    pub patch: Value,
    pub subresource: Option<&'static str>,
    pub receipt: Option<Receipt>,
    /// The change of status that is to follow, if the patch had to be split.
    pub sequel: Option<Box<Revision>>,
}

pub(super) enum Step {
    Send(Plan),
    /// The object shows that an attempt whose answer was lost was stored.
    AlreadyStored,
}

impl Revision {
    pub fn new(resource: &Resource, revise: impl Fn(&Value) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self {
            resource: resource.clone(),
            read_from: None,
            write_to: None,
            has_status_apart: false,
            revise: Arc::new(revise),
            journal: None,
            read_ahead: None,
        }
    }

    /// With `true`, a change of `status` goes to that subresource, after any change to the rest of the object.
    pub fn with_status_apart(self, has_status_apart: bool) -> Self {
        Self { has_status_apart, ..self }
    }

    /// Sends the patch to a subresource. It is still made from the object itself.
    pub fn through(self, subresource: &'static str) -> Self {
        Self { write_to: Some(subresource), ..self }
    }

    /// Reads and writes a subresource in place of the object.
    pub fn of_subresource(self, subresource: &'static str) -> Self {
        Self { read_from: Some(subresource), ..self.through(subresource) }
    }

    pub fn noted_in(self, journal: Journal) -> Self {
        Self { journal: Some(journal), ..self }
    }

    pub fn with_read_ahead(self, read_ahead: ReadAhead) -> Self {
        Self { read_ahead: Some(read_ahead), ..self }
    }

    /// The first attempt's patch, if the object was read ahead and has not changed since.
    pub(super) async fn plan_ahead(&self, context: &Context) -> Result<Option<Plan>> {
        let Some(read_ahead) = self.read_ahead.clone() else { return Ok(None) };
        let revision = self.clone();

        let planning = async move {
            // If any step here fails, the attempt reads the object again and reports the failure as its own.
            let object = parse(&read_ahead.object).ok()?;
            let version: u64 = object["metadata"]["resourceVersion"].as_str()?.parse().ok()?;
            if (read_ahead.newest_version)()? > version {
                return None;
            }
            revision.plan(&object).ok()
        };
        joined(context.background.spawn(context.halt.on_panic(planning))).await
    }

    /// Whether the read is only kwok-sim's safeguard, and so no part of the write that the user asked for.
    pub(super) fn reads_ahead(&self) -> bool {
        self.read_ahead.is_some()
    }

    /// The first attempt's patch for an object that had to be read ahead once more.
    pub(super) async fn plan_from(&self, object: Bytes, context: &Context) -> Result<Option<Plan>> {
        let revision = self.clone();
        let planning = async move { revision.plan(&parse(&object).ok()?).ok() };
        joined(context.background.spawn(context.halt.on_panic(planning))).await
    }

    pub(super) fn read(&self, key: &Key) -> Call {
        on_subresource(Call::read(&self.resource, key), self.read_from)
    }

    pub(super) fn write(&self, key: &Key, patch: &Value, subresource: Option<&'static str>) -> Call {
        on_subresource(Call::patch(&self.resource, key, Patch::Merge, patch), subresource)
    }

    /// Decides what to do with an object that has just been read.
    ///
    /// `unanswered` is an earlier patch whose answer was lost. A change such as `.spec.size += 1` must not act twice,
    /// so nothing is sent if the object has a new version that shows that patch.
    pub(super) fn next_step(&self, object: &[u8], unanswered: Option<Value>) -> Result<Step> {
        let object = parse(object)?;
        let version = &object["metadata"]["resourceVersion"];

        if let Some(mut patch) = unanswered {
            let has_changed = patch["metadata"]["resourceVersion"] != *version;
            patch["metadata"]["resourceVersion"] = version.clone();
            if has_changed && shows(&object, &patch) {
                return Ok(Step::AlreadyStored);
            }
        }
        self.plan(&object).map(Step::Send)
    }

    fn plan(&self, object: &Value) -> Result<Plan> {
        let mut patch = (self.revise)(object)?;
        let mut subresource = self.write_to;
        let mut sequel = None;

        if self.has_status_apart && patch.get("status").is_some() {
            if changes_only_status(&patch) {
                subresource = Some("status");
            } else {
                let status = patch.as_object_mut().and_then(|fields| fields.remove("status"));
                sequel = Some(Box::new(self.of_status(object, status)));
            }
        }

        let version = &object["metadata"]["resourceVersion"];
        json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": version}}));

        let receipt = self.journal.as_ref().and_then(|journal| journal(object, &patch, subresource));
        Ok(Plan { patch, subresource, receipt, sequel })
    }

    /// The revision that sends a change of status which is worked out already.
    fn of_status(&self, object: &Value, status: Option<Value>) -> Self {
        let uid = object["metadata"]["uid"].clone();
        let revise = move |current: &Value| {
            if current["metadata"]["uid"] != uid {
                return Err(Error::cluster("the object went before its status was written, and another has its name"));
            }
            Ok(json!({"status": status}))
        };
        Self { revise: Arc::new(revise), read_ahead: None, ..self.clone() }
    }
}

/// Whether a merge patch has nothing but a status, and perhaps the uid that it holds for.
pub(crate) fn changes_only_status(patch: &Value) -> bool {
    let is_uid = |metadata: &Value| metadata.as_object().is_some_and(|fields| fields.keys().all(|name| name == "uid"));
    let mut fields = patch.as_object().into_iter().flatten();
    fields.all(|(name, value)| name == "status" || (name == "metadata" && is_uid(value)))
}

/// Tells a patch's journal how the server answered, unless that leaves open whether the patch was stored.
pub(super) async fn hand_in(receipt: Receipt, answer: &Result<Answer, Failure>, context: &Context) -> Result<()> {
    let stored = match answer {
        Ok(answer) => Some(answer.body.clone()),
        Err(failure) if failure.may_have_acted() => return Ok(()),
        Err(_) => None,
    };

    let handing_in = async move {
        match stored {
            Some(object) => receipt(Verdict::Stored(parse(&object)?)),
            None => receipt(Verdict::Refused),
        }
        Ok(())
    };
    joined(context.background.spawn(context.halt.on_panic(handing_in))).await?
}

fn on_subresource(call: Call, subresource: Option<&'static str>) -> Call {
    match subresource {
        Some(name) => call.subresource(name),
        None => call,
    }
}

fn parse(object: &[u8]) -> Result<Value> {
    serde_json::from_slice(object).map_err(|error| Error::cluster(error.to_string()).with_source(error))
}

/// Whether a value has all that a patch sets. It may have more, since the server fills in defaults.
fn shows(value: &Value, patch: &Value) -> bool {
    match (value, patch) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| shows(&value[name], field)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| shows(item, wanted))
        }
        _ => value == patch,
    }
}
