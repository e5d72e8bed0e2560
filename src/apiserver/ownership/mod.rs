//! Who owns which field: `metadata.managedFields`, and server-side apply.
//!
//! This module is pure. It changes only the JSON that it is given, and touches neither the store nor a lock.

mod apply;
mod fields;
mod manager;
mod merge;
mod set;
#[cfg(test)]
mod tests;

pub(super) use manager::Manager;
