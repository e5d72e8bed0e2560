//! kwokctl's configuration files, of which only the KwokctlResource documents matter.

use serde_json::{Value, json};

use super::{Engine, Kind, go};
use crate::{
    error::{Error, Result},
    input::{
        type_of,
        yaml::{self, Document},
    },
};

impl Kind {
    /// The resources in `text`, in order. `file` names it in errors.
    pub fn from_resource_file(file: &str, text: &str) -> Result<Vec<Self>> {
        let documents =
            yaml::documents(text).map_err(|error| Error::input(error.message).at(format!("{file}:{}", error.line)))?;
        if let Some(stray) = documents.iter().find(|document| !document.value.is_object()) {
            let error = Error::input(format!("a document must be a map, not {}", type_of(&stray.value)));
            return Err(error.at(format!("{file}:{}", stray.line)));
        }
        documents
            .iter()
            .filter(|document| document.value["kind"] == "KwokctlResource")
            .map(|document| resource(file, document))
            .collect()
    }
}

fn resource(file: &str, Document { value, line, value_lines }: &Document) -> Result<Kind> {
    let lacking = |what: &str| Error::input(format!("this KwokctlResource needs {what}")).at(format!("{file}:{line}"));
    let name =
        value["metadata"]["name"].as_str().filter(|name| !name.is_empty()).ok_or_else(|| lacking("a metadata.name"))?;
    let source = value["template"].as_str().ok_or_else(|| lacking("a template, as a string"))?;
    let template = go::Template::new(file, value_lines.get("template").copied().unwrap_or(*line), source)?;
    let defaults = match &value["parameters"] {
        Value::Null => json!({}),
        given => given.clone(),
    };
    Ok(Kind {
        name: name.to_owned(),
        source: source.to_owned(),
        defaults,
        template: Engine::Go(template),
        is_builtin: false,
        states: Vec::new(),
    })
}
