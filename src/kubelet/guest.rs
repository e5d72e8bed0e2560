//! Beside real nodes: which pods on fake nodes are someone's real ones, and the warnings where real and fake mix.

use super::Driver;
use crate::{
    api::Key,
    names::{FAKE, FAKE_NODE_KEY},
    state::{Detail, Observed, State},
};

/// Each of these warnings names only the first pod that it is about.
#[derive(Default)]
pub(super) struct Warned {
    of_pending_pod: bool,
    of_escaped_pod: bool,
}

impl Driver {
    /// Whether a pod on a fake node must get no status, since it may be part of someone's real workload.
    ///
    /// Withholding readiness alone would not do. A Service with `publishNotReadyAddresses` sends traffic to every pod
    /// that has an address, and a Job takes a finished pod for work that was done.
    pub(super) fn must_leave_pending(&self, state: &State, pod: &Observed) -> bool {
        if !self.setup.is_beside_real_nodes {
            return false;
        }

        // The pods of a workload that the `scale` command made have neither label, but were held to fake nodes.
        let has_label = pod.run.is_some() || pod.group.is_some();
        let asks_for_fake_node = matches!(&pod.detail, Detail::Pod(detail) if detail.spec.asks_for_fake_node);
        !has_label && !asks_for_fake_node && !self.has_own_root_owner(state, pod)
    }

    pub(super) fn warn_of_pending_pod(&mut self, pod: &Observed, node: &Key) {
        if self.warned.of_pending_pod {
            return;
        }
        self.warned.of_pending_pod = true;

        self.setup.context.audit.warn(format!(
            "others' pods have landed on fake nodes, such as {} on {node}; they stay Pending, so that no Service sends \
             traffic to them, unless they have a nodeSelector and a toleration for {FAKE_NODE_KEY}={FAKE}",
            pod.key
        ));
    }

    /// Warns of a pod on a real node that a controller made for one of the run's objects, from no stamped template.
    pub(super) fn warn_if_escaped(&mut self, state: &State, pod: &Observed, node: &Key) {
        // A pod with the run's label raises a doubt on any node that the run did not make.
        if !self.setup.is_beside_real_nodes || self.warned.of_escaped_pod || state.is_own(pod) {
            return;
        }

        let node_detail = state.object(self.setup.nodes, node).map(|node| &node.detail);
        let is_real = matches!(node_detail, Some(Detail::Node(detail)) if !detail.is_fake);
        if !is_real || !self.has_own_root_owner(state, pod) {
            return;
        }
        self.warned.of_escaped_pod = true;

        self.setup.context.audit.warn(format!(
            "pods that were made for this run's objects are on real nodes, such as {} on {node}; \
             give them a nodeSelector and a toleration for {FAKE_NODE_KEY}={FAKE}",
            pod.key
        ));
    }

    /// A workload that the run only found and resized is a root owner too, but its pods are not the run's.
    fn has_own_root_owner(&self, state: &State, pod: &Observed) -> bool {
        let Some(root) = state[self.setup.pods].root_owner(&pod.key) else { return false };
        state.object(root.table, &root.key).is_some_and(|owner| state.is_own(owner))
    }
}
