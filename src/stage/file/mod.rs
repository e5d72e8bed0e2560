//! Reads kwok's Stage documents. `document` has their fields, and `compile` makes rules of them. Nothing here does I/O.

mod compile;
mod document;

use std::{fmt, sync::Arc};

use compile::Compiler;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::rule::Rule;
use crate::{
    api::Resource,
    error::{Error, Result},
    input::{excerpt, hex},
};

const API_VERSION: &str = "kwok.x-k8s.io/v1alpha1";
const MAX_STAGES: usize = 1000;

/// The Stages of any number of files.
#[derive(Clone, Default)]
pub(crate) struct StageFiles {
    kinds: Vec<StagedKind>,
    /// The hash of every Stage's `spec`.
    digest: Sha256,
}

/// The Stages for one kind of object, in the order of their documents.
#[derive(Clone)]
pub(super) struct StagedKind {
    pub api_version: String,
    pub kind: String,
    pub rules: Vec<Arc<Rule>>,
}

impl fmt::Display for StagedKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.kind, self.api_version)
    }
}

impl StageFiles {
    /// Whether a document is kwok's Stage. Other projects have a kind of that name too.
    pub fn takes(document: &Value) -> bool {
        document["kind"] == "Stage"
            && document["apiVersion"].as_str().is_none_or(|version| version.starts_with("kwok."))
    }

    /// Adds a Stage document, and returns its warnings. `place` is its file and line.
    pub fn add(&mut self, place: &str, document: &Value) -> Result<Vec<String>> {
        let name = excerpt(document["metadata"]["name"].as_str().unwrap_or("without a name"), 253);
        let title = format!("the Stage {name} ({place})");

        let mut warnings = Vec::new();
        let mut warn = |warning: &str| warnings.push(format!("{title} {warning}"));
        let added = self.compile(title.clone(), name.clone(), document, &mut warn);
        added.map_err(|error| error.at(format!("the Stage {name}")).at(place))?;
        Ok(warnings)
    }

    fn compile(&mut self, title: String, name: String, document: &Value, warn: &mut dyn FnMut(&str)) -> Result<()> {
        if document["apiVersion"] != API_VERSION {
            return Err(Error::input(format!("its apiVersion must be {API_VERSION}")));
        }
        if let Some(field) = document.as_object().into_iter().flatten().map(|(name, _)| name).find(is_unknown_field) {
            return Err(Error::input(format!("it has no field {field:?}")).hint("is it meant to be inside spec?"));
        }
        if self.kinds.iter().map(|kind| kind.rules.len()).sum::<usize>() == MAX_STAGES {
            return Err(Error::input(format!("there are more Stages than the limit of {MAX_STAGES}")));
        }

        let spec: document::Spec = serde_path_to_error::deserialize(&document["spec"]).map_err(|error| {
            let path = format!("spec.{}", error.path());
            Error::input(excerpt(&error.inner().to_string(), 400)).at(path.trim_end_matches('.')).with_source(error)
        })?;
        let api_version = spec.resource_ref.api_group.clone().filter(|group| !group.is_empty());
        let api_version = api_version.unwrap_or_else(|| "v1".to_owned());
        if api_version != "v1" && !api_version.contains('/') {
            let error = Error::input(format!("{api_version:?} lacks a version")).at("spec.resourceRef.apiGroup");
            return Err(error.hint("it is an apiVersion, such as apps/v1"));
        }

        let kind = spec.resource_ref.kind.clone();
        let go_type = ["Pod", "Node"].into_iter().find(|typed| api_version == "v1" && kind == *typed);
        let Some(rule) = (Compiler { go_type, warn: &mut *warn }).rule(title, name, spec)? else { return Ok(()) };

        if self.kinds.iter().flat_map(|known| &known.rules).any(|other| other.salt == rule.salt) {
            warn("has the name of an earlier Stage, and is played beside it and not in its place");
        }

        self.digest.update(document["spec"].to_string());
        match self.kinds.iter_mut().find(|known| known.api_version == api_version && known.kind == kind) {
            Some(known) => known.rules.push(Arc::new(rule)),
            None => self.kinds.push(StagedKind { api_version, kind, rules: vec![Arc::new(rule)] }),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// Whether there are Stages for the objects of a resource.
    pub fn have(&self, resource: &Resource) -> bool {
        self.kinds.iter().any(|kind| kind.api_version == *resource.api_version && kind.kind == *resource.kind)
    }

    /// A hash by which reports tell whether two runs had the same Stages.
    pub fn sha256(&self) -> Option<String> {
        (!self.is_empty()).then(|| hex(&self.digest.clone().finalize()))
    }

    pub(super) fn kinds(&self) -> &[StagedKind] {
        &self.kinds
    }
}

fn is_unknown_field(name: &&String) -> bool {
    !["apiVersion", "kind", "metadata", "spec", "status"].contains(&name.as_str())
}
