//! What the kubelet does about a pod.

use std::{cmp::Reverse, net::IpAddr, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    Driver,
    behaviour::Fate,
    status::{self, Outcome},
};
use crate::{
    api::{Call, Key, Patch, Resource},
    state::{Detail, Observed, PodDetail, PodPhase, State, States},
};

pub(super) struct Hosted {
    uid: Arc<str>,
    node: Key,
    addresses: Vec<IpAddr>,
    pub is_busy: bool,
    /// The phase last reported, which the watch may not show yet.
    phase: PodPhase,
    /// When the pod is to leave that phase, once that is decided.
    due: Option<Duration>,
    is_deleted: bool,
    /// The version at which it was last made ready again.
    healed: u64,
}

/// A write that a pod needs.
struct Step {
    call: Call,
    due: Duration,
    is_start: bool,
}

impl Driver {
    pub(super) fn look_at_pod(&mut self, state: &mut State, key: &Key, since: Duration) -> Option<Call> {
        let Step { call, due, is_start } = self.next_step(state, key, since)?;
        if !is_start {
            self.book_wait(state, self.setup.pods, key, due);
            return Some(call);
        }

        // Real kubelets start their pods side by side, so all of this wait is ours, however slow the server is.
        let wait = self.setup.context.clock.now().saturating_sub(due);
        self.setup.context.audit.evidence().kubelet_backlog.record(wait);
        state.add_kubelet_wait(self.setup.pods, key, wait);
        Some(call)
    }

    fn next_step(&mut self, state: &State, key: &Key, since: Duration) -> Option<Step> {
        let bound = state.object(self.setup.pods, key).and_then(|object| match &object.detail {
            Detail::Pod(pod) => Some((object, pod, pod.node.as_ref()?)),
            _ => None,
        });
        if self.pods.get(key).map(|hosted| &hosted.uid) != bound.map(|(object, ..)| &object.uid) {
            self.forget(key);
        }
        let (object, pod, node) = bound?;
        let hosted = self.pods.entry(key.clone()).or_insert_with(|| {
            self.pods_by_node.entry(node.clone()).or_default().insert(key.clone());
            let (uid, node) = (object.uid.clone(), node.clone());
            Box::new(Hosted {
                uid,
                node,
                addresses: Vec::new(),
                is_busy: false,
                phase: PodPhase::Pending,
                due: None,
                is_deleted: false,
                healed: 0,
            })
        });
        if hosted.is_busy || hosted.is_deleted {
            return None;
        }
        let is_driven = self.nodes.get(node).is_some_and(|node| node.outage.is_none());
        let step = if object.is_terminating() {
            // A pod of the run whose node has gone would otherwise wait for a controller-manager.
            let is_stranded = (self.setup.run_id.is_some() || object.group.is_some())
                && state.is_own(object)
                && state.object(self.setup.nodes, node).is_none();
            hosted.is_deleted = (is_driven || is_stranded) && !pod.is_released;
            let call = hosted.is_deleted.then(|| Call::delete(&Resource::pods(), key, &object.uid, true))?;
            Step { call, due: since, is_start: false }
        } else if is_driven {
            self.advance(object, pod, since)?
        } else {
            hosted.due = None;
            self.check_node_is_own(state, object, node);
            return None;
        };
        self.pods.get_mut(key)?.is_busy = true;
        Some(step)
    }

    fn check_node_is_own(&self, state: &State, pod: &Observed, node: &Key) {
        let is_foreign = state.object(self.setup.nodes, node).is_some_and(|node| !state.is_own(node));
        if is_foreign && state.is_own(pod) {
            let topic = "pods of this run are on nodes that it did not make";
            self.setup.context.audit.doubt_once(topic, || {
                format!(
                    "their states are up to another kubelet, as with {} on {node}; \
                     hold them to the run's nodes with a nodeSelector, or use --kubelet off",
                    pod.key
                )
            });
        }
    }

    /// The status that takes the pod to its next phase, if that is due.
    fn advance(&mut self, object: &Observed, pod: &PodDetail, since: Duration) -> Option<Step> {
        let (fate, now) = (self.fate(object, pod), self.setup.context.clock.now());
        let hosted = self.pods.get_mut(&object.key)?;
        let node = self.nodes.get_mut(&hosted.node)?;
        if hosted.addresses.is_empty()
            && let Some(address) = pod.address
        {
            node.pools.iter_mut().chain([&mut self.spare_addresses]).for_each(|pool| pool.keep(address));
            hosted.addresses.push(address);
        }
        if (hosted.phase, pod.phase) == (PodPhase::Pending, PodPhase::Running) && self.setup.run_id.is_some() {
            self.setup.context.audit.doubt_once("another kubelet starts pods on this run's nodes", || {
                format!("it started {}; stop it, or use --kubelet off", object.key)
            });
        }
        if pod.phase > hosted.phase {
            (hosted.phase, hosted.due) = (pod.phase, None);
        }
        // The controller-manager marks the pods of a failed node not ready, and leaves the rest to its kubelet.
        if (pod.phase, hosted.phase) == (PodPhase::Running, PodPhase::Running)
            && !object.holds.has(States::READY)
            && hosted.healed != object.version
        {
            hosted.healed = object.version;
            let call = status_call(object, &status::pod(&pod.spec, Outcome::Running, false, &[], None));
            return Some(Step { call, due: since, is_start: false });
        }
        let (delay, outcome) = match hosted.phase {
            PodPhase::Pending => (fate.start, if fate.fails { Outcome::Failed } else { Outcome::Running }),
            PodPhase::Running => (fate.run?, Outcome::Succeeded),
            PodPhase::Finished => return None,
        };
        let is_new = hosted.due.is_none();
        let due = *hosted.due.get_or_insert(since + delay);
        if due > now {
            self.alarms.extend(is_new.then(|| Reverse((due, object.key.clone()))));
            return None;
        }
        if hosted.addresses.is_empty() {
            hosted.addresses = match node.address.filter(|_| pod.spec.host_network) {
                Some(address) => vec![address],
                None => node.pools.iter_mut().filter_map(|pool| pool.take()).collect(),
            };
            hosted.addresses.shrink_to_fit();
        }
        if hosted.addresses.is_empty() {
            hosted.addresses.extend(self.spare_addresses.take());
        }
        let is_starting = hosted.phase == PodPhase::Pending;
        (hosted.phase, hosted.due) =
            (if outcome == Outcome::Running { PodPhase::Running } else { PodPhase::Finished }, None);
        let call = status_call(object, &status::pod(&pod.spec, outcome, is_starting, &hosted.addresses, node.address));
        Some(Step { call, due, is_start: is_starting })
    }

    fn fate(&self, object: &Observed, pod: &PodDetail) -> Fate {
        let controller = pod.spec.controller_kind.as_deref();
        // A StatefulSet makes a failed pod again under the same name, and must not fail for ever.
        let identity = if controller.is_some() { &object.uid } else { object.key.name() };
        let fate = self.setup.behaviour.fate(self.setup.seed, identity);
        let run = fate.run.or((controller == Some("Job")).then_some(Duration::ZERO)).filter(|_| !pod.spec.restarts);
        Fate { run, ..fate }
    }

    fn forget(&mut self, key: &Key) {
        let Some(hosted) = self.pods.remove(key) else { return };
        let pools = self.nodes.get_mut(&hosted.node).into_iter().flat_map(|node| &mut node.pools);
        for pool in pools.chain([&mut self.spare_addresses]) {
            hosted.addresses.iter().for_each(|address| pool.give_back(*address));
        }
        if self.pods_by_node.get_mut(&hosted.node).is_some_and(|pods| pods.remove(key) && pods.is_empty()) {
            self.pods_by_node.remove(&hosted.node);
        }
    }
}

/// A merge patch would erase the scheduler's condition.
fn status_call(pod: &Observed, status: &serde_json::Value) -> Call {
    let patch = json!({"metadata": {"uid": &*pod.uid}, "status": status});
    Call::patch(&Resource::pods(), &pod.key, Patch::Strategic, &patch).subresource("status")
}
