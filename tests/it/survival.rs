//! The cluster breaks, and the objects and counts stay right.

use std::time::Duration;

use rand::{RngExt, SeedableRng};

use crate::support::{ControlPlane, Fault, Finished, Folder, Proxy, Served, eventually, repository, run};

const UP_AND_DOWN: &str = r#"
    options { qps = 0, concurrency = 16, request_timeout = 2 }
    scale("node", "n", 3):wait "ready"
    scale("pod", "p", 120):wait "ready"
    scale("pod", "p", 40):wait "gone"
"#;

/// Runs `UP_AND_DOWN` through a proxy, and checks the cluster and the counts.
#[track_caller]
fn up_and_down(choose: impl FnMut(&str, usize) -> Option<Fault> + Send + 'static) -> Finished {
    let served = Served::start(&["--kubelet", "off"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, choose);
    let done = run(UP_AND_DOWN, &["--kubeconfig", &proxy.kubeconfig, "--keep"]).exits(0);
    assert_eq!(served.kubectl.names("pods"), (0..40).map(|serial| format!("p-{serial:06}")).collect::<Vec<_>>());
    assert_counts(&done, &[("api.create.pods", 120), ("pod.ready", 120), ("api.delete.pods", 80), ("pod.gone", 80)]);
    done
}

#[track_caller]
fn assert_counts(done: &Finished, counts: &[(&str, usize)]) {
    for &(metric, count) in counts {
        let found = (done.count(metric), done.figure(metric, "errors"), done.figure(metric, "unfinished"));
        assert_eq!(found, (count, 0.0, 0.0), "{metric}\n{}", done.stdout);
    }
}

fn is_pod_watch(line: &str) -> bool {
    line.starts_with("GET /api/v1/pods?watch")
}

#[test]
#[ignore = "needs kubectl"]
fn each_kind_of_failed_write_is_retried_and_counted_once() {
    let faults = [
        Fault::Refuse(429, "Too many requests, please try again later."),
        Fault::Refuse(500, "etcdserver: leader changed"),
        Fault::Refuse(502, "<html>Bad Gateway</html>"),
        Fault::Refuse(503, ""),
        Fault::ResetStream,
        Fault::ResetConnection,
        Fault::LoseAnswer,
        Fault::NeverAnswer,
        Fault::FreezeConnection,
    ];
    for fault in faults {
        let is_hit = |line: &str, before| match line.split_once(" /api/v1/namespaces/default/pods") {
            Some(("POST", _)) => before == 30 || before == 60,
            Some((_, rest)) => rest.starts_with("/p-000077") && before == 0,
            None => false,
        };
        let done = up_and_down(move |line, before| is_hit(line, before).then_some(fault)).says("were retries");
        assert!(done.figure("service.create.pods", "errors") >= 1.0, "{fault:?}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_that_ends_hangs_or_expires_loses_nothing_and_spoils_the_trust() {
    let second = Duration::from_secs(1);
    for fault in [Fault::Swallow(second), Fault::Swallow(999 * second), Fault::Expire(second), Fault::FreezeConnection]
    {
        let done = up_and_down(move |line, before| (is_pod_watch(line) && before == 0).then_some(fault));
        let health = &done.says("their times are upper bounds").report["health"];
        assert_eq!(health["trusted"], false, "{fault:?}");
        assert_eq!(health["relists"], u8::from(matches!(fault, Fault::Expire(_))));
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_that_is_dead_at_the_end_spoils_the_trust() {
    let served = Served::start(&["--kubelet", "off"]);
    let proxy =
        Proxy::start(&served.kubectl.kubeconfig, |line, _| is_pod_watch(line).then_some(Fault::Refuse(503, "busy")));
    let done = run("scale('pod', 'p', 5)", &["--kubeconfig", &proxy.kubeconfig, "--strict"]).exits(4);
    done.says("cannot watch pods: 503").says("the watch on pods was behind the cluster at the end");
}

#[test]
#[ignore = "needs kubectl"]
fn the_kubelets_retries_are_counted() {
    let done =
        up_and_down(|line, before| (line.ends_with("p-000007/status") && before < 2).then_some(Fault::Refuse(429, "")));
    assert_eq!(done.says("2 of them were outside the load").report["health"]["retries"], 2);
}

#[test]
#[ignore = "needs kubectl"]
fn a_list_whose_continue_has_expired_starts_again() {
    let (served, folder, mut is_due) = (Served::start(&["--bare"]), Folder::new(), true);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| {
        (line.contains("continue=") && std::mem::take(&mut is_due)).then_some(Fault::Refuse(410, "too old"))
    });
    let scale =
        |count| folder.kwok_sim(&["scale", "configmap", "--replicas", count, "--kubeconfig", &proxy.kubeconfig]);
    scale("700").exits(0);
    scale("710").exits(0).prints("has 710 members: 10 created");
    assert_eq!(proxy.count("GET /api/v1/namespaces/default/configmaps?limit"), 1 + 2 + 2);
    assert_eq!(served.kubectl.names("configmaps").len(), 710);
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn every_call_rides_out_a_mix_of_faults_on_a_real_server() {
    let script = r#"
        options { qps = 0, request_timeout = 5 }
        apply { apiVersion = "scheduling.k8s.io/v1", kind = "PriorityClass", metadata = { name = "high" }, value = 1 }
        local group = nodegroup("machineset", "fleet/m", { max = 9, replicas = 6 })
        group:wait "ready"
        group:remove(group:nodes():pick(2))
        assert(group:wait("gone"):size() == 4)
        local pods = scale("pod", "app/p", 40, { annotations = { marks = "" } }):wait "ready"
        pods:churn({ rate = 20, duration = 1 }):wait "ready"
        pods:patch '.metadata.annotations.marks += "x"'
        pods:patch 'if .metadata.annotations.marks == "x" then .metadata.labels.a = "b" else error("twice") end'
        assert(scale("replicaset", "app/r", 5):resize(3):replicas() == 15)
        scale("pod", "app/p", 0):wait "gone"
    "#;
    let plane = ControlPlane::start(&["scheduler"]);
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let proxy = Proxy::start(&plane.kubectl.kubeconfig, move |line, _| {
        let faults =
            [Fault::LoseAnswer, Fault::LoseAnswer, Fault::Refuse(503, "no"), Fault::GoAway, Fault::ResetStream];
        faults.get(random.random_range(0..25)).copied().filter(|_| line != "GET /version")
    });
    let done = run(script, &["--kubeconfig", &proxy.kubeconfig]).exits(0);
    assert_counts(&done, &[("api.create.pods", 60), ("api.patch.pods", 80), ("api.delete.pods", 60), ("pod.gone", 60)]);
    plane.kubectl.assert_clean();
    assert_eq!(plane.kubectl.names("crds,priorityclasses,replicasets -l kwok-sim/run"), [""; 0]);
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_real_servers_goaway_costs_no_object() {
    let plane = ControlPlane::start_with(&[], "--goaway-chance 0.02");
    let done = run("scale('configmap', 'c', 1000)", &plane.flags(&["--qps", "0", "--keep"])).exits(0);
    assert_counts(&done, &[("api.create.configmaps", 1000)]);
    assert_eq!(plane.kubectl.names("configmaps -l kwok-sim/run").len(), 1000);
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_server_that_is_killed_in_a_burst_is_waited_for_but_not_for_ever() {
    let (plane, folder) = (ControlPlane::start(&[]), Folder::new());
    // Not an administrator, whom a server lets in even before it has loaded its rules.
    let limited = plane.limited_to(&std::fs::read_to_string(repository("examples/rbac.yaml")).unwrap());
    let burst = |name: &str, flags: &[&str]| {
        let script = format!(
            "scale('node', '{name}', 1):wait 'ready'
             scale('pod', '{name}/p', 1000, {{ nodeName = '{name}-000000' }}):wait 'ready'"
        );
        let running = folder.start(&script, &[&["--kubeconfig", &limited, "--qps", "0"], flags].concat());
        let first_pod = format!("get pod p-000000 -n {name}");
        eventually("the burst is under way", || plane.kubectl.try_with_input(&first_pod, "").status.success());
        plane.server("kill");
        running
    };
    let mut running = burst("back", &["--keep"]);
    std::thread::sleep(Duration::from_secs(15));
    plane.server("revive");
    let done = running.finish().exits(0).says("were retries");
    assert_counts(&done, &[("api.create.pods", 1000), ("pod.ready", 1000)]);
    assert!(done.figure("pod.ready", "max_ms") > 15_000.0);
    assert_eq!(plane.kubectl.names("pods --field-selector status.phase=Running").len(), 1000);

    let done =
        burst("away", &["--retry-for", "2s"]).finish().exits(3).says("no answer from").says("kwok-sim clean --run");
    assert!(done.report["status"] == "error" && done.count("pod.ready") < 1000);
}

#[test]
#[ignore = "needs kubectl"]
fn members_that_others_delete_or_hold_are_reported() {
    let (served, folder) = (Served::start(&["--kubelet", "off"]), Folder::new());
    let script = r#"
        scale("node", "n", 1):wait "ready"
        local pods = scale("pod", "p", 5):wait "ready"
        print "go"
        while #pods > 3 do sleep "20ms" end
        print(#scale("pod", "p", 5):wait "ready")
        scale("pod", "p", 0):wait("gone", "3s")
    "#;
    let mut running = folder.start(script, &["--kubeconfig", &served.kubectl.kubeconfig, "--keep"]);
    running.until_it_says("go\n");
    served.kubectl.run(r#"patch pod p-000004 -p {"metadata":{"finalizers":["example.com/hold"]}}"#);
    served.kubectl.run("delete pod p-000000 p-000001");
    let done =
        running.finish().exits(3).prints("go\n5\n").says("2 members of the run's groups were deleted by someone");
    let done = done.says("were not gone after 3s").says("1 x held by the finalizer example.com/hold");
    assert_eq!((done.count("pod.ready"), done.count("pod.gone"), done.figure("pod.gone", "unfinished")), (7, 4, 1.0));
    assert_eq!(served.kubectl.names("pods"), ["p-000004"]);
}
