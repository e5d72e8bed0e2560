//! Kubernetes' own programs: where they are, and the flags that they are started with.

use std::{
    env,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{
    arguments::{Arguments, Part},
    child::Child,
    workspace::{CERTIFICATE, KEY, KUBECONFIG, OBSERVER, TOKENS, Workspace, cannot_prepare},
};
use crate::{
    error::{Error, Result},
    input::{text, yaml},
};

// Each of these names the standard program, and also the role in messages, reports and the names of logs.
pub(crate) const ETCD: &str = "etcd";
pub(crate) const API_SERVER: &str = "kube-apiserver";
pub(crate) const SCHEDULER: &str = "kube-scheduler";
pub(crate) const CONTROLLERS: &str = "kube-controller-manager";

/// The client rate limit of the scheduler and the controllers, in requests a second. With their defaults of 50
/// and 20, a benchmark would measure only those limits.
const CLIENT_QPS: u32 = 5000;
/// The controllers for which the embedded cluster has all the resources.
const EMBEDDED_CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
    disruption,ttl-after-finished,garbagecollector,podgc,namespace,serviceaccount,root-ca-cert-publisher,\
    nodelifecycle,taint-eviction-controller,resourceclaim-controller,ephemeral-volume-controller,\
    persistentvolume-binder-controller,persistentvolume-protection-controller,\
    persistentvolumeclaim-protection-controller,volumeattributesclass-protection-controller";
/// etcd takes only names of the form `host:port` for its sockets, and makes them in its current folder.
const ETCD_SOCKET: &str = "client:0";
const ETCD_PEER_URL: &str = "unix://peer:0";
const DEFAULT_PROFILE: &str = "default-scheduler";
const INSTALL_HINT: &str =
    "install it with: micromamba create -n k8s -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd";

/// The real programs that attach to a cluster. A bare name is looked up by [`locate`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Programs {
    pub scheduler: Option<PathBuf>,
    pub scheduler_config: Option<PathBuf>,
    pub controllers: Option<PathBuf>,
    pub arguments: Arguments,
}

/// Finds a program. A bare name is looked up in `KUBEBUILDER_ASSETS`, on `PATH` and in the current folder.
pub(super) fn locate(program: &Path) -> Result<PathBuf> {
    let is_bare_name = program.components().count() == 1;
    let mut folders = Vec::new();
    if is_bare_name {
        for list in ["KUBEBUILDER_ASSETS", "PATH"].into_iter().filter_map(env::var_os) {
            folders.extend(env::split_paths(&list));
        }
    }
    folders.push(".".into());

    let found = folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file());
    let name = program.display();
    match found {
        Some(path) => Ok(path),
        None if is_bare_name => {
            Err(Error::input(format!("{name} is neither on PATH nor in KUBEBUILDER_ASSETS")).hint(INSTALL_HINT))
        }
        None => Err(Error::input(format!("there is no program {name}"))),
    }
}

/// A loopback address on which nothing listens.
pub(super) fn free_address() -> Result<SocketAddr> {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).map_err(cannot_prepare)
}

/// A command line that is being put together.
struct Invocation {
    role: &'static str,
    command: Command,
}

impl Invocation {
    fn new(role: &'static str, program: &Path) -> Result<Self> {
        let mut command = Command::new(std::path::absolute(locate(program)?).map_err(cannot_prepare)?);
        // A proxy could not reach loopback, and a pod's own service account is for another cluster.
        command.env("NO_PROXY", "*").env("no_proxy", "*").env_remove("KUBERNETES_SERVICE_HOST");
        Ok(Self { role, command })
    }

    fn flag(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.command.arg(format!("--{name}={value}"));
        self
    }

    /// Adds the flags with which one of Kubernetes' programs serves HTTPS.
    fn serving(self, address: SocketAddr, workspace: &Workspace) -> Self {
        self.flag("bind-address", "127.0.0.1")
            .flag("secure-port", address.port())
            .flag("tls-cert-file", workspace.file(CERTIFICATE))
            .flag("tls-private-key-file", workspace.file(KEY))
    }

    /// Lets kwok-sim, and nobody else, read the metrics and profiles on the program's own port.
    fn observed(self, address: SocketAddr, workspace: &Workspace) -> Self {
        self.serving(address, workspace).flag("client-ca-file", workspace.file(OBSERVER))
    }

    /// The user's flags come last, so that they win.
    fn spawn(mut self, users_flags: &[String], workspace: &Workspace) -> Result<Child> {
        self.command.args(users_flags);
        Child::spawn(self.role, &mut self.command, workspace.log(self.role)?)
    }
}

/// Starts programs, without waiting until they are ready. Credentials reach them only as files, never as flags.
pub(super) struct Launcher<'a> {
    pub workspace: &'a Workspace,
    /// The embedded server answers only in JSON, and lacks some resources.
    pub is_embedded: bool,
    pub arguments: &'a Arguments,
}

impl Launcher<'_> {
    /// Starts etcd on sockets in a private folder, and gives the one for its clients.
    pub fn start_etcd(&self) -> Result<(Child, PathBuf)> {
        let folder = self.workspace.socket_folder()?;
        let socket = folder.join(ETCD_SOCKET);

        let client_url = format!("unix://{ETCD_SOCKET}");
        let mut etcd = Invocation::new(ETCD, ETCD.as_ref())?
            .flag("data-dir", self.workspace.data_folder("etcd")?.display())
            .flag("quota-backend-bytes", "8589934592")
            .flag("enable-pprof", true)
            .flag("listen-client-urls", &client_url)
            .flag("advertise-client-urls", &client_url)
            .flag("listen-peer-urls", ETCD_PEER_URL)
            .flag("initial-advertise-peer-urls", ETCD_PEER_URL)
            .flag("initial-cluster", format!("default={ETCD_PEER_URL}"));
        etcd.command.current_dir(folder);
        Ok((etcd.spawn(self.arguments.of(Part::Etcd), self.workspace)?, socket))
    }

    pub fn start_api_server(&self, etcd: &Path, address: SocketAddr) -> Result<Child> {
        let workspace = self.workspace;
        Invocation::new(API_SERVER, API_SERVER.as_ref())?
            .serving(address, workspace)
            .flag("etcd-servers", format!("unix://{}", etcd.display()))
            .flag("advertise-address", "127.0.0.1")
            .flag("endpoint-reconciler-type", "none")
            .flag("service-cluster-ip-range", "10.96.0.0/16")
            .flag("allow-privileged", true)
            .flag("authorization-mode", "RBAC")
            .flag("token-auth-file", workspace.file(TOKENS))
            .flag("service-account-issuer", "https://127.0.0.1")
            .flag("service-account-key-file", workspace.file(CERTIFICATE))
            .flag("service-account-signing-key-file", workspace.file(KEY))
            .spawn(self.arguments.of(Part::ApiServer), workspace)
    }

    /// The scheduler serves its health, metrics and profiles at `address`.
    pub fn start_scheduler(&self, program: &Path, user_config: Option<&Value>, address: SocketAddr) -> Result<Child> {
        let workspace = self.workspace;
        workspace.write("scheduler.json", &self.scheduler_config(user_config).to_string())?;

        Invocation::new(SCHEDULER, program)?
            .observed(address, workspace)
            .flag("config", workspace.file("scheduler.json"))
            .spawn(self.arguments.of(Part::Scheduler), workspace)
    }

    /// A scheduler with a configuration file ignores its connection flags, so those settings go into the file.
    /// The user's settings win over the defaults, but not over the overrides.
    fn scheduler_config(&self, user_config: Option<&Value>) -> Value {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
        });
        if let Some(user_config) = user_config {
            json_patch::merge(&mut config, user_config);
        }

        let overrides = json!({
            "clientConnection": {"kubeconfig": self.workspace.file(KUBECONFIG)},
            "leaderElection": {"leaderElect": false},
        });
        json_patch::merge(&mut config, &overrides);

        // A configuration that was written out from Go's types has 0 for a limit that is not set.
        let connection = &mut config["clientConnection"];
        for limit in ["qps", "burst"] {
            if connection[limit].is_null() || connection[limit].as_f64() == Some(0.0) {
                connection[limit] = CLIENT_QPS.into();
            }
        }

        if self.is_embedded {
            connection["contentType"] = "application/json".into();
            connection["acceptContentTypes"] = "application/json".into();
        }
        config
    }

    pub fn start_controllers(&self, program: &Path, address: SocketAddr) -> Result<Child> {
        let workspace = self.workspace;
        let mut manager = Invocation::new(CONTROLLERS, program)?
            .flag("kubeconfig", workspace.file(KUBECONFIG))
            .flag("leader-elect", false)
            .observed(address, workspace)
            .flag("kube-api-qps", CLIENT_QPS)
            .flag("kube-api-burst", CLIENT_QPS)
            .flag("flex-volume-plugin-dir", workspace.file("volume-plugins"));
        if self.is_embedded {
            manager = manager.flag("kube-api-content-type", "application/json");
            manager = manager.flag("controllers", EMBEDDED_CONTROLLERS);
        }

        manager.spawn(self.arguments.of(Part::Controllers), workspace)
    }
}

pub(super) fn read_scheduler_config(file: &Path) -> Result<Value> {
    let source = text::read(file)?;
    let mut documents = yaml::documents(&source)
        .map_err(|error| Error::input(error.to_string()).with_source(error).at(file.display()))?;

    let last = documents.pop().map(|document| document.value);
    match last {
        Some(config) if config["kind"] == "KubeSchedulerConfiguration" && documents.is_empty() => Ok(config),
        _ => Err(Error::input("it must be one KubeSchedulerConfiguration").at(file.display())),
    }
}

/// The names of the scheduler's profiles, if none of them takes the pods that name no scheduler.
pub(super) fn profiles_without_default(config: &Value) -> Vec<String> {
    let profiles = config["profiles"].as_array().into_iter().flatten();
    let names: Vec<&str> =
        profiles.map(|profile| profile["schedulerName"].as_str().unwrap_or(DEFAULT_PROFILE)).collect();

    if names.contains(&DEFAULT_PROFILE) {
        return Vec::new();
    }
    names.into_iter().map(str::to_owned).collect()
}
