//! Which files of a folder `kubectl apply -f` reads.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::excerpt;
use crate::error::{Error, Result};

const EXTENSIONS: [&str; 3] = [".json", ".yaml", ".yml"];
const MAX_ENTRIES: usize = 10_000;
const MAX_SHOWN_CHARACTERS: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// The names of the files to read, sorted by their bytes.
    pub manifests: Vec<String>,
    /// The names that are skipped although they may hold manifests, such as a subfolder or `a.YAML`.
    near_misses: Vec<String>,
}

impl Listing {
    pub fn warning(&self) -> Option<String> {
        if self.near_misses.is_empty() {
            return None;
        }

        let names = excerpt(&self.near_misses.join(", "), MAX_SHOWN_CHARACTERS);
        Some(format!("skipped {names}, since only a folder's own .json, .yaml and .yml files are read"))
    }
}

/// Lists a folder. It never enters another one, so links cannot lead it in a circle.
pub(crate) fn list(folder: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    for path in sorted_entries(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();

        if path.is_dir() {
            // Hidden folders belong to programs, such as Git or the kubelet.
            if !name.starts_with('.') {
                listing.near_misses.push(format!("{name}/"));
            }
        } else if has_extension(&name) {
            check_is_file(&path)?;
            listing.manifests.push(name);
        } else if has_extension(&name.to_lowercase()) || name == "Kustomization" {
            listing.near_misses.push(name);
        }
    }
    Ok(listing)
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| unreadable(folder).because(error))? {
        if paths.len() == MAX_ENTRIES {
            return Err(Error::input(format!("{} has more entries than the limit of {MAX_ENTRIES}", folder.display())));
        }
        paths.push(entry.map_err(|error| unreadable(folder).because(error))?.path());
    }

    paths.sort();
    Ok(paths)
}

fn has_extension(name: &str) -> bool {
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

/// Opening a pipe would wait for a writer.
fn check_is_file(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path).because(error))?;
    if !metadata.is_file() {
        return Err(Error::input(format!("{} is not a regular file", path.display())));
    }
    Ok(())
}

fn unreadable(path: &Path) -> Error {
    Error::input(format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::{fs::symlink, net::UnixListener};

    use tempfile::TempDir;

    use super::*;

    fn folder_with(files: &[&str]) -> TempDir {
        let folder = TempDir::new().unwrap();
        for file in files {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        folder
    }

    #[test]
    fn manifests_come_in_the_order_of_kubectl() {
        let folder = folder_with(&["a.yml", "B.json", "9.yaml", "10.yaml", ".hidden.yaml", "README.md", ".git/a.yaml"]);
        symlink("a.yml", folder.path().join("link.yaml")).unwrap();

        let listing = list(folder.path()).unwrap();
        assert_eq!(listing.manifests, [".hidden.yaml", "10.yaml", "9.yaml", "B.json", "a.yml", "link.yaml"]);
        assert_eq!(listing.warning(), None);
    }

    #[test]
    fn what_may_hold_manifests_is_not_skipped_in_silence() {
        let folder = folder_with(&["a.YAML", "more/b.yaml"]);
        symlink(".", folder.path().join("self.yaml")).unwrap();

        let listing = list(folder.path()).unwrap();
        assert!(listing.manifests.is_empty());
        assert!(listing.warning().unwrap().starts_with("skipped a.YAML, more/, self.yaml/, since"));
    }

    #[test]
    fn a_loop_of_links_is_refused() {
        let folder = folder_with(&[]);
        symlink("a.yaml", folder.path().join("a.yaml")).unwrap();
        assert!(list(folder.path()).unwrap_err().to_string().contains("a.yaml: Too many levels of symbolic links"));
    }

    #[test]
    fn a_special_file_is_refused() {
        let folder = folder_with(&[]);
        let _socket = UnixListener::bind(folder.path().join("a.yaml")).unwrap();
        assert!(list(folder.path()).unwrap_err().to_string().ends_with("a.yaml is not a regular file"));
    }
}
