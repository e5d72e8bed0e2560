//! The user's credential: where it comes from, and keeping it fresh for all connections to one cluster.
//!
//! Plugins run and files are read away from the `io` thread. A request only looks at the latest result, and waits only
//! if that has expired or been refused. Nothing here logs a credential, or puts one into an error.

mod credential;
mod grant;
mod keeper;
mod plugin;
mod process;
mod source;
mod stored;

pub(super) use grant::Grant;
pub(super) use keeper::Keeper;
pub(super) use source::Source;
