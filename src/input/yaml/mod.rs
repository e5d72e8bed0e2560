//! YAML as kubectl reads and writes it.
//!
//! It works on strings and does no I/O.

mod read;
mod scalar;
mod write;

pub(crate) use read::{Document, documents};
pub(crate) use write::to_yaml;
