//! The requests that give others' objects back.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tracing::info;

use super::loan::{Loan, Part, Undo};
use crate::{
    api::{Api, Call, Failure, Patch, Retryable, retry},
    context::Audit,
    error::{Error, Result},
};

const RESTORES_AT_ONCE: usize = 32;
/// How many objects get a warning or an error of their own.
const NAMED_IN_WARNINGS: usize = 5;

/// Tries every object unless the cluster is away, and names those that failed.
pub(super) async fn all(api: &Api, audit: &Audit, loans: &[Loan]) -> Result<()> {
    if loans.is_empty() {
        return Ok(());
    }
    info!(objects = loans.len(), "put back the fields of others' objects");

    // Sizes come before delete marks, or a shrink that is under way would take other Machines than the chosen ones.
    let mut remarks = Vec::new();
    let sizes = each(api, loans.iter().filter(|loan| loan.was_resized), Part::Scale, &mut remarks).await;
    let fields = each(api, loans.iter().filter(|loan| loan.was_patched), Part::Object, &mut remarks).await;
    let statuses = each(api, loans.iter().filter(|loan| loan.has_new_status), Part::Status, &mut remarks).await;

    for remark in remarks.iter().take(NAMED_IN_WARNINGS) {
        audit.conclude(remark);
    }
    if remarks.len() > NAMED_IN_WARNINGS {
        audit.conclude(format!("fields were not put back in {} more cases", remarks.len() - NAMED_IN_WARNINGS));
    }
    sizes.and(fields).and(statuses)
}

async fn each(api: &Api, loans: impl Iterator<Item = &Loan>, part: Part, remarks: &mut Vec<String>) -> Result<()> {
    let restores: Vec<Restore> = loans.map(|loan| Restore { api, loan, part, only: None }).collect();
    let mut outcomes =
        stream::iter(&restores).map(Restore::run).buffered(RESTORES_AT_ONCE).zip(stream::iter(&restores));

    let mut errors = Vec::new();
    let mut finished = 0;
    while let Some((outcome, restore)) = outcomes.next().await {
        match outcome {
            Ok(more) => {
                remarks.extend(more);
                finished += 1;
            }
            Err(failure) if failure.is_gone() => finished += 1,
            Err(failure) => {
                let is_away = is_cluster_away(api, &failure).await;
                errors.push(Error::from(failure).at(restore.what_stays()));
                if is_away {
                    break;
                }
            }
        }
    }

    // The objects that were not tried, and those whose errors are not shown.
    errors.truncate(NAMED_IN_WARNINGS);
    let unnamed = restores.len() - finished - errors.len();
    if unnamed > 0 {
        errors.push(Error::cluster(format!("{unnamed} more objects may keep the run's changes")));
    }
    errors.into_iter().reduce(Error::detail).map_or(Ok(()), Err)
}

/// A webhook that is down for one object must not keep the others from going back.
async fn is_cluster_away(api: &Api, failure: &Failure) -> bool {
    if !failure.is_transient() || failure.is_lost_race() {
        return false;
    }
    !api.is_up_despite(failure).await
}

/// Reads one part of an object, and writes onto that very version.
#[derive(Clone)]
struct Restore<'a> {
    api: &'a Api,
    loan: &'a Loan,
    part: Part,
    /// The one section to put back, if not all.
    only: Option<Section>,
}

/// A part of a patch that can be sent alone: a field such as `spec.tolerations`, or a plain value at the top.
#[derive(Clone)]
struct Section {
    outer: String,
    inner: Option<String>,
}

impl Section {
    fn all_of(patch: &Value) -> Vec<Self> {
        let mut sections = Vec::new();
        for (outer, value) in patch.as_object().into_iter().flatten() {
            let section = |inner: Option<&String>| Self { outer: outer.clone(), inner: inner.cloned() };
            match value.as_object() {
                Some(fields) => sections.extend(fields.keys().map(Some).map(section)),
                None => sections.push(section(None)),
            }
        }
        sections
    }

    /// The result is empty if the patch has nothing for this section.
    fn cut_from(&self, patch: &Value) -> Value {
        let outer = &self.outer;
        let section = match &self.inner {
            Some(inner) => patch[outer].get(inner).map(|value| json!({outer: {inner: value}})),
            None => patch.get(outer).map(|value| json!({outer: value})),
        };
        section.unwrap_or_else(|| json!({}))
    }

    fn path(&self) -> String {
        match &self.inner {
            Some(inner) => format!(".{}.{inner}", self.outer),
            None => format!(".{}", self.outer),
        }
    }
}

/// What became of one write.
struct Outcome {
    contested: Vec<String>,
    /// The patch, if the server holds it to be invalid.
    invalid: Option<Value>,
}

impl Restore<'_> {
    /// Gives a sentence for each thing that stays as it is.
    async fn run(&self) -> Result<Vec<String>, Failure> {
        let Loan { resource, key, .. } = self.loan;
        let kind = &resource.kind;
        let outcome = self.with_retries().await?;

        let mut remarks = Vec::new();
        if !outcome.contested.is_empty() {
            let fields = outcome.contested.join(", ");
            remarks.push(format!("{kind} {key}: {fields} was not put back, since someone else has changed it"));
        }

        // Some changes are for good, such as a pod's new toleration. That must not keep the others in place.
        for section in outcome.invalid.iter().flat_map(Section::all_of) {
            let field = section.path();
            let alone = Self { only: Some(section), ..self.clone() };
            if alone.with_retries().await?.invalid.is_some() {
                remarks.push(format!("{kind} {key}: {field} was not put back, since the server refuses its old value"));
            }
        }
        Ok(remarks)
    }

    async fn with_retries(&self) -> Result<Outcome, Failure> {
        retry(&mut self.clone(), self.api.patience.retry_for).await
    }

    /// Names the object in an error. A replica count is given too, so that the user can put it back by hand.
    fn what_stays(&self) -> String {
        let Loan { resource, key, .. } = self.loan;
        match self.loan.original_size().filter(|_| self.part == Part::Scale) {
            Some(count) => format!("{} {key} had {count} replicas", resource.kind),
            None => format!("{} {key} keeps the run's changes", resource.kind),
        }
    }
}

impl Retryable for Restore<'_> {
    type Output = Outcome;

    async fn attempt(&mut self, _follows_lost_answer: bool) -> Result<Outcome, Failure> {
        let Loan { resource, key, uid, .. } = self.loan;

        let object: Value = self.api.read(&self.part.address(Call::read(resource, key))).await?;
        if object["metadata"]["uid"] != *uid {
            return Ok(Outcome { contested: Vec::new(), invalid: None });
        }

        let Undo { mut patch, contested } = self.loan.undo(self.part, &object);
        if patch == json!({}) {
            return Ok(Outcome { contested, invalid: None });
        }

        if let Some(section) = &self.only {
            patch = section.cut_from(&patch);
        }

        let mut guarded = patch.clone();
        let version = &object["metadata"]["resourceVersion"];
        json_patch::merge(&mut guarded, &json!({"metadata": {"uid": uid, "resourceVersion": version}}));

        match self.api.send(&self.part.address(Call::patch(resource, key, Patch::Merge, &guarded))).await {
            Ok(_) => Ok(Outcome { contested, invalid: None }),
            Err(failure) if failure.is(422) => Ok(Outcome { contested, invalid: Some(patch) }),
            Err(failure) if failure.is_lost_race() => Err(failure.worth_a_retry()),
            Err(failure) => Err(failure),
        }
    }

    async fn wait_to_retry(&mut self, pause: Duration) -> bool {
        tokio::time::sleep(pause).await;
        true
    }
}
