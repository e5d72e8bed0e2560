//! What the tests share: the binary in a folder of its own, clusters to point it at, and a proxy that injects faults.
//!
//! Everything here listens on loopback and writes to temporary folders. Each process and folder ends with the value
//! that owns it. No file here imports from a test module.

mod files;
mod finished;
mod folder;
mod kubernetes;
mod proxy;
mod running;

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

pub use files::{config_map_resource, read_json, resource_file, write_kubeconfig};
pub use finished::Finished;
pub use folder::{Folder, run};
pub use kubernetes::{ControlPlane, Kubectl, Served, name_of};
pub use proxy::{Fault, Proxy};
pub use running::Running;
use rustix::process::Pid;

/// This is far more than any step needs. It only keeps a broken build from hanging.
const DEADLINE: Duration = Duration::from_secs(180);

/// The absolute path of a file in the repository.
pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The path of an example's program, which `cargo test` builds too.
pub fn example(name: &str) -> String {
    let examples = Path::new(env!("CARGO_BIN_EXE_kwok-sim")).with_file_name("examples");
    examples.join(name).display().to_string()
}

/// Splits a command line at its spaces. Quotes have no meaning.
pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// The part of `text` after the first `start`, up to the next `end` or to the end of the text.
#[track_caller]
pub fn text_between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let Some((_, rest)) = text.split_once(start) else { panic!("{start:?} is missing from:\n{text}") };
    rest.split(end).next().unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} must not be in:\n{text}");
}

/// Polls `check` until it holds. `what` completes the sentence "gave up waiting until ...".
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while !check() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub struct Process {
    pub id: Pid,
    pub command: String,
}

/// Each process whose command line has `text`.
///
/// A test finds only its own processes by passing a path in its own folder.
pub fn processes_mentioning(text: &str) -> Vec<Process> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        // Not every entry is a process, and a process may end before it is read.
        let Ok(id) = entry.file_name().to_string_lossy().parse() else { continue };
        let Some(pid) = Pid::from_raw(id) else { continue };
        let Ok(command) = fs::read(entry.path().join("cmdline")) else { continue };

        let command = String::from_utf8_lossy(&command);
        if command.contains(text) {
            found.push(Process { id: pid, command: command.into_owned() });
        }
    }
    found
}
