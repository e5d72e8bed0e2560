//! Where the state keeps an object.

use crate::api::Key;

/// The position of a resource's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub(super) usize);

#[derive(Clone)]
pub(crate) struct Address {
    pub table: TableId,
    pub key: Key,
}
