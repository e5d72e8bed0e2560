//! The `read` command: gets and lists as measured load.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{find::Search, shared::Shared, target::Target};
use crate::{
    api::{Api, Key, Query, ReadOptions, Resource},
    error::{Error, Result},
    metrics::{Scope, Verb},
    request::{Operation, Read, Subject, Turns, Write},
    schedule::Pace,
    state::{State, Tracker},
};

/// How many reads a call sends, and when.
pub(crate) struct Reading {
    pub count: usize,
    pub pace: Pace,
    pub scope: Scope,
    pub options: ReadOptions,
}

pub(crate) struct ReadLoad {
    shared: Arc<Shared>,
    concurrency: usize,
    /// The connections are opened by the first call.
    api: OnceCell<Api>,
    checked_namespaces: Mutex<HashSet<String>>,
}

impl ReadLoad {
    pub(super) fn new(shared: &Arc<Shared>, concurrency: usize) -> Self {
        Self { shared: shared.clone(), concurrency, api: OnceCell::new(), checked_namespaces: Mutex::default() }
    }

    pub async fn list(&self, resource: Resource, search: Search, limit: usize, reading: Reading) -> Result<()> {
        let is_named = search.namespace.is_some();
        let namespace = self.shared.namespaces.resolve_or_all(&resource, search.namespace)?;
        let label = format!("list {}", resource.plural);

        let namespace_to_check = (is_named && !namespace.is_empty()).then(|| namespace.clone());

        let subject = Subject::List { namespace, labels: search.labels, fields: search.fields, limit };
        self.perform(label, Verb::List, resource, subject, reading).await?;

        // Another branch may make the namespace meanwhile, so it is looked for only afterwards.
        if let Some(namespace) = namespace_to_check {
            self.warn_if_missing(namespace).await;
        }
        Ok(())
    }

    /// A list in a misspelt namespace is empty and quick, and no error.
    async fn warn_if_missing(&self, namespace: String) {
        if !self.checked_namespaces.lock().insert(namespace.clone()) {
            return;
        }

        // A user who may not read namespaces learns nothing here, and loses nothing.
        let found = self.shared.control.metadata(&Resource::namespaces(), &Key::new("", &namespace)).await;
        if matches!(found, Ok(None)) {
            self.shared
                .context
                .audit
                .warn(format!("read has listed in the namespace {namespace}, which does not exist"));
        }
    }

    /// Gets the named object, or else those that the search finds now, in turn.
    pub async fn get(&self, resource: Resource, search: Search, reading: Reading) -> Result<()> {
        let Search { namespace, name, labels, fields } = search;
        let namespace = self.shared.namespaces.resolve_or_all(&resource, namespace)?;
        let label = format!("get {}", resource.plural);

        let keys = match name {
            Some(_) if resource.namespaced && namespace.is_empty() => {
                return Err(Error::input("a get by name needs one namespace, and not *"));
            }
            Some(name) => vec![Key::new(&namespace, &name)],
            None => {
                let query = Query { resource: &resource, namespace: &namespace, labels: &labels, fields: &fields };
                self.shared.control.pick_from_metadata(query, |object| Some(object.key())).await?
            }
        };

        let what = format!("the search for {}", resource.plural);
        self.perform(label, Verb::Get, resource, self.in_turn(what, Source::Found(keys)), reading).await
    }

    /// Gets the members in turn, as they are when each read is due.
    pub async fn get_members(&self, target: &Target, reading: Reading) -> Result<()> {
        let label = format!("get {target}");
        let resource = target.resource.clone();

        // A member is read only once the watch has shown it, which may be after the answer to its create.
        self.shared.cache.members(target).await?;
        let members = self.in_turn(target.to_string(), Source::Members(target.clone()));
        self.perform(label, Verb::Get, resource, members, reading).await
    }

    fn in_turn(&self, what: String, source: Source) -> Subject {
        let tracker = self.shared.tracker.clone();
        Subject::Objects(Arc::new(Rota { tracker, what, source, rest_of_round: Mutex::default() }))
    }

    async fn perform(
        &self,
        label: String,
        verb: Verb,
        resource: Resource,
        subject: Subject,
        Reading { count, pace, scope, options }: Reading,
    ) -> Result<()> {
        let api = self.api.get_or_try_init(|| self.shared.connect_for_reading(self.concurrency)).await?.clone();
        let route = self.shared.writer.route_without_states(verb, &resource);
        let read = Arc::new(Read { api, resource, options, subject });

        let reads = (0..count).map(|_| Ok(Write::reading(&route, &read)));
        self.shared.writer.send_all(Operation { label, pace, scope, owner_check: None }, reads).await
    }
}

enum Source {
    Found(Vec<Key>),
    /// Those that go during a round are passed over, and new ones join in the next.
    Members(Target),
}

/// Objects that are read round after round.
struct Rota {
    tracker: Arc<Tracker>,
    what: String,
    source: Source,
    /// This lock is taken only under the state's.
    rest_of_round: Mutex<std::vec::IntoIter<Key>>,
}

impl Rota {
    fn next_in(&self, state: &State) -> Option<Key> {
        let mut rest = self.rest_of_round.lock();
        let stays = |key: &Key| !self.is_removed(state, key);

        rest.find(stays).or_else(|| {
            *rest = self.round(state).into_iter();
            rest.find(stays)
        })
    }

    fn round(&self, state: &State) -> Vec<Key> {
        match &self.source {
            Source::Found(keys) => keys.clone(),
            Source::Members(target) => target.keys(state).cloned().collect(),
        }
    }

    fn is_removed(&self, state: &State, key: &Key) -> bool {
        let Source::Members(Target { table, .. }) = self.source else { return false };
        state[table].is_being_removed(key) || state.object(table, key).is_none()
    }
}

impl Turns for Rota {
    fn next(&self) -> Result<Key> {
        let key = self.tracker.read(|state| self.next_in(state));
        key.ok_or_else(|| Error::cluster(format!("{} has no objects, so there is nothing to get", self.what)))
    }

    fn was_removed(&self, key: &Key) -> bool {
        self.tracker.read(|state| self.is_removed(state, key))
    }
}
