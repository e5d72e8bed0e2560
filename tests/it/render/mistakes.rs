//! A wrong file or flag makes `render` exit 2 with the cause.

use crate::support::{Finished, Folder, config_map_resource};

/// Renders three objects from `file`, which must fail without printing any of them.
#[track_caller]
fn refused_file(file: &str) -> Finished {
    let folder = Folder::new();
    folder.write("r.yaml", file);

    let done = folder.kwok_sim(&["render", "thing", "-c", "r.yaml", "--replicas", "3"]).exits(2);
    assert_eq!(done.stdout, "", "a render that fails must print no object");
    done
}

/// `fields` are the ConfigMap template's own lines, which start on line 9 of the file.
#[track_caller]
fn refused_template(fields: &str) -> Finished {
    refused_file(&config_map_resource(fields))
}

#[test]
fn output_that_is_not_yaml_is_shown_with_its_index_and_line() {
    refused_template("data:\n  k: x{{ if eq Index 2 }}: y{{ end }}\n  l: z")
        .says("thing at index 2: r.yaml:10: ")
        .says("| data:")
        .says(">   4 |   k: x: y")
        .says("|   l: z");
}

#[test]
fn a_function_that_fails_is_shown_with_its_index_and_line() {
    refused_template("data:\n  k: {{ index (list 1 2) Index }}")
        .says("thing at index 2: r.yaml:10: index: 2 is out of range")
        .says("| data:");
}

#[test]
fn a_label_that_is_a_number_is_refused() {
    refused_template("metadata:\n  labels: {a: x, b: 1}").says("label \"b\" must be a string, not a number");
}

#[test]
fn a_label_that_is_a_boolean_is_refused() {
    refused_template("metadata:\n  labels: {a: x, on: yes}").says("must be a string, not a boolean");
}

#[test]
fn an_address_past_the_last_one_is_refused() {
    refused_template("data:\n  a: {{ AddIP \"255.255.255.254\" Index }}")
        .says("255.255.255.254 moved by index 2 leaves the range");
}

#[test]
fn output_with_a_second_document_is_refused() {
    refused_template("---\nkind: Secret").says("r.yaml:10: the output has a second YAML document");
}

#[test]
fn a_template_cannot_read_the_environment() {
    refused_template("a: {{ env \"HOME\" }}").says("r.yaml:9: unknown function \"env\"");
}

#[test]
fn a_template_cannot_look_up_a_host() {
    refused_template("a: {{ getHostByName \"x\" }}").says("unknown function \"getHostByName\"");
}

#[test]
fn a_resource_without_a_template_is_refused() {
    refused_file("kind: KwokctlResource\nmetadata: {name: thing}")
        .says("r.yaml:1: this KwokctlResource needs a template");
}

#[test]
fn a_file_that_is_not_yaml_is_refused_with_its_line() {
    refused_file("a: 1\nb: c: d").says("r.yaml:2: ");
}

#[test]
fn a_file_that_is_too_large_is_refused() {
    refused_file(&format!("# {}", "x".repeat(16 << 20))).says("limit of 16 MiB");
}

#[test]
fn output_that_is_too_large_is_refused() {
    refused_template("a: {{ range 4000 }}{{ repeat 1000 \"x\" }}{{ end }}").says("limit of 3 MiB");
}

#[test]
fn output_that_nests_too_deep_is_refused() {
    refused_template("a: {{ repeat 200 \"[\" }}{{ repeat 200 \"]\" }}").says("limit of 128");
}

/// Forty lines of YAML, each of which holds the line before it three times.
fn exponential_aliases() -> String {
    let lines: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    format!("a0: &a0 x\n{lines}")
}

#[test]
fn aliases_that_expand_too_far_are_refused_in_a_file() {
    refused_file(&exponential_aliases()).says("aliases expand");
}

#[test]
fn aliases_that_expand_too_far_are_refused_in_the_output() {
    refused_template(&exponential_aliases()).says("aliases expand");
}

#[track_caller]
fn refused_arguments(arguments: &[&str]) -> Finished {
    Folder::new().kwok_sim(&[&["render"], arguments].concat()).exits(2)
}

#[test]
fn a_param_whose_string_lacks_quotes_says_so() {
    for param in [".containers[0].image=nginx", ".containers[0].image=registry.example/nginx:1.27"] {
        refused_arguments(&["pod", "--param", param]).says("a string needs double quotes");
    }
}

#[test]
fn negative_replicas_are_refused() {
    refused_arguments(&["pod", "--replicas", "-1"]).says("--replicas");
}

#[test]
fn more_than_a_million_replicas_are_refused() {
    refused_arguments(&["pod", "--replicas", "1000001"]).says("limit of 1,000,000");
}

#[test]
fn a_mistyped_kind_gets_a_suggestion() {
    refused_arguments(&["deploymnet"]).says("did you mean \"deployment\"");
}
