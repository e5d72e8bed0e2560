//! A temporary folder that is the binary's working directory, home and `TMPDIR`.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::{Finished, Running};

/// These could lead the binary to a cluster or proxy that the test did not start.
const HIDDEN_VARIABLES: [&str; 7] =
    ["KUBECONFIG", "KWOK_WORKDIR", "KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

/// Runs `script` to its end in a new folder.
pub fn run(script: &str, flags: &[&str]) -> Finished {
    Folder::new().start(script, flags).finish()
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

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// The command that runs the binary in this folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kwok-sim"));
        command.args(arguments).current_dir(self.0.path()).stdin(Stdio::null());

        command.env("HOME", self.0.path()).env("TMPDIR", self.0.path());
        for variable in HIDDEN_VARIABLES {
            command.env_remove(variable);
        }

        // A log that the developer has asked for would get into the output that tests compare.
        command.env_remove("RUST_LOG");
        command
    }

    /// Starts `command`. Its report, if it writes one, is expected in `out`.
    pub fn spawn(&self, command: Command) -> Running {
        Running::spawn(command, self.path("out/report.json"))
    }

    /// Runs the binary to its end.
    pub fn kwok_sim(&self, arguments: &[&str]) -> Finished {
        self.spawn(self.command(arguments)).finish()
    }

    /// Starts `script` as `test.lua`, with its report in `out`.
    pub fn start(&self, script: &str, flags: &[&str]) -> Running {
        self.spawn(self.run_command(script, flags)).of_script(script)
    }

    /// The command that [`Self::start`] starts, for a test that has to change it first.
    pub fn run_command(&self, script: &str, flags: &[&str]) -> Command {
        self.write("test.lua", script);
        self.command(&[&["run", "test.lua", "--out", "out"], flags].concat())
    }

    /// Writes an executable script, and returns its path.
    pub fn write_program(&self, name: &str, script: &str) -> String {
        let path = self.write(name, script);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }
}
