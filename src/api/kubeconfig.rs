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
    /// With the chosen context as its current one. `None` inside a pod.
    file: Option<Kubeconfig>,
}

impl Access {
    /// Without a path: `$KUBECONFIG`, then `~/.kube/config`, then the pod's own service account.
    pub fn load(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let source = path.map_or("kubeconfig".to_owned(), |path| format!("kubeconfig {}", path.display()));
        let explain = |error| Error::input(describe_config_error(&error)).at(&source);
        let mut file = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)) if path.is_none() && is_in_cluster() => {
                let config =
                    Config::incluster().map_err(|error| Error::input(format!("in-cluster configuration: {error}")))?;
                return Ok(Self { config, file: None });
            }
            file => file.map_err(explain)?,
        };
        if let Some(name) = context.filter(|name| !file.contexts.iter().any(|known| known.name == *name)) {
            let known = file.contexts.iter().map(|known| &known.name);
            return Err(crate::input::suggest::unknown("context", name, known).at(source));
        }
        read_as_kubectl_does(&mut file);
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
        let config = futures_util::FutureExt::now_or_never(Config::from_custom_kubeconfig(file.clone(), &options));
        let config = config.ok_or_else(|| Error::input("it cannot be loaded").at(&source))?.map_err(explain)?;
        if !matches!(config.cluster_url.scheme_str(), Some("http" | "https")) {
            return Err(Error::input("the server's address must be an http:// or https:// URL").at(source));
        }
        Ok(Self {
            config,
            file: Some(Kubeconfig { current_context: options.context.or(file.current_context.clone()), ..file }),
        })
    }

    /// For another program. It holds credentials.
    pub fn to_kubeconfig(&self) -> Result<String> {
        let file = self.file.as_ref().ok_or_else(|| Error::input("inside a pod there is no kubeconfig to pass on"))?;
        serde_json::to_string_pretty(file)
            .map_err(|error| Error::input(format!("the kubeconfig cannot be copied: {error}")))
    }

    pub fn anonymous(mut self) -> Self {
        self.config.auth_info = Default::default();
        self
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

    pub fn is_on_this_machine(&self) -> bool {
        let host = self.config.cluster_url.host().unwrap_or_default();
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }
}

/// To kubectl an empty field is an unset one, and a server may lack its scheme.
fn read_as_kubectl_does(file: &mut Kubeconfig) {
    // kube has by now made each path absolute, so an empty one names the file's folder.
    let unset = |field: &mut Option<String>| {
        drop(field.take_if(|text| text.is_empty() || text.ends_with('/') && Path::new(text).is_dir()))
    };
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        [
            &mut cluster.certificate_authority,
            &mut cluster.certificate_authority_data,
            &mut cluster.tls_server_name,
            &mut cluster.proxy_url,
        ]
        .into_iter()
        .for_each(unset);
        let has_tls = cluster.certificate_authority.is_some()
            || cluster.certificate_authority_data.is_some()
            || cluster.insecure_skip_tls_verify == Some(true);
        if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
            server.insert_str(0, if has_tls { "https://" } else { "http://" });
        }
    }
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        [
            &mut user.token_file,
            &mut user.client_certificate,
            &mut user.client_certificate_data,
            &mut user.client_key,
            &mut user.username,
            &mut user.impersonate,
        ]
        .into_iter()
        .for_each(unset);
        let written = serde_json::to_value(&*user).unwrap_or_default();
        user.token.take_if(|_| written["token"] == "");
        user.client_key_data.take_if(|_| written["client-key-data"] == "");
    }
    file.contexts
        .iter_mut()
        .filter_map(|named| named.context.as_mut())
        .for_each(|context| unset(&mut context.namespace));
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
