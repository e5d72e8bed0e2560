//! kubectl, and a real control plane to point it at.

use std::{
    io::Write,
    path::Path,
    process::{Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Folder, Running};

pub struct Kubectl {
    pub kubeconfig: String,
    cache: TempDir,
}

impl Kubectl {
    pub fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.display().to_string(), cache: TempDir::new().unwrap() }
    }

    /// `line` is split at spaces.
    pub fn try_with_input(&self, line: &str, input: &str) -> Output {
        let mut command = Command::new("kubectl");
        command.args(["--kubeconfig", &self.kubeconfig, "--cache-dir"]).arg(self.cache.path()).args(line.split(' '));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("kubectl is on PATH");
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn with_input(&self, line: &str, input: &str) -> String {
        let output = self.try_with_input(line, input);
        assert!(output.status.success(), "kubectl {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.with_input(line, "")
    }

    #[track_caller]
    pub fn create(&self, object: &Value) {
        self.with_input("create --validate=false -f -", &object.to_string());
    }

    /// The items of `kubectl get WHAT` in all namespaces.
    #[track_caller]
    pub fn items(&self, what: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.run(&format!("get {what} -A -o json"))).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn names(&self, what: &str) -> Vec<String> {
        self.items(what).iter().map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.names("pods,nodes"), [""; 0]);
        assert_eq!(self.names("leases --field-selector metadata.namespace=kube-node-lease"), [""; 0]);
        assert_eq!(self.names("namespaces,serviceaccounts,configmaps -l kwok-sim/run"), [""; 0]);
    }
}

/// etcd and kube-apiserver on loopback, with `scheduler` and `controllers` on request.
pub struct ControlPlane {
    pub kubectl: Kubectl,
    pub folder: TempDir,
}

impl ControlPlane {
    pub fn start(parts: &[&str]) -> Self {
        Self::start_with(parts, "")
    }

    pub fn start_with(parts: &[&str], server_flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let plane = Self { kubectl: Kubectl::new(&folder.path().join("kubeconfig")), folder };
        let output = plane.script("up").args(parts).env("APISERVER_FLAGS", server_flags).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        plane
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(super::repository("tests/control-plane"));
        command.arg(verb).arg(self.folder.path()).env("KUBECACHEDIR", self.folder.path().join("cache"));
        command
    }

    /// `kill` or `revive`, for kube-apiserver alone.
    pub fn server(&self, verb: &str) {
        assert!(self.script(verb).status().unwrap().success());
    }

    /// A kubeconfig for a user who has only the rights that `roles` gives to `limited`.
    pub fn limited_to(&self, roles: &str) -> String {
        self.kubectl.with_input("apply -f -", roles);
        let admin = std::fs::read_to_string(&self.kubectl.kubeconfig).unwrap();
        let token = self.kubectl.run("config view --raw -o jsonpath={.users[0].user.token}");
        let path = self.folder.path().join("limited");
        std::fs::write(&path, admin.replace(&token, &format!("{token}-limited"))).unwrap();
        path.display().to_string()
    }

    /// `flags`, and those that point kwok-sim here.
    pub fn flags<'a>(&'a self, flags: &[&'a str]) -> Vec<&'a str> {
        [flags, &["--kubeconfig", &self.kubectl.kubeconfig]].concat()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        _ = self.script("down").status();
    }
}

/// `kwok-sim serve`, ready for requests.
pub struct Served {
    pub running: Running,
    pub kubectl: Kubectl,
    pub folder: Folder,
}

impl Served {
    pub fn start(flags: &[&str]) -> Self {
        let folder = Folder::new();
        let mut running =
            folder.spawn(folder.command(&[&["serve", "--write-kubeconfig", "kubeconfig"], flags].concat()));
        running.until_it_says("export KUBECONFIG=");
        Self { running, kubectl: Kubectl::new(&folder.path("kubeconfig")), folder }
    }
}
