//! The `get` command, which reads members as the server has them now. Its requests count in no metric.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::de::Error as _;
use serde_json::Value;

use super::{shared::Shared, target::Target};
use crate::{
    api::{Api, Call, Key, Query},
    error::Result,
    names::GROUP_LABEL,
    state::Tracker,
};

/// Up to this many members are read one by one, since a list may hold far more objects than are wanted.
const MOST_READ_SINGLY: usize = 64;
const READS_AT_ONCE: usize = 16;

pub(crate) struct Reader {
    control: Api,
    tracker: Arc<Tracker>,
}

impl Reader {
    pub(super) fn new(shared: &Shared) -> Self {
        Self { control: shared.control.clone(), tracker: shared.tracker.clone() }
    }

    /// The members as they are now. Unlike a write, a read does not wait for those whose create is still to come.
    pub fn members(&self, target: &Target) -> Vec<Key> {
        self.tracker.read(|state| target.keys(state).cloned().collect())
    }

    /// Gives `take` each of `members` that exists, with its position among them.
    ///
    /// Objects come one at a time and are not kept, so memory does not grow with their size.
    pub async fn read(
        &self,
        target: &Target,
        members: &[Key],
        mut take: impl FnMut(usize, &Value) -> Result<()>,
    ) -> Result<()> {
        let mut take_if_member = |mut object: Value| {
            let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
            let key = Key::new(field("namespace"), field("name"));
            let Ok(position) = members.binary_search(&key) else { return Ok(()) };
            if target.uid_of(&key).is_some_and(|uid| uid != field("uid")) {
                return Ok(());
            }

            // The items of a built-in list come without their type.
            object["apiVersion"] = (*target.resource.api_version).into();
            object["kind"] = (*target.resource.kind).into();
            take(position, &object)
        };

        if members.len() <= MOST_READ_SINGLY {
            self.read_each(target, members, &mut take_if_member).await
        } else {
            self.read_list(target, members, &mut take_if_member).await
        }
    }

    async fn read_each(
        &self,
        target: &Target,
        members: &[Key],
        take: &mut impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let read = |key: &Key| {
            let call = Call::read(&target.resource, key);
            async move { self.control.read::<Value>(&call).await }
        };
        let mut answers = stream::iter(members).map(read).buffered(READS_AT_ONCE);

        while let Some(answer) = answers.next().await {
            match answer {
                Ok(object) => take(object)?,
                Err(failure) if failure.is(404) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(())
    }

    async fn read_list(
        &self,
        target: &Target,
        members: &[Key],
        take: &mut impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let first = members[0].namespace();
        let namespace = if members.iter().all(|member| member.namespace() == first) { first } else { "" };
        let labels =
            if target.selection.is_some() { String::new() } else { format!("{GROUP_LABEL}={}", target.name()) };
        let query = Query { resource: &target.resource, namespace, labels: &labels, fields: "" };

        // The list knows only errors of decoding, so that of `take` is kept here while it stops the list.
        let mut refusal = None;
        let decode = |json: &str| {
            take(serde_json::from_str(json)?).map_err(|error| {
                refusal = Some(error);
                serde_json::Error::custom("stopped")
            })
        };

        let listed = self.control.list(query, decode).await;
        match refusal {
            Some(error) => Err(error),
            None => Ok(listed.map(drop)?),
        }
    }
}
