//! What a pod knows about the cluster that it runs in.

use std::path::PathBuf;

use serde_json::json;

use super::{environment::Environment, file::Kubeconfig};
use crate::input::text;

const HOST: &str = "KUBERNETES_SERVICE_HOST";
const PORT: &str = "KUBERNETES_SERVICE_PORT";
/// The name of the context, the cluster and the user.
const NAME: &str = "in-cluster";

/// Whether this is a pod that has a service account's token.
pub(super) fn is_inside(environment: &Environment) -> bool {
    let has_address = environment.get(HOST).is_some() && environment.get(PORT).is_some();
    has_address && environment.service_account.join("token").is_file()
}

/// A kubeconfig for the pod's service account. It refers to the token's file, since the kubelet rotates that.
pub(super) fn kubeconfig(environment: &Environment) -> Kubeconfig {
    let host = environment.text(HOST).unwrap_or_default();
    let port = environment.text(PORT).unwrap_or_default();
    let server = if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") };

    let mut cluster = json!({"server": server});
    if let Some(path) = authority_file(environment) {
        cluster["certificate-authority"] = path.to_string_lossy().into();
    }
    let user = json!({"tokenFile": environment.service_account.join("token").to_string_lossy()});
    let context = json!({"cluster": NAME, "user": NAME});

    Kubeconfig {
        current_context: NAME.to_owned(),
        clusters: [(NAME.to_owned(), cluster)].into(),
        users: [(NAME.to_owned(), user)].into(),
        contexts: [(NAME.to_owned(), context)].into(),
    }
}

/// Without this file, the server is checked against the system's roots.
pub(super) fn authority_file(environment: &Environment) -> Option<PathBuf> {
    Some(environment.service_account.join("ca.crt")).filter(|path| path.exists())
}

/// The pod's own namespace. kubectl takes it for any context that names none, even that of another cluster.
pub(super) fn namespace(environment: &Environment) -> Option<String> {
    if !is_inside(environment) {
        return None;
    }
    if let Some(namespace) = environment.text("POD_NAMESPACE") {
        return Some(namespace);
    }

    // The file is optional.
    let content = text::read(&environment.service_account.join("namespace")).ok()?;
    Some(content.trim().to_owned()).filter(|namespace| !namespace.is_empty())
}
