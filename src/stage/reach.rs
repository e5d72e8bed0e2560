//! Which pods and nodes Stage documents are played on. They stand in for a kubelet, so they reach only as far as one.

use crate::{
    api::Key,
    state::{Detail, Observed, State, TableId},
};

#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub nodes: TableId,
    /// Under `serve` with its kubelet on, a run's nodes are left to that run while it drives them.
    pub yields_to_runs: bool,
    /// Under `serve` beside real nodes, a pod that has merely landed on a fake node may be someone's real one.
    pub spares_real_pods: bool,
}

impl Reach {
    pub fn includes(&self, state: &State, object: &Observed) -> bool {
        match &object.detail {
            Detail::Node(_) => self.includes_node(state, &object.key),
            Detail::Pod(_) => object.node().is_some_and(|node| self.includes_node(state, node)) && !self.spares(object),
            _ => true,
        }
    }

    /// Whether the object is a pod that may be someone's real one.
    pub fn spares(&self, object: &Observed) -> bool {
        let Detail::Pod(pod) = &object.detail else { return false };
        let is_simulated = object.run.is_some() || object.group.is_some() || pod.spec.asks_for_fake_node;
        self.spares_real_pods && !is_simulated
    }

    /// A node that the script has failed has no kubelet to stand in for.
    fn includes_node(&self, state: &State, key: &Key) -> bool {
        let Some(node) = state.object(self.nodes, key) else { return false };
        let is_fake = matches!(&node.detail, Detail::Node(detail) if detail.is_fake);
        let is_of_present_run = node.run.as_ref().is_some_and(|run| self.yields_to_runs && !state.is_run_absent(run));
        is_fake && !is_of_present_run && state.outage(self.nodes, key).is_none()
    }
}
