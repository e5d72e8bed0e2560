//! Finding a cluster's address and credentials, as kubectl does.
//!
//! kube's own errors can quote the kubeconfig or a plugin's output, so they are reworded here.

use std::{net::IpAddr, path::Path};

use futures_util::FutureExt;
use kube::{
    Config,
    client::AuthError,
    config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::{
    error::{Error, Result},
    input::{excerpt, suggest},
};

/// How to reach one cluster.
#[derive(Clone)]
pub(crate) struct Access {
    pub(super) config: Config,
    /// The kubeconfig, with the chosen context as its current one. It is `None` inside a pod.
    file: Option<Kubeconfig>,
}

impl Access {
    /// Without a path, tries `$KUBECONFIG`, then `~/.kube/config`, then the pod's own service account.
    pub fn load(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let read = match path {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };

        let is_missing = matches!(read, Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)));
        if is_missing && path.is_none() && is_in_cluster() {
            let config =
                Config::incluster().map_err(|error| Error::input("in-cluster configuration").because(error))?;
            return Ok(Self { config, file: None });
        }

        let place = match path {
            Some(path) => format!("kubeconfig {}", path.display()),
            None => "kubeconfig".to_owned(),
        };
        let file = read.map_err(|error| explain(error).at(&place))?;
        Self::from_file(file, context).map_err(|error| error.at(&place))
    }

    fn from_file(mut file: Kubeconfig, context: Option<&str>) -> Result<Self> {
        if let Some(name) = context
            && !file.contexts.iter().any(|known| known.name == name)
        {
            let known_names = file.contexts.iter().map(|known| &known.name);
            return Err(suggest::unknown("context", name, known_names));
        }
        read_as_kubectl_does(&mut file);

        // kube's function is async, but has nothing to wait for.
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
        let Some(loaded) = Config::from_custom_kubeconfig(file.clone(), &options).now_or_never() else {
            return Err(Error::input("it cannot be loaded"));
        };
        let config = loaded.map_err(explain)?;
        if !matches!(config.cluster_url.scheme_str(), Some("http" | "https")) {
            return Err(Error::input("the server's address must be an http:// or https:// URL"));
        }

        if options.context.is_some() {
            file.current_context = options.context;
        }
        Ok(Self { config, file: Some(file) })
    }

    /// Writes a kubeconfig for another program. The text holds credentials.
    pub fn to_kubeconfig(&self) -> Result<String> {
        let Some(file) = &self.file else {
            return Err(Error::input("inside a pod there is no kubeconfig to pass on"));
        };
        serde_json::to_string_pretty(file)
            .map_err(|error| Error::input("the kubeconfig cannot be copied").because(error))
    }

    /// Drops the credentials.
    pub fn anonymous(mut self) -> Self {
        self.config.auth_info = Default::default();
        self
    }

    /// Drops the proxy. A proxy from the environment could not reach a cluster on loopback.
    pub fn without_proxy(mut self) -> Self {
        self.config.proxy_url = None;
        self
    }

    /// The server's URL, without any password in it.
    pub fn address(&self) -> String {
        let url = &self.config.cluster_url;
        let scheme = url.scheme_str().unwrap_or("https");
        let host = url.host().unwrap_or_default();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let path = url.path().trim_end_matches('/');
        format!("{scheme}://{host}{port}{path}")
    }

    pub fn is_on_this_machine(&self) -> bool {
        let host = self.config.cluster_url.host().unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }
}

/// To kubectl an empty field is an unset one, and a server may lack its scheme. kube allows neither.
fn read_as_kubectl_does(file: &mut Kubeconfig) {
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        unset_if_empty(&mut cluster.certificate_authority);
        unset_if_empty(&mut cluster.certificate_authority_data);
        unset_if_empty(&mut cluster.tls_server_name);
        unset_if_empty(&mut cluster.proxy_url);
        add_missing_scheme(cluster);
    }

    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        unset_if_empty(&mut user.token_file);
        unset_if_empty(&mut user.client_certificate);
        unset_if_empty(&mut user.client_certificate_data);
        unset_if_empty(&mut user.client_key);
        unset_if_empty(&mut user.username);
        unset_if_empty(&mut user.impersonate);
        unset_empty_secrets(user);
    }

    for context in file.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        unset_if_empty(&mut context.namespace);
    }
}

fn unset_if_empty(field: &mut Option<String>) {
    let Some(text) = field else { return };

    // kube has already made each path absolute, so an empty one names the kubeconfig's folder.
    let was_empty_path = text.ends_with('/') && Path::new(text).is_dir();
    if text.is_empty() || was_empty_path {
        *field = None;
    }
}

fn unset_empty_secrets(user: &mut AuthInfo) {
    // kube wraps these fields in a type that hides their text, which serializing reveals.
    let written = serde_json::to_value(&*user).unwrap_or_default();
    if written["token"] == "" {
        user.token = None;
    }
    if written["client-key-data"] == "" {
        user.client_key_data = None;
    }
}

fn add_missing_scheme(cluster: &mut Cluster) {
    let has_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);

    if let Some(server) = &mut cluster.server
        && !server.contains("://")
    {
        server.insert_str(0, if has_tls { "https://" } else { "http://" });
    }
}

fn is_in_cluster() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// Rewords an error of kube's. It is kept as the source only where it cannot quote a credential.
fn explain(error: KubeconfigError) -> Error {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => Error::input(format!("line {} is not valid in a kubeconfig", place.line())),
            None => Error::input("it is not a valid kubeconfig"),
        },
        KubeconfigError::ReadConfig(cause, path) => {
            Error::input(format!("cannot read {}", path.display())).because(cause)
        }
        KubeconfigError::CurrentContextNotSet => Error::input("it has no current context; choose one with --context"),
        KubeconfigError::ParseClusterUrl(_)
        | KubeconfigError::ParseProxyUrl(_)
        | KubeconfigError::LoadCertificateAuthority(_) => Error::input(error.to_string()).with_source(error),
        _ => Error::input(error.to_string()),
    }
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

#[cfg(test)]
mod tests {
    use std::{error::Error as _, io};

    use serde_json::{Value, json};

    use super::*;

    /// A kubeconfig with the contexts `main` and `other`, and one cluster with these fields.
    fn with_cluster(cluster: &Value) -> Value {
        json!({
            "current-context": "main",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": ""}}],
            "contexts": [
                {"name": "main", "context": {"cluster": "c", "user": "u", "namespace": ""}},
                {"name": "other", "context": {"cluster": "c", "user": "u"}},
            ],
        })
    }

    fn with_server(server: &str) -> Value {
        with_cluster(&json!({"server": server}))
    }

    fn load(text: impl ToString, context: Option<&str>) -> Result<Access> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text.to_string()).unwrap();
        Access::load(Some(file.path()), context)
    }

    fn complaint(text: impl ToString, context: Option<&str>) -> String {
        load(text, context).err().unwrap().to_string()
    }

    #[test]
    fn a_syntax_error_gives_its_line_and_quotes_nothing() {
        let error = load("current-context: main\nusers: hunter2\n", None).err().unwrap();
        assert!(error.to_string().ends_with("line 2 is not valid in a kubeconfig"), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }

    #[test]
    fn a_missing_file_keeps_the_io_error_as_its_source() {
        let folder = tempfile::tempdir().unwrap();
        let error = Access::load(Some(&folder.path().join("missing")), None).err().unwrap();

        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_misspelt_context_gets_a_suggestion() {
        let complaint = complaint(with_server("https://localhost"), Some("othr"));
        assert!(complaint.contains("other"), "{complaint}");
    }

    #[test]
    fn a_file_without_a_current_context_points_at_the_flag() {
        let mut file = with_server("https://localhost");
        file.as_object_mut().unwrap().remove("current-context");

        let complaint = complaint(file, None);
        assert!(complaint.ends_with("choose one with --context"), "{complaint}");
    }

    #[test]
    fn a_server_with_another_scheme_is_refused() {
        let complaint = complaint(with_server("ftp://localhost"), None);
        assert!(complaint.ends_with("must be an http:// or https:// URL"), "{complaint}");
    }

    #[test]
    fn a_server_without_a_scheme_gets_https_only_if_tls_is_configured() {
        for (skips_verification, expected) in [(true, "https://localhost:1"), (false, "http://localhost:1")] {
            let file = with_cluster(&json!({"server": "localhost:1", "insecure-skip-tls-verify": skips_verification}));
            assert_eq!(load(&file, None).unwrap().address(), expected, "{file}");
        }
    }

    #[test]
    fn empty_fields_are_unset() {
        let file = with_cluster(&json!({"server": "https://localhost", "certificate-authority": ""}));
        let access = load(file, None).unwrap();

        assert!(access.config.auth_info.token.is_none());
        assert_eq!(access.default_namespace(), "default");
    }

    #[test]
    fn the_address_leaves_out_a_password() {
        let access = load(with_server("https://me:hunter2@localhost:1/prefix/"), None).unwrap();
        assert_eq!(access.address(), "https://localhost:1/prefix");
    }

    #[test]
    fn a_copy_has_the_chosen_context_as_its_current_one() {
        let access = load(with_server("https://localhost"), Some("other")).unwrap();
        let copy: Value = serde_json::from_str(&access.to_kubeconfig().unwrap()).unwrap();
        assert_eq!(copy["current-context"], "other");
    }
}
