//! Random scenarios, some of them interrupted, must leave a shared cluster as they found it.
//!
//! `KWOK_SIM_GUEST_SEEDS=100..140` tries other seeds than the usual ones.

use std::{ops::Range, time::Duration};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;
use serde_json::json;

use super::{census::Census, stranger};
use crate::support::{ControlPlane, Fault, Folder, Kubectl, Proxy, eventually};

const SEEDS: Range<u64> = 0..6;
const STEPS_IN_A_SCENARIO: usize = 8;

const PRELUDE: &str = r#"
    options { qps = 300, wait_timeout = "1m" }
    define("thing", { template = "{ apiVersion: theirs.example.com/v1, kind: Thing, spec: { replicas: 1 } }" })

    local claim = { accessModes = { "ReadWriteOnce" }, resources = { requests = { storage = "1Gi" } } }
    local function database(namespace, replicas)
      local labels = { app = "db" }
      return {
        apiVersion = "apps/v1",
        kind = "StatefulSet",
        metadata = { name = "db-000000", namespace = namespace },
        spec = {
          replicas = replicas,
          podManagementPolicy = "Parallel",
          selector = { matchLabels = labels },
          template = { metadata = { labels = labels }, spec = { containers = { { name = "db", image = "db" } } } },
          volumeClaimTemplates = { { metadata = { name = "data" }, spec = claim } },
        },
      }
    end

    -- A step may fail, as when the stranger has a name that it needs.
    local function step(number, work)
      print("step " .. number .. " begins")
      print(pcall(work))
    end
"#;

/// `ANY` stands for a namespace, `THEIRS` for one of the stranger's, and `SOME` for a small number.
const STEPS: [&str; 22] = [
    r#"scale("node", "nodes", SOME)"#,
    r#"scale("pod", "ANY/pods", SOME)"#,
    r#"scale("configmap", "ANY/maps", SOME)"#,
    r#"scale("secret", "ANY/secrets", SOME):patch { metadata = { labels = { ["kwok-sim/run"] = null } } }"#,
    r#"scale("pod", "ANY/bare", SOME):patch 'del(.metadata.labels)'"#,
    r#"scale("deployment", "ANY/apps", 2):resize(SOME)"#,
    r#"scale("node", "nodes", 2); scale("deployment", "ANY/running", 1, { replicas = SOME }); sleep(0.3)"#,
    r#"apply { apiVersion = "v1", kind = "ResourceQuota", metadata = { name = "quota", namespace = "ANY" } }"#,
    r#"scale("job", "ANY/jobs", SOME)"#,
    r#"scale("service", "ANY/services", SOME, { selector = { app = "db" } })"#,
    r#"scale("thing", "ANY/things", 2):resize(SOME)"#,
    r#"scale("namespace", "spaces", SOME)"#,
    r#"apply(database("ANY", SOME)); sleep(0.3)"#,
    r#"apply { apiVersion = "v1", kind = "ConfigMap", metadata = { generateName = "made-", namespace = "THEIRS" } }"#,
    r#"apply { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "theirs", namespace = "ANY" } }"#,
    r#"apply { apiVersion = "v1", kind = "Namespace", metadata = { name = "ANY" } }"#,
    r#"find("deployment", "THEIRS/theirs"):resize(SOME)"#,
    r#"find("deployment", "THEIRS/theirs"):patch '.spec.template.spec.containers[0].image = "app:SOME"'"#,
    r#"find("things", "THEIRS/theirs"):resize(SOME):patch { spec = { size = SOME } }"#,
    r#"find("configmaps", { namespace = "THEIRS", labels = "app" }):patch { data = { key = null, added = "SOME" } }"#,
    r#"parallel(function() scale("pod", "ANY/left", SOME) end, function() scale("pod", "ANY/right", SOME) end)"#,
    r#"scale("configmap", "ANY/shrinking", 6); scale("configmap", "ANY/shrinking", SOME)"#,
];

fn scenario(random: &mut ChaCha8Rng) -> String {
    let mut script = PRELUDE.to_owned();
    for number in 0..STEPS_IN_A_SCENARIO {
        let step = STEPS.choose(random).unwrap();
        let step = step.replace("ANY", ["default", "theirs", "fresh"].choose(random).unwrap());
        let step = step.replace("THEIRS", stranger::NAMESPACES.choose(random).unwrap());
        let step = step.replace("SOME", &random.random_range(0..7).to_string());
        script += &format!("step({number}, function() {step} end)\n");
    }
    script
}

/// Loses the answers to some writes, so that an interrupt can find their outcome unknown.
fn lossy_proxy(kubectl: &Kubectl, seed: u64) -> Proxy {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Proxy::start(&kubectl.kubeconfig, move |line, _| {
        let is_lost = !line.starts_with("GET") && random.random_bool(0.1);
        is_lost.then_some(Fault::LoseAnswer)
    })
}

fn assert_leaves_no_trace(kubectl: &Kubectl, expected: &mut Census, seed: u64) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let is_interrupted = !seed.is_multiple_of(3);
    let mut script = scenario(&mut random);
    if is_interrupted {
        script += "sleep '1h'";
    }

    let proxy = lossy_proxy(kubectl, seed);
    let folder = Folder::new();
    let mut running = folder.start(&script, &proxy.flags(&[]));

    running.until_it_says(&format!("step {} begins", random.random_range(3..STEPS_IN_A_SCENARIO)));
    if is_interrupted {
        std::thread::sleep(Duration::from_millis(random.random_range(0..30)));
        running.signal(Signal::INT);
    }

    // The stranger goes on working on an object that the run may have changed.
    let patch = json!({"spec": {"minReadySeconds": seed + 1}});
    kubectl.run(&format!("patch deployment theirs --type merge -p {patch}"));
    expected.expect("Deployment default/theirs", &patch);

    let done = running.finish().in_case(seed).exits(if is_interrupted { 130 } else { 0 });
    let done = done.never_says("clean-up is incomplete");

    // Controllers may need a moment for what they own, such as the EndpointSlices of a Service.
    let mut tries = 0..20;
    eventually("the cluster is as it was", || {
        let differences = Census::take(kubectl).differences_from(expected);
        assert!(differences.is_empty() || tries.next().is_some(), "{}\n{done}", differences.join("\n"));
        differences.is_empty()
    });
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("KWOK_SIM_GUEST_SEEDS") else { return SEEDS };
    let (start, end) = range.split_once("..").expect("the seeds are a range such as 100..140");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
#[ignore = "needs Kubernetes"]
fn random_scenarios_leave_the_cluster_as_they_found_it() {
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    stranger::move_in(&plane.kubectl);

    let mut expected = Census::take(&plane.kubectl);
    eventually("the cluster is at rest", || {
        let earlier = std::mem::replace(&mut expected, Census::take(&plane.kubectl));
        earlier == expected
    });

    for seed in seeds() {
        assert_leaves_no_trace(&plane.kubectl, &mut expected, seed);
    }
}
