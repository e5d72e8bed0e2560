//! The user's credential, and where it comes from.

mod credential;
mod plugin;
mod process;
mod source;
mod stored;
