//! YAML as kubectl reads and writes it.

mod read;
mod write;

pub(crate) use read::{Document, documents};
pub(crate) use write::to_yaml;
