//! Finds the run's namespaces, CRDs and default ServiceAccounts on which objects of others depend. Those stay.
//!
//! Where it cannot see everything that one of them may hold, it stays too.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::{
    Sweeper,
    ownership::{Own, Verdict},
    places::Stage,
};
use crate::{
    api::{Failure, Key, Metadata, Query, Resource},
    load::unattended::ROOT_CA,
};

/// One of the run's objects that stays for the sake of others.
pub(super) struct Spared {
    pub kind: Arc<str>,
    pub key: Key,
    pub reason: String,
    /// The object stays as part of its namespace, so it needs no warning of its own.
    pub follows_namespace: bool,
}

/// An object inside a namespace or CRD of the run, which is its holder.
struct Content {
    holder: Key,
    resource: Resource,
    object: Metadata,
}

#[derive(Default)]
struct Survey {
    contents: Vec<Content>,
    /// Why each holder must stay.
    reasons: BTreeMap<Key, String>,
}

impl Survey {
    fn note_blind_spot<'a>(&mut self, holders: impl IntoIterator<Item = &'a Key>, cause: &str) {
        for holder in holders {
            self.reasons.entry(holder.clone()).or_insert_with(|| format!("{cause} it may hold objects of others"));
        }
    }
}

impl Sweeper {
    /// Takes those that must stay out of `objects`, and notes why.
    pub(super) async fn spare_those_in_use(&self, resource: &Resource, objects: &mut Vec<Own>) -> Result<(), Failure> {
        let stage = Stage::of(resource);
        if !matches!(stage, Stage::Namespaces | Stage::Accounts | Stage::Definitions) {
            return Ok(());
        }

        let mut staying = self.spared_keys(&resource.kind);
        let live = objects.iter().filter(|object| !object.is_terminating && !staying.contains(&object.key));
        let holders: HashSet<Key> = live.map(|object| object.key.clone()).collect();

        let spared = match stage {
            _ if holders.is_empty() => Vec::new(),
            Stage::Namespaces => self.in_use(resource, self.survey_namespaces(&holders).await?).await?,
            Stage::Definitions => self.in_use(resource, self.survey_definitions(&holders).await?).await?,
            _ => self.accounts_in_use(&holders).await?,
        };

        staying.extend(spared.iter().map(|spared| spared.key.clone()));
        objects.retain(|object| !staying.contains(&object.key));
        self.notes.lock().spared.extend(spared);
        Ok(())
    }

    fn spared_keys(&self, kind: &str) -> HashSet<Key> {
        let notes = self.notes.lock();
        notes.spared.iter().filter(|spared| *spared.kind == *kind).map(|spared| spared.key.clone()).collect()
    }

    async fn survey_namespaces(&self, holders: &HashSet<Key>) -> Result<Survey, Failure> {
        let mut survey = Survey::default();
        let deletable = self.discovery.deletable().await?;
        if let Some(version) = deletable.down.first() {
            survey.note_blind_spot(holders, &format!("{version}, so"));
            return Ok(survey);
        }

        // One list across all namespaces is cheaper than one for each.
        let only = holders.iter().next().filter(|_| holders.len() == 1);
        let namespace = only.map_or("", Key::name);
        let holder_of = |object: &Metadata| holders.get(&Key::new("", &object.namespace)).cloned();

        for resource in &deletable.resources {
            if !resource.namespaced || is_events(resource) {
                continue;
            }
            if let Some(cause) = self.list_contents(resource, namespace, holder_of, &mut survey).await? {
                survey.note_blind_spot(holders, &cause);
                break;
            }
        }
        Ok(survey)
    }

    async fn survey_definitions(&self, holders: &HashSet<Key>) -> Result<Survey, Failure> {
        let mut survey = Survey::default();
        let deletable = self.discovery.deletable().await?;
        for version in &deletable.down {
            let is_of_group = |name: &&Key| name.name().split_once('.').is_some_and(|(_, it)| it == version.group());
            survey.note_blind_spot(holders.iter().filter(is_of_group), &format!("{version}, so"));
        }

        for resource in &deletable.resources {
            let Some(holder) = holders.get(&Key::new("", &resource.qualified_name())) else { continue };
            if let Some(cause) = self.list_contents(resource, "", |_| Some(holder.clone()), &mut survey).await? {
                survey.note_blind_spot([holder], &cause);
            }
        }
        Ok(survey)
    }

    /// Adds the objects that have a holder to the survey. If they cannot be listed, gives the cause.
    async fn list_contents(
        &self,
        resource: &Resource,
        namespace: &str,
        holder_of: impl Fn(&Metadata) -> Option<Key>,
        survey: &mut Survey,
    ) -> Result<Option<String>, Failure> {
        let pick = |object| Some(Content { holder: holder_of(&object)?, resource: resource.clone(), object });

        match self.api.pick_from_metadata(Query { resource, namespace, labels: "", fields: "" }, pick).await {
            Ok(contents) => survey.contents.extend(contents),
            Err(failure) if failure.is(404) => {}
            Err(failure) if failure.is(403) => {
                return Ok(Some(format!("without the right to list {},", resource.plural)));
            }
            Err(failure) if failure.is_about_one_path() => {
                return Ok(Some(format!("{} cannot be listed ({}), so", resource.qualified_name(), failure.class())));
            }
            Err(failure) => return Err(failure),
        }
        Ok(None)
    }

    async fn in_use(&self, holders: &Resource, survey: Survey) -> Result<Vec<Spared>, Failure> {
        let Survey { contents, mut reasons } = survey;

        // An object stays or goes with its owners, if each is among the contents or is deleted already.
        let uids: HashSet<&str> = contents.iter().map(|content| &*content.object.uid).collect();
        let follows_owners = |object: &Metadata| {
            let lineage = self.lineage.lock();
            let is_judged = |uid: &str| uids.contains(uid) || lineage.doomed.contains(uid);
            !object.owner_references.is_empty() && object.owner_references.iter().all(|owner| is_judged(&owner.uid))
        };

        for Content { holder, resource, object } in &contents {
            let is_terminating = object.deletion_timestamp.is_some();
            if is_terminating || is_in_every_namespace(resource, object) || follows_owners(object) {
                continue;
            }
            if !self.is_own(resource, object).await? {
                let reason = format!("it holds {} {}, which this run did not make", resource.kind, object.name);
                reasons.insert(holder.clone(), reason);
            }
        }

        let spared = |(key, reason)| Spared { kind: holders.kind.clone(), key, reason, follows_namespace: false };
        Ok(reasons.into_iter().map(spared).collect())
    }

    /// Where no controller-manager runs, nothing would make a default account again, and no pod can be made without it.
    async fn accounts_in_use(&self, accounts: &HashSet<Key>) -> Result<Vec<Spared>, Failure> {
        let kind = Resource::service_accounts().kind;
        let spared_namespaces = self.spared_keys("Namespace");

        let mut spared = Vec::new();
        for key in accounts.iter().filter(|account| account.name() == "default") {
            let namespace = Key::new("", key.namespace());
            let follows_namespace = spared_namespaces.contains(&namespace);
            let is_deleted = self.notes.lock().deleted_namespaces.contains(&namespace);

            let reason = if follows_namespace {
                Some("its namespace stays".to_owned())
            } else if is_deleted {
                None
            } else {
                let user = self.pod_of_others_since(key).await?;
                user.map(|pod| format!("the pod {pod}, which this run did not make, may need it"))
            };
            if let Some(reason) = reason {
                spared.push(Spared { kind: kind.clone(), key: key.clone(), reason, follows_namespace });
            }
        }
        Ok(spared)
    }

    /// The name of a pod that someone else has put into the account's namespace since the account was made.
    async fn pod_of_others_since(&self, account: &Key) -> Result<Option<String>, Failure> {
        let Some(account) = self.api.metadata(&Resource::service_accounts(), account).await? else { return Ok(None) };

        let pods = Resource::pods();
        let pick = |pod: Metadata| {
            // These timestamps all have one form, so they sort as text.
            let is_later = pod.creation_timestamp >= account.creation_timestamp;
            let is_live = pod.deletion_timestamp.is_none();
            (is_later && is_live && self.judge(&pods, &pod) != Verdict::Own).then_some(pod.name)
        };

        let query = Query { resource: &pods, namespace: &account.namespace, labels: "", fields: "" };
        match self.api.pick_from_metadata(query, pick).await {
            Ok(names) => Ok(names.into_iter().next()),
            // A run that makes no pods needs no right to them.
            Err(failure) if failure.is(403) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

fn is_events(resource: &Resource) -> bool {
    matches!(resource.group(), "" | "events.k8s.io") && &*resource.plural == "events"
}

fn is_in_every_namespace(resource: &Resource, object: &Metadata) -> bool {
    let is_usual =
        matches!((&*resource.plural, &*object.name), ("serviceaccounts", "default") | ("configmaps", ROOT_CA));
    is_usual && resource.group().is_empty()
}
