//! The pods that fitted nowhere, and which of them are worth another try.
//!
//! Trying each of them after each change would cost pods times nodes. So pods that need the same stand in one line, and
//! only the first of a line is tried, once a node that has changed has room for it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{fit::Demand, nodes::Nodes};

/// Pods are tried again at most this often, since nodes come and pods go in floods.
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// This many pods are tried after each pause in any case, so that their messages come up to date.
const REVIEWS_PER_PAUSE: usize = 5;

/// What the pods of one line have in common. Claims are named within a namespace.
#[derive(PartialEq, Eq, Hash)]
struct Need {
    demand: Arc<Demand>,
    namespace: String,
}

impl Need {
    fn of(key: &str, demand: &Arc<Demand>) -> Self {
        let (namespace, _) = key.split_once('/').unwrap_or_default();
        Self { demand: demand.clone(), namespace: namespace.to_owned() }
    }
}

/// Pods go by their keys in the store, and are tried in the order of those, which is the same in every run.
#[derive(Default)]
pub(super) struct Waiting {
    lines: HashMap<Need, BTreeSet<Arc<str>>>,
    /// The pods to try next.
    due: BTreeSet<Arc<str>>,
    changed_nodes: HashSet<String>,
    have_claims_changed: bool,
    /// The pods that this round of reviews has yet to try. The next is last.
    unreviewed: Vec<Arc<str>>,
    /// Something has changed since that round began.
    needs_review: bool,
    pub retry_at: Option<Instant>,
}

impl Waiting {
    pub fn join(&mut self, key: &Arc<str>, demand: &Arc<Demand>) {
        self.lines.entry(Need::of(key, demand)).or_default().insert(key.clone());
    }

    /// Takes a pod out of its line. If it was placed or was about to be tried, there may be room for the next one too.
    pub fn leave(&mut self, key: &str, demand: &Arc<Demand>, was_placed: bool) {
        if self.lines.is_empty() {
            return;
        }

        let need = Need::of(key, demand);
        let Some(line) = self.lines.get_mut(&need) else { return };
        let was_in_line = line.remove(key);
        let was_due = self.due.remove(key);

        match line.first() {
            Some(next) if was_in_line && (was_placed || was_due) => _ = self.due.insert(next.clone()),
            Some(_) => {}
            None => _ = self.lines.remove(&need),
        }
    }

    /// Notes that a node has come, gone, changed, or lost a pod.
    pub fn note_node(&mut self, name: &str) {
        if !self.lines.is_empty() {
            self.changed_nodes.insert(name.to_owned());
            self.note_change();
        }
    }

    pub fn note_claims(&mut self) {
        if !self.lines.is_empty() {
            self.have_claims_changed = true;
            self.note_change();
        }
    }

    fn note_change(&mut self) {
        self.needs_review = true;
        self.retry_at.get_or_insert_with(|| Instant::now() + RETRY_PAUSE);
    }

    /// Once the pause is over, this chooses the pods to try.
    pub fn choose_retries(&mut self, nodes: &Nodes) {
        if self.retry_at.is_none_or(|at| at > Instant::now()) {
            return;
        }

        for (Need { demand, .. }, line) in &self.lines {
            let may_have_claims = self.have_claims_changed && !demand.claims.is_empty();
            if may_have_claims || self.changed_nodes.iter().any(|node| nodes.has_room(node, demand)) {
                self.due.extend(line.first().cloned());
            }
        }
        self.changed_nodes.clear();
        self.have_claims_changed = false;

        self.review_some();
        let has_more = self.needs_review || !self.unreviewed.is_empty();
        self.retry_at = has_more.then(|| Instant::now() + RETRY_PAUSE);
    }

    fn review_some(&mut self) {
        if self.unreviewed.is_empty() || self.lines.is_empty() {
            self.unreviewed = self.lines.values().flatten().cloned().collect();
            self.unreviewed.sort_by(|a, b| b.cmp(a));
            self.needs_review = false;
        }

        let rest = self.unreviewed.len().saturating_sub(REVIEWS_PER_PAUSE);
        self.due.extend(self.unreviewed.drain(rest..));
    }

    /// The pod may have been placed or deleted meanwhile.
    pub fn next_due(&mut self) -> Option<Arc<str>> {
        self.due.pop_first()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{binder::fit::Offer, json::json};

    fn cores(count: u32) -> Arc<Demand> {
        let pod = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": count}}}]}});
        Arc::new(Demand::of("pod", pod.to_string().as_bytes()))
    }

    /// A line of a hundred pods that need 8 cores, and one of the pods `z/0` to `z/2`, which need 1.
    fn two_lines() -> Waiting {
        let mut waiting = Waiting::default();
        (0..100).for_each(|serial| waiting.join(&format!("a/{serial:02}").into(), &cores(8)));
        (0..3).for_each(|serial| waiting.join(&format!("z/{serial}").into(), &cores(1)));
        waiting
    }

    async fn due_after_pause(waiting: &mut Waiting, nodes: &Nodes) -> Vec<String> {
        tokio::time::advance(RETRY_PAUSE).await;
        waiting.choose_retries(nodes);
        std::iter::from_fn(|| waiting.next_due()).map(|key| key.to_string()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_node_calls_the_first_pod_that_fits_and_each_placed_pod_calls_the_next() {
        let mut nodes = Nodes::default();
        nodes.update("n", Some(Offer::of(&json!({"status": {"allocatable": {"pods": 9, "cpu": 2}}}))));
        let mut waiting = two_lines();
        waiting.note_node("n");

        assert_eq!(due_after_pause(&mut waiting, &nodes).await, ["a/00", "a/01", "a/02", "a/03", "a/04", "z/0"]);

        waiting.leave("z/0", &cores(1), true);
        waiting.leave("z/1", &cores(1), false);
        assert_eq!(waiting.next_due().as_deref(), Some("z/2"));
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_change_each_pod_is_reviewed_once() {
        let mut waiting = two_lines();
        waiting.note_node("gone");

        let mut tries = 0;
        while waiting.retry_at.is_some() {
            tries += due_after_pause(&mut waiting, &Nodes::default()).await.len();
        }
        assert_eq!(tries, 103);
    }
}
