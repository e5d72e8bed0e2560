//! What the kubelet does about a node: whether it drives it, its lease, its status and its not-ready taint.

use std::{net::IpAddr, sync::Arc, time::Duration};

use serde_json::json;
use tokio::sync::watch;

use super::{Driver, lease::Heartbeat, presence, status};
use crate::{
    api::{Call, Key, Patch, Resource},
    names::NOT_READY_TAINT,
    state::{Detail, NodeDetail, Observed, Outage, State},
};

/// What the kubelet remembers of a node that it drives.
pub(super) struct DrivenNode {
    uid: Arc<str>,
    /// A write for the node is in flight.
    pub is_busy: bool,
    /// The last write. It is not sent twice for one version, since the watch may not show its effect yet.
    last_write: Option<StepAtVersion>,
    pub outage: Option<Outage>,
    /// Says whether the node's lease is renewed. Dropping this deletes the lease.
    is_beating: watch::Sender<bool>,
}

impl DrivenNode {
    fn update(&mut self, outage: Option<Outage>) {
        if self.outage != outage {
            self.outage = outage;
            self.is_beating.send_replace(outage != Some(Outage::Silent));
            self.last_write = None;
        }
    }
}

/// A write that a node needs.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Report { is_ready: bool, address: Option<IpAddr> },
    RemoveTaint { position: usize },
}

/// A step, and the version of the node that called for it.
#[derive(Clone, Copy, PartialEq)]
struct StepAtVersion {
    step: Step,
    version: u64,
}

/// A node as the watch last showed it.
struct SeenNode<'a> {
    object: &'a Observed,
    detail: &'a NodeDetail,
}

impl Driver {
    /// Catches up with a node that changed at `since`, and returns the write that it needs, if any.
    pub(super) fn sync_node(&mut self, state: &mut State, key: &Key, since: Duration) -> Option<Call> {
        if let Some(object) = state.object(self.setup.nodes, key)
            && let Some(run_id) = &object.run
        {
            self.note_run(run_id);
        }

        let outage = state.outage(self.setup.nodes, key);
        self.react_to_change(state, key, outage, since);

        let lacks_address = self.node_to_drive(state, key)?.detail.addresses.is_empty() && !self.setup.has_node_stages;
        let address = if lacks_address { state.addresses_of_node(self.setup.nodes, key).pop() } else { None };

        let SeenNode { object, detail } = self.node_to_drive(state, key)?;
        if !self.nodes.contains_key(key) {
            self.start_driving(object);
        }
        let driven = self.nodes.get_mut(key)?;
        driven.update(outage);

        let is_for_stages =
            |step: &Step| self.setup.has_node_stages && matches!(step, Step::Report { is_ready: true, .. });
        let needed = needed_step(detail, outage, address).filter(|step| !is_for_stages(step));
        let needed = needed.map(|step| StepAtVersion { step, version: object.version });
        if driven.is_busy || driven.last_write == needed {
            return None;
        }
        driven.last_write = needed;

        let call = call_for(needed?.step, object);
        driven.is_busy = true;
        self.book_wait(state, self.setup.nodes, key, since);
        Some(call)
    }

    /// Queues the pods of a node that came, went, was replaced, failed or recovered. Forgets a node that went.
    fn react_to_change(&mut self, state: &mut State, key: &Key, outage: Option<Outage>, since: Duration) {
        let driven = self.nodes.get(key);
        let current_uid = self.node_to_drive(state, key).map(|node| &node.object.uid);
        let is_same_node = driven.map(|driven| &driven.uid) == current_uid;
        let has_outage_changed = driven.is_some_and(|driven| driven.outage != outage);

        if !is_same_node || has_outage_changed {
            for pod in self.pods_by_node.get(key).into_iter().flatten() {
                state.dirty(self.setup.pods).mark(pod, since);
            }
        }
        if !is_same_node {
            self.nodes.remove(key);
        }
    }

    /// Remembers the node, and starts the task that keeps its lease.
    fn start_driving(&mut self, node: &Observed) {
        let (sender, receiver) = watch::channel(true);
        let heartbeat = Heartbeat {
            node: node.key.clone(),
            node_uid: node.uid.clone(),
            is_beating: receiver,
            stop: self.stop.clone(),
        };
        let renewing = self.leases.clone().keep(heartbeat);
        self.renewals.spawn(self.setup.context.halt.on_panic(renewing));

        let driven =
            DrivenNode { uid: node.uid.clone(), is_busy: false, last_write: None, outage: None, is_beating: sender };
        self.nodes.insert(node.key.clone(), driven);
    }

    /// Under `serve`, starts to wait for the absence of a run that is new. Its nodes are left alone until then.
    fn note_run(&mut self, run_id: &Arc<str>) {
        if self.setup.run_id.is_some() || self.other_runs.contains(run_id) {
            return;
        }
        self.other_runs.insert(run_id.clone());

        let run_id = run_id.clone();
        let api = self.setup.lease_api.clone();
        let context = self.setup.context.clone();
        self.ending_runs.spawn(self.setup.context.halt.on_panic(async move {
            presence::absence_of(&run_id, &api, &context).await;
            run_id
        }));
    }

    /// Queues the nodes of a run that is absent, so that this kubelet starts to drive them.
    pub(super) fn take_over_from(&self, state: &mut State, run_id: Arc<str>) {
        let its_nodes = state.objects(self.setup.nodes).filter(|node| node.run.as_ref() == Some(&run_id));
        let keys: Vec<Key> = its_nodes.map(|node| node.key.clone()).collect();

        for key in keys {
            state.queue(self.setup.nodes, &key, self.setup.context.clock.now());
        }
        state.note_absent_run(run_id);
    }

    /// The node with this key, if it is this kubelet's to drive.
    fn node_to_drive<'a>(&self, state: &'a State, key: &Key) -> Option<SeenNode<'a>> {
        let object = state.object(self.setup.nodes, key)?;
        let Detail::Node(detail) = &object.detail else { return None };
        if !detail.is_fake || !state.is_own(object) {
            return None;
        }

        if let Some(run_id) = &object.run
            && self.other_runs.contains(run_id)
            && !state.is_run_absent(run_id)
        {
            return None;
        }
        Some(SeenNode { object, detail })
    }
}

/// `address` is the one that the node has yet to report.
fn needed_step(node: &NodeDetail, outage: Option<Outage>, address: Option<IpAddr>) -> Option<Step> {
    match outage {
        Some(Outage::NotReady) if node.reports_ready => Some(Step::Report { is_ready: false, address }),
        Some(_) => None,
        None if !node.reports_ready || address.is_some() => Some(Step::Report { is_ready: true, address }),
        None => node.not_ready_taint.map(|position| Step::RemoveTaint { position }),
    }
}

fn call_for(step: Step, node: &Observed) -> Call {
    match step {
        Step::Report { is_ready, address } => status::patch(&Resource::nodes(), node, status::node(is_ready, address)),
        // A merge replaces the taints as a whole, which could undo someone else's change.
        Step::RemoveTaint { position } => {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": &*node.uid},
                {"op": "test", "path": format!("/spec/taints/{position}/key"), "value": NOT_READY_TAINT},
                {"op": "remove", "path": format!("/spec/taints/{position}")},
            ]);
            Call::patch(&Resource::nodes(), &node.key, Patch::Json, &patch)
        }
    }
}
