//! Reads kinds from the KwokctlResource documents of kwokctl's configuration files.

use super::{Engine, Kind, go};
use crate::{
    error::{Error, Result},
    input::yaml::Document,
};

impl Kind {
    pub fn is_defined_by(document: &Document) -> bool {
        document.value["kind"] == "KwokctlResource"
    }

    /// `file` names the document's file in errors.
    pub fn from_resource(file: &str, document: &Document) -> Result<Self> {
        let Document { value, line, value_lines } = document;
        let missing =
            |what: &str| Error::input(format!("this KwokctlResource needs {what}")).at(format!("{file}:{line}"));

        let name = value["metadata"]["name"].as_str().unwrap_or_default();
        if name.is_empty() {
            return Err(missing("a metadata.name"));
        }
        let Some(source) = value["template"].as_str() else {
            return Err(missing("a template, as a string"));
        };

        let first_line = *value_lines.get("template").unwrap_or(line);
        let template = go::Template::new(file, first_line, source)?;

        let mut kind = Self::new(name, source, Engine::Go(template));
        if !value["parameters"].is_null() {
            kind.defaults = value["parameters"].clone();
        }
        Ok(kind)
    }
}
