//! One signal ends a command that is blocked on a pipe.

use std::{
    fs::File,
    io::{self, Read},
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Folder, eventually, read_json};

/// Kills the program even if the test fails.
struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Interrupts a run whose stdout and stderr go to one pipe, which is not read beyond the start of a long line.
#[track_caller]
fn assert_stops_with_a_full_pipe(flags: &[&str]) {
    let folder = Folder::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let mut command = folder.run_command("scale('configmap', 'c', 3) print(('~'):rep(1e7))", flags);
    let mut run = Killed(command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap());
    drop(command);

    let mut byte = [0];
    while byte != *b"~" {
        reader.read_exact(&mut byte).unwrap();
    }
    kill_process(Pid::from_child(&run.0), Signal::TERM).unwrap();
    eventually("the run ends", || run.0.try_wait().unwrap().is_some());

    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    let report = read_json(&folder.path("out/report.json"));
    assert_eq!(report["status"], "interrupted");
    assert_eq!(report["metrics"]["api.create.configmaps"]["count"], 3);
}

#[test]
fn a_signal_ends_a_run_whose_output_nobody_reads() {
    assert_stops_with_a_full_pipe(&[]);
}

#[test]
fn a_signal_ends_a_run_whose_log_nobody_reads() {
    assert_stops_with_a_full_pipe(&["-vv"]);
}

/// Interrupts a command once it has opened the named pipe `silent`, to which nothing is ever written.
#[track_caller]
fn assert_stops_while_reading(script: &str, line: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.write("test.lua", script);
    let pipe = folder.path("silent");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());

    let mut running = folder.spawn(folder.command(line));
    let opening = std::thread::spawn(move || File::create(pipe).unwrap());
    eventually("the pipe is opened", || opening.is_finished());

    running.signal(Signal::TERM).finish().exits(130);
    folder
}

#[test]
fn a_signal_ends_a_start_up_that_waits_for_a_file() {
    assert_stops_while_reading("", &["run", "test.lua", "-c", "silent"]);
}

#[test]
fn a_signal_ends_a_clean_that_waits_for_its_kubeconfig() {
    assert_stops_while_reading("", &["clean", "--kubeconfig", "silent"]);
}

#[test]
fn a_signal_ends_a_script_that_waits_for_a_file_while_a_branch_starts_a_watch() {
    let script = r#"parallel(
        function() scale("secret", "s", 1) end,
        function() define("k", { file = "silent" }) end
    )"#;
    let folder = assert_stops_while_reading(script, &["run", "test.lua", "--out", "out"]);
    assert_eq!(read_json(&folder.path("out/report.json"))["status"], "interrupted");
}
