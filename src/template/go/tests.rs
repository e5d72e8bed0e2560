use serde_json::json;

use super::*;
use crate::template::Addresses;

fn render(source: &str) -> Result<Value, String> {
    let parameters = json!({"n": 3, "nine": 9, "ten": 10, "zero": 0, "half": 0.5, "map": {"a": 1}, "list": [1, 2, 3]});
    let member = Member {
        name: "web-000007",
        namespace: "ns",
        index: 7,
        seed: 1,
        parameters: &parameters,
        addresses: &Addresses::default(),
    };
    Template::new("r.yaml", 11, source).and_then(|template| template.render(&member)).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_prints(cases: &[(&str, &str)]) {
    for (action, expected) in cases {
        assert_eq!(
            render(&format!("v: {{{{ {action} | toString | Quote }}}}")),
            Ok(json!({"v": expected})),
            "{action}"
        );
    }
}

#[test]
fn numeric_parameters_are_numbers_and_zero_counts_as_set() {
    assert_prints(&[
        ("eq .n 3", "true"),
        ("eq .n \"3\"", "true"),
        ("lt .nine .ten", "true"),
        ("gt .half 0", "true"),
        ("until .n", "[0 1 2]"),
        ("printf \"%d %03d %s %.1f %v\" .n .n .n .n .half", "3 003 3 3.0 0.5"),
        ("index .list .zero", "1"),
        ("has 2 .list", "true"),
        ("or .zero 5", "0"),
        ("or 0 5", "5"),
    ]);
    assert_eq!(render("v: {{ range .n }}x{{ end }}{{ if .zero }}y{{ end }}"), Ok(json!({"v": "xxxy"})));
}

#[test]
fn sprig_functions_give_their_documented_results() {
    assert_prints(&[
        ("abbrev 5 \"hello world\"", "he..."),
        ("abbrevboth 5 10 \"1234 5678 9123\"", "...5678..."),
        (
            "list (snakecase \"FirstName\") (kebabcase \"HTTPServer\") (camelcase \"http_server\")",
            "[first_name http-server HttpServer]",
        ),
        (
            "list (swapcase \"This Is A.Test\") (untitle \"Hello World\") (initials \"First Try\")",
            "[tHIS iS a.tEST hello world FT]",
        ),
        ("wrapWith 5 \"|\" \"Hello World abcdefg\"", "Hello|World|abcde|fg"),
        ("(splitn \"$\" 2 \"foo$bar$baz\")._1", "bar$baz"),
        ("list (seq 3) (seq 2 -2) (seq 0 2 5) (untilStep 3 0 -1)", "[1 2 3 2 1 0 -1 -2 0 2 4 [3 2 1]]"),
        (
            "list (addf 0.1 0.2) (mulf 1.1 3) (divf 1 3) (round 123.555555 3) (ceil 1.1)",
            "[0.3 3.3 0.3333333333333333 123.556 2]",
        ),
        (
            "list (chunk 2 .list) (without .list 2) (initial .list) (concat .list (list 4))",
            "[[[1 2] [3]] [1 3] [1 2] [1 2 3 4]]",
        ),
        ("merge (dict \"a\" 5 \"m\" (dict \"x\" 1)) .map (dict \"m\" (dict \"y\" 2))", "map[a:5 m:map[x:1 y:2]]"),
        ("mergeOverwrite (dict \"a\" 5) .map", "map[a:1]"),
        ("list (dig \"map\" \"a\" 0 .) (dig \"map\" \"b\" \"none\" .) (pluck \"a\" .map (dict))", "[1 none [1]]"),
        (
            "list (regexFindAll \"[2468]\" \"123456789\" -1) (regexSplit \"z+\" \"pizza\" -1) (regexQuoteMeta \"1.2\")",
            "[[2 4 6 8] [pi a] 1\\.2]",
        ),
        (
            "list (kindOf .map) (typeOf .list) (kindIs \"int\" .n) (fromJson \"{\\\"a\\\": [1]}\").a",
            "[map []interface {} true [1]]",
        ),
        (
            "list (adler32sum \"Wikipedia\") (sha1sum \"abc\" | trunc 8) (sha512sum \"abc\" | trunc 8)",
            "[300286872 a9993e36 ddaf35a1]",
        ),
        ("list (len (randAlphaNum 12)) (ne (randAlpha 9) (randAlpha 9))", "[12 true]"),
    ]);
}

#[test]
fn an_error_names_its_line_in_the_file_and_shows_the_output() {
    let failing = render("a: {{ Name }}\nb: {{ AddCIDR \"255.255.250.0/24\" Index }}").unwrap_err();
    assert!(failing.starts_with("r.yaml:12: AddCIDR: 255.255.250.0/24 moved by index 7 leaves the range"), "{failing}");
    assert!(failing.contains("1 | a: web-000007"), "{failing}");
    let not_yaml = render("{{- range 3 }}\nk{{ . }}: v\n{{- end }}\n{{/* */}}\nb: {{ \"x: y\" }}\nc: 1").unwrap_err();
    assert!(
        not_yaml.starts_with("r.yaml:15: the output is not valid YAML") && not_yaml.contains("| b: x: y"),
        "{not_yaml}"
    );
    let unknown = render("a: 1\n{{ if false }}{{ env \"HOME\" }}{{ end }}").unwrap_err();
    assert!(unknown.starts_with("r.yaml:12: unknown function \"env\""), "{unknown}");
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
        let error = render(source).unwrap_err();
        assert!(error.contains("limit"), "{source}: {error}");
    }
}

#[test]
fn blocks_must_match_and_comments_trim_only_where_they_say() {
    let cases = [
        ("a: 1\n{{ if 1 }}{{ else if 2 }}", "r.yaml:12: this if has no end"),
        ("a: 1\n{{ end }}\nb: 2", "r.yaml:12: this end belongs to nothing"),
        ("{{ if 1 }}{{ else }}{{ else }}{{ end }}", "r.yaml:11: this else belongs to nothing"),
        ("{{/*\n*/}}{{ break }}", "r.yaml:12: break is outside any range"),
        ("a: {{ \"}}", "r.yaml:11: this action is not closed"),
    ];
    for (source, fault) in cases {
        assert!(render(source).unwrap_err().starts_with(fault), "{source}: {:?}", render(source));
    }
    let source = "v: \"a {{- /* it's }} */}} b {{/* c */ -}} c{{ with .no }}x{{ else with .n }}{{ . }}{{ else }}y{{ end }}{{ `}}` }}\"";
    assert_eq!(render(source), Ok(json!({"v": "a b c3}}"})));
}

proptest::proptest! {
    #![proptest_config(proptest::prelude::ProptestConfig {
        cases: 4000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_text_gives_an_object_or_an_error_with_its_place(
        source in r#"(é: |\n|\{\{-? ?((if|range|with|else|end|define|template|block|printf|slice|wrap|abbrevboth|substr|seq|\$x|\$|:=|=|,|\.|\.n|\.list|-1|7|0x|'é'|"%\[|"é é"|\(|\)|\||/\*|\*/) ?){0,5}-?\}\}){0,4}"#
    ) {
        proptest::prop_assert!(render(&source).err().is_none_or(|error| error.starts_with("r.yaml:")));
    }
}
