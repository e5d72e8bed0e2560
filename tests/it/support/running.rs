//! A program that a test has started. Dropping it kills the program.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Finished, eventually, read_json};

pub struct Running {
    child: Child,
    /// Holds the files `stdout` and `stderr`.
    logs: TempDir,
    report: PathBuf,
    /// The arguments and the script, for the messages of failed assertions.
    invocation: String,
}

impl Running {
    pub(super) fn spawn(mut command: Command, report: PathBuf) -> Self {
        let logs = TempDir::new().unwrap();
        command.stdout(File::create(logs.path().join("stdout")).unwrap());
        command.stderr(File::create(logs.path().join("stderr")).unwrap());

        let arguments: Vec<_> = command.get_args().collect();
        let invocation = format!("arguments: {arguments:?}");
        Self { child: command.spawn().unwrap(), logs, report, invocation }
    }

    /// Adds the script to the messages of failed assertions.
    pub(super) fn of_script(mut self, script: &str) -> Self {
        self.invocation += &format!("\nscript: {script}");
        self
    }

    /// Waits until `text` is in stdout or stderr.
    #[track_caller]
    pub fn until_it_says(&mut self, text: &str) -> &mut Self {
        eventually(&format!("it says {text:?}\n{}", self.invocation), || {
            // The end is checked first, so that the output of a program that has ended is complete.
            let has_ended = self.has_ended();
            let output = self.log("stdout") + &self.log("stderr");

            let has_said = output.contains(text);
            assert!(has_said || !has_ended, "it ended without saying {text:?}\n{}\n{output}", self.invocation);
            has_said
        });
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits for the program to end, and fails if it panicked.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        eventually(&format!("the program ends\n{}", self.invocation), || self.has_ended());

        let finished = Finished {
            code: self.child.wait().unwrap().code(),
            stdout: self.log("stdout"),
            stderr: self.log("stderr"),
            report: read_json(&self.report),
            invocation: self.invocation.clone(),
        };
        finished.never_says("panicked")
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    fn log(&self, name: &str) -> String {
        let bytes = fs::read(self.logs.path().join(name)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
