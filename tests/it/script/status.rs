//! Patches that change an object's status.

use serde_json::json;

use crate::support::{ControlPlane, Fault, Kubectl, Proxy, Served, run};

const SHOPS: &str = r#"
    local function definition(kind, subresources)
      local schema = { openAPIV3Schema = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true } }
      local plural = kind:lower() .. "s"
      define(kind:lower(), { object = { apiVersion = "example.com/v1", kind = kind, spec = { size = 1 } } })
      return {
        apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition",
        metadata = { name = plural .. ".example.com" },
        spec = { group = "example.com", scope = "Namespaced", names = { kind = kind, plural = plural },
          versions = { { name = "v1", served = true, storage = true, schema = schema, subresources = subresources } } },
      }
    end
    apply { definition("Shop", { status = {} }), definition "Stall" }
"#;

fn writes_each_form_of_status(flags: &[&str]) {
    let script = r#"
        for _, kind in ipairs { "shop", "stall" } do
          local group = scale(kind, "a", 1)
          local function show() print(group:get([["\(.spec.size) \(.status.phase)"]])[1]) end

          group:patch { status = { phase = "A" } } show()
          group:patch '.status.phase = "B"' show()
          group:patch { spec = { size = 2 }, status = { phase = "C" } } show()
          group:patch '.spec.size += 1 | .status.phase += "D"' show()
        end

        local node = scale("node", "n", 1):wait "ready"
        node:patch { status = { allocatable = { ["example.com/gpu"] = "8" } } }
        print(node:get('.status.allocatable["example.com/gpu"]')[1])
    "#;
    let done = run(&format!("{SHOPS}{script}"), flags).exits(0);

    assert_eq!(done.printed(), "1 A\n1 B\n2 C\n3 CD\n".repeat(2) + "8");
    done.assert_complete("api.patch.shops", 4);
}

#[test]
fn a_status_is_written_with_or_without_a_subresource() {
    writes_each_form_of_status(&[]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_status_is_written_on_a_real_server() {
    writes_each_form_of_status(&["--cluster", "local", "--with", "none"]);
}

#[test]
#[ignore = "needs kubectl"]
fn neither_half_of_a_patch_acts_twice_after_a_lost_answer() {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, before| {
        (line.starts_with("PATCH /apis/example.com") && before == 0).then_some(Fault::LoseAnswer)
    });
    let script = r#"
        local shop = scale("shop", "a", 1):patch '.spec.size += 1 | .status.visits += 1'
        print(shop:get([["\(.spec.size) \(.status.visits)"]])[1])
    "#;

    assert_eq!(run(&format!("{SHOPS}{script}"), &proxy.flags(&[])).exits(0).printed(), "2 1");
}

fn puts_back_the_status_of_a_strangers_object(kubectl: &Kubectl) {
    let status = json!({"allocatable": {"cpu": "4"}});
    let metadata = json!({"name": "theirs", "annotations": {"kwok.x-k8s.io/node": "fake"}});
    kubectl.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}));

    let script = r#"
        local node = find("node", "theirs")
        node:patch { metadata = { labels = { a = "b" } }, status = { allocatable = { cpu = "8" } } }
        node:patch '.status.allocatable.pods = "1"'
        print(node:get([["\(.metadata.labels.a) \(.status.allocatable.cpu) \(.status.allocatable.pods)"]])[1])
    "#;
    assert_eq!(run(script, &["--kubeconfig", &kubectl.kubeconfig]).exits(0).printed(), "b 8 1");

    let node = &kubectl.items("nodes")[0];
    assert_eq!(node["status"]["allocatable"], status["allocatable"]);
    assert!(node["metadata"]["labels"]["a"].is_null(), "{node}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_strangers_status_is_put_back() {
    puts_back_the_status_of_a_strangers_object(&Served::start(&["--bare"]).kubectl);
    puts_back_the_status_of_a_strangers_object(&ControlPlane::start(&[]).kubectl);
}
