//! `get`, `find` by field, writes for each member, plain definitions and `setup`.

use crate::support::{Folder, run};

#[test]
fn get_lines_up_with_names_although_members_are_gone_or_have_no_result() {
    let script = r#"
        for _, size in ipairs { 3, 70 } do
          local name = "c" .. size
          scale("configmap", name, size, function(index) return index == 1 and {} or { data = { n = "x" .. index } } end)
          local all = find("configmap", { labels = { ["kwok.x-k8s.io/kwokctl-scale"] = name } })
          scale("configmap", name, size - 1):wait "gone"
          scale("configmap", name, size, { data = { n = "a later object" } })

          local got = all:get ".data.n"
          print(#got, got[1], got[2] == null, got[size] == null, all:get()[1].kind)
        end
    "#;
    assert_eq!(
        run(script, &["--qps", "0"]).exits(0).printed(),
        "3\tx0\ttrue\ttrue\tConfigMap\n70\tx0\ttrue\ttrue\tConfigMap"
    );
}

#[test]
fn a_failing_expression_names_the_object_and_shows_no_secret() {
    let script = r#"scale("secret", "s", 70, { data = { key = "hunter2" } }):get ".data.key | error""#;
    run(script, &["--qps", "0"]).exits(2).says("s-000000").never_says("aHVudGVyMg");
}

#[test]
fn find_selects_by_field_in_all_namespaces() {
    let script = r#"
        scale("node", "n", 1):wait "ready"
        scale("pod", "small", { to = 1, per = { "a", "b" } }):wait "ready"
        scale("pod", "huge", { to = 2, per = { "a", "b" } }, { requests = { cpu = 99 } })
        print(#find("pod", { namespace = "*", fields = { ["status.phase"] = "Pending" } }))
        print(#find("pod", { namespace = "a", fields = "spec.nodeName!=" }))
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "4\n1");
}

#[test]
fn a_function_gives_each_member_its_own_patch_and_size() {
    let script = r#"
        local apps = scale("deployment", "app", { to = 2, per = { "a", "a-b" } })
        apps:patch(function(index, namespace)
          if index == 0 then return { metadata = { labels = { of = namespace } } } end
          return '.metadata.labels.of = "jq"'
        end)
        apps:resize { to = function(index, namespace) return index + #namespace end, rate = 100 }
        print(table.concat(apps:get '"\\(.metadata.namespace):\\(.metadata.labels.of):\\(.spec.replicas)"', " "))
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "a-b:a-b:3 a:a:1 a-b:jq:4 a:jq:2");
}

#[test]
fn a_mistake_in_the_function_sends_nothing() {
    let script = r#"scale("configmap", "c", 3):patch(function(index) return index < 2 and {} or nil end)"#;
    run(script, &[]).exits(2).says("the patch for index 2").assert_no_metric("api.patch.configmaps");
}

#[test]
fn delete_spares_a_later_object_of_the_same_name() {
    let script = r#"
        local maps = scale("configmap", "c", 4)
        local old = maps:pick(4)
        scale("configmap", "c", 3):wait "gone"
        scale("configmap", "c", 4)
        old:delete { rate = 100 }:wait "gone"
        print(table.concat(maps:names(), " "))
    "#;
    let done = run(script, &[]).exits(0).never_says("someone else");

    assert_eq!(done.printed(), "c-000003");
    done.assert_complete("configmap.gone", 4);
}

#[test]
fn a_plain_manifest_is_a_kind_whose_params_edit_the_object() {
    let folder = Folder::new();
    folder.write(
        "map.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: x, uid: '1' }\ndata: { a: '{{ a }}' }\n",
    );
    let script = r#"
        define("map", { file = "map.yaml" })
        define("key", { object = { apiVersion = "v1", kind = "Secret" } })
        local map = scale("map", "m", 2, { data = { b = "0644" } }):get()[2]
        print(map.metadata.name, map.data.a, map.data.b, #scale("key", "k", 2))
    "#;
    let done = folder.start(script, &[]).finish().exits(0).never_says("warning");
    assert_eq!(done.printed(), "m-000001\t{{ a }}\t0644\t2");
}

#[test]
fn a_built_in_kind_keeps_its_states_beside_added_ones() {
    let script = r#"
        define("pod", { states = { addressed = ".status.podIP != null" } })
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", 3, { kubelet = { run = 0.2 } }):wait("addressed"):wait "done"
    "#;
    let done = run(script, &[]).exits(0);

    done.assert_complete("pod.addressed", 3);
    done.assert_figure_in("pod.done", "min_ms", 200.0..);
}

#[test]
fn programs_start_once_setup_has_returned() {
    let script = r#"
        setup(function() sleep "300ms"; print(pcall(data, "started.json") and "early" or "not yet") end)
        for _ = 1, 200 do if pcall(data, "started.json") then return print "started" end sleep "50ms" end
    "#;
    let done = run(script, &["--exec", "echo 1 > started.json; exec sleep 60"]).exits(0);
    assert_eq!(done.printed(), "not yet\nstarted");
}

#[test]
fn a_run_cannot_pass_without_the_programs_that_setup_held_back() {
    run(r#"pcall(setup, function() error "no CRD" end); sleep "10ms""#, &["--exec", "sleep 60"])
        .exits(2)
        .says("no CRD");
    run(r#"setup(function() sleep "400ms" end)"#, &["--exec", "false"]).exits(3).says("exec-1");
    run("sleep(0); setup(function() end)", &[]).exits(2).says("setup must come before");
}

#[test]
fn new_globals_give_way_to_a_script_that_uses_their_names() {
    let script = r#"
        data = data or { "own" }
        record = (record or 0) + 1
        function now() return "noon" end
        local map = { setup = 1 }
        require("kwok-sim.placement").record(scale("node", "n", 1):wait "ready")
        print(data[1], record, now(), type(setup), map.setup)
    "#;
    let done = run(script, &[]).exits(0);

    assert_eq!(done.printed(), "own\t1\tnoon\tfunction\t1");
    assert_eq!(done.report["values"]["placement.nodes.used"]["last"], 0.0);
}

#[test]
fn get_does_not_wait_for_members_that_are_still_to_come() {
    let script = r#"
        local maps = scale("configmap", "c", 1)
        parallel(function() scale("configmap", "c", { at = { 3600 } }) end, function()
          repeat sleep "10ms" until #maps == 2
          local names = maps:get ".metadata.name"
          error(names[1] .. " " .. tostring(names[2] == null))
        end)
    "#;
    run(script, &[]).exits(2).says("c-000000 true");
}
