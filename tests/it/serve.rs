//! `kwok-sim serve`, and the real programs that attach to a cluster.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Folder, Served, eventually, processes_mentioning, read_json, run};

#[test]
#[ignore = "needs Kubernetes"]
fn kubectl_and_scale_work_against_serve() {
    let mut served = Served::start(&["--with", "scheduler,controllers"]);
    let kubectl = &served.kubectl;
    assert_eq!(fs::metadata(&kubectl.kubeconfig).unwrap().permissions().mode() & 0o777, 0o600);
    served.folder.kwok_sim(&["scale", "node", "--replicas", "2", "--kubeconfig", &kubectl.kubeconfig]).exits(0);
    kubectl.run("wait --for condition=Ready nodes --all --timeout 2m");
    let deployment = |image: &str| {
        let image = format!(".containers[0].image=\"{image}\"");
        served
            .folder
            .kwok_sim(&["render", "deployment", "web", "--serial-length", "0", "--param", &image])
            .exits(0)
            .stdout
    };
    for image in ["a:1", "a:2"] {
        kubectl.with_input("apply -f -", &deployment(image));
    }
    kubectl.run("scale deployment web --replicas 4");
    kubectl.run("rollout status deployment web --timeout 2m");
    eventually("the old pod is gone", || kubectl.names("pods").len() == 4);
    let table = |what: &str| {
        kubectl
            .run(&format!("get {what}"))
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    let (pods, nodes, deployments) = (table("pods -o wide"), table("nodes"), table("deploy"));
    assert!(
        pods[0].starts_with("NAME READY STATUS RESTARTS AGE IP NODE") && pods[1].contains(" 1/1 Running 0 "),
        "{pods:?}"
    );
    assert!(
        nodes[0] == "NAME STATUS ROLES AGE VERSION" && nodes[1].starts_with("node-000000 Ready agent "),
        "{nodes:?}"
    );
    assert!(
        deployments[0] == "NAME READY UP-TO-DATE AVAILABLE AGE" && deployments[1].starts_with("web 4/4 4 4 "),
        "{deployments:?}"
    );
    assert!(
        kubectl.run("describe deployment web").contains("a:2")
            && kubectl.run("describe node node-000000").contains("HolderIdentity")
    );
    eventually("the scheduler's event shows", || kubectl.run("describe pods").contains("Successfully assigned"));
    kubectl.run("drain node-000000 --timeout 2m");
    assert!(kubectl.items("pods").iter().all(|pod| pod["spec"]["nodeName"] != "node-000000"));
    kubectl.run("delete deployment web");
    eventually("its pods are collected", || kubectl.names("pods,replicasets").is_empty());

    let refusal = |line: &str, input: &str| String::from_utf8(kubectl.try_with_input(line, input).stderr).unwrap();
    assert!(refusal("create namespace x", "").contains("application/json, or use --cluster local"));
    assert!(refusal("get pods --token wrong", "").contains("logged in"));
    let large = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "big"}, "data": {"k": "x".repeat(3 << 20)},
    });
    assert!(
        refusal("create --raw /api/v1/namespaces/default/configmaps -f -", &large.to_string())
            .contains("RequestEntityTooLarge")
    );
    served.running.signal(Signal::INT).finish().exits(130);
    assert!(!served.folder.path("kubeconfig").exists());
}

#[test]
fn serve_plays_the_kwok_controller_for_a_run_without_a_kubelet() {
    let served = Served::start(&[]);
    let script =
        "scale('node', 'n', 2):wait 'ready' scale('pod', 'p', 5):wait 'ready' scale('pod', 'p', 0):wait 'gone'";
    assert_eq!(
        run(script, &["--kubelet", "off", "--kubeconfig", &served.kubectl.kubeconfig]).exits(0).count("pod.gone"),
        5
    );
    assert!(
        read_json(served.kubectl.kubeconfig.as_ref())["clusters"][0]["cluster"]["server"]
            .as_str()
            .unwrap()
            .starts_with("https://127.0.0.1:")
    );
    served.folder.write("precious", "current-context: production");
    served
        .folder
        .kwok_sim(&["serve", "--write-kubeconfig", "precious"])
        .exits(2)
        .says("not a kubeconfig that kwok-sim wrote");
}

#[test]
fn a_missing_or_dying_program_is_explained() {
    let folder = Folder::new();
    let mut command = folder.command(&["run", "ramp", "--cluster", "local"]);
    command.env("PATH", "/nowhere").env_remove("KUBEBUILDER_ASSETS");
    folder.spawn(command).finish().exits(2).says("etcd is neither on PATH").says("micromamba create");
    let program = folder.write("mine", "#!/bin/sh\necho bad plugin; exit 7\n");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    folder
        .kwok_sim(&["run", "ramp", "--with", "scheduler=./mine"])
        .exits(3)
        .says("kube-scheduler has died (exit status: 7); its log ends:\n  bad plugin");
    run("scale('deployment', 'd', 1):wait 'ready'", &[]).exits(2).says("--with controllers");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_local_cluster_fails_its_run_when_a_part_dies_and_never_outlives_it() {
    let folder = Folder::new();
    let script = "scale('node', 'n', 1):wait 'ready' scale('deployment', 'd', 1):wait 'ready' print 'go' sleep '1h'";
    let mark = folder.path("kwok-sim-").display().to_string();
    let mut running = folder.start(script, &["--cluster", "local"]);
    running.until_it_says("go\n");
    assert_eq!(processes_mentioning(&mark).len(), 4);
    let scheduler =
        processes_mentioning(&mark).into_iter().find(|(_, command)| command.contains("kube-scheduler")).unwrap().0;
    rustix::process::kill_process(scheduler, Signal::KILL).unwrap();
    let done = running.finish().exits(3).says("kube-scheduler has died");
    assert!(
        done.report["processes"]["etcd"]["cpu_seconds"].as_f64().unwrap() > 0.0
            && processes_mentioning(&mark).is_empty()
    );

    folder
        .start("print 'go' sleep '1h'", &["--cluster", "local", "--with", "none"])
        .until_it_says("go\n")
        .signal(Signal::KILL)
        .finish();
    eventually("its programs are gone", || processes_mentioning(&mark).is_empty());
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_real_controllers_take_a_deployment_to_200_and_back_under_a_configured_scheduler() {
    let folder = Folder::new();
    folder.write("config.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: mine}]\n");
    let script = r#"
        scale("node", "n", 5):wait "ready"
        local app = scale("deployment", "app", 1, { replicas = 0, spec = { schedulerName = "mine" } }):wait "ready"
        local up = app:resize(200):wait "ready"
        print(app:replicas(), #up:pods(), #app:resize(0):wait("gone"):pods())
    "#;
    let done = folder
        .start(script, &["--with", "scheduler,controllers", "--scheduler-config", "config.yaml"])
        .finish()
        .exits(0);
    assert_eq!(
        (done.printed(), done.count("pod.ready"), done.count("pod.gone"), done.count("api.scale.deployments")),
        ("200\t200\t0", 200, 200, 2)
    );
}
