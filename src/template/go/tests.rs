//! What Go templates print, their errors, and their limits.

use serde_json::{Value, json};

use super::Template;
use crate::template::{Addresses, Member};

/// Renders a template that starts on line 11 of `r.yaml`.
pub(super) fn render(source: &str) -> Result<Value, String> {
    let parameters = json!({"n": 3, "nine": 9, "ten": 10, "zero": 0, "half": 0.5, "map": {"a": 1}, "list": [1, 2, 3]});
    let member = Member {
        name: "web-000007",
        namespace: "ns",
        index: 7,
        seed: 1,
        parameters: &parameters,
        addresses: &Addresses::default(),
    };

    let template = Template::new("r.yaml", 11, source).map_err(|error| error.to_string())?;
    template.render(&member).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_prints(action: &str, expected: &str) {
    let source = ["v: {{ ", action, " | toString | Quote }}"].concat();
    assert_eq!(render(&source), Ok(json!({"v": expected})), "{action}");
}

#[test]
fn numeric_parameters_compare_as_numbers() {
    assert_prints("eq .n 3", "true");
    assert_prints("lt .nine .ten", "true");
    assert_prints("gt .half 0", "true");
    assert_prints("has 2 .list", "true");
}

#[test]
fn a_numeric_parameter_equals_its_text() {
    assert_prints(r#"eq .n "3""#, "true");
}

#[test]
fn numeric_parameters_work_as_counts_and_indices() {
    assert_prints("until .n", "[0 1 2]");
    assert_prints("index .list .zero", "1");
    assert_eq!(render("v: {{ range .n }}x{{ end }}"), Ok(json!({"v": "xxx"})));
}

#[test]
fn numeric_parameters_suit_any_verb_of_printf() {
    assert_prints(r#"printf "%d %03d %s %.1f %v" .n .n .n .n .half"#, "3 003 3 3.0 0.5");
}

#[test]
fn zero_counts_as_set_only_in_a_parameter() {
    assert_prints("or .zero 5", "0");
    assert_prints("or 0 5", "5");
    assert_eq!(render("v: {{ if .zero }}set{{ end }}"), Ok(json!({"v": "set"})));
}

#[test]
fn text_is_abbreviated_as_in_sprig() {
    assert_prints(r#"abbrev 5 "hello world""#, "he...");
    assert_prints(r#"abbrevboth 5 10 "1234 5678 9123""#, "...5678...");
    assert_prints(r#"initials "First Try""#, "FT");
}

#[test]
fn case_is_changed_as_in_sprig() {
    assert_prints(r#"snakecase "FirstName""#, "first_name");
    assert_prints(r#"kebabcase "HTTPServer""#, "http-server");
    assert_prints(r#"camelcase "http_server""#, "HttpServer");
    assert_prints(r#"swapcase "This Is A.Test""#, "tHIS iS a.tEST");
    assert_prints(r#"untitle "Hello World""#, "hello world");
}

#[test]
fn wrap_with_breaks_a_long_word() {
    assert_prints(r#"wrapWith 5 "|" "Hello World abcdefg""#, "Hello|World|abcde|fg");
}

#[test]
fn splitn_leaves_the_rest_in_its_last_part() {
    assert_prints(r#"(splitn "$" 2 "foo$bar$baz")._1"#, "bar$baz");
}

#[test]
fn splitn_keeps_its_limit_with_an_empty_separator() {
    assert_prints(r#"splitn "" 2 "éab""#, "map[_0:é _1:ab]");
}

#[test]
fn sequences_count_up_and_down() {
    assert_prints("seq 3", "1 2 3");
    assert_prints("seq 2 -2", "2 1 0 -1 -2");
    assert_prints("seq 0 2 5", "0 2 4");
    assert_prints("untilStep 3 0 -1", "[3 2 1]");
}

#[test]
fn float_arithmetic_gives_decimal_results() {
    assert_prints("addf 0.1 0.2", "0.3");
    assert_prints("mulf 1.1 3", "3.3");
    assert_prints("divf 1 3", "0.3333333333333333");
    assert_prints("round 123.555555 3", "123.556");
    assert_prints("ceil 1.1", "2");
}

#[test]
fn list_functions_give_sprigs_results() {
    assert_prints("chunk 2 .list", "[[1 2] [3]]");
    assert_prints("without .list 2", "[1 3]");
    assert_prints("initial .list", "[1 2]");
    assert_prints("concat .list (list 4)", "[1 2 3 4]");
}

#[test]
fn merge_keeps_the_first_value_and_merge_overwrite_the_last() {
    assert_prints(r#"merge (dict "a" 5 "m" (dict "x" 1)) .map (dict "m" (dict "y" 2))"#, "map[a:5 m:map[x:1 y:2]]");
    assert_prints(r#"mergeOverwrite (dict "a" 5) .map"#, "map[a:1]");
}

#[test]
fn dig_and_pluck_allow_missing_keys() {
    assert_prints(r#"dig "map" "a" 0 ."#, "1");
    assert_prints(r#"dig "map" "b" "none" ."#, "none");
    assert_prints(r#"pluck "a" .map (dict)"#, "[1]");
}

#[test]
fn regular_expressions_give_sprigs_results() {
    assert_prints(r#"regexFindAll "[2468]" "123456789" -1"#, "[2 4 6 8]");
    assert_prints(r#"regexSplit "z+" "pizza" -1"#, "[pi a]");
    assert_prints(r#"regexQuoteMeta "1.2""#, r"1\.2");
}

#[test]
fn types_have_their_go_names() {
    assert_prints("kindOf .map", "map");
    assert_prints("typeOf .list", "[]interface {}");
    assert_prints(r#"kindIs "int" .n"#, "true");
}

#[test]
fn from_json_gives_a_value_with_fields() {
    assert_prints(r#"(fromJson "{\"a\": [1]}").a"#, "[1]");
}

#[test]
fn checksums_have_their_known_values() {
    assert_prints(r#"adler32sum "Wikipedia""#, "300286872");
    assert_prints(r#"sha1sum "abc" | trunc 8"#, "a9993e36");
    assert_prints(r#"sha512sum "abc" | trunc 8"#, "ddaf35a1");
}

#[test]
fn random_text_has_its_length_and_differs_by_call() {
    assert_prints("len (randAlphaNum 12)", "12");
    assert_prints("ne (randAlpha 9) (randAlpha 9)", "true");
}

#[test]
fn a_functions_error_names_its_line_in_the_file_and_shows_the_output() {
    let error = render("a: {{ Name }}\nb: {{ AddCIDR \"255.255.250.0/24\" Index }}").unwrap_err();
    assert!(error.starts_with("r.yaml:12: AddCIDR: 255.255.250.0/24 moved by index 7 leaves the range"), "{error}");
    assert!(error.contains("1 | a: web-000007"), "{error}");
}

#[test]
fn invalid_yaml_names_the_line_in_the_file_that_wrote_it() {
    let error = render("{{- range 3 }}\nk{{ . }}: v\n{{- end }}\n{{/* */}}\nb: {{ \"x: y\" }}\nc: 1").unwrap_err();
    assert!(error.starts_with("r.yaml:15: the output is not valid YAML"), "{error}");
    assert!(error.contains("| b: x: y"), "{error}");
}

#[test]
fn an_unknown_function_is_refused_even_if_it_never_runs() {
    let error = render("a: 1\n{{ if false }}{{ env \"HOME\" }}{{ end }}").unwrap_err();
    assert!(error.starts_with("r.yaml:12: unknown function \"env\""), "{error}");
}

#[test]
fn endless_or_huge_work_is_stopped() {
    let cases = [
        "{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}",
        "{{ range 99999 }}{{ repeat 1000 \"x\" }}{{ end }}",
        "{{ repeat 99999999999 \"x\" }}",
        "{{ until 99999999999 }}",
        "{{ indent 99999999999 \"x\" }}",
        "{{ YAML . 99999999999 }}",
        "{{ printf (repeat 9999 \"%[1]65000d\") 1 }}",
        "{{ $s := repeat 99999 \"x\" }}{{ replace \"x\" $s $s }}",
        "{{ $s := \"x\" }}{{ range 99 }}{{ $s = cat $s $s }}{{ end }}",
        "{{ $l := list }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}",
        "{{ $d := dict }}{{ $_ := set $d \"me\" $d }}{{ $d }}",
        "{{ $d := dict }}{{ $top := $d }}{{ range 9999999 }}{{ $n := dict }}{{ $_ := set $d \"k\" $n }}{{ $d = $n }}{{ end }}",
        "{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}",
    ];
    for source in cases {
        let error = render(source).expect_err(source);
        assert!(error.contains("limit"), "{source}: {error}");
    }
}

#[test]
fn blocks_and_actions_must_be_closed_and_in_place() {
    let cases = [
        ("a: 1\n{{ if 1 }}{{ else if 2 }}", "r.yaml:12: this if has no end"),
        ("a: 1\n{{ end }}\nb: 2", "r.yaml:12: this end belongs to nothing"),
        ("{{ if 1 }}{{ else }}{{ else }}{{ end }}", "r.yaml:11: this else belongs to nothing"),
        ("{{/*\n*/}}{{ break }}", "r.yaml:12: break is outside any range"),
        ("a: {{ \"}}", "r.yaml:11: this action is not closed"),
    ];
    for (source, fault) in cases {
        let error = render(source).expect_err(source);
        assert!(error.starts_with(fault), "{source}: {error}");
    }
}

#[test]
fn an_else_may_have_a_with_of_its_own() {
    let source = "v: {{ with .no }}x{{ else with .n }}{{ . }}{{ else }}y{{ end }}";
    assert_eq!(render(source), Ok(json!({"v": 3})));
}

#[test]
fn braces_in_a_string_do_not_close_the_action() {
    assert_eq!(render("v: a{{ `}}` }}"), Ok(json!({"v": "a}}"})));
}

#[test]
fn a_comment_trims_only_on_the_side_that_has_a_dash() {
    let source = "v: \"a {{- /* it's }} */}} b {{/* c */ -}} c\"";
    assert_eq!(render(source), Ok(json!({"v": "a b c"})));
}

#[test]
fn one_huge_operation_is_refused() {
    let cases = [
        r#"{{ regexMatch "(a{99}){99}b" (repeat 99999 "a") }}"#,
        r#"{{ regexMatch (repeat 5000 "(a)") "a" }}"#,
        r#"{{ $v := repeat 999999 "\n" }}{{ range 100 }}{{ $v = list $v }}{{ end }}{{ $_ := YAML $v }}"#,
    ];
    for source in cases {
        let error = render(source).expect_err(source);
        assert!(error.contains("limit"), "{source}: {error}");
    }
}
