//! The programs that a run starts: those of Kubernetes, and those of `--exec`.

use rustix::process::{Signal, kill_process};

use crate::support::{Folder, assert_lacks, eventually, processes_mentioning, run};

#[test]
fn a_missing_program_says_how_to_install_it() {
    let folder = Folder::new();
    let mut command = folder.command(&["run", "ramp", "--cluster", "local"]);
    command.env("PATH", "/nowhere").env_remove("KUBEBUILDER_ASSETS");

    folder.spawn(command).finish().exits(2).says("etcd is neither on PATH").says("micromamba create");
}

#[test]
fn a_scheduler_that_dies_at_its_start_has_its_log_shown() {
    let folder = Folder::new();
    folder.write_program("mine", "#!/bin/sh\necho bad plugin; exit 7\n");

    let done = folder.kwok_sim(&["run", "ramp", "--with", "scheduler=./mine"]);
    done.exits(3).says("kube-scheduler has died (exit status: 7); its log ends:\n  bad plugin");
}

#[test]
fn a_wait_that_needs_the_controllers_names_their_flag() {
    run("scale('deployment', 'd', 1):wait 'ready'", &[]).exits(2).says("--with controllers");
}

/// The start of a path that is on the command line of each Kubernetes program of a run in `folder`.
fn path_of_programs(folder: &Folder) -> String {
    folder.path("kwok-sim-").display().to_string()
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_local_cluster_fails_its_run_when_a_part_dies() {
    let folder = Folder::new();
    let path = path_of_programs(&folder);
    let script = "scale('node', 'n', 1):wait 'ready' scale('deployment', 'd', 1):wait 'ready' print 'go' sleep '1h'";
    let mut running = folder.start(script, &["--cluster", "local"]);
    running.until_it_says("go\n");

    let programs = processes_mentioning(&path);
    assert_eq!(programs.len(), 4, "a local cluster has four programs: {programs:?}");
    let scheduler = programs.iter().find(|program| program.command.contains("kube-scheduler")).unwrap();
    kill_process(scheduler.id, Signal::KILL).unwrap();

    let done = running.finish().exits(3).says("kube-scheduler has died");
    let etcd_seconds = done.report["processes"]["etcd"]["cpu_seconds"].as_f64().unwrap();
    assert!(etcd_seconds > 0.0, "the report must still have the other programs' CPU time");

    let left = processes_mentioning(&path);
    assert!(left.is_empty(), "programs outlived the run: {left:?}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_local_cluster_does_not_outlive_a_run_that_is_killed() {
    let folder = Folder::new();
    let path = path_of_programs(&folder);
    let mut running = folder.start("print 'go' sleep '1h'", &["--cluster", "local", "--with", "none"]);
    running.until_it_says("go\n");

    let programs = processes_mentioning(&path);
    assert_eq!(programs.len(), 2, "etcd and kube-apiserver must be running: {programs:?}");

    running.signal(Signal::KILL).finish();
    eventually("the run's programs are gone", || processes_mentioning(&path).is_empty());
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_real_controllers_take_a_deployment_to_200_and_back_under_a_configured_scheduler() {
    let config = "apiVersion: kubescheduler.config.k8s.io/v1\n\
                  kind: KubeSchedulerConfiguration\n\
                  profiles: [{schedulerName: mine}]\n";
    let script = r#"
        scale("node", "n", 5):wait "ready"
        local app = scale("deployment", "app", 1, { replicas = 0, spec = { schedulerName = "mine" } }):wait "ready"
        local up = app:resize(200):wait "ready"
        print(app:replicas(), #up:pods(), #app:resize(0):wait("gone"):pods())
    "#;
    let folder = Folder::new();
    folder.write("config.yaml", config);

    let flags = ["--with", "scheduler,controllers", "--scheduler-config", "config.yaml"];
    let done = folder.start(script, &flags).finish().exits(0);

    assert_eq!(done.printed(), "200\t200\t0");
    done.assert_count("pod.ready", 200);
    done.assert_count("pod.gone", 200);
    done.assert_count("api.scale.deployments", 2);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_only_profile_takes_the_runs_pods_whatever_its_connection_says() {
    let config = "apiVersion: kubescheduler.config.k8s.io/v1\n\
                  kind: KubeSchedulerConfiguration\n\
                  clientConnection: {qps: 0, acceptContentTypes: application/vnd.kubernetes.protobuf}\n\
                  profiles: [{schedulerName: packer}]\n";
    let folder = Folder::new();
    folder.write("config.yaml", config);

    let script = "scale('node', 'n', 2):wait 'ready' scale('pod', 'p', 4):wait 'scheduled'";
    let done = folder.start(script, &["--with", "scheduler", "--scheduler-config", "config.yaml"]).finish();
    done.exits(0).assert_complete("pod.scheduled", 4);
}

/// Serves what kube-scheduler 1.30 does: `/healthz`, and no `/readyz`.
const OLDER_SCHEDULER: &str = r#"#!/usr/bin/env python3
import http.server, ssl, sys
flags = dict(argument[2:].split("=", 1) for argument in sys.argv[1:])
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/healthz" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", int(flags["secure-port"])), Health)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(flags["tls-cert-file"], flags["tls-private-key-file"])
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"#;

#[test]
#[ignore = "needs Python"]
fn a_scheduler_without_readyz_starts() {
    let folder = Folder::new();
    folder.write_program("older", OLDER_SCHEDULER);

    folder.start("print 'started'", &["--with", "scheduler=./older"]).finish().exits(0).prints("started");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_local_cluster_takes_a_privileged_pod() {
    let script = "scale('pod', 'p', 1, '.containers[0].securityContext.privileged = true')";
    run(script, &["--cluster", "local", "--with", "none"]).exits(0).assert_complete("api.create.pods", 1);
}

#[test]
fn an_exec_program_that_dies_fails_the_run() {
    run("sleep '1h'", &["--exec", "echo out of luck; exit 5"])
        .exits(3)
        .says("exec-1 has died (exit status: 5); its log ends:\n  out of luck");
}

#[test]
fn an_exec_program_gets_a_kubeconfig_and_its_children_end_with_the_run() {
    let folder = Folder::new();
    let watched = folder.write("watched", "");

    // Without a kubeconfig the command ends at once, which fails the run.
    let command = format!("test -s \"$KUBECONFIG\" && (tail -f {watched} & wait)");
    let script = "repeat sleep '20ms' until pcall(require, 'stop')";
    let mut running = folder.start(script, &["--exec", &command]);

    // The path is also on the command lines of the run and of the shell.
    let is_tail_running = || processes_mentioning(&watched).iter().any(|process| process.command.starts_with("tail"));
    eventually("tail is running", is_tail_running);

    folder.write("stop.lua", "");
    running.finish().exits(0);
    eventually("the program's process group is gone", || processes_mentioning(&watched).is_empty());
}

#[test]
fn an_exec_command_is_not_in_the_report() {
    let done = run("sleep(0.3)", &["--exec", "TOKEN=s3cret; sleep 999"]).exits(0);

    assert_lacks(&done.report.to_string(), "s3cret");
}
