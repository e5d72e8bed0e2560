//! Finding a cluster's address and credentials, as kubectl does.
//!
//! kube's own errors can quote the kubeconfig or a plugin's output, so they are reworded here.

use std::path::Path;

use kube::{
    Config,
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::{
    error::{Error, Result},
    input::excerpt,
};

/// How to reach one cluster.
#[derive(Clone)]
pub(crate) struct Access {
    pub(super) config: Config,
}

impl Access {
    /// Without a path: `$KUBECONFIG`, then `~/.kube/config`, then the pod's own service account.
    pub fn load(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let source = path.map_or("kubeconfig".to_owned(), |path| format!("kubeconfig {}", path.display()));
        let explain = |error| Error::input(describe_config_error(&error)).at(&source);
        let file = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)) if path.is_none() && is_in_cluster() => {
                let config =
                    Config::incluster().map_err(|error| Error::input(format!("in-cluster configuration: {error}")))?;
                return Ok(Self { config });
            }
            file => file.map_err(explain)?,
        };
        if let Some(name) = context.filter(|name| !file.contexts.iter().any(|known| known.name == *name)) {
            let known = file.contexts.iter().map(|known| &known.name);
            return Err(crate::input::suggest::unknown("context", name, known).at(source));
        }
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
        let config = futures_util::FutureExt::now_or_never(Config::from_custom_kubeconfig(file, &options));
        let config = config.ok_or_else(|| Error::input("it cannot be loaded").at(&source))?.map_err(explain)?;
        Ok(Self { config })
    }

    /// For a cluster on loopback, which a proxy from the environment could not reach.
    pub fn without_proxy(mut self) -> Self {
        self.config.proxy_url = None;
        self
    }

    /// The server's URL, without any password in it.
    pub fn address(&self) -> String {
        let url = &self.config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let path = url.path().trim_end_matches('/');
        format!("{}://{}{port}{path}", url.scheme_str().unwrap_or("https"), url.host().unwrap_or_default())
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }
}

fn is_in_cluster() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

fn describe_config_error(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!("line {} is not valid in a kubeconfig", place.line()),
            None => "it is not a valid kubeconfig".to_owned(),
        },
        KubeconfigError::ReadConfig(cause, path) => format!("cannot read {}: {cause}", path.display()),
        KubeconfigError::CurrentContextNotSet => "it has no current context; choose one with --context".to_owned(),
        other => other.to_string(),
    }
}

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
