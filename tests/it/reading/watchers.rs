//! `watchers`.

use std::time::Duration;

use crate::support::{ControlPlane, Fault, Finished, Proxy, Served, run};

fn each_write_is_timed_at_each_watcher_that_selects_it(kubeconfig: &str) {
    let script = r#"
        scale("node", "n", 4):wait "ready"
        local function node(index) return ("n-%06d"):format(index % 4) end

        phase("maps", function()
          watchers("configmap", 90)
          watchers("configmap", 2, { namespace = "*", labels = { colour = "red" } })
          local maps = scale("configmap", "c", 3)
          scale("configmap", "elsewhere/c", 1, { labels = { colour = "red" } })
          maps:patch { data = { a = "b" } }
          maps:patch { data = { a = "b" } }
          maps:delete()
        end)
        phase("pods", function()
          watchers("pod", 8, { fields = function(index) return { ["spec.nodeName"] = node(index) } end })
          local pods = scale("pod", "p", 12, function(index) return { nodeName = node(index) } end):wait "ready"
          pods:delete():wait "gone"
        end)
        scale("configmap", "later", 1)

        local red = { labels = { colour = "red" } }
        local older = scale("secret", "older", 30, red)
        local unseen = scale("secret", "unseen", 5)
        phase("deletes", function()
          watchers("secret", 60, red)
          local newer = scale("secret", "newer", 2, red)
          for _, group in ipairs { unseen, newer } do group:delete() end
          older:delete { rate = math.huge }
        end)
    "#;
    let done = run(script, &["--kubeconfig", kubeconfig]).exits(0);

    // The second patch changes nothing, and so has no event.
    done.assert_complete("watch.configmaps", 90 * 9 + 2);
    done.assert_complete("pods/watch.pods", 12 * 2 * 2);
    done.assert_complete("deletes/watch.secrets", 60 * (2 + 32));
    done.never_says("timed nothing");
}

#[test]
fn the_embedded_servers_events_are_timed() {
    each_write_is_timed_at_each_watcher_that_selects_it(&Served::start(&["--kubelet", "off"]).kubectl.kubeconfig);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_real_servers_events_are_timed() {
    each_write_is_timed_at_each_watcher_that_selects_it(&ControlPlane::start(&[]).kubectl.kubeconfig);
}

/// Two watchers see five creates. The first watch of one of them meets the fault.
fn with_faulty_watch(fault: fn() -> Fault) -> Finished {
    let served = Served::start(&[]);
    let mut is_first = true;
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| {
        (line.contains("timeoutSeconds=3600") && std::mem::take(&mut is_first)).then(fault)
    });

    let script = r#"watchers("secret", 2) scale("secret", "s", 5) expect("watch.secrets", "max < 1m")"#;
    run(script, &proxy.flags(&["--request-timeout", "3s"]))
}

#[test]
fn a_closed_watch_resumes_and_its_events_are_late() {
    let done = with_faulty_watch(|| Fault::Swallow(Duration::from_secs(1))).exits(0);

    done.assert_complete("watch.secrets", 10);
    done.assert_figure_in("watch.secrets", "max_ms", 300.0..);
    assert_eq!(done.says("closed and resumed").report["health"]["intake"]["watcher_restarts"], 1);
}

#[test]
fn events_that_never_come_are_unfinished() {
    let done = with_faulty_watch(|| Fault::Swallow(Duration::from_secs(600))).exits(1);
    done.assert_count("watch.secrets", 5);
    done.assert_figure("watch.secrets", "unfinished", 5.0);
}

#[test]
fn a_selective_watcher_misses_the_delete_of_an_object_that_is_older_than_it() {
    let served = Served::start(&[]);
    let mute = |line: &str, _| line.contains("timeoutSeconds=3600").then_some(Fault::Swallow(Duration::from_secs(600)));
    let proxy = Proxy::start(&served.kubectl.kubeconfig, mute);

    let script = r#"
        local secrets = scale("secret", "s", 3, { labels = { a = "b" } })
        watchers("secret", 2, { labels = "a=b" })
        secrets:delete()
    "#;
    run(script, &proxy.flags(&["--request-timeout", "2s"])).assert_figure("watch.secrets", "unfinished", 6.0);
}

#[test]
fn events_that_an_expired_watch_loses_are_errors() {
    let done = with_faulty_watch(|| Fault::Expire(Duration::from_secs(2))).exits(1);
    done.assert_figure("watch.secrets", "errors", 5.0);
}

#[test]
fn watchers_close_while_another_branch_goes_on_writing() {
    let served = Served::start(&[]);
    let slow = |line: &str, _| line.starts_with("POST").then_some(Fault::Delay(Duration::from_millis(300)));
    let proxy = Proxy::start(&served.kubectl.kubeconfig, slow);
    let script = r#"
        scale("secret", "first", 1)
        local is_writing = true
        parallel(function()
          phase("watched", function() watchers("secret", 1) sleep "1s" end)
          assert(is_writing, "the watchers outlasted the writes")
        end, function()
          scale("secret", "s", { to = 100, rate = 20 })
          is_writing = false
        end)
    "#;
    run(script, &proxy.flags(&[])).exits(0).assert_figure("watch.secrets", "unfinished", 0.0);
}

#[test]
fn watchers_that_no_write_reaches_say_so() {
    run(r#"watchers("secret", 1, { labels = "a=b" }) scale("secret", "s", 1)"#, &[]).exits(0).says("timed nothing");
}

#[test]
fn watchers_that_cannot_watch_end_the_run() {
    run(r#"watchers("pod", 3, { fields = "spec.colour=red" })"#, &[]).exits(3).says("field label not supported");
    run(r#"watchers("pod", 3, { fields = function() end })"#, &[]).exits(2).says("fields must be");
    run(r#"watchers("pod", 1e6)"#, &[]).exits(2).says("from 0 to 50000");
}
