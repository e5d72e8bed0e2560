//! A program that kwok-sim runs, and that cannot outlive it.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::{Error, Result};

/// Leads the process group, and kills it once its input closes. That happens even if kwok-sim is killed.
const WATCHDOG: &str = "trap '' INT TERM HUP; read -r _; kill -s KILL 0";
const LOG_TAIL_BYTES: u64 = 4096;
const LOG_TAIL_LINES: usize = 12;

pub(crate) struct Child {
    pub name: String,
    process: Mutex<process::Child>,
    watchdog: process::Child,
    log: PathBuf,
}

impl Child {
    /// Its output goes to `log`.
    pub fn spawn(name: &str, command: &mut Command, log: &Path) -> Result<Self> {
        let mut spawn = || -> io::Result<Self> {
            let (output, mut shell) = (File::create(log)?, Command::new("/bin/sh"));
            let mut watchdog = shell
                .args(["-c", WATCHDOG])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()?;
            let started = command
                .stdin(Stdio::null())
                .stdout(output.try_clone()?)
                .stderr(output)
                .process_group(watchdog.id() as i32)
                .spawn();
            let process = Mutex::new(started.inspect_err(|_| drop(watchdog.wait()))?);
            Ok(Self { name: name.to_owned(), process, watchdog, log: log.to_owned() })
        };
        spawn().map_err(|error| Error::input(format!("cannot start {name}: {error}")))
    }

    pub fn group_id(&self) -> u32 {
        self.watchdog.id()
    }

    /// Fails, with the end of its log, if the program has ended.
    pub fn check(&self) -> Result<()> {
        match self.process.lock().try_wait() {
            Ok(None) => Ok(()),
            Ok(Some(status)) => Err(self.explain(&format!("has died ({status})"))),
            Err(error) => Err(self.explain(&format!("is lost ({error})"))),
        }
    }

    pub fn explain(&self, what: &str) -> Error {
        let read_tail = || -> io::Result<Vec<u8>> {
            let (mut file, mut tail) = (File::open(&self.log)?, Vec::new());
            file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
            file.take(LOG_TAIL_BYTES).read_to_end(&mut tail).map(|_| tail)
        };
        let tail = read_tail().map_or_else(
            |error| format!("(its log cannot be read: {error})"),
            |tail| String::from_utf8_lossy(&tail).into_owned(),
        );
        let lines: Vec<&str> = tail.lines().collect();
        let last_lines = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].iter().map(|line| (*line).to_owned());
        Error::cluster(format!("{} {what}", self.name)).with_log(last_lines.collect())
    }

    /// Asks the whole group to end, and gives the program that long. Dropping it kills what is left.
    pub fn terminate(&self, grace: Duration) {
        _ = kill_process_group(Pid::from_child(&self.watchdog), Signal::TERM);
        let deadline = Instant::now() + grace;
        while Instant::now() < deadline && matches!(self.process.lock().try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.watchdog), Signal::KILL);
        // It may have left the group.
        _ = self.process.get_mut().kill();
        _ = self.process.get_mut().wait();
        _ = self.watchdog.wait();
    }
}
