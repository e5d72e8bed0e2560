//! Reads kinds from kwokctl's configuration files, of which only the KwokctlResource documents matter.

use super::{Engine, Kind, go};
use crate::{
    error::{Error, Result},
    input::{
        type_of,
        yaml::{self, Document},
    },
};

impl Kind {
    /// The resources in `text`, in order. `file` names the text in errors.
    pub fn from_resource_file(file: &str, text: &str) -> Result<Vec<Self>> {
        let documents = yaml::documents(text).map_err(|cause| {
            let place = format!("{file}:{}", cause.line);
            Error::input(&cause.message).at(place).with_source(cause)
        })?;

        if let Some(stray) = documents.iter().find(|document| !document.value.is_object()) {
            let error = Error::input(format!("a document must be a map, not {}", type_of(&stray.value)));
            return Err(error.at(format!("{file}:{}", stray.line)));
        }

        let resources = documents.iter().filter(|document| document.value["kind"] == "KwokctlResource");
        resources.map(|document| read_resource(file, document)).collect()
    }
}

fn read_resource(file: &str, document: &Document) -> Result<Kind> {
    let Document { value, line, value_lines } = document;
    let missing = |what: &str| Error::input(format!("this KwokctlResource needs {what}")).at(format!("{file}:{line}"));

    let name = value["metadata"]["name"].as_str().unwrap_or_default();
    if name.is_empty() {
        return Err(missing("a metadata.name"));
    }
    let Some(source) = value["template"].as_str() else {
        return Err(missing("a template, as a string"));
    };

    let first_line = *value_lines.get("template").unwrap_or(line);
    let template = go::Template::new(file, first_line, source)?;

    let mut kind = Kind::new(name, source, Engine::Go(template));
    if !value["parameters"].is_null() {
        kind.defaults = value["parameters"].clone();
    }
    Ok(kind)
}
