//! Where samples belong: in one run of a phase, or in a stretch of the script outside all phases.

use std::{collections::HashMap, time::Duration};

/// One run of a phase, all runs of a scheduled phase, or one stretch between phases.
///
/// The default is the stretch with which a script begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Scope(u32);

/// A phase's name, which all its runs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct PhaseId(u32);

struct Phase {
    name: String,
    /// Its runs and the scopes inside those, in the order in which they began.
    within: Vec<Scope>,
}

/// What is known of one scope.
#[derive(Default)]
struct Node {
    parent: Option<Scope>,
    /// This is `None` for a stretch.
    phase: Option<PhaseId>,
    /// The scope's own phase and those around it, each once.
    around: Vec<PhaseId>,
    /// It runs on a schedule, and so ends more than once.
    is_recurring: bool,
    ended: Option<Duration>,
}

/// All scopes of a run, as a forest.
pub(crate) struct Scopes {
    nodes: Vec<Node>,
    phases: Vec<Phase>,
    phase_ids: HashMap<String, PhaseId>,
    /// The scopes that [`Self::resume_phase`] has begun, by their parent and their phase.
    recurring: HashMap<(Option<Scope>, PhaseId), Scope>,
}

impl Default for Scopes {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], phases: Vec::new(), phase_ids: HashMap::new(), recurring: HashMap::new() }
    }
}

impl Scopes {
    pub fn begin_stretch(&mut self) -> Scope {
        self.add(Node::default())
    }

    pub fn begin_phase(&mut self, parent: Option<Scope>, name: &str) -> Scope {
        let phase = self.register(name);
        let mut around = parent.map_or(Vec::new(), |parent| self.around(parent).to_vec());
        if !around.contains(&phase) {
            around.push(phase);
        }

        let scope = self.add(Node { parent, phase: Some(phase), around: around.clone(), ..Node::default() });
        for phase in around {
            self.phases[phase.0 as usize].within.push(scope);
        }
        scope
    }

    /// Begins a phase that runs on a schedule. All its runs share one scope, so that the time between them counts.
    pub fn resume_phase(&mut self, parent: Option<Scope>, name: &str) -> Scope {
        let key = (parent, self.register(name));
        if let Some(known) = self.recurring.get(&key) {
            return *known;
        }

        let scope = self.begin_phase(parent, name);
        self.nodes[scope.0 as usize].is_recurring = true;
        self.recurring.insert(key, scope);
        scope
    }

    pub fn end(&mut self, scope: Scope, at: Duration) {
        self.nodes[scope.0 as usize].ended = Some(at);
    }

    fn register(&mut self, name: &str) -> PhaseId {
        *self.phase_ids.entry(name.to_owned()).or_insert_with(|| {
            self.phases.push(Phase { name: name.to_owned(), within: Vec::new() });
            PhaseId(self.phases.len() as u32 - 1)
        })
    }

    fn add(&mut self, node: Node) -> Scope {
        self.nodes.push(node);
        Scope(self.nodes.len() as u32 - 1)
    }

    fn node(&self, scope: Scope) -> &Node {
        &self.nodes[scope.0 as usize]
    }

    pub(super) fn phase_named(&self, name: &str) -> Option<PhaseId> {
        self.phase_ids.get(name).copied()
    }

    pub(super) fn name_of(&self, phase: PhaseId) -> &str {
        &self.phases[phase.0 as usize].name
    }

    /// The phase's runs and the scopes inside those, in the order in which they began.
    pub(super) fn within(&self, phase: PhaseId) -> &[Scope] {
        &self.phases[phase.0 as usize].within
    }

    /// The scope's own phase and those around it, each once.
    pub(super) fn around(&self, scope: Scope) -> &[PhaseId] {
        &self.node(scope).around
    }

    pub(super) fn has_ended_for_good(&self, scope: Scope) -> bool {
        self.node(scope).ended.is_some() && !self.node(scope).is_recurring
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

    /// This is `None` for a stretch.
    pub(super) fn phase_of(&self, scope: Scope) -> Option<PhaseId> {
        self.node(scope).phase
    }

    /// The name of the scope's phase, or `None` for a stretch.
    pub(super) fn phase_name(&self, scope: Scope) -> Option<&str> {
        Some(self.name_of(self.phase_of(scope)?))
    }
}
