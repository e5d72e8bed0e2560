//! What the kubelet does about a pod: it starts it, ends it, makes it ready again, and completes its deletion.

use std::{cmp::Reverse, net::IpAddr, sync::Arc, time::Duration};

use super::{
    Alarm, Driver, Setup,
    addresses::SharedPools,
    behaviour::Fate,
    node::DrivenNode,
    status::{self, Outcome, Start},
};
use crate::{
    api::{Call, Key, Resource},
    state::{Detail, Observed, PodDetail, PodPhase, State, States},
};

/// What the kubelet remembers of a pod that is bound to a node.
pub(super) struct HostedPod {
    uid: Arc<str>,
    node: Key,
    addresses: Vec<IpAddr>,
    /// A write for the pod is in flight.
    pub is_busy: bool,
    /// The phase last reported, which the watch may not show yet.
    phase: PodPhase,
    /// When the pod is to leave that phase, once that is decided.
    due: Option<Duration>,
    /// The final delete has been sent.
    is_deleted: bool,
    /// The version at which the pod was last made ready again.
    healed_version: u64,
}

impl HostedPod {
    fn new(pod: BoundPod<'_>) -> Self {
        Self {
            uid: pod.object.uid.clone(),
            node: pod.node.clone(),
            addresses: Vec::new(),
            is_busy: false,
            phase: PodPhase::Pending,
            due: None,
            is_deleted: false,
            healed_version: 0,
        }
    }

    fn enter(&mut self, phase: PodPhase) {
        self.phase = phase;
        self.due = None;
    }

    /// Takes over an address and a phase that another kubelet, or an earlier one, has given the pod.
    fn adopt_reported_status(
        &mut self,
        pod: BoundPod<'_>,
        node: &mut DrivenNode,
        shared: &mut SharedPools,
        setup: &Setup,
    ) {
        if self.addresses.is_empty()
            && let Some(address) = pod.detail.address
        {
            self.keep_address(address, node, shared);
        }

        let was_started_by_other = self.phase == PodPhase::Pending && pod.detail.phase == PodPhase::Running;
        if was_started_by_other && setup.run_id.is_some() {
            setup.context.audit.doubt_once("another kubelet starts pods on this run's nodes", || {
                format!("it started {}; stop it, or use --kubelet off", pod.object.key)
            });
        }

        if pod.detail.phase > self.phase {
            self.enter(pod.detail.phase);
        }
    }

    /// Reserves the address that the pod had before this kubelet saw it.
    fn keep_address(&mut self, address: IpAddr, node: &mut DrivenNode, shared: &mut SharedPools) {
        for pool in &mut node.pools {
            pool.keep(address);
        }
        shared.keep(address);
        self.addresses.push(address);
    }

    /// Gives the pod its node's address if it is on the host's network, and else addresses of its own.
    fn take_addresses(&mut self, is_on_host_network: bool, node: &mut DrivenNode, shared: &mut SharedPools) {
        self.addresses = match node.address {
            Some(address) if is_on_host_network && shared.allows(address) => vec![address],
            _ => shared.take(&mut node.pools),
        };
    }

    /// Whether the pod has lost its readiness at a version for which no status has been sent.
    ///
    /// The controller-manager marks the pods of a failed node not ready, and leaves the rest to its kubelet.
    fn needs_healing(&self, pod: BoundPod<'_>) -> bool {
        let is_running = self.phase == PodPhase::Running && pod.detail.phase == PodPhase::Running;
        is_running && !pod.object.holds.has(States::READY) && self.healed_version != pod.object.version
    }
}

/// A pod with a node, as the watch last showed it.
#[derive(Clone, Copy)]
struct BoundPod<'a> {
    object: &'a Observed,
    detail: &'a PodDetail,
    node: &'a Key,
}

impl<'a> BoundPod<'a> {
    fn of(object: &'a Observed) -> Option<Self> {
        let Detail::Pod(detail) = &object.detail else { return None };
        Some(Self { object, detail, node: detail.node.as_ref()? })
    }

    fn report(self, outcome: Outcome, start: Option<Start<'_>>) -> Call {
        status::patch(&Resource::pods(), self.object, status::pod(&self.detail.spec, outcome, start))
    }
}

/// A write that a pod needs.
struct Step {
    call: Call,
    /// When a kubelet without a queue would have sent it.
    due: Duration,
    is_start: bool,
}

impl Driver {
    /// Catches up with a pod that changed at `since`, and returns the write that it needs, if any.
    pub(super) fn sync_pod(&mut self, state: &mut State, key: &Key, since: Duration) -> Option<Call> {
        let Step { call, due, is_start } = self.next_step(state, key, since)?;
        self.pods.get_mut(key)?.is_busy = true;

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
        let pod = state.object(self.setup.pods, key).and_then(BoundPod::of);
        let known_uid = self.pods.get(key).map(|hosted| &hosted.uid);
        let current_uid = pod.map(|pod| &pod.object.uid);
        if known_uid != current_uid {
            self.forget(key);
        }

        let pod = pod?;
        let hosted = self.pods.entry(key.clone()).or_insert_with(|| {
            self.pods_by_node.entry(pod.node.clone()).or_default().insert(key.clone());
            Box::new(HostedPod::new(pod))
        });
        if hosted.is_busy || hosted.is_deleted {
            return None;
        }

        let is_driven = self.nodes.get(pod.node).is_some_and(|node| node.outage.is_none());
        if pod.object.is_terminating() {
            return self.complete_deletion(state, pod, is_driven, since);
        }
        if !is_driven {
            hosted.due = None;
            self.check_node_is_own(state, pod);
            self.warn_if_escaped(state, pod.object, pod.node);
            return None;
        }

        if self.must_leave_pending(state, pod.object) {
            self.warn_of_pending_pod(pod.object, pod.node);
            return None;
        }
        self.advance(pod, since)
    }

    /// The delete without a grace period, by which a kubelet says that the pod's containers have stopped.
    fn complete_deletion(
        &mut self,
        state: &State,
        pod: BoundPod<'_>,
        is_driven: bool,
        since: Duration,
    ) -> Option<Step> {
        let is_ours_to_delete = is_driven || self.is_stranded(state, pod);
        if !is_ours_to_delete || pod.detail.is_released {
            return None;
        }

        self.pods.get_mut(&pod.object.key)?.is_deleted = true;
        let call = Call::delete(&Resource::pods(), &pod.object.key, &pod.object.uid, true);
        Some(Step { call, due: since, is_start: false })
    }

    /// Whether this is a pod of the run whose node has gone. Its deletion would wait for a controller-manager.
    fn is_stranded(&self, state: &State, pod: BoundPod<'_>) -> bool {
        let is_simulated = self.setup.run_id.is_some() || pod.object.group.is_some();
        is_simulated && state.is_own(pod.object) && state.object(self.setup.nodes, pod.node).is_none()
    }

    fn check_node_is_own(&self, state: &State, pod: BoundPod<'_>) {
        let is_foreign = state.object(self.setup.nodes, pod.node).is_some_and(|node| !state.is_own(node));
        if !is_foreign || !state.is_own(pod.object) {
            return;
        }

        self.setup.context.audit.doubt_once("pods of this run are on nodes that it did not make", || {
            format!(
                "their states are up to another kubelet, as with {} on {}; \
                 hold them to the run's nodes with a nodeSelector, or use --kubelet off",
                pod.object.key, pod.node
            )
        });
    }

    /// The status that takes the pod to its next phase, if that is due. If it is due later, an alarm is set.
    fn advance(&mut self, pod: BoundPod<'_>, since: Duration) -> Option<Step> {
        let fate = self.fate(pod);
        let now = self.setup.context.clock.now();

        let hosted = self.pods.get_mut(&pod.object.key)?;
        let node = self.nodes.get_mut(&hosted.node)?;
        hosted.adopt_reported_status(pod, node, &mut self.shared_addresses, &self.setup);

        if hosted.needs_healing(pod) {
            hosted.healed_version = pod.object.version;
            return Some(Step { call: pod.report(Outcome::Running, None), due: since, is_start: false });
        }

        let is_start = hosted.phase == PodPhase::Pending;
        let delay = match hosted.phase {
            PodPhase::Pending => fate.start,
            PodPhase::Running => fate.run?,
            PodPhase::Finished => return None,
        };
        let has_alarm = hosted.due.is_some();
        let due = *hosted.due.get_or_insert(since + delay);
        if due > now {
            if !has_alarm {
                self.alarms.push(Reverse(Alarm { at: due, pod: pod.object.key.clone() }));
            }
            return None;
        }

        let outcome = match hosted.phase {
            PodPhase::Pending if fate.fails => Outcome::Failed,
            PodPhase::Pending => Outcome::Running,
            PodPhase::Running | PodPhase::Finished => Outcome::Succeeded,
        };
        hosted.enter(if outcome == Outcome::Running { PodPhase::Running } else { PodPhase::Finished });
        if hosted.addresses.is_empty() {
            hosted.take_addresses(pod.detail.spec.host_network, node, &mut self.shared_addresses);
        }
        if hosted.addresses.is_empty() {
            self.setup.context.audit.warn("the fake kubelet has run out of addresses, so some pods have none");
        }

        let start = is_start.then_some(Start { pod_addresses: &hosted.addresses, host_address: node.address });
        Some(Step { call: pod.report(outcome, start), due, is_start })
    }

    fn fate(&self, pod: BoundPod<'_>) -> Fate {
        let spec = &pod.detail.spec;
        let controller = spec.controller_kind.as_deref();

        // A StatefulSet makes a failed pod again under the same name, and must not fail for ever.
        let identity = if controller.is_some() { &pod.object.uid } else { pod.object.key.name() };
        let mut fate = self.setup.behaviour.fate(self.setup.seed, identity);
        fate.run = pod.detail.run_time.or(fate.run);

        if spec.restarts {
            fate.run = None;
        } else if controller == Some("Job") && fate.run.is_none() {
            fate.run = Some(Duration::ZERO);
        }
        fate
    }

    /// Drops a pod that has gone or was replaced, and frees its addresses.
    fn forget(&mut self, key: &Key) {
        let Some(hosted) = self.pods.remove(key) else { return };

        if let Some(node) = self.nodes.get_mut(&hosted.node) {
            for pool in &mut node.pools {
                pool.give_back(&hosted.addresses);
            }
        }
        self.shared_addresses.give_back(&hosted.addresses);

        let Some(pods_of_node) = self.pods_by_node.get_mut(&hosted.node) else { return };
        pods_of_node.remove(key);
        if pods_of_node.is_empty() {
            self.pods_by_node.remove(&hosted.node);
        }
    }
}
