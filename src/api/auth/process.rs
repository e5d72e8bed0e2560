//! One run of a credential plugin's program, with bounded output. A program that is given up is killed.

use std::{
    fs::File,
    io::{self, Write},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use tokio::{io::AsyncReadExt, net::unix::pipe};

use crate::error::{Error, Result};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// What a plugin writes to stderr beyond this is dropped.
const MAX_SHOWN_BYTES: usize = 64 << 10;
/// How long the end of stderr is awaited. A browser or an agent that the plugin has started may keep it open.
const STDERR_GRACE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(2);
/// A shell script that leads the plugin's process group, and kills the group once its own stdin closes.
/// The kernel closes that pipe even if kwok-sim is killed.
const WATCHDOG: &str = "read -r _; kill -s KILL 0";

pub(super) struct Process {
    plugin: Child,
    watchdog: Option<Child>,
}

impl Process {
    /// Only an interactive plugin gets kwok-sim's own stdin and stderr.
    pub fn start(mut command: Command, is_interactive: bool) -> io::Result<Self> {
        command.stdout(Stdio::piped());
        if !is_interactive {
            command.stdin(Stdio::null()).stderr(Stdio::piped());
        }

        let watchdog = start_watchdog();
        if let Some(watchdog) = &watchdog {
            command.process_group(watchdog.id() as i32);
        }

        match command.spawn() {
            Ok(plugin) => Ok(Self { plugin, watchdog }),
            Err(error) => {
                dismiss(watchdog);
                Err(error)
            }
        }
    }

    /// Waits for the plugin to succeed, and returns its stdout.
    pub async fn output(mut self) -> Result<Vec<u8>> {
        let lost = |error| Error::cluster("cannot follow the kubeconfig's credential plugin").because(error);

        let showing = tokio::spawn(show(self.plugin.stderr.take().map(OwnedFd::from)));
        let output = self.read_stdout().await.map_err(lost)?;
        if output.len() > MAX_OUTPUT_BYTES {
            return Err(Error::cluster("the kubeconfig's credential plugin printed more than the limit of 1 MiB"));
        }

        let status = self.wait().await.map_err(lost)?;
        _ = tokio::time::timeout(STDERR_GRACE, showing).await;
        if !status.success() {
            return Err(Error::cluster(format!("the kubeconfig's credential plugin failed ({status})")));
        }

        // What a plugin that succeeds has left running, such as an agent, is meant to stay.
        dismiss(self.watchdog.take());
        Ok(output)
    }

    /// Reads at most one byte more than the limit.
    async fn read_stdout(&mut self) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        if let Some(stdout) = self.plugin.stdout.take() {
            let stdout = pipe::Receiver::from_owned_fd(stdout.into())?;
            stdout.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut output).await?;
        }
        Ok(output)
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.plugin.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.plugin.kill().is_ok() {
            _ = self.plugin.wait();
        }

        if let Some(watchdog) = &mut self.watchdog {
            // The signal reaches a group that has been stopped, which the watchdog itself could not.
            let group = rustix::process::Pid::from_child(watchdog);
            _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            _ = watchdog.wait();
        }
    }
}

/// `None` means that the plugin is to stay in kwok-sim's process group.
///
/// That is so on a terminal, where only that group may ask for a password, and where Ctrl-C reaches all of it. It is
/// also so in a container without a shell.
fn start_watchdog() -> Option<Child> {
    let has_terminal = File::open("/dev/tty").is_ok();
    if has_terminal {
        return None;
    }

    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command.process_group(0).spawn().ok()
}

/// Ends the watchdog, and leaves the rest of its group alone.
fn dismiss(watchdog: Option<Child>) {
    if let Some(mut watchdog) = watchdog {
        _ = watchdog.kill();
        _ = watchdog.wait();
    }
}

/// Copies a plugin's stderr to kwok-sim's own as it comes, since it may say where to log in.
async fn show(stderr: Option<OwnedFd>) -> io::Result<()> {
    let Some(stderr) = stderr else { return Ok(()) };
    let mut stderr = pipe::Receiver::from_owned_fd(stderr)?;

    let mut buffer = vec![0; 4096];
    let mut shown = 0;
    loop {
        let length = stderr.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        if shown >= MAX_SHOWN_BYTES {
            continue;
        }

        shown += length;
        let text = printable(&buffer[..length]);
        // The plugin must go on even if nobody reads kwok-sim's stderr.
        _ = tokio::task::spawn_blocking(move || io::stderr().write_all(text.as_bytes())).await;
    }
}

/// Escapes each control character but the line break and the tab.
fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for character in String::from_utf8_lossy(bytes).chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}
