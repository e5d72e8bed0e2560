//! Watches and lists that break, and members that change behind the run's back.

use std::time::Duration;

use super::up_and_down;
use crate::support::{Fault, Folder, Proxy, Served, run};

fn is_pod_watch(line: &str) -> bool {
    line.starts_with("GET /api/v1/pods?watch")
}

/// Hits the first watch on pods with `fault`. The run must lose no event, but must not trust its times.
#[track_caller]
fn assert_recovers(fault: Fault, relists: u32) {
    let done = up_and_down(move |line, before| {
        let is_first_watch = is_pod_watch(line) && before == 0;
        is_first_watch.then_some(fault)
    });

    let done = done.says("their times are upper bounds");
    assert_eq!(done.report["health"]["trusted"], false, "a late watch must spoil the trust");
    assert_eq!(done.report["health"]["relists"], relists, "only an expired watch needs a new list");
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_that_ends_is_resumed() {
    assert_recovers(Fault::Swallow(Duration::from_secs(1)), 0);
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_that_hangs_is_resumed() {
    assert_recovers(Fault::Swallow(Duration::from_secs(999)), 0);
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_on_a_frozen_connection_is_resumed() {
    assert_recovers(Fault::FreezeConnection, 0);
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_that_expires_is_followed_by_a_new_list() {
    assert_recovers(Fault::Expire(Duration::from_secs(1)), 1);
}

#[test]
#[ignore = "needs kubectl"]
fn a_watch_that_is_dead_at_the_end_spoils_the_trust() {
    let served = Served::start(&["--kubelet", "off"]);
    let refuse_watches = |line: &str, _| is_pod_watch(line).then_some(Fault::Refuse(503, "busy"));
    let proxy = Proxy::start(&served.kubectl.kubeconfig, refuse_watches);

    run("scale('pod', 'p', 5)", &proxy.flags(&["--strict"]))
        .exits(4)
        .says("cannot watch pods: 503")
        .says("the watch on pods was behind the cluster at the end");
}

#[test]
#[ignore = "needs kubectl"]
fn a_list_whose_continue_has_expired_starts_again() {
    let served = Served::start(&["--bare"]);
    let mut has_refused = false;
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| {
        if has_refused || !line.contains("continue=") {
            return None;
        }
        has_refused = true;
        Some(Fault::Refuse(410, "too old"))
    });

    let folder = Folder::new();
    let scale = |count| folder.kwok_sim(&proxy.flags(&["scale", "configmap", "--replicas", count]));
    scale("700").exits(0);
    scale("710").exits(0).prints("has 710 members: 10 created");

    // The first command lists one page. The second asks for two pages, and then for both again.
    assert_eq!(proxy.count("GET /api/v1/namespaces/default/configmaps?limit"), 1 + 2 + 2);
    assert_eq!(served.kubectl.names("configmaps").len(), 710);
}

#[test]
#[ignore = "needs kubectl"]
fn members_that_others_delete_are_reported_and_made_again() {
    let served = Served::start(&["--kubelet", "off"]);
    let folder = Folder::new();
    let script = r#"
        scale("node", "n", 1):wait "ready"
        local pods = scale("pod", "p", 5):wait "ready"
        print "go"
        while #pods > 3 do sleep "20ms" end
        print(#scale("pod", "p", 5):wait "ready")
    "#;
    let mut running = folder.start(script, &served.flags(&["--keep"]));
    running.until_it_says("go\n");

    // The script makes the pods again under the same names, so kubectl could wait for ever to see them gone.
    served.kubectl.run("delete pod p-000000 p-000001 --wait=false");

    let done = running.finish().exits(0).says("2 members of the run's groups were deleted by someone");
    done.prints("go\n5\n").assert_count("pod.ready", 7);
}

#[test]
#[ignore = "needs kubectl"]
fn a_wait_for_a_member_that_a_finalizer_holds_names_the_finalizer() {
    let served = Served::start(&["--kubelet", "off"]);
    let script = r#"
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", 5):wait "ready"
        find("pod", "p-000004"):patch { metadata = { finalizers = { "example.com/hold" } } }
        scale("pod", "p", 0):wait("gone", "3s")
    "#;
    let done = run(script, &served.flags(&["--keep"])).exits(3);

    let done = done.says("were not gone after 3s").says("1 x held by the finalizer example.com/hold");
    done.assert_count("pod.gone", 4);
    done.assert_figure("pod.gone", "unfinished", 1.0);
    assert_eq!(served.kubectl.names("pods"), ["p-000004"]);
}
