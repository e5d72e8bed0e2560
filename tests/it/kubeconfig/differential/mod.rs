//! kubectl and kwok-sim get the same files and variables, and must reach the same server in the same way.
//!
//! Each case says where a request to create a ConfigMap arrives: the server, the namespace and the identity. One test
//! holds kwok-sim to a table of cases, and another holds the real kubectl to the same table.

mod case;
mod files;
mod forms;
mod pods;
mod proxies;
mod servers;

use std::process::{Command, Stdio};

use case::{Case, Outcome};
use servers::Servers;

use crate::support::{Finished, Folder};

const KWOK_SIM: &str = env!("CARGO_BIN_EXE_kwok-sim");
const KUBECTL_CREATE: [&str; 5] = ["kubectl", "create", "configmap", "c", "--validate=false"];
/// A shell script that mounts the folder `account` where a pod has its service account, and runs its arguments.
const ENTER_POD: &str = r#"mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
    cp -r account /var/run/secrets/kubernetes.io/serviceaccount && exec "$@""#;

/// Runs a program in a new folder with the case's files, and with none of this process's variables but `PATH`.
fn run(case: &Case, servers: &Servers, program: &[&str]) -> Finished {
    let folder = Folder::new();
    folder.write("idle.lua", "sleep(100)");
    let fill = |text: &str| servers.fill(text).replace("<folder>", &folder.path("").to_string_lossy());
    for (name, text) in &case.files {
        let text = fill(text);
        if text.starts_with("#!") {
            folder.write_program(name, &text);
        } else {
            folder.write(name, (case.encode)(&text));
        }
    }

    let pod: &[&str] = if case.is_in_pod { &["unshare", "-Urm", "sh", "-c", ENTER_POD, "sh"] } else { &[] };
    let words = [pod, program, &case.flags].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder.path("")).stdin(Stdio::null());

    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", folder.path("home")).env("TMPDIR", folder.path(""));
    // Where kubectl finds no server, it takes this one in place of localhost:8080.
    command.env("KUBERNETES_MASTER", fill("http://<plain>"));
    command.envs(case.variables.iter().map(|(name, value)| (name, fill(value))));

    folder.spawn(command).finish().in_case(case.name)
}

/// Fails with every case for which `find_fault` describes a fault.
fn check_each(cases: Vec<Case>, find_fault: impl Fn(&Case, &Servers) -> Option<String>) {
    let servers = Servers::start();
    let faults: Vec<String> = cases.iter().filter_map(|case| find_fault(case, &servers)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn compare(expected: Option<&str>, servers: &Servers, done: &Finished) -> Option<String> {
    let visit = servers.take_visit();
    (visit.as_deref() != expected).then(|| format!("expected {expected:?}, but saw {visit:?}\n{done}"))
}

fn check_kwok_sim(cases: Vec<Case>) {
    check_each(cases, |case, servers| {
        let done = run(case, servers, &[KWOK_SIM, "scale", "configmap", "c"]).never_says("hunter2");
        let stops_with = |code: i32, cause: &str| {
            let is_explained = done.code == Some(code) && done.stderr.contains(cause);
            let unexplained = (!is_explained).then(|| format!("expected exit {code} and {cause:?}\n{done}"));
            compare(None, servers, &done).or(unexplained)
        };

        match case.outcome {
            Outcome::Reaches(visit) => compare(Some(visit), servers, &done),
            Outcome::Refused { cause, .. } => stops_with(2, cause),
            Outcome::Fails(cause) => stops_with(3, cause),
        }
    });
}

fn check_kubectl(cases: Vec<Case>) {
    check_each(cases, |case, servers| {
        let done = run(case, servers, &KUBECTL_CREATE);
        match case.outcome {
            Outcome::Reaches(visit) => compare(Some(visit), servers, &done),
            Outcome::Refused { kubectl_guesses, .. } => compare(kubectl_guesses, servers, &done),
            Outcome::Fails(_) => compare(None, servers, &done),
        }
    });
}

/// kubectl runs under `--exec`, in another folder. Its end ends the run.
fn check_kubectl_under_exec(cases: Vec<Case>) {
    let exec = format!("cd / && {}", KUBECTL_CREATE.join(" "));
    let program = [KWOK_SIM, "run", "idle.lua", "--cluster", "kubeconfig", "--kubelet", "off", "--exec", &exec];

    check_each(cases, |case, servers| {
        let Outcome::Reaches(visit) = case.outcome else { return None };
        compare(Some(visit), servers, &run(case, servers, &program))
    });
}

#[test]
fn kwok_sim_finds_and_merges_files() {
    check_kwok_sim(files::merging());
}

#[test]
fn kwok_sim_follows_relative_paths() {
    check_kwok_sim(files::relative_paths());
}

#[test]
fn kwok_sim_reads_every_form() {
    check_kwok_sim(forms::all());
}

#[test]
fn kwok_sim_chooses_a_proxy() {
    check_kwok_sim(proxies::all());
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_agrees_on_files() {
    check_kubectl(files::merging());
    check_kubectl(files::relative_paths());
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_agrees_on_forms() {
    check_kubectl(forms::all());
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_agrees_on_proxies() {
    check_kubectl(proxies::all());
}

#[test]
#[ignore = "needs kubectl"]
fn relative_paths_hold_under_exec() {
    check_kubectl_under_exec(files::relative_paths());
}

#[test]
#[ignore = "needs kubectl"]
fn both_agree_in_a_pod() {
    let probe = Command::new("unshare").args(["-Urm", "mount", "-t", "tmpfs", "none", "/var/run"]).output();
    if !probe.is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: this machine allows no private user and mount namespace");
        return;
    }

    check_kubectl(pods::all());
    check_kwok_sim(pods::all());
    check_kubectl_under_exec(pods::all());
}
