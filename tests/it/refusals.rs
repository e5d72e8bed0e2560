//! The cluster says no, or warns.

use std::fs;

use serde_json::json;

use crate::support::{ControlPlane, Fault, Folder, Proxy, Served, repository, run};

const CREATE_PODS: &str = "POST /api/v1/namespaces/default/pods";

#[test]
#[ignore = "needs kubectl"]
fn an_expired_token_ends_the_run_without_a_storm() {
    let (served, mut has_expired) = (Served::start(&["--bare"]), false);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, before| {
        has_expired |= line == CREATE_PODS && before == 10;
        has_expired.then_some(Fault::Refuse(401, "Unauthorized"))
    });
    let done = run("scale('pod', 'p', 500)", &["--kubeconfig", &proxy.kubeconfig, "--concurrency", "1"]).exits(3);
    let done = done.says("cannot create pods default/p-000010: 401").says("have expired").says("kwok-sim clean --run");
    assert_eq!((done.count("api.create.pods"), served.kubectl.names("pods").len()), (10, 10));
    assert_eq!((proxy.count(CREATE_PODS), &done.report["health"]["retries"]), (11, &json!(0)));
}

#[test]
fn a_servers_warning_is_shown_once() {
    let cluster = kwok_sim::Cluster::embedded().unwrap();
    let proxy = Proxy::start(cluster.kubeconfig_path(), |_, _| Some(Fault::Warn("this is deprecated")));
    let done = run("scale('configmap', 'c', 20)", &["--kubeconfig", &proxy.kubeconfig]).exits(0);
    assert_eq!(done.stderr.matches("the server warns: this is deprecated").count(), 1);
    assert_eq!(done.report["health"]["warnings"], json!(["the server warns: this is deprecated"]));
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn the_documented_role_is_enough_and_what_it_lacks_is_named() {
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    let role = fs::read_to_string(repository("examples/rbac.yaml")).unwrap();
    let limited = plane.limited_to(&role);
    let script =
        "scale('node', 'n', 2):wait 'ready' scale('pod', 'own/p', 9):wait 'ready' scale('pod', 'own/p', 4):wait 'gone'";
    run(script, &["--kubeconfig", &limited]).exits(0).says("the namespace own stays: without the right to list");
    Folder::new().kwok_sim(&plane.flags(&["clean", "--all"])).exits(0).prints(": 1 namespaces\n");
    plane.kubectl.assert_clean();

    run("scale('configmap', 'c', 1)", &["--kubeconfig", &limited]).exits(3).says("cannot list configmaps: 403");
    plane.limited_to(&role.replace("[create, delete, get, list, watch]", "[delete, get, list, watch]"));
    let done = run("scale('pod', 'p', 500)", &["--kubeconfig", &limited, "--concurrency", "1"]).exits(3);
    assert_eq!(done.says("cannot create pods default/p-000000: 403").figure("service.create.pods", "errors"), 1.0);
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_full_quota_is_named_and_the_create_that_filled_it_counts_though_its_answer_was_lost() {
    let plane = ControlPlane::start(&[]);
    plane.kubectl.run("create quota few --hard pods=3");
    plane
        .kubectl
        .run(r#"patch quota few --subresource status -p {"status":{"hard":{"pods":"3"},"used":{"pods":"0"}}}"#);
    let proxy = Proxy::start(&plane.kubectl.kubeconfig, |line, before| {
        (line == CREATE_PODS && before == 2).then_some(Fault::LoseAnswer)
    });
    let done = run("scale('pod', 'p', 500)", &["--kubeconfig", &proxy.kubeconfig, "--concurrency", "1", "--keep"]);
    let done = done.exits(3).says("cannot create pods default/p-000003: 403").says("exceeded quota: few");
    assert_eq!((done.count("api.create.pods"), plane.kubectl.names("pods").len()), (3, 3));
}
