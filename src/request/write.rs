//! What a caller hands to the request layer.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::Revision;
use crate::{
    api::{Api, Call, Failure, Key, ReadOptions, Resource},
    error::Result,
    metrics::Scope,
    schedule::Pace,
    state::{Claim, Route, States},
};

/// Called when a create is refused though its object may exist. It gives the uid if this request made that object.
///
/// The refusal says whether an earlier attempt may have been stored.
pub(crate) type OwnerCheck = Box<dyn Fn(Key, Failure) -> BoxFuture<'static, Result<String>> + Send + Sync>;

/// What the writes of one call have in common.
pub(crate) struct Operation {
    /// The name in progress and warnings, such as `create pod "web"`. Calls of one label continue each other's pace.
    pub label: String,
    pub pace: Pace,
    pub scope: Scope,
    pub owner_check: Option<OwnerCheck>,
}

/// A create or delete, with the state's claim on its key.
pub(crate) struct Claimed {
    pub call: Call,
    pub claim: Claim,
    /// How long a request took that had to come first, and that is neither the write's latency nor lag.
    pub untimed: Duration,
}

/// What each read of one call asks for.
pub(crate) struct Read {
    /// Connections that the `reading` thread drives.
    pub api: Api,
    pub resource: Resource,
    pub options: ReadOptions,
    pub subject: Subject,
}

pub(crate) enum Subject {
    /// Each read gets one of these.
    Objects(Arc<dyn Turns>),
    /// Empty texts select everything, and a `limit` of 0 asks for one page.
    List { namespace: String, labels: String, fields: String, limit: usize },
}

/// Objects that are read in turn. These methods run off the thread that times requests, so they may use the state.
pub(crate) trait Turns: Send + Sync {
    fn next(&self) -> Result<Key>;
    /// Whether the object is known to have gone, or the run is deleting it.
    fn was_removed(&self, key: &Key) -> bool;
}

#[allow(clippy::large_enum_variant, reason = "most requests are writes, which a box would slow down")]
pub(super) enum Content {
    Change(Change),
    Read(Arc<Read>),
}

pub(super) enum Change {
    Fixed(Call),
    Claimed(Claimed),
    /// A write that can be claimed only once it is due. `None` means that there is nothing to send after all.
    Late(BoxFuture<'static, Result<Option<Claimed>>>),
    Revision(Revision),
}

/// One measured request. Most are writes, and a read is paced as they are.
pub(crate) struct Write {
    pub(super) route: Arc<Route>,
    pub(super) key: Key,
    pub(super) content: Content,
    pub(super) unlikely: States,
    pub(super) split: Option<Arc<str>>,
    pub(super) leads_to_removal: bool,
}

impl Write {
    pub fn fixed(route: &Arc<Route>, key: &Key, call: Call) -> Self {
        Self::new(route, key, Change::Fixed(call))
    }

    pub fn claimed(route: &Arc<Route>, claim: Claim, call: Call) -> Self {
        let key = claim.key().clone();
        Self::new(route, &key, Change::Claimed(Claimed { call, claim, untimed: Duration::ZERO }))
    }

    /// `claiming` runs off the thread that times requests, so it may use the state.
    pub fn late(
        route: &Arc<Route>,
        key: &Key,
        claiming: impl Future<Output = Result<Option<Claimed>>> + Send + 'static,
    ) -> Self {
        Self::new(route, key, Change::Late(Box::pin(claiming)))
    }

    pub fn revising(route: &Arc<Route>, key: &Key, revision: Revision) -> Self {
        Self::new(route, key, Change::Revision(revision))
    }

    pub fn reading(route: &Arc<Route>, read: &Arc<Read>) -> Self {
        Self::with_content(route, &Key::new("", ""), Content::Read(read.clone()))
    }

    /// Names the states that the new object is not expected to have.
    pub fn unlikely_to_be(self, unlikely: States) -> Self {
        Self { unlikely, ..self }
    }

    /// Gives the new object's value of the label that metrics are split by.
    pub fn in_split(self, split: Option<Arc<str>>) -> Self {
        Self { split, ..self }
    }

    /// Says that a controller removes the object because of this write, perhaps before a lost answer is retried.
    pub fn leading_to_removal(self) -> Self {
        Self { leads_to_removal: true, ..self }
    }

    fn new(route: &Arc<Route>, key: &Key, change: Change) -> Self {
        Self::with_content(route, key, Content::Change(change))
    }

    fn with_content(route: &Arc<Route>, key: &Key, content: Content) -> Self {
        Self {
            route: route.clone(),
            key: key.clone(),
            content,
            unlikely: States::NONE,
            split: None,
            leads_to_removal: false,
        }
    }

    pub(super) fn body_len(&self) -> usize {
        match &self.content {
            Content::Change(Change::Fixed(call) | Change::Claimed(Claimed { call, .. })) => call.body_len(),
            _ => 0,
        }
    }
}
