//! The Rust API.

use std::{
    collections::BTreeSet,
    process::Command,
    sync::{Arc, Mutex},
};

use kwok_sim::{Cluster, ErrorKind, Run, Scenario, Simulation};
use serde_json::{Value, json};

use crate::support::{Folder, Kubectl, eventually, repository, run};

#[tokio::test]
async fn two_simulations_run_at_once_inside_a_runtime() {
    let script = r#"
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", size({ of = "pods" }).count):wait "ready"
    "#;
    let runs = [7, 11].map(|count| {
        let simulation = Simulation::new(Scenario::from_source("s", script));
        let simulation = simulation.function("size", move |_| Ok(json!({"count": count})));
        simulation.start(&Cluster::embedded().unwrap()).unwrap()
    });

    let ready = runs.map(|run| run.wait().unwrap().figure("pod.ready", "count"));
    assert_eq!(ready, [Some(7.0), Some(11.0)]);
}

#[test]
fn a_host_function_takes_json_and_its_error_has_the_line_of_the_call() {
    let script = r#"
        local pods = scale("pod", "p", size({ of = "pods" }).count)
        print(#pods, select(2, pcall(size, {})))
    "#;
    let size = |asked: Value| if asked["of"] == "pods" { Ok(json!({"count": 7})) } else { Err("of what?".into()) };
    let printed = Arc::new(Mutex::new(Vec::new()));
    let lines = printed.clone();

    let simulation = Simulation::new(Scenario::from_source("s", script))
        .function("size", size)
        .on_print(move |line| lines.lock().unwrap().push(line.to_owned()));
    simulation.start(&Cluster::embedded().unwrap()).unwrap().wait().unwrap();

    assert_eq!(*printed.lock().unwrap(), ["7\ts.lua:3: size: of what?"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_builder_attaches_the_real_scheduler_to_the_embedded_cluster() {
    let folder = Folder::new();
    let profile = "kind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: from-the-file}]\n";
    let cluster = Cluster::builder()
        .scheduler("kube-scheduler")
        .scheduler_config(folder.write("scheduler.yaml", profile))
        .log_folder(folder.path("logs"))
        .start_embedded()
        .unwrap();

    let script = r#"
        scale("node", "n", 2):wait "ready"
        define("custom", { template = [[{
            apiVersion: v1, kind: Pod,
            spec: {schedulerName: from-the-file, containers: [{name: c, image: none}]}
        }]] })
        scale("custom", "p", 5):wait "ready"
    "#;
    let run = Simulation::new(Scenario::from_source("s", script)).keep(true).start(&cluster).unwrap();
    assert_eq!(run.wait().unwrap().figure("api.create.pods", "count"), Some(5.0));

    // The binder writes no events, and the profile's name comes from the file.
    let kubectl = Kubectl::new(cluster.kubeconfig_path());
    eventually("the scheduler reports five bindings", || {
        let events = kubectl.items("events.v1.events.k8s.io");
        let is_binding =
            |event: &&Value| event["reason"] == "Scheduled" && event["reportingController"] == "from-the-file";
        events.iter().filter(is_binding).count() == 5
    });

    drop(cluster);
    assert!(std::fs::metadata(folder.path("logs/kube-scheduler.log")).unwrap().len() > 0);
}

#[test]
fn the_builder_refuses_a_scheduler_config_without_a_scheduler() {
    let error = Cluster::builder().scheduler_config("scheduler.yaml").start_embedded().unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("needs a scheduler"), "{error}");
}

#[test]
fn the_builder_names_a_program_that_is_missing() {
    let error = Cluster::builder().controllers("./no/such/manager").start_embedded().unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Input);
    assert_eq!(error.to_string(), "there is no program ./no/such/manager");
}

#[test]
fn a_panic_is_an_internal_error_with_its_message_that_no_script_can_catch() {
    for script in ["scale('secret', 's', 1) boom()", "scale('secret', 's', 1) pcall(boom) sleep(1)"] {
        let simulation = Simulation::new(Scenario::from_source("s", script)).function("boom", |_| panic!("no luck"));
        let report = simulation.start(&Cluster::embedded().unwrap()).unwrap().into_report();

        let error = report.error().expect(script);
        assert_eq!(error.kind(), ErrorKind::Internal, "{script}: {error}");
        assert!(error.to_string().contains("no luck"), "{error}");
        assert_eq!(report.figure("api.create.secrets", "count"), Some(1.0));
    }
}

/// Counting threads needs a process in which no other test runs, so this test starts itself again.
#[test]
fn dropping_a_run_and_its_cluster_leaves_no_thread_or_child() {
    if std::env::var_os("ALONE").is_none() {
        return run_alone("library::dropping_a_run_and_its_cluster_leaves_no_thread_or_child");
    }

    let count_threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let threads_before = count_threads();
    let cluster = Cluster::embedded().unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();

    let scenario = Scenario::from_source("s", "scale('configmap', 'c', { to = 9999, rate = 10 })");
    let endless = Simulation::new(scenario).exec("sleep 999", log.path());
    let cancelled = endless.clone().namespace("a").start(&cluster).unwrap();
    let dropped = endless.namespace("b").start(&cluster).unwrap();
    let is_under_way = |run: &Run| run.progress().iter().any(|step| step.done() > 0);
    eventually("both are under way", || is_under_way(&cancelled) && is_under_way(&dropped));

    cancelled.cancel();
    assert_eq!(cancelled.wait().unwrap_err().kind(), ErrorKind::Interrupted);
    drop(dropped);
    drop(cluster);

    eventually("its threads are gone", || count_threads() == threads_before);
    let any_child = rustix::process::wait(rustix::process::WaitOptions::NOHANG);
    assert_eq!(any_child.err(), Some(rustix::io::Errno::CHILD));
}

fn run_alone(test: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", test]).env("ALONE", "1").output().unwrap();

    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
fn the_lua_definitions_name_exactly_the_api() {
    let script = r#"
        local standard = " _G _VERSION assert collectgarbage coroutine debug dofile error getmetatable io ipairs load loadfile math next os package "
          .. "pairs pcall print rawequal rawget rawlen rawset require select setmetatable string table tonumber tostring type utf8 warn xpcall "
        for name in pairs(_G) do if not standard:find(" " .. name .. " ") then print(name) end end
        for class, it in pairs { Group = scale("pod", "p", 0), NodeGroup = nodegroup("machineset", "m", { max = 0 }) } do
          local _, err = pcall(function() return it.zzzzzzzzzzzz end)
          for name in err:match("choices are: (.*)"):gmatch "[%w_]+" do print(class .. ":" .. name) end
        end
    "#;
    let done = run(script, &[]).exits(0);
    let provided: BTreeSet<&str> = done.printed().lines().collect();

    let definitions = std::fs::read_to_string(repository("lua/definitions/kwok-sim.lua")).unwrap();
    let defined: BTreeSet<&str> = definitions.lines().filter_map(defined_name).collect();
    assert_eq!(provided, defined);
}

/// The function or variable that a line of the Lua definitions declares.
fn defined_name(line: &str) -> Option<&str> {
    match line.strip_prefix("function ") {
        Some(signature) => signature.split('(').next(),
        None => line.strip_suffix(" = nil"),
    }
}
