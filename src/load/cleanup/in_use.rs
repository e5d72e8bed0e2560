//! Deleting a namespace or a CRD takes with it all that others have put there since, so such a one stays.

use std::collections::BTreeMap;

use super::{ROOT_CA, Stage, Sweeper, stage};
use crate::{
    api::{Failure, Metadata, Query, Resource},
    names::RUN_LABEL,
};

impl Sweeper {
    /// The names of those among `objects` that must stay. Each gets a warning.
    pub(super) async fn in_use(&self, resource: &Resource, objects: &[Metadata]) -> Result<Vec<String>, Failure> {
        let is_namespaces = stage(resource) == Stage::Namespaces;
        let live: Vec<&str> = objects.iter().filter(|it| it.deletion_timestamp.is_none()).map(|it| &*it.name).collect();
        if live.is_empty() || !is_namespaces && stage(resource) != Stage::Definitions {
            return Ok(Vec::new());
        }
        let namespace = if is_namespaces && live.len() == 1 { live[0] } else { "" };
        let (mut contents, mut reasons) = (Vec::new(), BTreeMap::new());
        for inner in self.discovery.deletable().await? {
            let definition = format!("{}.{}", inner.plural, inner.api_version.split('/').next().unwrap_or_default());
            let holders = match is_namespaces {
                true if inner.namespaced && &*inner.plural != "events" => live.clone(),
                false if live.contains(&&*definition) => vec![&*definition],
                _ => continue,
            };
            match self.api.list_metadata(Query { resource: &inner, namespace, labels: "" }).await {
                Err(failure) if failure.is(404) => {}
                Err(failure) if failure.is(403) => {
                    let reason = format!("without the right to list {}, it may hold objects of others", inner.plural);
                    holders
                        .into_iter()
                        .for_each(|holder| _ = reasons.entry(holder.to_owned()).or_insert(reason.clone()));
                }
                listed => {
                    for object in listed? {
                        let holder = if is_namespaces { object.namespace.clone() } else { definition.clone() };
                        contents.extend(holders.contains(&&*holder).then(|| (holder, inner.clone(), object)));
                    }
                }
            }
        }
        // An object with an owner beside it stands or falls with that owner.
        let mut owners = self.deleted.lock().clone();
        owners.extend(contents.iter().map(|(.., object)| object.uid.clone()));
        for (holder, inner, object) in contents {
            if self.is_foreign(&inner, &object) && !object.owner_references.iter().any(|it| owners.contains(&it.uid)) {
                reasons.insert(holder, format!("it holds {} {}, which this run did not make", inner.kind, object.name));
            }
        }
        for (name, reason) in &reasons {
            self.context.audit.warn(format!("the {} {name} stays: {reason}", resource.kind.to_lowercase()));
            self.spared.lock().push(format!("{} {name}", resource.kind));
        }
        Ok(reasons.into_keys().collect())
    }

    fn is_foreign(&self, resource: &Resource, object: &Metadata) -> bool {
        let is_automatic =
            matches!((&*resource.plural, &*object.name), ("serviceaccounts", "default") | ("configmaps", ROOT_CA));
        !is_automatic && object.labels.get(RUN_LABEL) != Some(&self.run_id) && object.deletion_timestamp.is_none()
    }
}
