//! Kubernetes' own programs: where they are, and their flags.

use std::{
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::child::Child;
use crate::{
    credentials::{Credentials, write_private},
    error::{Error, Result},
    input::{text, yaml},
};

/// With their default limits of 50 and 20 requests a second, a benchmark would measure only those.
const CLIENT_QPS: u32 = 5000;
/// Those for which the embedded cluster has all the resources.
const EMBEDDED_CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
    disruption,ttl-after-finished,garbagecollector,podgc,namespace,serviceaccount,root-ca-cert-publisher,\
    nodelifecycle,taint-eviction-controller";

/// The real programs that attach to a cluster. A bare name is looked up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Programs {
    pub scheduler: Option<PathBuf>,
    pub scheduler_config: Option<PathBuf>,
    pub controllers: Option<PathBuf>,
}

impl Programs {
    pub fn both() -> Self {
        Self {
            scheduler: Some("kube-scheduler".into()),
            controllers: Some("kube-controller-manager".into()),
            scheduler_config: None,
        }
    }
}

pub(super) fn locate(program: &Path) -> Result<PathBuf> {
    let is_bare = program.components().count() == 1;
    let variables = ["KUBEBUILDER_ASSETS", "PATH"].into_iter().filter_map(std::env::var_os).collect::<Vec<_>>();
    let on_path =
        variables.iter().flat_map(std::env::split_paths).filter(|_| is_bare).map(|folder| folder.join(program));
    let found = on_path.chain([Path::new(".").join(program)]).find(|path| path.is_file());
    found.ok_or_else(|| match is_bare {
        true => Error::input(format!("{} is neither on PATH nor in KUBEBUILDER_ASSETS", program.display()))
            .hint("install it with: micromamba create -n k8s -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd"),
        false => Error::input(format!("there is no program {}", program.display())),
    })
}

fn failed(error: std::io::Error) -> Error {
    Error::cluster(format!("cannot prepare the cluster: {error}"))
}

/// All are held at once, so that they differ.
pub(super) fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let listeners =
        (0..N).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<std::io::Result<Vec<_>>>().map_err(failed)?;
    let addresses =
        listeners.iter().map(TcpListener::local_addr).collect::<std::io::Result<Vec<_>>>().map_err(failed)?;
    Ok(std::array::from_fn(|index| addresses[index]))
}

/// Starts programs in a private folder that holds their keys, data and logs.
pub(super) struct Launcher<'a> {
    folder: &'a Path,
    is_embedded: bool,
}

impl<'a> Launcher<'a> {
    pub fn new(folder: &'a Path, credentials: &Credentials, is_embedded: bool) -> Result<Self> {
        let [certificate, key] = credentials.pem();
        let tokens = format!("{},admin,admin,system:masters\n", credentials.token);
        for (name, content) in [("tls.crt", certificate), ("tls.key", key), ("tokens.csv", tokens)] {
            write_private(&folder.join(name), &content).map_err(failed)?;
        }
        Ok(Self { folder, is_embedded })
    }

    fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    fn spawn(&self, name: &str, program: &Path, flags: &[(&str, &str)]) -> Result<Child> {
        let mut command = Command::new(locate(program)?);
        command.args(flags.iter().map(|(flag, value)| format!("--{flag}={value}")));
        // A proxy could not reach loopback, and a pod's own service account is for another cluster.
        command.env("NO_PROXY", "*").env_remove("KUBERNETES_SERVICE_HOST");
        Child::spawn(name, &mut command, &self.folder.join(format!("{name}.log")))
    }

    fn spawn_server(&self, name: &str, program: &Path, address: SocketAddr, flags: &[(&str, &str)]) -> Result<Child> {
        let (port, certificate, key) = (address.port().to_string(), self.file("tls.crt"), self.file("tls.key"));
        let serving = [
            ("bind-address", "127.0.0.1"),
            ("secure-port", &port),
            ("tls-cert-file", &certificate),
            ("tls-private-key-file", &key),
        ];
        self.spawn(name, program, &[&serving, flags].concat())
    }

    /// etcd and kube-apiserver, and the latter's address.
    pub fn api_server(&self) -> Result<([Child; 2], SocketAddr)> {
        let [client, peer, address] = free_addresses()?;
        let (client, peer, key) = (format!("http://{client}"), format!("http://{peer}"), self.file("tls.key"));
        let etcd = self.spawn(
            "etcd",
            "etcd".as_ref(),
            &[
                ("data-dir", &self.file("etcd")),
                ("quota-backend-bytes", "8589934592"),
                ("listen-client-urls", &client),
                ("advertise-client-urls", &client),
                ("listen-peer-urls", &peer),
                ("initial-advertise-peer-urls", &peer),
                ("initial-cluster", &format!("default={peer}")),
            ],
        )?;
        let server = self.spawn_server(
            "kube-apiserver",
            "kube-apiserver".as_ref(),
            address,
            &[
                ("etcd-servers", &client),
                ("advertise-address", "127.0.0.1"),
                ("endpoint-reconciler-type", "none"),
                ("service-cluster-ip-range", "10.96.0.0/16"),
                ("authorization-mode", "RBAC"),
                ("token-auth-file", &self.file("tokens.csv")),
                ("service-account-issuer", "https://127.0.0.1"),
                ("service-account-key-file", &self.file("tls.crt")),
                ("service-account-signing-key-file", &key),
            ],
        )?;
        Ok(([etcd, server], address))
    }

    /// With a configuration file the scheduler ignores its connection flags, so they go into a copy of it.
    pub fn scheduler(&self, program: &Path, own: Option<&Value>, address: SocketAddr) -> Result<Child> {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"qps": CLIENT_QPS, "burst": CLIENT_QPS},
        });
        own.into_iter().for_each(|own| json_patch::merge(&mut config, own));
        json_patch::merge(
            &mut config,
            &json!({
                "clientConnection": {"kubeconfig": self.file("kubeconfig")}, "leaderElection": {"leaderElect": false},
            }),
        );
        if self.is_embedded {
            config["clientConnection"]["contentType"] = "application/json".into();
        }
        write_private(&self.folder.join("scheduler.json"), &config.to_string()).map_err(failed)?;
        self.spawn_server("kube-scheduler", program, address, &[("config", &self.file("scheduler.json"))])
    }

    pub fn controllers(&self, program: &Path) -> Result<Child> {
        let (qps, kubeconfig, volumes) = (CLIENT_QPS.to_string(), self.file("kubeconfig"), self.file("volume-plugins"));
        let mut flags = vec![
            ("kubeconfig", kubeconfig.as_str()),
            ("leader-elect", "false"),
            ("secure-port", "0"),
            ("kube-api-qps", &qps),
            ("kube-api-burst", &qps),
            ("flex-volume-plugin-dir", &volumes),
        ];
        if self.is_embedded {
            flags.extend([("kube-api-content-type", "application/json"), ("controllers", EMBEDDED_CONTROLLERS)]);
        }
        self.spawn("kube-controller-manager", program, &flags)
    }
}

pub(super) fn read_scheduler_config(file: &Path) -> Result<Value> {
    let mut documents =
        yaml::documents(&text::read(file)?).map_err(|error| Error::input(error.to_string()).at(file.display()))?;
    match documents.pop().map(|document| document.value) {
        Some(config) if config["kind"] == "KubeSchedulerConfiguration" && documents.is_empty() => Ok(config),
        _ => Err(Error::input("it must be one KubeSchedulerConfiguration").at(file.display())),
    }
}
