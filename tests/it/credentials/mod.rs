//! Certificates and credentials: what is accepted, what is refused, and renewal during a run.
//!
//! Each table of cases is also put to kubectl, which must agree.

mod front;
mod identities;
mod issuing;
mod plugins;
mod renewal;
mod servers;

use std::path::Path;

use crate::support::{Finished, Folder, Kubectl};

const ONE_OBJECT: &str = "scale('configmap', 'c', 1)";

fn run_once(folder: &Folder, kubeconfig: &str) -> Finished {
    folder.start(ONE_OBJECT, &["--kubeconfig", kubeconfig]).finish()
}

fn kubectl_connects(kubeconfig: &str) -> bool {
    Kubectl::new(Path::new(kubeconfig)).succeeds("get --raw /version")
}
