//! `kwok-sim run` on the embedded cluster: figures, verdicts and exit codes.

use std::net::TcpListener;

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::{Histogram, serialization::Deserializer};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Folder, repository, run};

#[test]
fn the_shipped_ramp_passes_at_full_size() {
    let done = Folder::new().kwok_sim(&["run", &repository("scenarios/ramp.lua"), "--out", "out"]).exits(0);
    let done =
        done.prints("these figures are synthetic").prints("ramp passed").says("create pod \"web\": 2000 of 2000");
    assert!(done.stderr.starts_with("running ramp on the embedded cluster, at each call's own pace, else 100"));
    for metric in [
        "api.create.pods",
        "service.create.pods",
        "ramp/pod.scheduled",
        "ramp/pod.ready",
        "drain/pod.gone",
        "api.delete.pods",
    ] {
        assert_eq!(
            (done.count(metric), done.figure(metric, "errors"), done.figure(metric, "unfinished")),
            (2000, 0.0, 0.0),
            "{metric}"
        );
        assert!(done.figure(metric, "rate") <= 201.0 || metric.starts_with("service."), "{metric}");
    }
    assert_eq!((done.count("node.ready"), done.count("node.gone")), (100, 100));
    let report = &done.report;
    assert_eq!(
        (&report["schema"], &report["status"], &report["cluster"]["synthetic"]),
        (&json!(1), &json!("passed"), &json!(true))
    );
    assert_eq!(report["scenario"]["args"], json!({"nodes": 100, "pods": 2000, "rate": 200}));
    assert!(report["metrics"].get("drain/pod.ready").is_none() && report["metrics"].get("api.patch.pods").is_none());

    let encoded = BASE64_STANDARD.decode(report["metrics"]["pod.ready"]["histogram"].as_str().unwrap()).unwrap();
    let histogram: Histogram<u64> = Deserializer::new().deserialize(&mut &encoded[..]).unwrap();
    assert_eq!(
        (histogram.len(), histogram.value_at_quantile(0.5) as f64 / 1e3),
        (2000, done.figure("pod.ready", "p50_ms"))
    );
}

#[test]
fn a_sample_belongs_to_the_phase_that_caused_it() {
    let script = r#"
        options { kubelet = { start = "400ms" } }
        scale("node", "n", 1):wait "ready"
        local pods
        local so_far = phase("cause", function() pods = scale("pod", "p", 3) end)
        print(so_far["api.create.pods"].count, so_far["pod.ready"].count + so_far["pod.ready"].unfinished)
        phase("later", function() pods:wait "ready" end)
    "#;
    let done = run(script, &[]).exits(0).prints("3\t3\n");
    assert_eq!(done.count("cause/pod.ready"), 3);
    assert!(done.figure("cause/pod.ready", "min_ms") >= 400.0);
    assert!(done.report["metrics"].get("later/pod.ready").is_none());
}

#[test]
fn a_failed_or_empty_expectation_exits_1() {
    let script = r#"
        scale("configmap", "c", 2)
        expect("api.create.configmaps", "count == 2", "max < 1ns")
        expect("api.create.configmap", "errors == 0")
    "#;
    let done = run(script, &[]).exits(1).prints("did you mean \"api.create.configmaps\"");
    let verdicts: Vec<_> =
        done.report["checks"].as_array().unwrap().iter().map(|check| check["passed"].clone()).collect();
    assert_eq!((json!(verdicts), &done.report["status"]), (json!([true, false, false]), &json!("failed")));
    run(r#"expect("pod.ready", "p99 < 5s")"#, &[]).exits(1).prints("no samples");
}

#[test]
fn unfinished_pods_fail_the_percentiles_that_they_fall_in() {
    let script = r#"
        scale("node", "n", 1, { allocatable = { pods = 8 } }):wait "ready"
        scale("pod", "fits", 8):wait "ready"
        scale("pod", "extra", 2)
        expect("pod.ready", "p50 < 1h", "p99 < 1h")
    "#;
    let done = run(script, &[]).exits(1).prints("at least").prints("2 of the objects are unfinished");
    let ready = &done.report["metrics"]["pod.ready"];
    assert_eq!((&ready["count"], &ready["unfinished"], &ready["p99_ms"]), (&json!(8), &json!(2), &json!(null)));
    assert_eq!(done.report["checks"][0]["passed"], true);
}

#[test]
fn a_wait_that_times_out_names_the_reason() {
    let cases = [
        (
            r#"{}, { requests = { cpu = 20 } }"#,
            "1 of 3 pods in \"p\" were not scheduled after 2s\n  1 x 0/2 nodes are available: 2 Insufficient cpu",
        ),
        (
            r#"{ taints = {{ key = "a", value = "b", effect = "NoSchedule" }} }, {}"#,
            "3 x 0/2 nodes are available: 2 node(s) had untolerated taint {a: b}",
        ),
        (r#"{}, { spec = { nodeSelector = { zone = "b" } } }"#, "didn't match Pod's node affinity/selector"),
    ];
    for (parameters, reason) in cases {
        let script = format!(
            "local n, p = {parameters}\nscale('node', 'n', 2, n):wait 'ready'\nscale('pod', 'p', 3, p):wait('scheduled', 2)"
        );
        let done = run(&script, &[]).exits(3).says("error: test.lua:3: ").says(reason);
        assert_eq!(done.report["status"], "error");
    }
}

#[test]
fn the_binder_places_a_waiting_pod_once_there_is_room() {
    let script = r#"
        local taint = { key = "a", effect = "NoSchedule" }
        local pod = { requests = { cpu = 20 }, spec = { tolerations = { taint }, nodeSelector = { zone = "b" } } }
        local node = { taints = { taint }, labels = { zone = "b" } }
        scale("node", "n", 1, node):wait "ready"
        scale("pod", "first", 1, pod):wait "ready"
        local second = scale("pod", "second", 2, pod)
        scale("pod", "first", 0):wait "gone"
        scale("node", "n", 2, node)
        second:wait "ready"
    "#;
    assert_eq!(run(script, &[]).exits(0).count("pod.ready"), 3);
}

#[test]
fn with_the_kubelet_off_nothing_becomes_ready() {
    run(r#"scale("node", "n", 1):wait "ready""#, &["--kubelet", "off", "--wait-timeout", "500ms"])
        .exits(3)
        .says("no kubelet has reported it Ready");
}

#[test]
fn an_unreachable_cluster_exits_3_and_names_its_address() {
    let (closed, silent) =
        (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    for address in [closed, silent.local_addr().unwrap()] {
        let folder = Folder::new();
        let kubeconfig = crate::kubeconfig::write(
            &folder,
            json!({"server": format!("http://{address}")}),
            json!({"token": "s3cret"}),
        );
        let done = folder.start("pcall(scale, 'pod', 'p', 1)", &["--kubeconfig", &kubeconfig]).finish().exits(3);
        let done = done.says(&format!("cannot reach the cluster at http://{address}"));
        assert_eq!(done.report["status"], "error");
        assert!(!(done.stderr + &done.report.to_string()).contains("s3cret"));
    }
}

#[test]
fn a_refused_write_exits_3_unless_the_scenario_allows_it() {
    let refused = r#"scale("pod", "p", 3, function(i) return { containers = { { name = "c", image = i ~= 1 and "x" or nil } } } end)"#;
    run(refused, &[])
        .exits(3)
        .says("test.lua:1: cannot create pods default/p-000001: 422")
        .says("spec.containers[0].image");
    let allowed = format!("options {{ on_error = 'continue' }}\nprint(#{refused})");
    let done = run(&allowed, &[]).exits(0).prints("2\n").says("warning: create pod \"p\" failed");
    assert_eq!(
        (done.count("api.create.pods"), done.figure("api.create.pods", "errors"), done.figure("pod.ready", "errors")),
        (2, 1.0, 1.0)
    );
    run(&format!("{allowed}\nexpect('api.create.pods', 'errors == 0')"), &[]).exits(1);
    let caught = run(&format!("local ok, err = pcall(function() {refused} end)\nprint(ok, err:match '422')"), &[])
        .exits(0)
        .prints("false\t422");
    assert_eq!(caught.says("caught at test.lua:1").report["health"]["tolerated_errors"], 1);
    run(&format!("local _, err = pcall(function() {refused} end)\nerror(err)"), &[]).exits(3);
}

#[test]
fn an_interrupt_writes_the_report_and_exits_130() {
    let scripts = [
        "scale('configmap', 'c', { to = 9999, rate = 10 })",
        "sleep '1h'",
        "while true do pcall(function() while true do end end) end",
        "while true do xpcall(error, function() while true do end end) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "local function again() return again() end again()",
        "setmetatable({}, { __gc = function() while true do end end }) collectgarbage() sleep '1h'",
        "string.find(('a'):rep(999), ('a*'):rep(20) .. 'b')",
    ];
    for script in scripts {
        let folder = Folder::new();
        let mut running = folder.start(&format!("scale('configmap', 'first', 1) print 'go'\n{script}"), &[]);
        let done = running.until_it_says("go\n").signal(Signal::INT).finish().exits(130);
        assert_eq!(done.report["status"], "interrupted");
        assert!(done.count("api.create.configmaps") >= 1);
    }
}

#[test]
fn a_generator_that_was_held_up_does_not_trust_itself() {
    let script = r#"
        scale("configmap", "c", { to = 64, rate = 1000 }, function(i)
          local till = os.clock() + (i == 40 and 1.5 or 0)
          while os.clock() < till do end
          return {}
        end)
    "#;
    let done = run(script, &["--strict"]).exits(4).says("sent requests late");
    assert_eq!((&done.report["status"], &done.report["health"]["trusted"]), (&json!("passed"), &json!(false)));
    run(script, &[]).exits(0).prints("not trusted");
}

#[test]
fn flags_win_over_options_and_a_cap_that_slows_a_pace_says_so() {
    let script = "options { qps = 1000, concurrency = 3 } scale('configmap', 'c', { to = 20, rate = 500 })";
    let done = run(script, &["--qps", "20"])
        .exits(0)
        .says("at most 20 requests a second, 3 in flight")
        .says("the cap of qps stretched");
    assert!(done.figure("api.create.configmaps", "rate") <= 20.1);
    assert_eq!(
        run("scale('configmap', 'c', 5)", &["--qps", "0"]).exits(0).prints("closed loop").report["health"]["closed_loop"],
        true
    );
}

#[test]
fn wrong_usage_exits_2_before_any_load() {
    let folder = Folder::new();
    folder.write("file", "");
    let cases: [(&[&str], &str); 9] = [
        (&["missing.lua"], "cannot read missing.lua"),
        (&["rmap"], "did you mean \"ramp\""),
        (&["ramp", "--set", "pod=5"], "did you mean \"pods\""),
        (&["ramp", "--set", "pods=many"], "argument pods: \"many\" is not a number"),
        (&["ramp", "--qps=-1"], "qps must be a positive number"),
        (&["ramp", "--concurrency", "0"], "concurrency must be between"),
        (&["ramp", "--wait-timeout", "soon"], "not a duration"),
        (&["ramp", "--out", "file/out"], "cannot write reports to file/out"),
        (&["ramp", "--kubeconfig", "nowhere"], "cannot read nowhere"),
    ];
    for (arguments, cause) in cases {
        let done = folder.kwok_sim(&[&["run"], arguments].concat()).exits(2).says(cause);
        assert!(!done.stderr.contains("running "), "{arguments:?}");
    }
}

#[test]
fn help_lists_a_scenarios_arguments_and_reports_have_a_default_place() {
    let folder = Folder::new();
    folder.kwok_sim(&["run", "ramp", "--help"]).exits(0).prints("--set pods=2000").prints("--keep");
    assert!(!folder.path("reports").exists());
    folder.write("empty.lua", "");
    for _ in 0..2 {
        folder.kwok_sim(&["run", "empty.lua"]).exits(0).says("report: reports/empty-");
    }
    assert_eq!(folder.path("reports").read_dir().unwrap().count(), 2);
}
