//! `kwok-sim render`, and the resource files and templates behind it. No test here needs another program.

mod define;
mod encodings;
mod mistakes;
mod objects;

use serde_json::Value;

use crate::support::Folder;

/// The list of objects that `kwok-sim render` makes.
#[track_caller]
fn rendered(folder: &Folder, arguments: &[&str]) -> Value {
    let arguments = [&["render", "-o", "json"], arguments].concat();
    let done = folder.kwok_sim(&arguments).exits(0);
    serde_json::from_str(&done.stdout).unwrap()
}
