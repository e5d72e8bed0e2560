//! Cluster API node groups, on the embedded server and on a real one.

mod rules;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Fault, Folder, Kubectl, Proxy, Served, eventually, run};

fn flags(kubectl: &Kubectl) -> [&str; 4] {
    ["--kubeconfig", &kubectl.kubeconfig, "--wait-timeout", "30s"]
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_crd_that_was_there_before_is_used_and_kept_on_the_embedded_server() {
    uses_and_keeps_a_found_crd(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_crd_that_was_there_before_is_used_and_kept_on_a_real_server() {
    uses_and_keeps_a_found_crd(&ControlPlane::start(&[]).kubectl);
}

fn uses_and_keeps_a_found_crd(kubectl: &Kubectl) {
    // Without a scale subresource, every shrink fails.
    install_machineset_crd_without_scale(kubectl);
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 3, replicas = 1 }):wait "ready"
        assert(not pcall(pool.remove, pool, pool:nodes()), "the removal must fail")
        print "failed"
        while #pool:nodes() < 3 do sleep(0.1) end
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &flags(kubectl));
    running.until_it_says("failed\n");

    a_failed_removal_leaves_no_mark(kubectl);
    the_objects_have_what_cluster_autoscaler_reads(kubectl);

    // The script ends when the group has followed this change from outside.
    kubectl.run(r#"patch machineset pool --type merge -p {"spec":{"replicas":3}}"#);
    running.finish().exits(0);

    assert_eq!(kubectl.names("crd"), ["machinesets.cluster.x-k8s.io"], "only the CRD that the run found must stay");
}

fn install_machineset_crd_without_scale(kubectl: &Kubectl) {
    let version = json!({
        "name": "v1beta1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"status": {}},
    });
    kubectl.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "machinesets.cluster.x-k8s.io"},
        "spec": {
            "group": "cluster.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "MachineSet", "plural": "machinesets"},
            "versions": [version],
        },
    }));

    eventually("the CRD is served", || kubectl.succeeds("get --raw /apis/cluster.x-k8s.io/v1beta1/machinesets"));
}

fn a_failed_removal_leaves_no_mark(kubectl: &Kubectl) {
    let machine = &kubectl.items("machines")[0];
    assert_eq!(machine["metadata"].get("annotations"), None, "a failed removal must take its mark back");
}

fn the_objects_have_what_cluster_autoscaler_reads(kubectl: &Kubectl) {
    let node = &kubectl.items("nodes")[0];
    let machine = &node["metadata"]["annotations"]["cluster.x-k8s.io/machine"];
    assert_eq!(node["spec"]["providerID"], "kwok-sim://default/pool-000000", "the Node's provider id is wrong");
    assert_eq!(machine, "pool-000000", "the Node must name its Machine");

    let set = &kubectl.items("machinesets")[0];
    let cpu = &set["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/cpu"];
    assert_eq!(cpu, "32", "the MachineSet must state the capacity of its nodes");
}

#[test]
fn in_the_shipped_scenario_pods_wait_for_the_nodes_to_boot() {
    let done = Folder::new().kwok_sim(&["run", "node-group", "--out", "out"]).exits(0);

    done.assert_count("grow/pod.ready", 24);
    done.assert_figure_in("grow/pod.scheduled", "min_ms", 1000.0..);
}

#[test]
fn a_removal_takes_the_chosen_node_and_only_once() {
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 4, replicas = 4 }):wait "ready"
        local ids = pool:provider_ids()
        pool:mark { ids[4] }

        local function remove() pcall(pool.remove, pool, { ids[2] }) end
        local metrics = phase("shrink", function() parallel(remove, remove) remove() pool:wait "gone" end)
        print(table.concat(pool:nodes():names(), " "), metrics["machineset.gone"].count)
    "#;
    let done = run(script, &[]).exits(0);

    assert_eq!(done.printed(), "pool-000000 pool-000002 pool-000003\t1");
}

#[test]
fn groups_of_one_name_in_two_namespaces_have_their_own_nodes() {
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 2, replicas = 2 }):wait "ready"
        local namesake = nodegroup("machineset", "team/pool", { max = 1, replicas = 1 }):wait "ready"
        pool:remove({ pool:provider_ids()[1] }):wait "gone"
        print(table.concat(pool:nodes():names(), " "), table.concat(namesake:nodes():names(), " "))
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "pool-000001\tteam-pool-000000");
}

#[test]
fn a_growth_that_was_taken_back_is_not_finished_by_a_later_one() {
    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 2, boot = "2s" })
        phase("first", function() pool:resize(2) end)
        pool:resize(0):wait("gone"):resize(2):wait "ready"
    "#;
    let done = run(script, &[]).exits(0);

    done.assert_count("machineset.ready", 1);
    done.assert_figure("first/machineset.ready", "unfinished", 1.0);
}

fn delete_mark(machine: &Value) -> Option<&str> {
    machine["metadata"]["annotations"]["cluster.x-k8s.io/delete-machine"].as_str()
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_group_of_someone_else_gets_its_size_and_marks_back() {
    let served = Served::start(&["--bare"]);
    let kubectl = &served.kubectl;
    let making = r#"nodegroup("machineset", "pool", { max = 3, replicas = 3 }):wait "ready""#;
    run(making, &served.flags(&["--keep"])).exits(0);
    kubectl.run("annotate machine pool-000001 cluster.x-k8s.io/delete-machine=theirs");

    // The group's controller ended with the first run, so the removed Machines stay.
    let script = r#"
        local pool = nodegroup("machineset", "pool")
        local ids = pool:provider_ids()
        print(pool:remove({ ids[1], ids[2] }):remove({ ids[1] }):size())
        pool:wait("gone", "100ms")
    "#;
    let done = run(script, &served.flags(&[])).exits(3).says("the removed Machine default/pool-000000 is still there");
    assert_eq!(done.printed(), "1", "two removals from three must leave a size of 1");

    assert_eq!(kubectl.items("machinesets")[0]["spec"]["replicas"], 3, "the size must be put back");
    let machines = kubectl.items("machines");
    let marks: Vec<_> = machines.iter().map(delete_mark).collect();
    assert_eq!(marks, [None, Some("theirs"), None], "the marks must be put back");
}

#[test]
#[ignore = "needs kubectl"]
fn a_removal_succeeds_if_the_machine_goes_before_its_mark_is_retried() {
    let served = Served::start(&["--bare"]);
    let kubectl = Kubectl::new(served.kubectl.kubeconfig.as_ref());
    let mut marks = 0;
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| {
        let is_mark = line.starts_with("PATCH") && line.ends_with("/machines/pool-000000");
        // The first such patch is the controller's, which gives the Machine its provider id.
        marks += usize::from(is_mark);
        if is_mark && marks == 3 {
            kubectl.run("delete machine pool-000000 --wait=false");
        }
        (is_mark && marks == 2).then_some(Fault::LoseAnswer)
    });

    let script = r#"
        local pool = nodegroup("machineset", "pool", { max = 1, replicas = 1 }):wait "ready"
        pool:remove(pool:nodes())
        assert(pool:wait("gone"):size() == 0)
    "#;
    let done = run(script, &proxy.flags(&[])).exits(0);

    done.assert_complete("api.patch.machines", 1);
    done.assert_figure("service.patch.machines", "errors", 2.0);
}
