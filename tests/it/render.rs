//! `kwok-sim render`, and the resource files and templates behind it.

use serde_json::{Value, json};

use crate::support::{Folder, read_json, repository, run};

pub fn resource(name: &str, parameters: &str, template: &str) -> String {
    let head = format!("apiVersion: config.kwok.x-k8s.io/v1alpha1\nkind: KwokctlResource\nmetadata:\n  name: {name}\n");
    format!("{head}parameters: {parameters}\ntemplate: |\n  {}\n", template.replace('\n', "\n  "))
}

pub fn config_map(rest: &str) -> String {
    resource("thing", "{}", &format!("apiVersion: v1\nkind: ConfigMap\n{rest}"))
}

fn objects(folder: &Folder, arguments: &[&str]) -> Value {
    serde_json::from_str(&folder.kwok_sim(&[&["render", "-o", "json"], arguments].concat()).exits(0).stdout).unwrap()
}

/// The expected objects were recorded from kwok 0.9's own scale code.
#[test]
fn every_recorded_case_gives_the_objects_of_kwokctl() {
    let folder = Folder::new();
    let cases: Vec<_> =
        std::fs::read_dir(repository("tests/cases/templates")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(cases.len() >= 53);
    for path in cases {
        let case = read_json(&path.join("case.json"));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut arguments = vec![
            text(&case["kind"]),
            text(&case["name"]),
            format!("--config={}", path.join("resource.yaml").display()),
        ];
        for flag in ["replicas", "namespace", "serial_length"].into_iter().filter(|flag| !case[flag].is_null()) {
            arguments.push(format!("--{}={}", flag.replace('_', "-"), text(&case[flag])));
        }
        arguments.extend(case["params"].as_array().unwrap().iter().map(|param| format!("--param={}", text(param))));
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        if case["error"] == true {
            assert_eq!(
                folder.kwok_sim(&[&["render"], &arguments[..]].concat()).exits(2).says("error: ").stdout,
                "",
                "{path:?}"
            );
        } else {
            assert_eq!(objects(&folder, &arguments), read_json(&path.join("expected.json")), "{path:?}");
        }
    }
}

#[test]
fn defaults_are_one_object_named_after_its_kind_in_no_namespace() {
    let folder = Folder::new();
    let yaml = "apiVersion: v1\ndata:\n  mode: \"0644\"\nkind: ConfigMap\nmetadata:\n  labels:\n    kwok.x-k8s.io/kwokctl-scale: configmap\n  name: configmap-000000\n";
    assert_eq!(folder.kwok_sim(&["render", "configmap", "--param", ".data.mode=\"0644\""]).exits(0).stdout, yaml);
    assert_eq!(objects(&folder, &["pod", "-n", "team"])[0]["metadata"]["namespace"], "team");
    assert_eq!(objects(&folder, &["node", "-n", "team"])[0]["metadata"].get("namespace"), None);
}

#[test]
fn a_files_resource_overrides_a_builtin_one_and_kwok_yaml_is_the_default() {
    let folder = Folder::new();
    let pod = |from: &str| resource("pod", "", &format!("apiVersion: v1\nkind: Pod\nfrom: {from}"));
    for (file, from) in
        [(".kwok/kwok.yaml", "home"), (".kwok/clusters/blue/kwok.yaml", "cluster"), ("mine.yaml", "flag")]
    {
        folder.write(file, pod(from));
    }
    assert_eq!(objects(&folder, &["pod"])[0]["from"], "home");
    assert_eq!(objects(&folder, &["pod", "--name", "blue"])[0]["from"], "cluster");
    assert_eq!(objects(&folder, &["pod", "--name", "blue", "-c", "mine.yaml"])[0]["from"], "flag");
}

#[test]
fn files_as_editors_save_them_give_the_same_result() {
    let saved = |text: &str| -> Vec<Vec<u8>> {
        let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
        vec![text.into(), windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    };
    let folder = Folder::new();
    let file = format!("---\n# nothing\n---\n{}---\n", config_map("data:\n  text: |\n    é\n    two\n  k: v"));
    let script = "define('c', { file = 'r.yaml' })\nscale('c', 'c', 1)\nprint([[é\ntwo]])\n";
    let outcomes: Vec<_> = (saved(&file).into_iter().zip(saved(script)))
        .map(|(file, script)| {
            folder.write("r.yaml", file);
            folder.write("s.lua", script);
            let done = folder.kwok_sim(&["run", "s.lua", "--out", "out"]).exits(0).prints("é\ntwo\n");
            (
                objects(&folder, &["thing", "-c", "r.yaml"]),
                done.report["scenario"]["sha256"].clone(),
                done.report["plan_sha256"].clone(),
            )
        })
        .collect();
    assert_eq!(outcomes[0].0[0]["data"], json!({"text": "é\ntwo\n", "k": "v"}));
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
}

#[test]
fn a_wrong_file_exits_2_with_its_place_and_prints_nothing() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let cases = [
        (
            config_map("data:\n  k: x{{ if eq Index 2 }}: y{{ end }}\n  l: z"),
            vec!["thing at index 2: r.yaml:10: ", "| data:", ">   4 |   k: x: y", "|   l: z"],
        ),
        (
            config_map("data:\n  k: {{ index (list 1 2) Index }}"),
            vec!["thing at index 2: r.yaml:10: index: 2 is out of range", "| data:"],
        ),
        (config_map("metadata:\n  labels: {a: x, b: 1}"), vec!["label \"b\" must be a string, not a number"]),
        (config_map("metadata:\n  labels: {a: x, on: yes}"), vec!["must be a string, not a boolean"]),
        (
            config_map("data:\n  a: {{ AddIP \"255.255.255.254\" Index }}"),
            vec!["255.255.255.254 moved by index 2 leaves the range"],
        ),
        (config_map("---\nkind: Secret"), vec!["r.yaml:10: the output has a second YAML document"]),
        (config_map("a: {{ env \"HOME\" }}"), vec!["r.yaml:9: unknown function \"env\""]),
        (config_map("a: {{ getHostByName \"x\" }}"), vec!["unknown function \"getHostByName\""]),
        (
            "kind: KwokctlResource\nmetadata: {name: thing}".into(),
            vec!["r.yaml:1: this KwokctlResource needs a template"],
        ),
        ("a: 1\nb: c: d".into(), vec!["r.yaml:2: "]),
        (format!("# {}", "x".repeat(16 << 20)), vec!["limit of 16 MiB"]),
        (config_map("a: {{ range 4000 }}{{ repeat 1000 \"x\" }}{{ end }}"), vec!["limit of 3 MiB"]),
        (config_map("a: {{ repeat 200 \"[\" }}{{ repeat 200 \"]\" }}"), vec!["limit of 128"]),
        (format!("a0: &a0 x\n{aliases}"), vec!["aliases expand"]),
        (config_map(&format!("a0: &a0 x\n{aliases}")), vec!["aliases expand"]),
    ];
    for (file, causes) in cases {
        let folder = Folder::new();
        folder.write("r.yaml", file);
        let done = folder.kwok_sim(&["render", "thing", "-c", "r.yaml", "--replicas", "3"]).exits(2);
        assert_eq!(causes.into_iter().fold(done, |done, cause| done.says(cause)).stdout, "");
    }
}

#[test]
fn wrong_flags_exit_2() {
    let cases: [(&[&str], &str); 5] = [
        (&["pod", "--param", ".containers[0].image=nginx"], "a string needs double quotes"),
        (&["pod", "--param", ".containers[0].image=registry.example/nginx:1.27"], "a string needs double quotes"),
        (&["pod", "--replicas", "-1"], "--replicas"),
        (&["pod", "--replicas", "1000001"], "limit of 1,000,000"),
        (&["deploymnet"], "did you mean \"deployment\""),
    ];
    for (arguments, cause) in cases {
        Folder::new().kwok_sim(&[&["render"], arguments].concat()).exits(2).says(cause);
    }
}

#[test]
fn a_scenario_defines_kinds_from_files_and_text() {
    let folder = Folder::new();
    let labelled =
        "apiVersion: v1\nkind: ConfigMap\ndata: {k: \"{{ if ne .want 2 }}{{ fail `not merged` }}{{ end }}\"}";
    folder.write("kinds/all.yaml", resource("other", "", "a: b") + "---\n" + &resource("old", "{want: 1}", labelled));
    folder.write(
        "kinds/new.j2",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: own}\ndata: {k: {{ name }}-{{ params.x }}}",
    );
    folder.write("flag.yaml", config_map(""));
    let script = r#"
        define("old", { file = "kinds/all.yaml", parameters = { want = 2 } })
        define("new", { file = "kinds/new.j2", parameters = { x = "yes" } })
        define("inline", { template = "apiVersion: v1\nkind: ConfigMap\ndata: { i: '{{ index }}' }" })
        for _, kind in ipairs { "old", "new", "inline", "thing" } do scale(kind, kind, 2) scale(kind, kind, 1):wait "gone" end
    "#;
    let done = folder.start(script, &["-c", "flag.yaml"]).finish().exits(0);
    assert_eq!((done.count("api.create.configmaps"), done.count("new.gone"), done.count("thing.gone")), (8, 1, 1));
    run("define('w', { template = 'apiVersion: a.example/v1\\nkind: W' })\nscale('w', 'w', 1)", &[])
        .exits(2)
        .says("test.lua:2: the cluster does not serve W");
    run("define('w', { template = 'a: 1\\n{{ oops' })", &[]).exits(2).says("test.lua:1: template:2: syntax error");
}
