//! `read` and `Group:read`.

use std::time::Duration;

use crate::support::{ControlPlane, Fault, Finished, Proxy, Served, run};

fn reads_in_every_form(kubeconfig: &str) -> Finished {
    let script = r#"
        local maps = scale("configmap", "c", { to = 5, per = { "east", "west" } })
        local ours = { namespace = "*", labels = "kwok-sim/run" }
        local function with(more) for k, v in pairs(ours) do more[k] = v end return more end

        phase("whole", function() read("configmap", with {}, { rate = 40, duration = "250ms" }) end)
        phase("paged", function() read("configmap", with { verb = "list", limit = 4 }, { count = 2 }) end)
        phase("binary", function() read("configmap", with { limit = 4, accept = "protobuf" }, { count = 2 }) end)
        phase("cached", function() read("configmap", with { cached = true }, { count = 3, rate = math.huge }) end)
        phase("found", function() read("configmap", with { verb = "get", accept = "protobuf" }, { count = 12 }) end)
        phase("named", function() read("configmap", { namespace = "east", name = "c-000001" }, { count = 2 }) end)
        phase("members", function() maps:read() maps:read({ count = 4 }, { cached = true }) end)
    "#;
    let done = run(script, &["--kubeconfig", kubeconfig]).exits(0);

    for (phase, lists, pages) in [("whole", 10, 10), ("paged", 2, 6), ("binary", 2, 6), ("cached", 3, 3)] {
        done.assert_complete(&format!("{phase}/api.list.configmaps"), lists);
        done.assert_complete(&format!("{phase}/service.list.configmaps"), pages);
    }
    for (phase, gets) in [("found", 12), ("named", 2), ("members", 14)] {
        done.assert_complete(&format!("{phase}/api.get.configmaps"), gets);
    }
    assert!(done.report["health"]["intake"]["bytes"].as_u64() > Some(20_000), "{done}");
    done
}

#[test]
fn the_embedded_server_is_read_in_every_form() {
    reads_in_every_form(&Served::start(&[]).kubectl.kubeconfig).says("sent configmaps as JSON");
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_real_server_is_read_in_every_form() {
    reads_in_every_form(&ControlPlane::start(&[]).kubectl.kubeconfig).never_says("as JSON");
}

#[test]
fn a_list_lasts_until_its_last_page_and_a_failed_page_is_retried() {
    let served = Served::start(&[]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, before| match before {
        _ if !line.contains("configmaps?limit=2") => None,
        1 => Some(Fault::Refuse(503, "busy")),
        _ => Some(Fault::Delay(Duration::from_millis(100))),
    });
    let script =
        r#"scale("configmap", "c", 6) read("configmap", { limit = 2, labels = "kwok-sim/run" }, { count = 1 })"#;
    let done = run(script, &proxy.flags(&[])).exits(0);

    done.assert_complete("api.list.configmaps", 1);
    done.assert_figure_in("api.list.configmaps", "min_ms", 300.0..);
    done.assert_count("service.list.configmaps", 3);
    done.assert_figure("service.list.configmaps", "errors", 1.0);
}

#[test]
fn reads_that_queue_behind_a_slow_one_are_timed_from_when_they_were_due() {
    let served = Served::start(&[]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, before| {
        (line.contains("secrets?resourceVersion=0") && before == 0).then_some(Fault::Delay(Duration::from_secs(1)))
    });
    let script = r#"read("secret", { cached = true }, { rate = 100, count = 10 })"#;
    let done = run(script, &proxy.flags(&["--concurrency", "1"])).exits(0);

    done.assert_figure_in("api.list.secrets", "min_ms", 800.0..);
}

#[test]
fn a_page_that_is_no_list_is_an_error() {
    let served = Served::start(&[]);
    for fault in [|| Fault::Refuse(200, "<html>Log in</html>"), || Fault::Swallow(Duration::ZERO)] {
        let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| line.contains("limit=7").then(fault));
        let done = run(r#"read("secret", { limit = 7 }, { count = 1 })"#, &proxy.flags(&[])).exits(3);
        done.says("not a whole list").assert_figure("api.list.secrets", "errors", 1.0);
    }
}

#[test]
fn members_are_read_as_they_are_under_churn() {
    let script = r#"
        local maps = scale("configmap", "c", 10)
        parallel(function() maps:churn { rate = 50, duration = "1s" } end,
                 function() maps:read { rate = 200, duration = "1s" } end)
    "#;
    run(script, &[]).exits(0).assert_complete("api.get.configmaps", 200);
}

#[test]
fn a_list_in_a_namespace_that_does_not_exist_draws_a_warning() {
    let script =
        r#"for _, name in ipairs { "default", "nope" } do read("pod", { namespace = name }, { count = 2 }) end"#;
    run(script, &[]).exits(0).says("namespace nope, which does not exist").never_says("namespace default");
}

#[test]
fn a_read_that_cannot_be_sent_as_written_is_refused() {
    let cases = [
        (r#"read("pod", {}, { rate = 5 })"#, 2, "needs a duration or a count"),
        (r#"read("pod", {}, { rate = math.huge, duration = 1 })"#, 2, "a burst takes a count"),
        (r#"read("pod", {}, { rate = 0.1, duration = 1 })"#, 2, "not one read"),
        (r#"read("pod", { verb = "get", limit = 5 }, { count = 1 })"#, 2, "a get has no use for limit"),
        (r#"read("pod", { verb = "watch" }, { count = 1 })"#, 2, "unknown verb"),
        (r#"read("pod", { name = "a", namespace = "*" }, { count = 1 })"#, 2, "one namespace"),
        (r#"read("pod", { verb = "get" }, { count = 1 })"#, 3, "nothing to get"),
        (r#"read("pod", { name = "absent" }, { count = 1 })"#, 3, "not found"),
        (r#"read("pod", { fields = "spec.colour=red" }, { count = 1 })"#, 3, "field label not supported"),
    ];
    for (script, code, message) in cases {
        run(script, &[]).exits(code).says(message);
    }
}

#[test]
fn a_script_may_use_the_new_names_for_itself() {
    let script = r#"read = read or 1  watchers = (watchers or 0) + 2  print(read, watchers) scale("secret", "s", 1)"#;
    assert_eq!(run(script, &[]).exits(0).printed(), "1\t2");
}
