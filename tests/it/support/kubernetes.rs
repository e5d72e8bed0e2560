//! kubectl, and the two clusters to point it at: a real control plane and `kwok-sim serve`.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Folder, Running, repository, words};

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Runs kubectl with one kubeconfig. Every command line is split at its spaces.
pub struct Kubectl {
    pub kubeconfig: String,
    cache: TempDir,
}

impl Kubectl {
    pub fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.display().to_string(), cache: TempDir::new().unwrap() }
    }

    /// Runs a command that may fail.
    pub fn try_with_input(&self, line: &str, input: &str) -> Output {
        // kubectl has no deadline of its own when it waits for a deletion.
        let mut command = Command::new("timeout");
        command.args(["120", "kubectl"]);
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        command.arg("--cache-dir").arg(self.cache.path());
        command.args(words(line));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let mut child = command.spawn().expect("timeout is on PATH");
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    pub fn succeeds(&self, line: &str) -> bool {
        self.try_with_input(line, "").status.success()
    }

    /// Runs a command that must succeed, and returns its stdout.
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
        self.items(what).iter().map(|item| name_of(item).to_owned()).collect()
    }

    #[track_caller]
    pub fn assert_none(&self, what: &str) {
        let names = self.names(what);
        assert!(names.is_empty(), "the cluster must have no {what}, but has {names:?}");
    }

    /// Asserts that no run has left anything in the cluster.
    #[track_caller]
    pub fn assert_clean(&self) {
        self.assert_none("pods,nodes");
        self.assert_none("leases --field-selector metadata.namespace=kube-node-lease");
        self.assert_none("namespaces,serviceaccounts,configmaps -l kwok-sim/run");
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
        let kubectl = Kubectl::new(&folder.path().join("kubeconfig"));
        let plane = Self { kubectl, folder };

        let output = plane.script("up").args(parts).env("APISERVER_FLAGS", server_flags).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "the control plane did not start: {stderr}");
        plane
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tests/control-plane"));
        command.arg(verb).arg(self.folder.path());
        command.env("KUBECACHEDIR", self.folder.path().join("cache"));
        command
    }

    /// Does `kill` or `revive` to kube-apiserver alone.
    pub fn server(&self, verb: &str) {
        let status = self.script(verb).status().unwrap();
        assert!(status.success(), "could not {verb} kube-apiserver");
    }

    /// Applies `roles`, and returns the kubeconfig of the user `limited`, who has no other rights.
    pub fn limited_to(&self, roles: &str) -> String {
        self.kubectl.with_input("apply -f -", roles);
        self.limited_kubeconfig()
    }

    /// Returns the kubeconfig of the user `limited`, who has only the rights that the test grants.
    pub fn limited_kubeconfig(&self) -> String {
        let admin_config = fs::read_to_string(&self.kubectl.kubeconfig).unwrap();
        let admin_token = self.kubectl.run("config view --raw -o jsonpath={.users[0].user.token}");
        let limited_config = admin_config.replace(&admin_token, &format!("{admin_token}-limited"));

        let path = self.folder.path().join("limited");
        fs::write(&path, limited_config).unwrap();
        path.display().to_string()
    }

    /// Returns `flags`, followed by those that point kwok-sim at this cluster.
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
        let arguments = [&["serve", "--write-kubeconfig", "kubeconfig"], flags].concat();

        let mut running = folder.spawn(folder.command(&arguments));
        running.until_it_says("export KUBECONFIG=");
        Self { running, kubectl: Kubectl::new(&folder.path("kubeconfig")), folder }
    }

    /// Returns `flags`, followed by those that point kwok-sim at this cluster.
    pub fn flags<'a>(&'a self, flags: &[&'a str]) -> Vec<&'a str> {
        [flags, &["--kubeconfig", &self.kubectl.kubeconfig]].concat()
    }
}
