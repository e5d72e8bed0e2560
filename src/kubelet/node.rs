//! What the kubelet does about a node.

use std::{net::IpAddr, sync::Arc, time::Duration};

use serde_json::json;
use tokio::sync::watch;

use super::{Driver, OtherRun, addresses::Pool, presence, status};
use crate::{
    api::{Call, Key, Patch, Resource},
    names::NOT_READY_TAINT,
    state::{Detail, NodeDetail, Observed, Outage, State},
};

pub(super) struct Driven {
    uid: Arc<str>,
    pub pools: Vec<Pool>,
    pub address: Option<IpAddr>,
    pub is_busy: bool,
    /// The last write, and the version that called for it. It is not sent twice for that version.
    last_step: Option<(Step, u64)>,
    pub outage: Option<Outage>,
    /// Whether its lease is renewed. Dropping this deletes the lease.
    is_beating: watch::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Report { is_ready: bool },
    RemoveTaint { position: usize },
}

impl Driver {
    pub(super) fn look_at_node(&mut self, state: &mut State, key: &Key, since: Duration) -> Option<Call> {
        if let Some(run_id) = state.object(self.setup.nodes, key).and_then(|node| node.run.as_ref()) {
            self.meet_run(run_id);
        }

        let uid = self.node_to_drive(state, key).map(|(object, _)| object.uid.clone());
        let (outage, is_same) =
            (state.outage(self.setup.nodes, key), self.nodes.get(key).map(|driven| &driven.uid) == uid.as_ref());
        if !is_same || self.nodes.get(key).is_some_and(|driven| driven.outage != outage) {
            for pod in self.pods_by_node.get(key).into_iter().flatten() {
                state.dirty(self.setup.pods).mark(pod, since);
            }
        }
        if !is_same {
            self.nodes.remove(key);
        }
        let (object, node) = self.node_to_drive(state, key)?;
        let driven = self.nodes.entry(key.clone()).or_insert_with(|| {
            let (is_beating, heartbeat) = watch::channel(true);
            let renewing = self.leases.clone().keep(key.clone(), object.uid.clone(), heartbeat, self.stop.clone());
            self.renewals.spawn(self.setup.context.halt.on_panic(renewing));
            Driven {
                uid: object.uid.clone(),
                pools: Vec::new(),
                address: None,
                is_busy: false,
                last_step: None,
                outage: None,
                is_beating,
            }
        });
        if std::mem::replace(&mut driven.outage, outage) != outage {
            driven.is_beating.send_replace(outage != Some(Outage::Silent));
            driven.last_step = None;
        }
        driven.address = node.addresses.first().copied();
        if driven.pools.is_empty() {
            driven.pools = node.pod_ranges.iter().copied().map(Pool::new).collect();
        }
        let step = match node.not_ready_taint {
            _ if outage.is_some() => {
                (outage == Some(Outage::NotReady) && node.reports_ready).then_some(Step::Report { is_ready: false })
            }
            _ if !node.reports_ready => Some(Step::Report { is_ready: true }),
            position => position.map(|position| Step::RemoveTaint { position }),
        };
        let needed = step.map(|step| (step, object.version));
        if driven.is_busy || std::mem::replace(&mut driven.last_step, needed) == needed {
            return None;
        }
        let call = call_for(step?, key, &object.uid);
        driven.is_busy = true;
        self.book_wait(state, self.setup.nodes, key, since);
        Some(call)
    }

    /// Under `serve`, a run's nodes are left alone until the run is found to be absent.
    fn meet_run(&mut self, run_id: &Arc<str>) {
        if self.setup.run_id.is_some() || self.other_runs.contains_key(run_id) {
            return;
        }
        self.other_runs.insert(run_id.clone(), OtherRun::MayDriveItsNodes);

        let run_id = run_id.clone();
        let api = self.setup.lease_api.clone();
        let context = self.setup.context.clone();
        self.ending_runs.spawn(self.setup.context.halt.on_panic(async move {
            presence::absence_of(&run_id, &api, &context).await;
            run_id
        }));
    }

    pub(super) fn take_over_from(&mut self, state: &mut State, run_id: Arc<str>) {
        let its_nodes = state.objects(self.setup.nodes).filter(|node| node.run.as_ref() == Some(&run_id));
        for node in its_nodes.map(|node| node.key.clone()).collect::<Vec<_>>() {
            state.dirty(self.setup.nodes).mark(&node, self.setup.context.clock.now());
        }
        self.other_runs.insert(run_id, OtherRun::Absent);
    }

    fn node_to_drive<'a>(&self, state: &'a State, key: &Key) -> Option<(&'a Observed, &'a NodeDetail)> {
        let object = state.object(self.setup.nodes, key)?;
        let Detail::Node(node) = &object.detail else { return None };
        let its_run = object.run.as_ref().and_then(|run_id| self.other_runs.get(run_id));
        (node.is_fake && state.is_own(object) && its_run != Some(&OtherRun::MayDriveItsNodes)).then_some((object, node))
    }
}

fn call_for(step: Step, key: &Key, uid: &str) -> Call {
    match step {
        Step::Report { is_ready } => {
            let patch = json!({
                "metadata": {"uid": uid},
                "status": {"phase": "Running", "conditions": status::node_conditions(is_ready)},
            });
            Call::patch(&Resource::nodes(), key, Patch::Strategic, &patch).subresource("status")
        }
        // Taints are replaced as a whole by a merge, which could undo someone else's change.
        Step::RemoveTaint { position } => {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": uid},
                {"op": "test", "path": format!("/spec/taints/{position}/key"), "value": NOT_READY_TAINT},
                {"op": "remove", "path": format!("/spec/taints/{position}")},
            ]);
            Call::patch(&Resource::nodes(), key, Patch::Json, &patch)
        }
    }
}
