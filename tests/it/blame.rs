//! A run whose figures were limited by something other than the cluster says by what, and is not trusted.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Fault, Finished, Folder, Proxy, Served, eventually, run};

/// Runs `script` against a server whose answers to writes take 300 ms, however many there are.
fn run_far_away(script: &str) -> Finished {
    let served = Served::start(&["--kubelet", "off"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        let is_write = !line.starts_with("GET");
        is_write.then_some(Fault::Delay(Duration::from_millis(300)))
    });
    run(script, &proxy.flags(&["--keep", "--strict"]))
}

#[test]
fn a_pace_that_needs_more_slots_names_concurrency() {
    run_far_away(r#"options { concurrency = 2 } scale("configmap", "c", { to = 20, rate = 50 })"#)
        .exits(4)
        .says("requests waited for the limit of concurrency")
        .says("a concurrency of 2 was too low for the offered rate");
}

#[test]
fn a_burst_that_never_loads_the_server_names_concurrency() {
    run_far_away(r#"options { concurrency = 2 } scale("configmap", "c", { to = 20, rate = math.huge })"#)
        .exits(4)
        .says("the burst's rate is that of 2 requests in flight");
}

#[test]
fn nodes_that_queue_in_the_kubelet_name_the_kubelet() {
    let served = Served::start(&["--kubelet", "off"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        let is_node_status = line.starts_with("PATCH /api/v1/nodes/") && line.contains("/status");
        is_node_status.then_some(Fault::Delay(Duration::from_millis(700)))
    });

    // The kubelet has 64 writes in flight, so these nodes take five rounds. The last nodes queue for four of them,
    // which is far more than the half of their latency that spoils the trust.
    let script = r#"scale("node", "n", { to = 320, rate = 800 }):wait "ready""#;
    run(script, &proxy.flags(&["--keep", "--strict"])).exits(4).says("nodes waited for the fake kubelet");
}

#[test]
fn a_burst_that_waits_for_its_params_names_the_script() {
    let script = r#"
        scale("configmap", "c", { to = 200, rate = math.huge }, function()
          local done = os.clock() + 0.01
          repeat until os.clock() > done
          return {}
        end)
    "#;
    run(script, &["--strict"]).exits(4).says("for the script to make its objects");
}

#[test]
fn a_sleep_that_another_branch_holds_up_is_not_trusted() {
    let script = r#"
        parallel(function() sleep(0.2) scale("configmap", "c", 1) end, function()
          sleep(0.05)
          local done = os.clock() + 1.5
          repeat until os.clock() > done
        end)
    "#;
    let done = run(script, &[]).exits(0);

    assert_eq!(done.report["health"]["trusted"], false);
}

/// The params of one object keep the generator busy for 1.5 s.
const HELD_UP: &str = r#"
    scale("configmap", "c", { to = 64, rate = 1000 }, function(i)
      local till = os.clock() + (i == 40 and 1.5 or 0)
      while os.clock() < till do end
      return {}
    end)
"#;

#[test]
fn a_generator_that_was_held_up_does_not_trust_itself() {
    let done = run(HELD_UP, &["--strict"]).exits(4).says("sent requests late");

    assert_eq!(done.report["status"], "passed");
    assert_eq!(done.report["health"]["trusted"], false);
}

#[test]
fn without_strict_an_untrusted_run_says_so_and_exits_0() {
    run(HELD_UP, &[]).exits(0).prints("not trusted");
}

#[test]
fn a_generator_that_stood_still_during_a_wait_does_not_trust_itself() {
    let folder = Folder::new();
    let mut running = folder.start("sleep(0) print 'go' sleep(1)", &["--strict"]);

    running.until_it_says("go\n").signal(Signal::STOP);
    std::thread::sleep(Duration::from_millis(800));
    running.signal(Signal::CONT);

    running.finish().exits(4).says("the generator stood still");
}

/// The run's own kubelet takes a second to start each pod.
const SLOW_PODS: &str = r#"
    options { kubelet = { start = "1s" } }
    scale("node", "n", 1):wait "ready"
    print "ready"
    scale("pod", "p", 5):wait "ready"
"#;

#[test]
#[ignore = "needs kubectl"]
fn serve_leaves_a_runs_nodes_alone_until_the_run_has_ended() {
    let served = Served::start(&[]);

    let done = run(SLOW_PODS, &served.flags(&["--keep"])).exits(0).never_says("another kubelet");
    done.assert_figure_in("pod.ready", "min_ms", 1000.0..);

    served.kubectl.run("delete pods --all --wait=false");
    eventually("serve has finished the deletions", || served.kubectl.names("pods").is_empty());
}

#[test]
fn another_kubelet_on_the_runs_nodes_is_noticed() {
    // The run's Lease is refused, so `serve` cannot see the run and drives its nodes, as kwok would.
    let served = Served::start(&[]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, before| {
        let is_first_lease = line.starts_with("POST") && line.contains("/leases") && before == 0;
        is_first_lease.then_some(Fault::Refuse(403, "no"))
    });

    let script = SLOW_PODS.replace("1s", "1m");
    run(&script, &proxy.flags(&["--strict"])).exits(4).says("another kubelet starts pods");
}

#[test]
fn pods_on_the_nodes_of_another_run_are_noticed() {
    let served = Served::start(&["--kubelet", "off"]);
    let flags = served.flags(&["--strict"]);

    let folder = Folder::new();
    let mut other_run = folder.start(&format!(r#"{SLOW_PODS} sleep "1h""#), &flags);
    other_run.until_it_says("ready\n");

    run(r#"scale("pod", "mine", 2):wait "ready""#, &flags).exits(4).says("are on nodes that it did not make");
}
