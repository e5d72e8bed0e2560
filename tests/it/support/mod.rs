//! Runs the binary in a folder of its own.

mod kubernetes;
mod proxy;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub use kubernetes::{ControlPlane, Kubectl, Served};
pub use proxy::{Fault, Proxy};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Far beyond what any step needs. It only keeps a broken build from hanging.
const DEADLINE: Duration = Duration::from_secs(180);

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// `cargo test` builds the examples too.
pub fn example(name: &str) -> String {
    Path::new(env!("CARGO_BIN_EXE_kwok-sim")).with_file_name("examples").join(name).display().to_string()
}

#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while !check() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Those whose command line has `text`, which tests make unique with their own folder's path.
pub fn processes_mentioning(text: &str) -> Vec<(Pid, String)> {
    let all = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let command = String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).into_owned();
        Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, command))
    });
    all.filter(|(_, command)| command.contains(text)).collect()
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kwok-sim"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env("HOME", self.0.path())
            .env("TMPDIR", self.0.path())
            .stdin(Stdio::null());
        for variable in [
            "KUBECONFIG",
            "KWOK_WORKDIR",
            "KUBERNETES_SERVICE_HOST",
            "HTTPS_PROXY",
            "https_proxy",
            "HTTP_PROXY",
            "http_proxy",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn spawn(&self, mut command: Command) -> Running {
        let logs = TempDir::new().unwrap();
        let file = |name| fs::File::create(logs.path().join(name)).unwrap();
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Running { child, logs, report: self.path("out/report.json") }
    }

    pub fn kwok_sim(&self, arguments: &[&str]) -> Finished {
        self.spawn(self.command(arguments)).finish()
    }

    /// Starts `script` as `test.lua`, with its report in `out`.
    pub fn start(&self, script: &str, flags: &[&str]) -> Running {
        self.write("test.lua", script);
        self.spawn(self.command(&[&["run", "test.lua", "--out", "out"], flags].concat()))
    }
}

pub fn run(script: &str, flags: &[&str]) -> Finished {
    Folder::new().start(script, flags).finish()
}

pub struct Running {
    child: Child,
    logs: TempDir,
    report: PathBuf,
}

impl Running {
    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn until_it_says(&mut self, text: &str) -> &mut Self {
        eventually(&format!("it says {text:?}"), || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let said = self.log("stdout") + &self.log("stderr");
            assert!(!has_ended || said.contains(text), "it ended without saying {text:?}:\n{said}");
            said.contains(text)
        });
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        let (stdout, stderr) = (self.log("stdout"), self.log("stderr"));
        assert!(!stderr.contains("panicked"), "{stderr}");
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr, report: read_json(&self.report) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Null if there is no such file.
pub fn read_json(path: &Path) -> Value {
    fs::read(path).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub report: Value,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// What the script printed, without the summary.
    pub fn printed(&self) -> &str {
        self.stdout.split("\n\n").next().unwrap()
    }

    #[track_caller]
    pub fn figure(&self, metric: &str, field: &str) -> f64 {
        self.report["metrics"][metric][field]
            .as_f64()
            .unwrap_or_else(|| panic!("no {metric} {field}:\n{}", self.stdout))
    }

    #[track_caller]
    pub fn count(&self, metric: &str) -> usize {
        self.figure(metric, "count") as usize
    }
}
