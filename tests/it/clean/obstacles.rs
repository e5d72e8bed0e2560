//! Finalizers, refusals and broken APIs hold up only what they must.

use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::Signal;

use super::{WIDGETS, hold};
use crate::support::{Fault, Folder, Proxy, Served, eventually, run};

#[test]
#[ignore = "needs kubectl"]
fn everything_else_is_deleted_while_a_finalizer_holds_one_object() {
    let served = Served::start(&["--kubelet", "off"]);
    let kubectl = &served.kubectl;
    let script = r#"
        apply { apiVersion = "example.com/v1", kind = "Widget",
          metadata = { name = "held", finalizers = { "example.com/hold" } } }
        scale("node", "n", 1)
        scale("pod", "own/p", 1)
    "#;
    let folder = Folder::new();
    let mut running = hold(&folder, &format!("{WIDGETS} {script}"), &served.flags(&[]));

    running.signal(Signal::INT);
    eventually("the namespace is gone", || !kubectl.succeeds("get namespace own"));
    kubectl.assert_none("pods,nodes");
    kubectl.run(r#"patch widget held --type merge -p {"metadata":{"finalizers":null}}"#);

    running.finish().never_says("incomplete");
    kubectl.assert_none("crds");
}

#[test]
#[ignore = "needs kubectl"]
fn an_object_that_may_not_be_deleted_does_not_keep_the_others() {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        let is_protected = line.starts_with("DELETE") && line.ends_with("c-000000");
        is_protected.then_some(Fault::Refuse(403, "protected"))
    });

    run("scale('configmap', 'c', 200)", &proxy.flags(&["--qps", "0"])).exits(3).says("c-000000: 403");
    assert_eq!(served.kubectl.names("configmaps -l kwok-sim/run"), ["c-000000"]);
}

#[test]
#[ignore = "needs kubectl"]
fn an_api_that_is_down_keeps_a_namespace_and_nothing_else() {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        line.starts_with("GET /apis/policy/v1").then_some(Fault::Refuse(500, "broken"))
    });

    let done = run("scale('configmap', 'own/c', 1) find('secrets', { namespace = 'own' })", &proxy.flags(&[])).exits(0);
    done.says("the namespace own stays: the API policy/v1 is unavailable (500)");
    served.kubectl.assert_none("configmaps -l kwok-sim/run");

    Folder::new().kwok_sim(&proxy.flags(&["clean"])).exits(0).says("policy/v1 is unavailable").prints("1 namespaces");
    Folder::new().kwok_sim(&served.flags(&["clean", "--all"])).exits(0);
    served.kubectl.assert_clean();
}

#[test]
fn roles_are_deleted_after_the_objects_that_may_need_them() {
    let cluster = kwok_sim::Cluster::embedded().unwrap();
    let requests = Arc::new(Mutex::new(Vec::new()));
    let proxy = Proxy::start(cluster.kubeconfig_path(), {
        let requests = requests.clone();
        move |line, _| {
            requests.lock().push(line.to_owned());
            None
        }
    });

    let role = "apply { apiVersion = 'rbac.authorization.k8s.io/v1', kind = 'ClusterRole', metadata = { name = 'r' } }";
    run(&format!("{role} scale('pod', 'own/p', 1)"), &proxy.flags(&[])).exits(0);

    let last_delete = requests.lock().iter().rfind(|line| line.starts_with("DELETE")).cloned().unwrap();
    assert!(last_delete.ends_with("/clusterroles/r"), "{last_delete}");
}
