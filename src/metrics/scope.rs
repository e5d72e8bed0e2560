//! Where samples belong: in one run of a phase, or in a stretch of the script outside all phases.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

/// One run of a phase, all runs of a scheduled phase, or one stretch between phases.
///
/// The default is the stretch with which a script begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Scope(u32);

/// A stack of nested phase names. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct StackId(u32);

/// A phase's name within what surrounds it.
#[derive(PartialEq, Eq, Hash)]
struct Nested<Outer> {
    outer: Outer,
    name: String,
}

/// What is known of one scope.
#[derive(Default)]
struct Node {
    parent: Option<Scope>,
    stack: StackId,
    is_phase: bool,
    ended: Option<Duration>,
}

/// All scopes of a run, as a forest.
pub(crate) struct Scopes {
    nodes: Vec<Node>,
    /// The names in each stack, outermost first.
    stacks: Vec<Vec<String>>,
    stack_ids: HashMap<Nested<StackId>, StackId>,
    /// The scopes that [`Self::resume_phase`] has begun.
    recurring: HashMap<Nested<Option<Scope>>, Scope>,
    /// For each phase's name, its runs and the scopes inside those.
    within: HashMap<String, Vec<Scope>>,
}

impl Default for Scopes {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            stacks: vec![Vec::new()],
            stack_ids: HashMap::new(),
            recurring: HashMap::new(),
            within: HashMap::new(),
        }
    }
}

impl Scopes {
    pub fn begin_stretch(&mut self) -> Scope {
        self.add(Node::default())
    }

    pub fn begin_phase(&mut self, parent: Option<Scope>, name: &str) -> Scope {
        let outer = parent.map(|parent| self.stack_of(parent)).unwrap_or_default();
        let stack = self.stack_with(outer, name);
        let scope = self.add(Node { parent, stack, is_phase: true, ended: None });

        for name in BTreeSet::from_iter(self.names(stack).to_vec()) {
            self.within.entry(name).or_default().push(scope);
        }
        scope
    }

    /// Begins a phase that runs on a schedule. All its runs share one scope, so that the time between them counts.
    pub fn resume_phase(&mut self, parent: Option<Scope>, name: &str) -> Scope {
        let key = Nested { outer: parent, name: name.to_owned() };
        if let Some(known) = self.recurring.get(&key) {
            return *known;
        }

        let scope = self.begin_phase(parent, name);
        self.recurring.insert(key, scope);
        scope
    }

    pub fn end(&mut self, scope: Scope, at: Duration) {
        self.nodes[scope.0 as usize].ended = Some(at);
    }

    /// Returns the stack that is `outer` with `name` on top, and makes it if it is new.
    fn stack_with(&mut self, outer: StackId, name: &str) -> StackId {
        let key = Nested { outer, name: name.to_owned() };
        if let Some(known) = self.stack_ids.get(&key) {
            return *known;
        }

        let mut names = self.names(outer).to_vec();
        names.push(name.to_owned());

        let stack = StackId(self.stacks.len() as u32);
        self.stacks.push(names);
        self.stack_ids.insert(key, stack);
        stack
    }

    fn add(&mut self, node: Node) -> Scope {
        self.nodes.push(node);
        Scope(self.nodes.len() as u32 - 1)
    }

    fn node(&self, scope: Scope) -> &Node {
        &self.nodes[scope.0 as usize]
    }

    /// The runs of the phases with this name, and the scopes inside those.
    pub(super) fn within(&self, name: &str) -> &[Scope] {
        self.within.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn ended(&self, scope: Scope) -> Option<Duration> {
        self.node(scope).ended
    }

    pub(super) fn is_outermost(&self, scope: Scope) -> bool {
        self.node(scope).parent.is_none()
    }

    /// The scope itself, and then those around it.
    pub(super) fn lineage(&self, scope: Scope) -> impl Iterator<Item = Scope> {
        std::iter::successors(Some(scope), |scope| self.node(*scope).parent)
    }

    /// The name of the scope's phase, or `None` for a stretch.
    pub(super) fn phase_name(&self, scope: Scope) -> Option<&str> {
        let node = self.node(scope);
        if !node.is_phase {
            return None;
        }
        self.names(node.stack).last().map(String::as_str)
    }

    pub(super) fn stack_of(&self, scope: Scope) -> StackId {
        self.node(scope).stack
    }

    pub(super) fn names(&self, stack: StackId) -> &[String] {
        &self.stacks[stack.0 as usize]
    }
}
