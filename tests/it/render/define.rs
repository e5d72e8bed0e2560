//! The kinds that a scenario defines for itself.

use crate::support::{Folder, config_map_resource, resource_file, run};

/// Runs `definition`, then makes two ConfigMaps of `kind` and deletes one.
#[track_caller]
fn assert_scales(folder: &Folder, definition: &str, kind: &str, flags: &[&str]) {
    let script = format!("{definition}\nscale('{kind}', '{kind}', 2)\nscale('{kind}', '{kind}', 1):wait 'gone'");
    let done = folder.start(&script, flags).finish().exits(0);

    done.assert_count("api.create.configmaps", 2);
    done.assert_count(&format!("{kind}.gone"), 1);
}

/// Does what `assert_scales` does, and checks that both ConfigMaps are in the state `rendered` of `definition`.
#[track_caller]
fn assert_renders_and_scales(folder: &Folder, definition: &str, kind: &str) {
    let start = format!("{definition}\nscale('{kind}', '{kind}', 2):wait('rendered', '30s')");
    assert_scales(folder, &start, kind, &[]);
}

#[test]
fn a_kind_is_picked_from_a_resource_file_and_gets_the_scripts_parameters() {
    let template =
        "apiVersion: v1\nkind: ConfigMap\ndata: {k: \"{{ if ne .want 2 }}{{ fail `not merged` }}{{ end }}\"}";
    let resources = [resource_file("other", "", "a: b"), resource_file("old", "{want: 1}", template)];
    let folder = Folder::new();
    folder.write("kinds/all.yaml", resources.join("---\n"));

    assert_scales(&folder, r#"define("old", { file = "kinds/all.yaml", parameters = { want = 2 } })"#, "old", &[]);
}

#[test]
fn a_kind_is_defined_from_a_jinja_file() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: own}\ndata: {k: {{ name }}-{{ params.x }}}";
    let folder = Folder::new();
    folder.write("kinds/new.j2", template);

    let definition = r#"
        local rendered = '.data.k == .metadata.name + "-yes" and .metadata.namespace == "own"'
        define("new", { file = "kinds/new.j2", parameters = { x = "yes" }, states = { rendered = rendered } })
    "#;
    assert_renders_and_scales(&folder, definition, "new");
}

#[test]
fn a_kind_is_defined_from_text() {
    let definition = r#"
        define("inline", {
          template = "apiVersion: v1\nkind: ConfigMap\ndata: { i: '{{ index }}' }",
          states = { rendered = '.metadata.name == "inline-00000" + .data.i' },
        })
    "#;
    assert_renders_and_scales(&Folder::new(), definition, "inline");
}

#[test]
fn a_kind_from_the_config_flag_needs_no_define() {
    let folder = Folder::new();
    folder.write("flag.yaml", config_map_resource(""));

    assert_scales(&folder, "", "thing", &["-c", "flag.yaml"]);
}

#[test]
fn several_kinds_of_one_resource_share_its_request_metrics() {
    let script = r#"
        for _, kind in ipairs { "first", "second" } do
          define(kind, { template = "apiVersion: v1\nkind: ConfigMap" })
        end
        for _, kind in ipairs { "first", "second" } do
          scale(kind, kind, 2)
          scale(kind, kind, 1):wait "gone"
        end
    "#;
    let done = run(script, &[]).exits(0);

    done.assert_count("api.create.configmaps", 4);
    done.assert_count("first.gone", 1);
    done.assert_count("second.gone", 1);
}

#[test]
fn a_kind_that_the_cluster_does_not_serve_exits_2() {
    run("define('w', { template = 'apiVersion: a.example/v1\\nkind: W' })\nscale('w', 'w', 1)", &[])
        .exits(2)
        .says("test.lua:2: the cluster does not serve W");
}

#[test]
fn a_syntax_error_in_a_template_names_both_lines() {
    run("define('w', { template = 'a: 1\\n{{ oops' })", &[]).exits(2).says("test.lua:1: template:2: syntax error");
}
