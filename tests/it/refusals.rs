//! The cluster refuses a request, or warns.

use std::fs;

use serde_json::json;

use crate::support::{ControlPlane, Fault, Folder, Proxy, Served, repository, run};

const CREATE_PODS: &str = "POST /api/v1/namespaces/default/pods";

/// The second of three pods has no image, so the server refuses it.
const ONE_INVALID_POD: &str = r#"scale("pod", "p", 3, function(i) return { containers = { { name = "c", image = i ~= 1 and "x" or nil } } } end)"#;

#[test]
fn a_refused_write_exits_3_with_the_servers_reason() {
    run(ONE_INVALID_POD, &[])
        .exits(3)
        .says("test.lua:1: cannot create pods default/p-000001: 422")
        .says("spec.containers[0].image");
}

#[test]
fn with_on_error_continue_a_refused_write_is_counted_and_warned_of() {
    let script = format!("options {{ on_error = 'continue' }}\nprint(#{ONE_INVALID_POD})");
    let done = run(&script, &[]).exits(0).prints("2\n").says("warning: create pod \"p\" failed");

    done.assert_count("api.create.pods", 2);
    done.assert_figure("api.create.pods", "errors", 1.0);
    done.assert_figure("pod.ready", "errors", 1.0);
}

#[test]
fn with_on_error_continue_a_refused_write_still_fails_a_gate_on_errors() {
    let script =
        format!("options {{ on_error = 'continue' }}\n{ONE_INVALID_POD}\nexpect('api.create.pods', 'errors == 0')");
    run(&script, &[]).exits(1);
}

#[test]
fn a_refused_write_that_the_script_catches_is_reported_as_tolerated() {
    let script = format!("local ok, err = pcall(function() {ONE_INVALID_POD} end)\nprint(ok, err:match '422')");
    let done = run(&script, &[]).exits(0).prints("false\t422").says("caught at test.lua:1");

    assert_eq!(done.report["health"]["tolerated_errors"], 1);
}

#[test]
fn a_refused_write_that_the_script_raises_again_still_exits_3() {
    let script = format!("local _, err = pcall(function() {ONE_INVALID_POD} end)\nerror(err)");
    run(&script, &[]).exits(3);
}

#[test]
#[ignore = "needs kubectl"]
fn an_expired_token_ends_the_run_without_a_retry() {
    let served = Served::start(&["--bare"]);
    let mut has_expired = false;
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, before| {
        if line == CREATE_PODS && before == 10 {
            has_expired = true;
        }
        has_expired.then_some(Fault::Refuse(401, "Unauthorized"))
    });

    let done = run("scale('pod', 'p', 500)", &proxy.flags(&["--concurrency", "1"]))
        .exits(3)
        .says("cannot create pods default/p-000010: 401")
        .says("have expired")
        .says("kwok-sim clean --run");

    done.assert_count("api.create.pods", 10);
    assert_eq!(served.kubectl.names("pods").len(), 10);
    assert_eq!(proxy.count(CREATE_PODS), 11, "no create may follow the refused one");
    assert_eq!(done.report["health"]["retries"], 0);
}

#[test]
fn a_servers_warning_is_shown_once() {
    const WARNING: &str = "the server warns: this is deprecated";
    let cluster = kwok_sim::Cluster::embedded().unwrap();
    let proxy = Proxy::start(cluster.kubeconfig_path(), |_, _| Some(Fault::Warn("this is deprecated")));

    let done = run("scale('configmap', 'c', 20)", &proxy.flags(&[])).exits(0);

    assert_eq!(done.stderr.matches(WARNING).count(), 1, "{done}");
    assert_eq!(done.report["health"]["warnings"], json!([WARNING]));
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn the_documented_role_is_enough_and_what_it_lacks_is_named() {
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    let role = fs::read_to_string(repository("examples/rbac.yaml")).unwrap();
    let limited = plane.limited_to(&role);

    the_role_is_enough_for_nodes_and_pods(&limited);
    an_administrator_cleans_up_the_namespace_that_stayed(&plane);
    a_missing_right_to_list_is_named(&limited);

    plane.limited_to(&role.replace("[create, delete, get, list, watch]", "[delete, get, list, watch]"));
    a_missing_right_to_create_is_named_at_the_first_refusal(&limited);
}

fn the_role_is_enough_for_nodes_and_pods(kubeconfig: &str) {
    let script = r#"
        scale("node", "n", 2):wait "ready"
        scale("pod", "own/p", 9):wait "ready"
        scale("pod", "own/p", 4):wait "gone"
    "#;
    run(script, &["--kubeconfig", kubeconfig]).exits(0).says("the namespace own stays: without the right to list");
}

fn an_administrator_cleans_up_the_namespace_that_stayed(plane: &ControlPlane) {
    Folder::new().kwok_sim(&plane.flags(&["clean", "--all"])).exits(0).prints(": 1 namespaces");
    plane.kubectl.assert_clean();
}

fn a_missing_right_to_list_is_named(kubeconfig: &str) {
    run("scale('configmap', 'c', 1)", &["--kubeconfig", kubeconfig]).exits(3).says("cannot list configmaps: 403");
}

fn a_missing_right_to_create_is_named_at_the_first_refusal(kubeconfig: &str) {
    let done = run("scale('pod', 'p', 500)", &["--kubeconfig", kubeconfig, "--concurrency", "1"])
        .exits(3)
        .says("cannot create pods default/p-000000: 403");

    done.assert_figure("service.create.pods", "errors", 1.0);
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_full_quota_is_named_and_the_create_that_filled_it_counts_though_its_answer_was_lost() {
    let plane = ControlPlane::start(&[]);
    let kubectl = &plane.kubectl;

    // No controller runs, so the test writes the quota's status itself.
    kubectl.run("create quota few --hard pods=3");
    kubectl.run(r#"patch quota few --subresource status -p {"status":{"hard":{"pods":"3"},"used":{"pods":"0"}}}"#);

    let proxy = Proxy::start(&kubectl.kubeconfig, |line, before| {
        let is_third_create = line == CREATE_PODS && before == 2;
        is_third_create.then_some(Fault::LoseAnswer)
    });
    let done = run("scale('pod', 'p', 500)", &proxy.flags(&["--concurrency", "1", "--keep"]))
        .exits(3)
        .says("cannot create pods default/p-000003: 403")
        .says("exceeded quota: few");

    done.assert_count("api.create.pods", 3);
    assert_eq!(kubectl.names("pods").len(), 3);
}
