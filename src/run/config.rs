//! Reads what `-c` names: files and folders of kwok's documents.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use crate::{
    error::{Error, Result},
    input::{excerpt, folder, text, yaml},
    stage::StageFiles,
    template::Kind,
};

/// The kinds of document that a command has a use for.
#[derive(Clone, Copy)]
pub(crate) struct Uses {
    pub resources: bool,
    pub stages: bool,
}

#[derive(Clone)]
pub(crate) struct Config {
    uses: Uses,
    /// The kinds that KwokctlResource documents define, in order.
    pub kinds: Vec<Kind>,
    pub stages: StageFiles,
    warnings: Vec<String>,
    /// The kinds of the documents that have no effect, and the files that have them.
    unused_kinds: BTreeSet<String>,
    unused_in: BTreeSet<String>,
}

impl Config {
    pub fn new(uses: Uses) -> Self {
        Self {
            uses,
            kinds: Vec::new(),
            stages: StageFiles::default(),
            warnings: Vec::new(),
            unused_kinds: BTreeSet::new(),
            unused_in: BTreeSet::new(),
        }
    }

    /// Adds a file, or the files in a folder.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            return self.read_file(path);
        }

        let listing = folder::list(path)?;
        if listing.manifests.is_empty() {
            let error = Error::input(format!("{} holds no file that ends in .json, .yaml or .yml", path.display()));
            return Err(listing.warning().into_iter().fold(error, Error::detail));
        }
        self.warnings.extend(listing.warning().map(|warning| format!("{}: {warning}", path.display())));
        listing.manifests.iter().try_for_each(|name| self.read_file(&path.join(name)))
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let file = path.display().to_string();
        let documents = yaml::maps(&file, &text::read(path)?)?;
        if documents.is_empty() {
            self.warnings.push(format!("{file} is empty"));
        }

        for document in documents {
            let place = format!("{file}:{}", document.line);
            match &document.value["items"] {
                _ if self.uses.resources && Kind::is_defined_by(&document) => {
                    self.kinds.push(Kind::from_resource(&file, &document)?);
                }
                // `kubectl get stages -o yaml` writes a list.
                Value::Array(items) => items.iter().try_for_each(|item| self.add_other(&file, &place, item))?,
                _ => self.add_other(&file, &place, &document.value)?,
            }
        }
        Ok(())
    }

    fn add_other(&mut self, file: &str, place: &str, document: &Value) -> Result<()> {
        if self.uses.stages && StageFiles::takes(document) {
            self.warnings.extend(self.stages.add(place, document)?);
            return Ok(());
        }

        self.unused_kinds.insert(excerpt(document["kind"].as_str().unwrap_or("(none)"), 60));
        self.unused_in.insert(file.to_owned());
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if self.unused_kinds.is_empty() {
            return warnings;
        }

        let list = |names: &BTreeSet<String>| excerpt(&Vec::from_iter(names.iter().cloned()).join(", "), 300);
        let used = [("KwokctlResource", self.uses.resources), ("Stage", self.uses.stages)];
        let used: Vec<&str> = used.into_iter().filter_map(|(kind, is_used)| is_used.then_some(kind)).collect();
        warnings.push(format!(
            "documents of the kind {} in {} have no effect, since this command takes only {} documents",
            list(&self.unused_kinds),
            list(&self.unused_in),
            used.join(" and ")
        ));
        warnings
    }
}
