//! The room on each node, and whose turn it is to take a pod.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::Arc,
};

use super::fit::{Amounts, Demand, Obstacle, Offer};

#[derive(Default)]
pub(super) struct Nodes {
    /// By node name, which is also the order of turns.
    offers: BTreeMap<String, Offer>,
    /// What the pods on each node take. A pod may name a node that does not exist.
    used: HashMap<String, Amounts>,
    /// The node that took the last turn.
    last_node: String,
    /// Why each demand fits nowhere. It saves a search for each pod, until a node changes or a pod leaves one.
    refusals: HashMap<Arc<Demand>, Arc<str>>,
}

impl Nodes {
    /// Records what a node offers, or with `None` that it is gone. Returns whether that is a change.
    pub fn update(&mut self, name: &str, offer: Option<Offer>) -> bool {
        if self.offers.get(name) == offer.as_ref() {
            return false;
        }

        match offer {
            Some(offer) => self.offers.insert(name.to_owned(), offer),
            None => self.offers.remove(name),
        };
        self.refusals.clear();
        true
    }

    /// Counts a pod that the binder has put on `node`. The next search starts after that node.
    pub fn take_turn(&mut self, node: &str, demand: &Demand) {
        self.reserve(node, demand);
        node.clone_into(&mut self.last_node);
    }

    /// Counts a pod that is on `node`.
    pub fn reserve(&mut self, node: &str, demand: &Demand) {
        self.change_usage(node, demand, i128::saturating_add);
    }

    /// Frees the room of a pod that has left `node`.
    pub fn release(&mut self, node: &str, demand: &Demand) {
        self.change_usage(node, demand, i128::saturating_sub);
        self.refusals.clear();
    }

    fn change_usage(&mut self, node: &str, demand: &Demand, operation: fn(i128, i128) -> i128) {
        let used = self.used.entry(node.to_owned()).or_default();
        for (resource, amount) in &demand.amounts {
            let total = used.entry(resource.clone()).or_default();
            *total = operation(*total, *amount);
        }

        if used.get("pods") == Some(&0) {
            self.used.remove(node);
        }
    }

    pub fn has_room(&self, node: &str, demand: &Demand) -> bool {
        self.offers.get(node).is_some_and(|offer| offer.obstacle(demand, self.used.get(node)).is_none())
    }

    /// The next node in turn on which `demand` fits. If there is none, the error says why in kube-scheduler's words.
    pub fn choose(&mut self, demand: &Arc<Demand>) -> Result<String, Arc<str>> {
        if let Some(refusal) = self.refusals.get(demand) {
            return Err(refusal.clone());
        }

        let mut obstacles = BTreeMap::new();
        for (name, offer) in self.candidates(demand) {
            let Some(obstacle) = offer.obstacle(demand, self.used.get(name)) else { return Ok(name.clone()) };
            *obstacles.entry(obstacle).or_insert(0) += 1;
        }

        let not_tried = self.offers.len() - obstacles.values().sum::<usize>();
        if not_tried > 0 {
            *obstacles.entry(Obstacle::Selector).or_insert(0) += not_tried;
        }

        let refusal = describe_refusal(self.offers.len(), &obstacles);
        self.refusals.insert(demand.clone(), refusal.clone());
        Err(refusal)
    }

    /// The nodes to try, in turn. A DaemonSet has a pod for each node, which must not search them all.
    fn candidates<'a>(&'a self, demand: &Demand) -> Box<dyn Iterator<Item = (&'a String, &'a Offer)> + 'a> {
        if let Some(name) = demand.only_node() {
            return Box::new(self.offers.get_key_value(name).into_iter());
        }

        let last = self.last_node.as_str();
        let after_last = self.offers.range::<str, _>((Bound::Excluded(last), Bound::Unbounded));
        let up_to_last = self.offers.range::<str, _>((Bound::Unbounded, Bound::Included(last)));
        Box::new(after_last.chain(up_to_last))
    }
}

/// `obstacles` counts the nodes that each one ruled out.
fn describe_refusal(nodes: usize, obstacles: &BTreeMap<Obstacle<'_>, usize>) -> Arc<str> {
    if nodes == 0 {
        return "no nodes available to schedule pods".into();
    }

    let counts: Vec<String> = obstacles.iter().map(|(obstacle, count)| format!("{count} {obstacle}")).collect();
    format!("0/{nodes} nodes are available: {}.", counts.join(", ")).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    fn room_for(pods: u32) -> Option<Offer> {
        Some(Offer::of(&json!({"status": {"allocatable": {"pods": pods}}})))
    }

    fn one_pod() -> Arc<Demand> {
        Arc::new(Demand::of("pod", br#"{"spec": {}}"#))
    }

    /// Places one pod, and gives its node or the reason why it has none.
    fn place(nodes: &mut Nodes) -> String {
        match nodes.choose(&one_pod()) {
            Ok(node) => {
                nodes.take_turn(&node, &one_pod());
                node
            }
            Err(refusal) => refusal.to_string(),
        }
    }

    #[test]
    fn nodes_take_turns_and_full_ones_are_skipped() {
        let mut nodes = Nodes::default();
        for (name, pods) in [("a", 2), ("b", 1), ("c", 2)] {
            nodes.update(name, room_for(pods));
        }

        let placed = [(); 6].map(|()| place(&mut nodes));
        assert_eq!(placed, ["a", "b", "c", "a", "c", "0/3 nodes are available: 3 Too many pods."]);
    }

    #[test]
    fn a_new_node_ends_a_refusal() {
        let mut nodes = Nodes::default();
        assert_eq!(place(&mut nodes), "no nodes available to schedule pods");

        nodes.update("a", room_for(1));
        assert_eq!(place(&mut nodes), "a");
    }

    #[test]
    fn a_pod_that_leaves_ends_a_refusal() {
        let mut nodes = Nodes::default();
        nodes.update("a", room_for(1));
        nodes.reserve("a", &one_pod());
        assert!(nodes.choose(&one_pod()).is_err());

        nodes.release("a", &one_pod());
        assert_eq!(place(&mut nodes), "a");
    }

    #[test]
    fn the_same_offer_again_is_no_change() {
        let mut nodes = Nodes::default();
        assert!(nodes.update("a", room_for(1)));
        assert!(!nodes.update("a", room_for(1)));
    }
}
