//! A program that kwok-sim runs, and that cannot outlive it.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{self, Command, Stdio},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tracing::{info, warn};

use super::log::Log;
use crate::error::{Error, Result};

/// A shell script that leads the program's process group, and kills the group once its own stdin closes.
/// The kernel closes that pipe even if kwok-sim is killed.
const WATCHDOG: &str = "trap '' INT TERM HUP; read -r _; kill -s KILL 0";
const POLL: Duration = Duration::from_millis(10);

/// A running program. Dropping it kills its whole process group.
pub(crate) struct Child {
    pub name: String,
    process: Mutex<process::Child>,
    watchdog: process::Child,
    log: Log,
}

impl Child {
    /// Starts the program in a process group of its own, with stdout and stderr in `log`.
    pub fn spawn(name: &str, command: &mut Command, log: Log) -> Result<Self> {
        Self::try_spawn(name, command, log).map_err(|error| Error::input(format!("cannot start {name}")).because(error))
    }

    fn try_spawn(name: &str, command: &mut Command, log: Log) -> io::Result<Self> {
        let output = log.create()?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let mut watchdog = spawn_watchdog()?;
        let process = match command.process_group(watchdog.id() as i32).spawn() {
            Ok(process) => process,
            Err(error) => {
                // Waiting closes the watchdog's stdin, which ends it.
                _ = watchdog.wait();
                return Err(error);
            }
        };

        // The command line is left out, since that of `--exec` may hold a credential.
        info!(program = %name, pid = process.id(), log = ?log.path(), "started a program");
        Ok(Self { name: name.to_owned(), process: Mutex::new(process), watchdog, log })
    }

    pub fn group_id(&self) -> u32 {
        self.watchdog.id()
    }

    /// Fails, with the end of its log, if the program has ended.
    pub fn check(&self) -> Result<()> {
        match self.process.lock().try_wait() {
            Ok(None) => Ok(()),
            Ok(Some(status)) => Err(self.explain(&format!("has died ({status})"))),
            Err(error) => Err(self.explain(&format!("is lost ({error})")).with_source(error)),
        }
    }

    /// An error that says `what` of the program, and shows the end of its log.
    pub fn explain(&self, what: &str) -> Error {
        Error::cluster(format!("{} {what}", self.name)).with_log(self.log.tail())
    }

    /// Sends SIGTERM to the whole group, and waits up to `grace` for the program to end.
    pub fn terminate(&self, grace: Duration) {
        info!(program = %self.name, "asking a program to stop");
        self.signal_group(Signal::TERM);

        let deadline = Instant::now() + grace;
        while Instant::now() < deadline && self.is_running() {
            std::thread::sleep(POLL);
        }
    }

    fn is_running(&self) -> bool {
        matches!(self.process.lock().try_wait(), Ok(None))
    }

    fn signal_group(&self, signal: Signal) {
        _ = kill_process_group(Pid::from_child(&self.watchdog), signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let had_ended = !self.is_running();
        self.signal_group(Signal::KILL);

        // The program may have left its group, so it gets a signal of its own.
        let process = self.process.get_mut();
        _ = process.kill();
        let status = process.wait();
        _ = self.watchdog.wait();

        match status {
            Ok(status) if had_ended => info!(program = %self.name, "a program has ended ({status})"),
            _ => info!(program = %self.name, "stopped a program"),
        }
        if let Err(error) = self.log.mask_secrets() {
            warn!(program = %self.name, %error, "cannot mask credentials in a program's log");
        }
    }
}

fn spawn_watchdog() -> io::Result<process::Child> {
    Command::new("/bin/sh")
        .args(["-c", WATCHDOG])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}
