//! The Rust API.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use kwok_sim::{Cluster, ErrorKind, Scenario, Simulation};
use serde_json::json;

use crate::support::{eventually, repository, run};

#[tokio::test]
async fn two_simulations_run_at_once_inside_a_runtime_with_host_functions() {
    let script = r#"
        scale("node", "n", 1):wait "ready"
        print(#scale("pod", "p", size({ of = "pods" }).count):wait "ready", select(2, pcall(size, {})))
    "#;
    let printed = Arc::new(Mutex::new(Vec::new()));
    let runs = [7, 11].map(|count| {
        let lines = printed.clone();
        Simulation::new(Scenario::from_source("s", script))
            .function(
                "size",
                move |asked| if asked["of"] == "pods" { Ok(json!({"count": count})) } else { Err("of what?".into()) },
            )
            .on_print(move |line| lines.lock().unwrap().push(line.to_owned()))
            .start(&Cluster::embedded().unwrap())
            .unwrap()
    });
    assert_eq!(runs.map(|run| run.wait().unwrap().figure("pod.ready", "count")), [Some(7.0), Some(11.0)]);
    assert!(printed.lock().unwrap().contains(&"7\ts.lua:3: size: of what?".to_owned()));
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

/// Counting threads needs a process in which no other test runs, so this starts itself again.
#[test]
fn dropping_a_run_and_its_cluster_leaves_no_thread_or_child() {
    if std::env::var_os("ALONE").is_none() {
        let mut itself = Command::new(std::env::current_exe().unwrap());
        let output = itself
            .args(["--exact", "library::dropping_a_run_and_its_cluster_leaves_no_thread_or_child"])
            .env("ALONE", "1")
            .output()
            .unwrap();
        return assert!(
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"),
            "{output:?}"
        );
    }
    let tasks = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let (before, cluster, log) = (tasks(), Cluster::embedded().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let endless = Simulation::new(Scenario::from_source("s", "scale('configmap', 'c', { to = 9999, rate = 10 })"))
        .exec("sleep 999", log.path());
    let [cancelled, dropped] =
        ["a", "b"].map(|namespace| endless.clone().namespace(namespace).start(&cluster).unwrap());
    eventually("both are under way", || {
        [&cancelled, &dropped].iter().all(|run| run.progress().iter().any(|step| step.done() > 0))
    });
    cancelled.cancel();
    assert_eq!(cancelled.wait().unwrap_err().kind(), ErrorKind::Interrupted);
    drop((dropped, cluster));
    eventually("its threads are gone", || tasks() == before);
    assert_eq!(rustix::process::wait(rustix::process::WaitOptions::NOHANG).err(), Some(rustix::io::Errno::CHILD));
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
    let (done, definitions) =
        (run(script, &[]).exits(0), std::fs::read_to_string(repository("lua/definitions/kwok-sim.lua")).unwrap());
    let defined = definitions.lines().filter_map(|line| {
        line.strip_prefix("function ").and_then(|rest| rest.split('(').next()).or(line.strip_suffix(" = nil"))
    });
    assert_eq!(done.printed().lines().collect::<std::collections::BTreeSet<_>>(), defined.collect());
}
