//! The stock Go clients in `tests/go`. Their suites must pass alike on `serve` and on kube-apiserver.

use std::{net::TcpListener, process::Command};

use crate::support::{ControlPlane, Folder, Kubectl, Served, assert_contains, repository};

fn go(arguments: &[&str]) -> Command {
    let mut command = Command::new("go");
    command.args(arguments).current_dir(repository("tests/go"));
    command
}

#[track_caller]
fn assert_succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{said}");
}

#[track_caller]
fn assert_suites_pass(kubectl: &Kubectl) {
    // The suites share the cluster, so they run one after the other.
    let mut test = go(&["test", "-p=1", "-count=1", "-timeout=5m", "./..."]);
    assert_succeeds(test.env("USE_EXISTING_CLUSTER", "true").env("KUBECONFIG", &kubectl.kubeconfig));
}

#[test]
#[ignore = "needs Go"]
fn the_suites_pass_on_the_embedded_cluster() {
    assert_suites_pass(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Go and Kubernetes"]
fn the_suites_pass_on_kube_apiserver() {
    assert_suites_pass(&ControlPlane::start(&[]).kubectl);
}

#[test]
#[ignore = "needs Go"]
fn a_stock_operator_is_stressed_with_no_special_flag() {
    let folder = Folder::new();
    let operator = folder.path("operator").display().to_string();
    assert_succeeds(&mut go(&["build", "-o", &operator, "./operator/cmd/operator"]));

    let scenario = repository("tests/go/operator/stress.lua");
    let done = folder.kwok_sim(&["run", &scenario, "--exec", &operator, "--out", "out"]).exits(0);
    done.assert_complete("create/app.reconciled", 50);
    done.assert_complete("resize/app.reconciled", 50);
}

#[test]
#[ignore = "needs Go"]
fn an_operators_own_metrics_and_profiles_are_in_the_report() {
    let folder = Folder::new();
    let operator = folder.path("operator").display().to_string();
    assert_succeeds(&mut go(&["build", "-o", &operator, "./operator/cmd/operator"]));

    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [metrics, profiles] = free.map(|listener| listener.local_addr().unwrap());
    let flags = [
        format!("--exec={operator} -metrics-bind-address {metrics} -pprof-bind-address {profiles}"),
        format!("--scrape=operator=http://{metrics}"),
        format!("--profile=operator=http://{profiles}"),
    ];
    let scenario = repository("tests/go/operator/stress.lua");
    let done = folder.kwok_sim(&["run", &scenario, "--out", "out", &flags[0], &flags[1], &flags[2]]).exits(0);

    done.assert_figure_in("create/operator.reconcile.app", "count", 50.0..);
    done.assert_figure_in("operator.queue.app", "count", 150.0..);
    for kind in ["cpu", "heap"] {
        let file = folder.path(&format!("out/kwok-sim-profiles/operator.create.{kind}.pprof"));
        let top = go(&["tool", "pprof", "-top", "-nodecount=1000", file.to_str().unwrap()]).output().unwrap();
        assert_contains(&String::from_utf8_lossy(&top.stdout), "runtime.");
    }
    assert_contains(&folder.read("out/report.html"), "controller-runtime");
}
