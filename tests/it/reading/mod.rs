//! Reads and watchers as load.

mod reads;
mod watchers;
