//! The script's `stage`.

use serde_json::json;

use super::SHOPS;
use crate::support::{ControlPlane, Fault, Folder, Kubectl, Proxy, Served, eventually, run};

fn plays_every_action_and_cleans_up(kubectl: &Kubectl) {
    let script = r#"
        stage("shop", {
          when = ".status == null",
          after = ".metadata.labels.ms | tonumber / 1000",
          create = '{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: ("till-" + .metadata.name) } }',
          patch = '.spec.size += 1 | .metadata.finalizers = ["example.com/till"]',
          status = '.phase = "Open" | .size = $object.spec.size',
        })
        stage("shop", { when = "open", after = { "50ms", "100ms" }, status = { phase = "Closed" } })
        stage("configmap", { patch = { data = { seen = "yes" } } })

        local shops = scale("shop", "s", { to = 3, per = { "east", "west" } }, { metadata = { labels = { ms = "200" } } })
        print(table.concat(shops:wait("closed"):get ".status.size", " "))
        print(table.concat(find("configmap", { namespace = "*", labels = "kwok-sim/run" }):get ".data.seen", " "))
    "#;
    let done = run(&format!("{SHOPS}{script}"), &["--kubeconfig", &kubectl.kubeconfig]).exits(0);

    assert_eq!(done.printed(), "2 2 2 2 2 2\nyes yes yes yes yes yes");
    done.assert_figure_in("shop.open", "min_ms", 200.0..);
    done.assert_figure_in("shop.closed", "min_ms", 250.0..);
    done.assert_no_metric("api.patch.shops");
    done.assert_no_metric("api.create.configmaps");
    assert!(done.report["health"]["stage_backlog_p99_ms"].is_number(), "{done}");
    kubectl.assert_clean();
    kubectl.assert_none("crd");
}

#[test]
#[ignore = "needs kubectl"]
fn every_action_is_played_and_cleaned_up_on_the_embedded_server() {
    plays_every_action_and_cleans_up(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_action_is_played_and_cleaned_up_on_a_real_server() {
    plays_every_action_and_cleans_up(&ControlPlane::start(&[]).kubectl);
}

#[test]
fn a_stage_acts_each_time_and_on_objects_that_were_there_first() {
    let script = r#"
        local shop = scale("shop", "s", 1)
        stage("shop", { when = '.status.phase != "Open"', status = '.phase = "Open" | .times += 1' })
        for _ = 1, 150 do
          shop:wait("open"):patch({ status = { phase = "Closed" } }, { rate = math.huge })
        end
        print(shop:wait("open"):get(".status.times")[1])
    "#;
    assert_eq!(run(&format!("{SHOPS}{script}"), &[]).exits(0).printed(), "151");
}

#[test]
fn a_stage_deletes_a_pod_that_is_ready() {
    let script = r#"
        stage("pod", { when = "ready", delete = true })
        scale("node", "n", 1)
        scale("pod", "p", 3)
        for _ = 1, 1000 do
          if #find("pod", {}) == 0 then return print "none" end
          sleep "20ms"
        end
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "none");
}

#[test]
#[ignore = "needs kubectl"]
fn a_stage_acts_on_what_was_made_for_the_run_and_on_nothing_else() {
    let served = Served::start(&["--bare"]);
    let kubectl = &served.kubectl;
    let script = r#"
        stage("configmap", { patch = { metadata = { labels = { staged = "yes" } } } })
        scale("secret", "root", 1)
        print "waiting" sleep "10m"
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &served.flags(&[]));
    running.until_it_says("waiting");

    let create = |kind: &str, name: &str, labels: &serde_json::Value, owner: Option<(&str, &str)>| {
        let owners = owner.map(|(kind, name)| {
            let uid = kubectl.run(&format!("get {kind} {name} -o jsonpath={{.metadata.uid}}"));
            json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
        });
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": owners});
        kubectl.create(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
    };
    let of_run = &kubectl.items("secrets")[0]["metadata"]["labels"];
    let none = &json!({});
    create("ConfigMap", "stranger", none, None);
    create("ConfigMap", "copy", of_run, None);
    create("ConfigMap", "child-of-copy", of_run, Some(("ConfigMap", "copy")));
    create("ServiceAccount", "between", none, Some(("Secret", "root-000000")));
    create("ConfigMap", "grandchild", none, Some(("ServiceAccount", "between")));

    // An object that only has the run's label is given some seconds to prove to be the run's.
    std::thread::sleep(std::time::Duration::from_secs(3));
    eventually("the stage is played", || !kubectl.names("configmaps -l staged").is_empty());
    assert_eq!(kubectl.names("configmaps -l staged"), ["grandchild"]);
}

#[test]
#[ignore = "needs kubectl"]
fn a_stage_does_not_take_over_a_strangers_name() {
    let served = Served::start(&["--bare"]);
    served.kubectl.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}}));
    let script = r#"
        stage("secret", { create = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "theirs" } } })
        scale("secret", "s", 1) sleep "1m"
    "#;

    run(script, &served.flags(&[])).exits(3).says("ConfigMap default/theirs is not the run's");
    assert_eq!(served.kubectl.names("configmaps --field-selector metadata.name=theirs"), ["theirs"]);
}

#[test]
#[ignore = "needs kubectl"]
fn an_edit_whose_answer_was_lost_acts_once() {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, before| {
        (line.starts_with("PATCH /apis/example.com") && before == 0).then_some(Fault::LoseAnswer)
    });
    let script = r#"
        stage("shop", { patch = ".spec.size += 1", status = '.phase = "Open" | .visits += 1' })
        print(scale("shop", "s", 1):wait("open"):get([["\(.spec.size) \(.status.visits)"]])[1])
    "#;

    assert_eq!(run(&format!("{SHOPS}{script}"), &proxy.flags(&[])).exits(0).printed(), "2 1");
}

#[test]
fn stages_that_fire_without_end_are_stopped() {
    let flipping = r#"
        stage("configmap", { when = '.data.side != "a"', patch = { data = { side = "a" } } })
        stage("configmap", { when = '.data.side == "a"', patch = { data = { side = "b" } } })
    "#;
    let breeding = r#"
        stage("configmap", { create = { apiVersion = "v1", kind = "ConfigMap", metadata = { generateName = "c-" } } })
    "#;
    let swarming = r#"
        local child = '{ apiVersion: "v1", kind: "ConfigMap", metadata: { generateName: "c-" } }'
        stage("configmap", { create = "[range(9) | " .. child .. "]" })
    "#;
    for stages in [flipping, breeding, swarming] {
        let script = format!(r#"{stages} scale("configmap", "c", 1) sleep "2m""#);
        run(&script, &[]).exits(2).says("the stage for configmap (test.lua:").says("fires without end");
    }
}

#[test]
fn a_stage_that_the_kubelet_undoes_without_end_is_stopped() {
    let script = r#"
        stage("node", { when = "ready", status = '.conditions[] |= if .type == "Ready" then .status = "False" end' })
        scale("node", "n", 1)
        sleep "2m"
    "#;
    run(script, &[]).exits(2).says("fires without end");
}

#[test]
#[ignore = "needs kubectl"]
fn finalizers_come_off_what_stages_create_and_what_outlasts_the_run() {
    let served = Served::start(&[]);
    let script = r#"
        local held = { name = "made", finalizers = { "example.com/made" } }
        stage("configmap", { create = { apiVersion = "v1", kind = "ServiceAccount", metadata = held } })
        stage("secret", { patch = { metadata = { finalizers = { "example.com/hold" } } } })
        scale("configmap", "c", 1)
        repeat sleep "20ms" until find("secret", {}):get(".metadata.finalizers[0]")[1] == "example.com/hold"
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &served.flags(&[]));

    // This plays an operator. No garbage collector runs, so the Secret is still there after the run.
    eventually("the ConfigMap exists", || served.kubectl.succeeds("get configmap c-000000"));
    let uid = served.kubectl.run("get configmap c-000000 -o jsonpath={.metadata.uid}");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "c-000000", "uid": uid, "controller": true});
    let metadata = json!({"name": "child", "ownerReferences": [owner]});
    served.kubectl.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));

    running.finish().exits(0);
    assert_eq!(served.kubectl.run("get secrets -o jsonpath={.items[*].metadata.finalizers}"), "");
    served.kubectl.assert_clean();
}

#[test]
fn a_play_that_fails_ends_the_run_even_at_the_scripts_end() {
    let script = r#"stage("configmap", { patch = { data = { ["not a key"] = "x" } } }) scale("configmap", "c", 1)"#;

    run(script, &[]).exits(3).says("the stage for configmap (test.lua:1): ConfigMap default/c-000000: ");
    run(&format!("options {{ on_error = 'continue' }} {script}"), &[]).exits(0).says("(test.lua:1) has failed");
}

#[test]
fn a_failure_on_a_secret_does_not_quote_it() {
    let script = r#"
        stage("secret", { patch = ".data.word | @base64d | error" })
        scale("secret", "s", 1, { data = { word = "hunter2" } }) sleep "1m"
    "#;
    run(script, &[]).exits(2).says("failed on a Secret").never_says("hunter2");
}

#[test]
fn a_condition_that_only_ever_failed_draws_a_warning() {
    let script =
        r#"stage("configmap", { when = ".data.size | tonumber > 1", delete = true }) scale("configmap", "c", 1)"#;
    run(script, &[]).exits(0).says("was never played, and its when fails: ConfigMap default/c-000000");
}

#[test]
fn a_wrong_stage_is_refused_at_its_line() {
    let cases = [
        (r#""pod", { when = "raedy", delete = true }"#, "did you mean \"ready\""),
        (r#""pod", { when = "gone", delete = true }"#, "cannot act on an object that is gone"),
        (r#""pod", { when = "ready" }"#, "needs at least one of create, patch, status and delete"),
        (r#""pod", { wehn = "ready", delete = true }"#, "did you mean \"when\""),
        (r#""pod", { after = "5 minutes", delete = true }"#, "is not a duration"),
        (r#""pod", { after = ".a |", delete = true }"#, "after: jq expression"),
        (r#""pod", { status = ".a = $objet" }"#, "$objet is not defined"),
        (r#""pdo", { delete = true }"#, "unknown kind"),
    ];
    for (arguments, message) in cases {
        run(&format!("stage({arguments})"), &[]).exits(2).says("test.lua:1").says(message);
    }
}

#[test]
fn a_script_may_use_the_name_stage_for_itself() {
    let script = r#"
        stage = stage or "first"
        local class = require("kwok-sim.volumes").class "fast"
        print(stage, class)
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "first\tfast");
}

#[test]
fn an_object_from_before_the_stage_has_its_kind() {
    let script = r#"
        scale("configmap", "c", 1)
        define("configmap", { states = { typed = '.kind == "ConfigMap" and .data.version == "v1"' } })
        stage("configmap", { when = '.kind == "ConfigMap"', patch = ".data.version = .apiVersion" })
        find("configmap", "c-000000"):wait("typed", "1m")
    "#;
    run(script, &[]).exits(0);
}
