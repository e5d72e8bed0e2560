//! Cluster API node groups, on the embedded server and on a real one.

use serde_json::json;

use crate::support::{ControlPlane, Folder, Kubectl, Served, eventually, run};

const REFUSALS: &str = r#"
    local pool = nodegroup("machineset", "pool", { min = 0, max = 8, replicas = 6, boot = "200ms" })
    assert(pool:wait "gone" and pool:size() == 6)
    local other = nodegroup("machinedeployment", "team/other", { min = 1, max = 2 }):wait "ready"
    local before = table.concat(pool:wait("ready"):provider_ids(), " ")
    local function refused(cause, ...)
      local ok, err = pcall(...)
      assert(not ok and err:find(cause, 1, true), tostring(err))
    end
    refused("its bounds are 0 and 8", pool.resize, pool, 9)
    refused("there is no MachineSet default/none", nodegroup, "machineset", "none")
    refused("is not in MachineSet default/pool", pool.remove, pool, other:nodes())
    refused("below its min size, 1", other.remove, other, other:nodes())
    refused("drives only what it makes", nodegroup, "machineset", "pool", { max = 1 })
    local set, MIN = find("machineset", "pool"), "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
    for text, cause in pairs { x = "not a whole number", ["-1"] = "not a whole number", ["9"] = "is below its min size" } do
      set:patch { metadata = { annotations = { [MIN] = text } } }
      refused(cause, pool.resize, pool, 5)
    end
    set:patch { metadata = { annotations = { [MIN] = null } } }
    assert(pool:size() == 6 and other:size() == 1 and table.concat(pool:provider_ids(), " ") == before)

    local ids = pool:provider_ids()
    pool:mark({ ids[1] }):unmark { ids[1] }
    -- Another writer at the same time loses nothing, and neither does the second removal.
    parallel(function() pool:remove { ids[2] } end, function() pool:remove { ids[4] } end,
      function() set:patch ".metadata.labels.theirs = \"kept\"" end)
    assert(#find("machineset", { labels = { theirs = "kept" } }) == 1)
    print(table.concat(pool:wait("gone"):nodes():names(), " "), #find("machine", {}), #find("node", {}))
    assert(#pool:resize(0):wait("gone"):nodes() == 0 and #pool:resize(2):wait("ready"):nodes() == 2)
    sleep(0.2)
    set:patch { spec = { replicas = null } }
    assert(pool:size() == 2)
"#;

fn follows_the_rules_of_cluster_autoscaler(kubectl: &Kubectl) {
    let flags = ["--kubeconfig", &kubectl.kubeconfig, "--wait-timeout", "30s"];
    let done = run(REFUSALS, &flags).exits(0).says("its size is taken from status.replicas");
    assert_eq!(done.printed(), "pool-000000 pool-000002 pool-000004 pool-000005\t4\t5");
    assert!(done.figure("machineset.ready", "min_ms") >= 200.0 && done.count("machineset.gone") == 3);
    kubectl.assert_clean();
    assert_eq!(kubectl.names("crd"), [""; 0]);

    // A CRD that the run found stays. This one has no scale subresource, so every shrink fails.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    kubectl.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {
            "name": "machinesets.cluster.x-k8s.io",
        },
        "spec": {
            "group": "cluster.x-k8s.io", "scope": "Namespaced", "names": {
                "kind": "MachineSet", "plural": "machinesets",
            },
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema, "subresources": {
                "status": {},
            }}],
        },
    }));
    eventually("it is served", || {
        kubectl.try_with_input("get --raw /apis/cluster.x-k8s.io/v1beta1/machinesets", "").status.success()
    });
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 3, replicas = 1 }):wait "ready"
        assert(not pcall(pool.remove, pool, pool:nodes())) print "failed"
        while #pool:nodes() < 3 do sleep(0.1) end
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &flags);
    running.until_it_says("failed\n");
    assert_eq!(kubectl.items("machines")[0]["metadata"].get("annotations"), None);
    let (node, set) = (&kubectl.items("nodes")[0], &kubectl.items("machinesets")[0]);
    assert_eq!(
        (&node["spec"]["providerID"], &node["metadata"]["annotations"]["cluster.x-k8s.io/machine"]),
        (&json!("kwok-sim://default/pool-000000"), &json!("pool-000000"))
    );
    assert_eq!(set["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/cpu"], "32");
    kubectl.run(r#"patch machineset pool --type merge -p {"spec":{"replicas":3}}"#);
    running.finish().exits(0);
    assert_eq!(kubectl.names("crd"), ["machinesets.cluster.x-k8s.io"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn on_the_embedded_server() {
    follows_the_rules_of_cluster_autoscaler(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn on_a_real_server() {
    follows_the_rules_of_cluster_autoscaler(&ControlPlane::start(&[]).kubectl);
}

#[test]
fn in_the_shipped_scenario_pods_wait_for_the_nodes_to_boot() {
    let done = Folder::new().kwok_sim(&["run", "node-group", "--out", "out"]).exits(0);
    assert!(done.count("grow/pod.ready") == 24 && done.figure("grow/pod.scheduled", "min_ms") >= 1000.0);
}

#[test]
fn a_removal_takes_the_chosen_node_and_only_once() {
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 4, replicas = 4 }):wait "ready"
        local namesake = nodegroup("machineset", "team/pool", { max = 1, replicas = 1 }):wait "ready"
        local ids = pool:provider_ids()
        pool:mark { ids[4] }
        local function remove() pcall(pool.remove, pool, { ids[2] }) end
        local metrics = phase("shrink", function() parallel(remove, remove) remove() pool:wait "gone" end)
        print(table.concat(pool:nodes():names(), " "), namesake:nodes():names()[1], metrics["machineset.gone"].count)
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "pool-000000 pool-000002 pool-000003\tteam-pool-000000\t1");
}

#[test]
fn a_growth_that_was_taken_back_is_not_finished_by_a_later_one() {
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 2, boot = "2s" })
        phase("first", function() pool:resize(2) end)
        pool:resize(0):wait("gone"):resize(2):wait "ready"
    "#;
    let done = run(script, &[]).exits(0);
    assert_eq!((done.count("machineset.ready"), done.figure("first/machineset.ready", "unfinished")), (1, 1.0));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_group_of_someone_else_gets_its_size_and_marks_back() {
    let served = Served::start(&["--bare"]);
    let (kubectl, flags) = (&served.kubectl, ["--kubeconfig", &served.kubectl.kubeconfig]);
    let making = r#"nodegroup("machineset", "pool", { max = 3, replicas = 3 }):wait "ready""#;
    run(making, &[&flags[..], &["--keep"]].concat()).exits(0);
    kubectl.run("annotate machine pool-000001 cluster.x-k8s.io/delete-machine=theirs");
    // No controller is left, so the Machines stay.
    let script = r#"
        local pool = nodegroup("machineset", "pool")
        local ids = pool:provider_ids()
        print(pool:remove({ ids[1], ids[2] }):remove({ ids[1] }):size())
        pool:wait("gone", "100ms")
    "#;
    let done = run(script, &flags).exits(3).says("the removed Machine default/pool-000000 is still there");
    assert_eq!((done.printed(), &kubectl.items("machinesets")[0]["spec"]["replicas"]), ("1", &json!(3)));
    let marks = kubectl.items("machines");
    let marks = marks.iter().map(|it| it["metadata"]["annotations"]["cluster.x-k8s.io/delete-machine"].as_str());
    assert_eq!(marks.collect::<Vec<_>>(), [None, Some("theirs"), None]);
}
