//! Finds the run's namespaces and CRDs that hold objects of others. Deleting one would delete those too, so it stays.

use std::collections::BTreeMap;

use super::{ROOT_CA, Sweeper, order::Stage};
use crate::{
    api::{Failure, Metadata, Query, Resource},
    names::RUN_LABEL,
};

/// An object inside a namespace or CRD of the run, which is its holder.
struct Content {
    holder: String,
    resource: Resource,
    object: Metadata,
}

#[derive(Default)]
struct Survey {
    contents: Vec<Content>,
    /// Why each holder must stay, by its name.
    reasons: BTreeMap<String, String>,
}

impl Sweeper {
    /// Gives the names of those among `objects` that must stay. Each gets a warning.
    pub(super) async fn spare_those_in_use(
        &self,
        resource: &Resource,
        objects: &[Metadata],
    ) -> Result<Vec<String>, Failure> {
        let live = objects.iter().filter(|object| object.deletion_timestamp.is_none());
        let holders: Vec<&str> = live.map(|object| &*object.name).collect();

        let survey = match Stage::of(resource) {
            _ if holders.is_empty() => return Ok(Vec::new()),
            Stage::Namespaces => self.survey_namespaces(&holders).await?,
            Stage::Definitions => self.survey_definitions(&holders).await?,
            _ => return Ok(Vec::new()),
        };
        let reasons = self.reasons_to_stay(survey);

        for (name, reason) in &reasons {
            self.context.audit.warn(format!("the {} {name} stays: {reason}", resource.kind.to_lowercase()));
            self.spared.lock().push(format!("{} {name}", resource.kind));
        }
        Ok(reasons.into_keys().collect())
    }

    async fn survey_namespaces(&self, names: &[&str]) -> Result<Survey, Failure> {
        // One list across all namespaces is cheaper than one for each.
        let namespace = if let [only] = names { only } else { "" };

        let mut survey = Survey::default();
        for resource in self.discovery.deletable().await?.resources {
            if !resource.namespaced || &*resource.plural == "events" {
                continue;
            }
            for object in self.list_contents(&resource, namespace, names, &mut survey).await? {
                if names.contains(&&*object.namespace) {
                    let holder = object.namespace.clone();
                    survey.contents.push(Content { holder, resource: resource.clone(), object });
                }
            }
        }
        Ok(survey)
    }

    async fn survey_definitions(&self, names: &[&str]) -> Result<Survey, Failure> {
        let mut survey = Survey::default();
        for resource in self.discovery.deletable().await?.resources {
            let group = resource.api_version.split('/').next().unwrap_or_default();
            let definition = format!("{}.{group}", resource.plural);
            if !names.contains(&&*definition) {
                continue;
            }
            for object in self.list_contents(&resource, "", &[&definition], &mut survey).await? {
                survey.contents.push(Content { holder: definition.clone(), resource: resource.clone(), object });
            }
        }
        Ok(survey)
    }

    /// Lists a resource. If that is forbidden, nobody can tell what the `holders` hold, so they all stay.
    async fn list_contents(
        &self,
        resource: &Resource,
        namespace: &str,
        holders: &[&str],
        survey: &mut Survey,
    ) -> Result<Vec<Metadata>, Failure> {
        match self.api.list_metadata(Query { resource, namespace, labels: "" }).await {
            Err(failure) if failure.is(404) => Ok(Vec::new()),
            Err(failure) if failure.is(403) => {
                let reason = format!("without the right to list {}, it may hold objects of others", resource.plural);
                for holder in holders {
                    survey.reasons.entry((*holder).to_owned()).or_insert_with(|| reason.clone());
                }
                Ok(Vec::new())
            }
            listed => listed,
        }
    }

    fn reasons_to_stay(&self, Survey { contents, mut reasons }: Survey) -> BTreeMap<String, String> {
        // An object whose owner is deleted already, or is among the contents, stays or goes with that owner.
        let mut owners = self.deleted.lock().clone();
        owners.extend(contents.iter().map(|content| content.object.uid.clone()));

        for Content { holder, resource, object } in contents {
            let follows_owner = object.owner_references.iter().any(|owner| owners.contains(&owner.uid));
            if self.is_foreign(&resource, &object) && !follows_owner {
                let reason = format!("it holds {} {}, which this run did not make", resource.kind, object.name);
                reasons.insert(holder, reason);
            }
        }
        reasons
    }

    fn is_foreign(&self, resource: &Resource, object: &Metadata) -> bool {
        let is_in_every_namespace =
            matches!((&*resource.plural, &*object.name), ("serviceaccounts", "default") | ("configmaps", ROOT_CA));
        let is_own = object.labels.get(RUN_LABEL) == Some(&self.run_id);
        let is_terminating = object.deletion_timestamp.is_some();
        !is_in_every_namespace && !is_own && !is_terminating
    }
}
