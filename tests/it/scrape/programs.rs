//! Kubernetes' own programs.

use std::process::Command;

use crate::support::{ControlPlane, Folder, processes_mentioning, run, text_between};

const PODS: &str = r#"
    scale("node", "n", 2):wait "ready"
    phase("few", function() scale("pod", "few", 7):wait "ready" end)
    phase("burst", function() scale("pod", "burst", { to = 120, rate = math.huge }):wait "ready" end)
"#;

#[test]
#[ignore = "needs Kubernetes"]
fn the_programs_of_a_local_cluster_count_what_the_run_sent() {
    let script = format!(r#"{PODS} phase("sets", function() scale("deployment", "d", 1):wait "ready" end)"#);
    let flags =
        ["--cluster=local", "--arg=apiserver=--max-requests-inflight=321", "--profile=etcd", "--profile=controllers"];
    let done = run(&script, &flags).exits(0).never_says("lacks").never_says("profile");

    for (phase, pods) in [("few", 7), ("burst", 120)] {
        done.assert_count(&format!("{phase}/apiserver.create.pods"), pods);
        done.assert_figure_in(&format!("{phase}/scheduler.attempt"), "count", pods as f64 - 2.0..);
    }
    for metric in
        ["etcd.commit", "scheduler.filter", "sets/controllers.queue.deployment", "controllers.reconcile.replicaset"]
    {
        done.assert_figure_in(metric, "count", 1.0..);
    }
    assert_eq!(done.report["cluster"]["programs"]["apiserver_flags"], "--max-requests-inflight=321");
    assert_eq!(done.report["profiles"].as_array().unwrap().len(), 8, "{done}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_existing_cluster_is_read_only_when_asked() {
    let plane = ControlPlane::start(&[]);
    let script = r#"scale("secret", "s", 9)"#;

    run(script, &plane.flags(&[])).exits(0).assert_no_metric("apiserver.create.secrets");
    run(script, &plane.flags(&["--scrape=apiserver"])).exits(0).assert_count("apiserver.create.secrets", 9);
    run(script, &plane.flags(&["--scrape=same=/metrics"])).exits(0).assert_count("same.create.secrets", 9);
    run(script, &plane.flags(&["--scrape=scheduler"])).exits(2).says("give its address");
}

#[test]
#[ignore = "needs Kubernetes"]
fn scrape_none_stops_the_readings_and_a_flag_reaches_its_program() {
    run(PODS, &["--with=scheduler", "--scrape=none"]).exits(0).assert_no_metric("scheduler.attempt");
    run(PODS, &["--with=scheduler", "--arg=scheduler=--no-such-flag"]).exits(3).says("unknown flag");
    run(PODS, &["--with=scheduler", "--arg=scheduler=--kube-api-qps=5"]).exits(2).says("--scheduler-config");
}

#[test]
#[ignore = "needs Kubernetes"]
fn nobody_else_can_read_a_programs_metrics_or_profiles() {
    let folder = Folder::new();
    let marker = format!("--vmodule={}=1", folder.path("").file_name().unwrap().display());
    let flags = [
        "--with=scheduler,controllers",
        "--arg",
        &format!("scheduler={marker}"),
        "--arg",
        &format!("controllers={marker}"),
    ];
    let mut running = folder.start(r#"scale("secret", "s", 1) print "ready" sleep "2m""#, &flags);
    running.until_it_says("ready\n");

    let programs =
        processes_mentioning(&marker).into_iter().filter(|process| process.command.contains("--secure-port="));
    let ports: Vec<String> =
        programs.map(|program| text_between(&program.command, "--secure-port=", "\0").to_owned()).collect();
    assert_eq!(ports.len(), 2);

    let anonymous = folder.write("anonymous", "");
    for (port, path) in ports.iter().flat_map(|port| [(port, "/metrics"), (port, "/debug/pprof/heap")]) {
        let server = format!("--server=https://127.0.0.1:{port}");
        let arguments =
            ["--kubeconfig", &anonymous, &server, "--insecure-skip-tls-verify", "--token=x", "get", "--raw", path];
        let refusal = Command::new("kubectl").args(arguments).output().unwrap().stderr;
        assert!(
            String::from_utf8_lossy(&refusal).contains("orbidden"),
            "{path}: {}",
            String::from_utf8_lossy(&refusal)
        );
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn etcd_is_read_though_the_temporary_folders_path_is_too_long_for_a_socket() {
    let folder = Folder::new();
    let temporary = folder.path(&"long".repeat(40));
    std::fs::create_dir(&temporary).unwrap();

    let mut command = folder.run_command(r#"scale("secret", "s", 3)"#, &["--cluster=local"]);
    command.env("TMPDIR", temporary);
    folder.spawn(command).finish().exits(0).assert_figure_in("etcd.fsync", "count", 1.0..);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_flag_that_would_cut_a_program_off_is_refused() {
    run(PODS, &["--with=scheduler", "--arg=scheduler=--secure-port=0"]).exits(2).says("cannot take --secure-port");
}
