//! What the run has changed on the objects of others, so that clean-up can put it back.
//!
//! Each such write holds only for the version of the object that was read. The difference between that version and the
//! server's answer is therefore the run's doing alone.

mod change;
mod history;
mod loan;
mod restore;
mod size_field;

use std::{collections::HashMap, sync::Arc};

use loan::Loan;
pub(crate) use loan::Part;
use parking_lot::Mutex;
use serde_json::Value;
use size_field::SizeField;

use crate::{
    api::{Api, Key, Resource},
    context::Audit,
    error::Result,
    request::{Journal, Receipt, Verdict},
};

pub(crate) struct Borrowed {
    control: Api,
    audit: Arc<Audit>,
    /// By uid. Each has a lock of its own, so that comparing large objects holds up no other write.
    loans: Mutex<HashMap<String, Arc<Mutex<Loan>>>>,
    size_fields: Mutex<HashMap<Resource, SizeField>>,
}

impl Borrowed {
    pub(super) fn new(control: Api, audit: Arc<Audit>) -> Self {
        Self { control, audit, loans: Mutex::default(), size_fields: Mutex::default() }
    }

    /// Learns which field a resize changes. This must come before the first write to one of the resource's objects.
    pub(super) async fn prepare_for(&self, resource: &Resource) -> Result<()> {
        if !self.size_fields.lock().contains_key(resource) {
            let field = SizeField::of(&self.control, resource).await?;
            self.size_fields.lock().insert(resource.clone(), field);
        }
        Ok(())
    }

    /// Notes a patch that is about to be sent for an object that has just been read.
    pub fn note(&self, resource: &Resource, key: &Key, part: Part, object: &Value, patch: &Value) -> Receipt {
        let mut expected = object.clone();
        json_patch::merge(&mut expected, patch);

        let loan = self.loan_of(resource, key, object);
        let write = loan.lock().begin(part, object, &expected);
        Box::new(move |verdict| match verdict {
            Verdict::Stored(answer) => loan.lock().stored(write, &answer),
            Verdict::Refused => loan.lock().refused(write),
        })
    }

    /// The journal that notes each attempt at a write.
    pub(super) fn journal(self: &Arc<Self>, resource: &Resource, key: &Key, part: Part) -> Journal {
        let borrowed = self.clone();
        let resource = resource.clone();
        let key = key.clone();
        Arc::new(move |object, patch, subresource| {
            let part = if subresource == Some("status") { Part::Status } else { part };
            Some(borrowed.note(&resource, &key, part, object, patch))
        })
    }

    fn loan_of(&self, resource: &Resource, key: &Key, object: &Value) -> Arc<Mutex<Loan>> {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        let size_field = self.size_fields.lock().get(resource).cloned().unwrap_or_default();
        let new_loan = || Arc::new(Mutex::new(Loan::new(resource, key, uid, size_field)));
        self.loans.lock().entry(uid.to_owned()).or_insert_with(new_loan).clone()
    }

    /// Puts back each field that still holds what the run wrote, and warns of those that stay.
    pub(super) async fn restore(&self) -> Result<()> {
        let loans = std::mem::take(&mut *self.loans.lock());
        let mut loans: Vec<Loan> = loans.values().map(|loan| loan.lock().clone()).collect();
        loans.sort_by(|a, b| a.key.cmp(&b.key));

        restore::all(&self.control, &self.audit, &loans).await
    }
}
