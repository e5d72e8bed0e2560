//! Helm, with the chart that `helm create` makes.

use std::process::Command;

use crate::support::{Served, assert_contains, eventually, words};

#[track_caller]
fn helm(served: &Served, line: &str) -> String {
    let home = served.folder.path("");
    let mut command = Command::new("helm");
    command.args(words(line)).args(["--kubeconfig", &served.kubectl.kubeconfig, "--namespace", "shop"]);

    let output = command.current_dir(&home).env("HOME", &home).output().unwrap();
    assert!(output.status.success(), "helm {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Helm and Kubernetes"]
fn a_chart_is_installed_upgraded_and_uninstalled() {
    let served = Served::start(&["--with", "controllers"]);
    let kubectl = &served.kubectl;
    served.folder.kwok_sim(&served.flags(&["scale", "node", "--replicas", "2"])).exits(0);

    helm(&served, "create web");
    helm(&served, "install web ./web --create-namespace --wait --timeout 2m");
    assert_eq!(kubectl.items("deployments")[0]["status"]["readyReplicas"], 1);

    helm(
        &served,
        "upgrade web ./web --set replicaCount=3,ingress.enabled=true,service.type=NodePort --wait --timeout 2m",
    );
    assert_eq!(kubectl.items("deployments")[0]["status"]["readyReplicas"], 3);
    assert!(kubectl.items("services -l app.kubernetes.io/name=web")[0]["spec"]["ports"][0]["nodePort"].is_number());
    assert_eq!(kubectl.names("ingresses"), ["web"]);
    assert_contains(&helm(&served, "history web"), "Upgrade complete");

    helm(&served, "uninstall web --wait --timeout 2m");
    kubectl.assert_none("deployments,ingresses,secrets");
    assert_eq!(kubectl.names("services"), ["kubernetes"]);
    eventually("the pods are gone", || kubectl.names("pods").is_empty());
}
