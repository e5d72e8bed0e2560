//! YAML as kubectl reads and writes it, and the objects in a file of manifests.
//!
//! It works on strings and does no I/O.

mod json;
mod manifest;
mod read;
mod scalar;
mod write;

pub(crate) use manifest::{Manifest, Manifests, Origin};
pub(crate) use read::{Document, documents};
pub(crate) use write::to_yaml;

#[cfg(test)]
mod properties;

use crate::{
    error::{Error, Result},
    input::type_of,
};

/// The documents of a file in which each must be a map. `file` names the text in errors.
pub(crate) fn maps(file: &str, text: &str) -> Result<Vec<Document>> {
    let documents = documents(text).map_err(|cause| {
        let place = format!("{file}:{}", cause.line);
        Error::input(&cause.message).at(place).with_source(cause)
    })?;

    if let Some(stray) = documents.iter().find(|document| !document.value.is_object()) {
        let error = Error::input(format!("a document must be a map, not {}", type_of(&stray.value)));
        return Err(error.at(format!("{file}:{}", stray.line)));
    }
    Ok(documents)
}
