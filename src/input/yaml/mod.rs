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
