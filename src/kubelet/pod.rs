//! What the kubelet does about a pod: whether it drives it, the writes of its status, and the end of its deletion.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{
    Alarm, Driver, Setup,
    life::{Life, Next, Situation},
    status::{self, Fault, Outcome, Start},
};
use crate::{
    api::{Call, Key, Resource},
    state::{Detail, Observed, Outage, PodDetail, PodPhase, State},
};

/// What the kubelet remembers of a pod that is bound to a node.
pub(super) struct HostedPod {
    uid: Arc<str>,
    node: Key,
    /// A write for the pod is in flight.
    pub is_busy: bool,
    life: Life,
    /// The time of the last alarm that was set for the pod.
    alarm: Duration,
    /// The final delete has been sent.
    is_deleted: bool,
}

impl HostedPod {
    fn new(pod: BoundPod<'_>) -> Self {
        Self {
            uid: pod.object.uid.clone(),
            node: pod.node.clone(),
            is_busy: false,
            life: Life::default(),
            alarm: Duration::ZERO,
            is_deleted: false,
        }
    }

    fn adopt_reported_status(&mut self, pod: BoundPod<'_>, setup: &Setup) {
        let was_started_by_other = self.life.phase() == PodPhase::Pending && pod.detail.phase == PodPhase::Running;
        if was_started_by_other && setup.run_id.is_some() {
            setup.context.audit.doubt_once("another kubelet starts pods on this run's nodes", || {
                format!("it started {}; stop it, or use --kubelet off", pod.object.key)
            });
        }

        self.life.adopt(pod.object, pod.detail.phase);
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
}

/// A write that a pod needs.
enum Step {
    Report(Next),
    /// The delete without a grace period, by which a kubelet says that the pod's containers have stopped.
    Delete,
}

impl Driver {
    /// Catches up with a pod that changed at `since`, and returns the write that it needs, if any.
    pub(super) fn sync_pod(&mut self, state: &mut State, key: &Key, since: Duration) -> Option<Call> {
        let step = self.next_step(state, key, since)?;
        let hosted = self.pods.get_mut(key)?;
        hosted.is_busy = true;

        let Step::Report(Next { outcome, due }) = step else {
            hosted.is_deleted = true;
            let call = Call::delete(&Resource::pods(), key, &hosted.uid, true);
            self.book_wait(state, self.setup.pods, key, since);
            return Some(call);
        };

        let is_start = hosted.life.phase() == PodPhase::Pending && outcome != Outcome::Failed(Fault::Deleted);
        let start = if is_start { self.start_of(state, key) } else { None };
        let call = self.report(state, key, outcome, start, since)?;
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

        let is_for_stages = self.setup.has_pod_stages && !state.is_left_to_kubelet(self.setup.pods, key);
        let is_driven = !is_for_stages && self.nodes.get(pod.node).is_some_and(|node| node.outage.is_none());
        if pod.object.is_terminating() {
            return self.step_of_deletion(state, pod, is_driven, since);
        }
        if !is_driven {
            hosted.life.pause();
            self.check_node_is_own(state, pod);
            self.warn_if_escaped(state, pod.object, pod.node);
            return None;
        }

        if self.must_leave_pending(state, pod.object) {
            self.warn_of_pending_pod(pod.object, pod.node);
            return None;
        }
        self.advance(state, pod, since).map(Step::Report)
    }

    fn step_of_deletion(&self, state: &State, pod: BoundPod<'_>, is_driven: bool, since: Duration) -> Option<Step> {
        let is_ours_to_delete = is_driven || self.is_stranded(state, pod);
        if !is_ours_to_delete {
            return None;
        }

        // Whoever holds a finalizer may wait for a terminal phase, as the Job controller does. Other pods go at once.
        let phase = self.pods.get(&pod.object.key)?.life.phase().max(pod.detail.phase);
        if pod.detail.has_finalizers && phase != PodPhase::Finished && !self.must_leave_pending(state, pod.object) {
            return Some(Step::Report(Next { outcome: Outcome::Failed(Fault::Deleted), due: since }));
        }
        (!pod.detail.is_released).then_some(Step::Delete)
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

    /// The pod's next status, if that is due. If it is due later, an alarm is set.
    fn advance(&mut self, state: &State, pod: BoundPod<'_>, since: Duration) -> Option<Next> {
        let situation = self.situation(state, pod, since);
        let hosted = self.pods.get_mut(&pod.object.key)?;
        hosted.adopt_reported_status(pod, &self.setup);

        let next = hosted.life.next(&situation)?;
        if next.due <= self.setup.context.clock.now() {
            return Some(next);
        }

        if hosted.alarm != next.due {
            hosted.alarm = next.due;
            self.alarms.push(Reverse(Alarm { at: next.due, pod: pod.object.key.clone() }));
        }
        None
    }

    fn situation<'a>(&self, state: &State, pod: BoundPod<'a>, since: Duration) -> Situation<'a> {
        let BoundPod { object, detail, .. } = pod;

        // A StatefulSet makes a failed pod again under the same name, and must not fail for ever.
        let identity = if detail.spec.controller_kind.is_some() { &object.uid } else { object.key.name() };
        let fate = self.setup.behaviour.fate(detail, self.setup.seed, identity);

        let must_crash = state.outage(self.setup.pods, &object.key) == Some(Outage::Crash);
        Situation { object, detail, fate, must_crash, since }
    }

    /// Gives a pod its addresses.
    fn start_of(&self, state: &mut State, key: &Key) -> Option<Start> {
        let Setup { nodes, pods, .. } = self.setup;
        let pod = BoundPod::of(state.object(pods, key)?)?;
        let is_bound_by_hand = !pod.detail.reports_scheduled;
        let node = pod.node.clone();

        let pod_addresses = state.addresses_of_pod(pods, nodes, key);
        if pod_addresses.is_empty() {
            self.setup.context.audit.warn("the fake kubelet has run out of addresses, so some pods have none");
        }
        Some(Start { pod_addresses, host_addresses: state.addresses_of_node(nodes, &node), is_bound_by_hand })
    }

    fn report(
        &mut self,
        state: &State,
        key: &Key,
        outcome: Outcome,
        start: Option<Start>,
        since: Duration,
    ) -> Option<Call> {
        let pod = BoundPod::of(state.object(self.setup.pods, key)?)?;
        let situation = self.situation(state, pod, since);

        let report = self.pods.get_mut(key)?.life.report(outcome, &situation, start);
        Some(status::patch(&Resource::pods(), pod.object, report.status()))
    }

    /// Drops a pod that has gone or was replaced.
    fn forget(&mut self, key: &Key) {
        let Some(hosted) = self.pods.remove(key) else { return };

        let Some(pods_of_node) = self.pods_by_node.get_mut(&hosted.node) else { return };
        pods_of_node.remove(key);
        if pods_of_node.is_empty() {
            self.pods_by_node.remove(&hosted.node);
        }
    }
}
