//! Finding a cluster's address and credentials, as kubectl does.
//!
//! This module reads the kubeconfig's files, the certificate authority, a pod's service account and the proxy
//! variables. It opens no connection. kube supplies only the types, since its loader has other rules than kubectl's.
//! An error names the field at fault, and never quotes a value that could be a credential.

mod environment;
mod file;
mod merge;
mod pod;
mod proxy;
mod server;
mod shape;
#[cfg(test)]
mod tests;
mod url;
mod user;

use std::{net::IpAddr, path::Path};

use environment::Environment;
use file::Kubeconfig;
use kube::{Config, client::AuthError};
use serde_json::{Value, json};
use server::Server;
use tracing::info;

use super::tunnel;
use crate::{
    error::{Error, Result},
    input::{excerpt, suggest},
};

/// How to reach one cluster.
#[derive(Clone)]
pub(crate) struct Access {
    pub(super) config: Config,
    /// The merged kubeconfig, with the chosen context as its current one.
    kubeconfig: Kubeconfig,
    /// The cluster is the one in whose pod this process runs, and is reached with the pod's service account.
    is_in_cluster: bool,
    warnings: Vec<String>,
}

impl Access {
    /// Without a path, reads the files of `$KUBECONFIG`, or else `~/.kube/config`. If none exists and no context is
    /// named, a pod uses its own service account.
    pub fn load(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        Self::load_in(&Environment::of_this_process(), path, context)
    }

    /// Reads the kubeconfig of a cluster that kwok-sim started. No proxy and no pod's namespace applies to it.
    pub fn load_own(path: &Path) -> Result<Self> {
        Self::load_in(&Environment::default(), Some(path), None)
    }

    /// The way to a server that is in no file. `cluster` and `user` are as in a kubeconfig, and no proxy applies.
    pub fn of_server(cluster: Value, user: Value) -> Result<Self> {
        let only = |entry: Value| [("only".to_owned(), entry)].into();
        let kubeconfig = Kubeconfig {
            current_context: "only".to_owned(),
            clusters: only(cluster),
            users: only(user),
            contexts: only(json!({"cluster": "only", "user": "only"})),
        };
        Self::resolve(kubeconfig, None, &Environment::default())
    }

    fn load_in(environment: &Environment, path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let context = context.filter(|name| !name.is_empty());
        let found = merge::find(path, environment)?;
        if !found.loaded.is_empty() {
            let place = format!("kubeconfig {}", found.loaded.join(":"));
            return Self::resolve(found.kubeconfig, context, environment).map_err(|error| error.at(place));
        }

        let absence = found.describe_absence();
        if context.is_some() || !pod::is_inside(environment) {
            return Err(Error::input(absence).hint("name a file with --kubeconfig or $KUBECONFIG"));
        }

        let mut access = Self::in_cluster(environment).map_err(|error| error.at("the pod's service account"))?;
        if environment.get("KUBECONFIG").is_some() {
            access.warnings.push(format!("{absence}, so the pod's own cluster is used"));
        }
        Ok(access)
    }

    fn in_cluster(environment: &Environment) -> Result<Self> {
        info!("using the pod's service account");
        let mut access = Self::resolve(pod::kubeconfig(environment), None, environment)?;

        access.is_in_cluster = true;
        access.config.root_cert_file = pod::authority_file(environment);
        Ok(access)
    }

    /// Follows one context to its cluster and user. The other entries may be incomplete.
    fn resolve(mut kubeconfig: Kubeconfig, context: Option<&str>, environment: &Environment) -> Result<Self> {
        if let Some(name) = context {
            kubeconfig.current_context = name.to_owned();
        }
        let mut context = current_context(&kubeconfig)?.clone();
        let mut warnings = Vec::new();

        let cluster_name = context["cluster"].as_str().unwrap_or_default();
        let Some(cluster) = kubeconfig.clusters.get(cluster_name) else {
            let unknown = suggest::unknown("cluster", cluster_name, kubeconfig.clusters.keys());
            return Err(unknown.at(entry("context", &kubeconfig.current_context)));
        };
        let server = Server::read(cluster).map_err(|error| error.at(entry("cluster", cluster_name)))?;

        let user_name = context["user"].as_str().unwrap_or_default();
        let user = kubeconfig.users.get(user_name);
        if user.is_none() && !user_name.is_empty() {
            warnings.push(format!("the kubeconfig has no {}, so no credential is sent", entry("user", user_name)));
        }
        let user = user.cloned().unwrap_or_else(|| json!({}));
        let auth_info = user::read(user, &server, &mut warnings).map_err(|error| error.at(entry("user", user_name)))?;

        let mut config = server.into_config();
        config.auth_info = auth_info;
        if config.proxy_url.is_none() {
            config.proxy_url = proxy::for_server(&config.cluster_url, environment, &mut warnings)?;
        }
        config.headers.extend(tunnel::header_for_proxy(&config)?);

        config.default_namespace = match context["namespace"].as_str() {
            Some(namespace) => namespace.to_owned(),
            None => pod::namespace(environment).unwrap_or_else(|| "default".to_owned()),
        };
        // Another program that gets this kubeconfig must come to the same namespace, whatever its environment.
        context["namespace"] = config.default_namespace.clone().into();
        kubeconfig.contexts.insert(kubeconfig.current_context.clone(), context);

        Ok(Self { config, kubeconfig, is_in_cluster: false, warnings })
    }

    /// Writes a kubeconfig for another program, with absolute paths. The text holds credentials.
    pub fn to_kubeconfig(&self) -> Result<String> {
        serde_json::to_string_pretty(&self.kubeconfig.to_json())
            .map_err(|error| Error::input("the kubeconfig cannot be copied").because(error))
    }

    /// The server's URL. It never holds a password.
    pub fn address(&self) -> String {
        url::describe(&self.config.cluster_url)
    }

    /// The URL of the proxy, if there is one. It never holds a password.
    pub fn proxy_address(&self) -> Option<String> {
        self.config.proxy_url.as_ref().map(url::describe)
    }

    pub fn is_on_this_machine(&self) -> bool {
        let host = url::host(&self.config.cluster_url);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        is_loopback && self.config.proxy_url.is_none()
    }

    /// The server's name or address, without brackets.
    pub fn host(&self) -> &str {
        url::host(&self.config.cluster_url)
    }

    pub fn is_in_cluster(&self) -> bool {
        self.is_in_cluster
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// What the user wrote that has no effect, or not the effect that they may expect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// Where kubectl would guess a server, such as `localhost:8080` or a pod's own, this fails.
fn current_context(kubeconfig: &Kubeconfig) -> Result<&Value> {
    let name = &kubeconfig.current_context;
    match kubeconfig.contexts.get(name) {
        Some(context) => Ok(context),
        None if name.is_empty() => Err(Error::input("it has no current context; choose one with --context")),
        None => Err(suggest::unknown("context", name, kubeconfig.contexts.keys())),
    }
}

/// Names an entry in a message, as in `user "admin"`.
fn entry(kind: &str, name: &str) -> String {
    format!("{kind} {:?}", excerpt(name, 100))
}

/// Words a failure to get a credential. A plugin's standard output, which may hold one, is left out.
pub(super) fn describe_auth_error(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { out, .. } => {
            let complaint = String::from_utf8_lossy(&out.stderr);
            format!("the kubeconfig's credential plugin failed ({}) {}", out.status, excerpt(complaint.trim(), 400))
        }
        AuthError::AuthExecStart(cause) => format!("cannot start the kubeconfig's credential plugin: {cause}"),
        AuthError::AuthExecParse(_) => "the kubeconfig's credential plugin did not print an ExecCredential".to_owned(),
        AuthError::AuthExec(_) => "the kubeconfig's auth provider gave no token".to_owned(),
        other => other.to_string(),
    }
}
