//! From an object's JSON to what the run keeps of it: its identity, the states that it is in, and why not others.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::RwLock;

use super::{
    fields::{self, AnyObject, Labelled, Metadata, Node, Object, Pod},
    salvage, wishes, workload,
};
use crate::{
    api::{Key, Resource},
    context::Context,
    input::excerpt,
    names::{CLUSTER_API, FAKE, NOT_READY_TAINT},
    state::{
        Detail, NodeDetail, Observed, PodDetail, PodPhase, PodSpec, PodWishes, Restart, Shape, States, WholeObject,
    },
    template::{Fields, Jq, JqInput},
};

/// Interned values are forgotten beyond this many, so that churn cannot grow them without end.
const MAX_INTERNED: usize = 20_000;
const MAX_REASON_CHARACTERS: usize = 400;

/// A state that a script's `define` has given a resource.
struct DefinedState {
    state: States,
    predicate: Jq,
}

/// The defined states of one resource, in the order of their bits.
#[derive(Default)]
pub(super) struct Predicates {
    states: Vec<DefinedState>,
    /// All that any of them can see.
    fields: Fields,
}

impl Predicates {
    pub fn state_of(&self, predicate: &Jq) -> Option<States> {
        self.states.iter().find(|known| known.predicate == *predicate).map(|known| known.state)
    }

    /// Gives the predicate a state of its own, or `None` if there are too many.
    pub fn add(&mut self, predicate: &Jq) -> Option<States> {
        let state = States::defined(self.states.len())?;
        self.states.push(DefinedState { state, predicate: predicate.clone() });
        self.fields.add_all_of(predicate.fields_seen());
        Some(state)
    }
}

/// What the run wants to know of one resource's objects, beyond what it always reads.
#[derive(Default)]
pub(crate) struct Interest {
    /// The lock is read while one object is judged.
    pub(super) predicates: RwLock<Predicates>,
    /// The resource has stages, which need whole objects.
    pub(super) is_in_whole: AtomicBool,
}

pub(crate) struct Decoder {
    resource: Resource,
    interest: Arc<Interest>,
    /// Texts and pod specs are interned, since thousands of objects have the same ones.
    texts: HashSet<Arc<str>>,
    specs: HashSet<Arc<PodSpec>>,
    /// The `resourceVersion` of the last object or bookmark.
    pub version: String,
    /// The run that hears of objects which cannot be understood, if there is one.
    context: Option<Context>,
    /// The label that the run splits its metrics by.
    pub(super) split_by: Option<Arc<str>>,
}

impl Decoder {
    pub fn new(resource: Resource, interest: Arc<Interest>) -> Self {
        Self {
            resource,
            interest,
            texts: HashSet::new(),
            specs: HashSet::new(),
            version: String::new(),
            context: None,
            split_by: None,
        }
    }

    pub(super) fn in_run(self, context: Context) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Fails only if the JSON is no object with a name.
    ///
    /// Anyone may have made the object, so one that cannot be understood is reported and does not end the run.
    pub fn object(&mut self, json: &str) -> serde_json::Result<Observed> {
        if self.texts.len() + self.specs.len() > MAX_INTERNED {
            self.texts.clear();
            self.specs.clear();
        }

        let mut object = self.by_shape(json).or_else(|fault| self.salvage(json, fault))?;
        if let Err(fault) = self.read_as_whole(json, &mut object) {
            self.report_misread(&mut object, &fault);
        }
        object.split = self.split_of(json);
        object.json = self.is_for_stages().then(|| Arc::new(self.with_type(json)));
        Ok(object)
    }

    /// The items of a built-in list come without their type. An object that has its own repeats these fields, and wins.
    fn with_type(&self, json: &str) -> String {
        let Resource { api_version, kind, .. } = &self.resource;
        let fields = json.trim_start().strip_prefix('{').unwrap_or(json);
        format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}",{fields}"#)
    }

    pub(super) fn is_for_stages(&self) -> bool {
        self.interest.is_in_whole.load(Ordering::SeqCst)
    }

    /// This reads the object a second time, so that a run without a split pays nothing for it.
    fn split_of(&mut self, json: &str) -> Option<Arc<str>> {
        let label = self.split_by.as_deref()?;
        let object: Labelled = serde_json::from_str(json).ok()?;

        let value = object.metadata.labels?.remove(label)?;
        Some(self.intern(&value))
    }

    fn by_shape(&mut self, json: &str) -> serde_json::Result<Observed> {
        Ok(match Shape::of(&self.resource) {
            Shape::Workload => self.workload(&serde_json::from_str(json)?),
            Shape::Pod => self.pod(serde_json::from_str(json)?),
            Shape::Node => self.node(&serde_json::from_str(json)?),
            Shape::Other => self.common(&serde_json::from_str::<AnyObject<'_>>(json)?.metadata, None),
        })
    }

    /// Reads an object that could not be read as it is. At worst only its identity is known, and it is in no state.
    fn salvage(&mut self, json: &str, fault: serde_json::Error) -> serde_json::Result<Observed> {
        let without_nulls = salvage::without_nulls(json).and_then(|json| self.by_shape(&json).ok());
        if let Some(object) = without_nulls {
            return Ok(object);
        }

        let Some(metadata) = salvage::readable_metadata(json) else { return Err(fault) };
        let mut object = self.common(&serde_json::from_str(&metadata)?, None);
        self.report_misread(&mut object, &fault);
        Ok(object)
    }

    /// Warns once for each resource. If a run made the object, its figures may lack the object's states.
    fn report_misread(&self, object: &mut Observed, fault: &serde_json::Error) {
        let cause = excerpt(&fault.to_string(), MAX_REASON_CHARACTERS);
        object.reason = Some(format!("kwok-sim cannot understand it: {cause}").into());

        let Some(Context { audit, .. }) = &self.context else { return };
        let plural = &self.resource.plural;
        let instance = || format!("{}: {cause}", object.key);
        if object.run.is_some() {
            audit.doubt_once(
                &format!("some of a run's {plural} cannot be understood, so their states are not timed"),
                instance,
            );
        } else {
            audit.warn_once(&format!("some {plural} cannot be understood, so their states are not known"), instance);
        }
    }

    /// Adds what needs the whole object as a tree, which fails if it is nested too deeply.
    fn read_as_whole(&self, json: &str, object: &mut Observed) -> serde_json::Result<()> {
        if self.resource.api_version.starts_with(CLUSTER_API) {
            let whole = WholeObject::new(serde_json::from_str(json)?);
            object.detail = Detail::Whole(Arc::new(whole));
        }
        self.judge_defined_states(json, object)
    }

    /// Notes a bookmark's version. A bookmark is an empty object, with null where a real one must have a list.
    pub fn bookmark(&mut self, json: &str) -> serde_json::Result<()> {
        let object: AnyObject<'_> = serde_json::from_str(json)?;
        self.version = object.metadata.resource_version.into_owned();
        Ok(())
    }

    fn judge_defined_states(&self, json: &str, object: &mut Observed) -> serde_json::Result<()> {
        let defined = self.interest.predicates.read();

        // Slow predicates would keep this thread from the clean-up that follows a halt.
        let has_halted = self.context.as_ref().is_some_and(|context| context.halt.cause().is_some());
        if defined.states.is_empty() || has_halted {
            return Ok(());
        }

        let seen = JqInput::new(&defined.fields.read(&self.with_type(json))?);
        for DefinedState { state, predicate } in &defined.states {
            match predicate.holds_for(&seen) {
                Ok(holds) => object.holds = object.holds | state.when(holds),
                Err(_) if &*self.resource.kind == "Secret" => {
                    object.reason = Some(Jq::failure_on_secret().to_string().into());
                }
                // A predicate often fails only because a field is not there yet. A wait that times out shows the error.
                Err(error) => object.reason = Some(error.to_string().into()),
            }
        }
        Ok(())
    }

    /// What every kind has. `reason` says why the object is not further, unless it is being deleted.
    fn common(&mut self, metadata: &Metadata<'_>, reason: Option<&str>) -> Observed {
        self.version.replace_range(.., &metadata.resource_version);

        let is_terminating = metadata.deletion_timestamp.is_some();
        let reason = if !is_terminating {
            reason.map(|reason| excerpt(reason, MAX_REASON_CHARACTERS))
        } else if metadata.finalizers.is_empty() {
            None
        } else {
            Some(format!("held by the finalizer {}", metadata.finalizers.join(", ")))
        };

        Observed {
            key: Key::new(&metadata.namespace, &metadata.name),
            uid: Arc::from(&*metadata.uid),
            version: metadata.resource_version.parse().unwrap_or_default(),
            generation: metadata.generation,
            owner: metadata.main_owner().map(|owner| self.intern(&owner.uid)),
            created: metadata.created().unwrap_or(0),
            group: metadata.labels.group.as_ref().map(|group| self.intern(&group.0)),
            run: metadata.labels.run.as_ref().map(|run| self.intern(&run.0)),
            split: None,
            holds: States::TERMINATING.when(is_terminating),
            missed: States::NONE,
            lacks: States::NONE,
            reason: reason.map(|reason| self.intern(&reason)),
            detail: Detail::None,
            json: None,
        }
    }

    fn workload(&mut self, object: &Object<'_, workload::Spec, workload::Status>) -> Observed {
        let Object { metadata, spec, status } = object;
        let judgement = workload::judge(&self.resource.kind, metadata.generation, spec, status);
        let wanted_pods = spec.replicas.unwrap_or(0).try_into().unwrap_or(0);

        let common = self.common(metadata, Some(&judgement.reason));
        Observed {
            holds: common.holds | judgement.holds,
            missed: judgement.missed,
            detail: Detail::Workload { wanted_pods },
            ..common
        }
    }

    fn pod(&mut self, pod: Pod<'_>) -> Observed {
        let Object { metadata, spec, status } = pod;
        let phase = match &*status.phase {
            "Succeeded" | "Failed" => PodPhase::Finished,
            "Running" => PodPhase::Running,
            _ => PodPhase::Pending,
        };
        let is_bound = !spec.node_name.is_empty();
        let is_ready = status.conditions.holds("Ready");
        let is_done = phase == PodPhase::Finished;
        let has_failed = status.phase == "Failed";

        let reason = match phase {
            PodPhase::Finished if has_failed => Some("the pod has failed"),
            PodPhase::Finished => Some("the pod has finished"),
            PodPhase::Pending if !is_bound => status.conditions.why_not("PodScheduled"),
            PodPhase::Pending | PodPhase::Running => status.conditions.why_not("Ready"),
        };
        let common = self.common(&metadata, reason);

        let reached = States::SCHEDULED.when(is_bound) | States::READY.when(is_ready) | States::DONE.when(is_done);
        // A finished pod will never reach what it has not reached.
        let unreached = States::SCHEDULED.when(!is_bound) | States::READY.when(!is_ready);
        let missed = unreached.when(is_done) | States::DONE.when(has_failed);

        let detail = PodDetail {
            node: is_bound.then(|| Key::from(self.intern(&spec.node_name))),
            phase,
            address: status.address.parse().ok(),
            is_released: metadata.deletion_grace_period_seconds == Some(0),
            has_finalizers: !metadata.finalizers.is_empty(),
            reports_scheduled: status.conditions.holds("PodScheduled"),
            wishes: self.wishes(&metadata),
            spec: self.intern_spec(kept_spec(spec, metadata.owner_references)),
        };
        let lacks = States::DONE.when(detail.spec.restart == Restart::Always);
        Observed { holds: common.holds | reached, missed, lacks, detail: Detail::Pod(detail), ..common }
    }

    fn wishes(&self, pod: &Metadata<'_>) -> Option<Box<PodWishes>> {
        wishes::read(&pod.annotations, &|annotation, error| {
            let Some(context) = &self.context else { return };
            let topic = format!("the annotation {annotation} cannot be read on some pods, so it has no effect there");
            context.audit.warn_once(&topic, || format!("{}: {error}", pod.name));
        })
    }

    fn node(&mut self, node: &Node<'_>) -> Observed {
        let Object { metadata, spec, status } = node;
        let reports_ready = status.conditions.holds("Ready");
        let not_ready_taint = spec.taints.iter().position(|taint| taint.key == NOT_READY_TAINT);
        let is_ready = reports_ready && not_ready_taint.is_none();

        let reason = if is_ready {
            None
        } else if reports_ready {
            Some("it still has the not-ready taint")
        } else {
            Some(status.conditions.why_not("Ready").unwrap_or("no kubelet has reported it Ready"))
        };
        let common = self.common(metadata, reason);

        let detail = NodeDetail {
            is_fake: metadata.annotations.node.as_deref() == Some(FAKE),
            reports_ready,
            not_ready_taint,
            pod_ranges: spec.pod_ranges.iter().filter_map(|range| range.parse().ok()).collect(),
            addresses: status.addresses.iter().filter_map(|entry| entry.address.parse().ok()).collect(),
        };
        Observed {
            holds: common.holds | States::READY.when(is_ready),
            detail: Detail::Node(Box::new(detail)),
            ..common
        }
    }

    fn intern(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.texts.get(text) {
            return known.clone();
        }

        let text: Arc<str> = text.into();
        self.texts.insert(text.clone());
        text
    }

    fn intern_spec(&mut self, spec: PodSpec) -> Arc<PodSpec> {
        if let Some(known) = self.specs.get(&spec) {
            return known.clone();
        }

        let spec = Arc::new(spec);
        self.specs.insert(spec.clone());
        spec
    }
}

/// The part of a pod that the kubelet needs, and that pods of one template have in common.
fn kept_spec(spec: fields::PodSpec<'_>, owners: Vec<fields::Owner>) -> PodSpec {
    let controller = owners.into_iter().find(|owner| owner.controller);
    PodSpec {
        asks_for_fake_node: spec.asks_for_fake_node(),
        containers: spec.containers,
        init_containers: spec.init_containers,
        readiness_gates: spec.readiness_gates.into_iter().map(|gate| gate.condition_type).collect(),
        host_network: spec.host_network,
        restart: match &*spec.restart_policy {
            "Never" => Restart::Never,
            "OnFailure" => Restart::OnFailure,
            _ => Restart::Always,
        },
        active_deadline_seconds: spec.active_deadline_seconds,
        controller_kind: controller.map(|owner| owner.kind),
    }
}
