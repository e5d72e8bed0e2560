//! Which kubeconfig files count, and which of them wins.

use std::{
    io,
    path::{Path, PathBuf},
};

use tracing::info;

use super::{environment::Environment, file::Kubeconfig};
use crate::error::Result;

/// The outcome of looking for kubeconfigs.
#[derive(Default)]
pub(super) struct Found {
    pub kubeconfig: Kubeconfig,
    /// The paths of the files that were read, for messages. An empty file is among them.
    pub loaded: Vec<String>,
    missing: Vec<String>,
}

/// Reads the `explicit` file, which must exist. Without one, merges those of the usual files that exist.
pub(super) fn find(explicit: Option<&Path>, environment: &Environment) -> Result<Found> {
    let mut found = Found::default();
    if let Some(path) = explicit {
        found.add(path)?;
        return Ok(found);
    }

    for path in usual_files(environment) {
        if is_missing(&path) {
            info!(?path, "skipping a kubeconfig that does not exist");
            found.missing.push(path.display().to_string());
        } else {
            found.add(&path)?;
        }
    }
    Ok(found)
}

impl Found {
    /// The first file to set the current context, or to have an entry of some name, wins. Entries are never mixed.
    fn add(&mut self, path: &Path) -> Result<()> {
        let mut merged = Kubeconfig::read(path)?;
        let mut earlier = std::mem::take(&mut self.kubeconfig);

        if !earlier.current_context.is_empty() {
            merged.current_context = earlier.current_context;
        }
        merged.clusters.append(&mut earlier.clusters);
        merged.users.append(&mut earlier.users);
        merged.contexts.append(&mut earlier.contexts);

        self.kubeconfig = merged;
        self.loaded.push(path.display().to_string());
        Ok(())
    }

    /// Says why no file was read.
    pub fn describe_absence(&self) -> String {
        if self.missing.is_empty() {
            return "$KUBECONFIG names no file".to_owned();
        }
        format!("there is no kubeconfig at {}", self.missing.join(" or "))
    }
}

fn usual_files(environment: &Environment) -> Vec<PathBuf> {
    let Some(list) = environment.get("KUBECONFIG") else { return vec![file_at_home(environment)] };

    let mut files = Vec::new();
    for path in std::env::split_paths(list) {
        if !path.as_os_str().is_empty() && !files.contains(&path) {
            files.push(path);
        }
    }
    files
}

/// kubectl knows the home folder only from `$HOME`. It also still takes the file's former name.
fn file_at_home(environment: &Environment) -> PathBuf {
    let folder = Path::new(environment.get("HOME").unwrap_or_default()).join(".kube");
    let usual = folder.join("config");
    let former = folder.join(".kubeconfig");

    if is_missing(&usual) && former.is_file() { former } else { usual }
}

/// A file that is there but cannot be read is an error, since the next file might lead to another cluster.
fn is_missing(path: &Path) -> bool {
    path.metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
