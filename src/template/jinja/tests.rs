//! What minijinja templates print, their errors, and their limits.

use serde_json::{Value, json};

use super::Template;
use crate::template::{Addresses, Member};

fn render(source: &str, parameters: &Value) -> Result<Value, String> {
    let addresses = Addresses::default();
    let member = Member { name: "web-000007", namespace: "ns", index: 7, seed: 1, parameters, addresses: &addresses };

    let template = Template::new("t.j2", source).map_err(|error| error.to_string())?;
    let rendering = template.render(&member).map_err(|error| error.to_string())?;
    Ok(rendering.value)
}

#[track_caller]
fn error_of(source: &str) -> String {
    render(source, &json!({})).expect_err(source)
}

#[test]
fn a_printed_string_stays_the_same_in_every_yaml_position() {
    let source = "{% macro m(x) %}{{ x }}{% endmacro %}\nplain: {{ params.v }}\nquoted: \"<{{ params.v }}>\"\n\
                  block: |\n  {{ params.v }}\nmacro: {{ m(params.v) }}\n{{ params.v }}: key\n";

    for text in ["yes", "0644", "", "a: b\n- c #\"'\\", "\u{E000}0\u{E001}", "{{ x }}"] {
        let expected = json!({
            "plain": text, "quoted": format!("<{text}>"), "block": format!("{text}\n"), "macro": text, text: "key",
        });
        assert_eq!(render(source, &json!({"v": text})), Ok(expected), "{text:?}");
    }
}

#[test]
fn a_printed_value_keeps_its_type() {
    for value in [json!(true), json!(null), json!(1.5), json!(u64::MAX), json!([1, "2"]), json!({"on": "off"})] {
        assert_eq!(render("v: {{ params.v }}", &json!({"v": value})), Ok(json!({"v": value})), "{value}");
    }
}

#[test]
fn the_functions_of_go_templates_can_be_called() {
    let source = "a: {{ AddCIDR(params.base, index) }}\nb: {{ Quote(index) }}\nc: {{ YAML(params, 1) }}\n\
                  d: {{ trunc(3, Name()) }}\ne: {{ randAlpha(8) != randAlpha(8) }}";
    let expected = json!({"a": "10.0.7.1/24", "b": "7", "c": {"base": "10.0.0.1/24"}, "d": "web", "e": true});
    assert_eq!(render(source, &json!({"base": "10.0.0.1/24"})), Ok(expected));
}

#[test]
fn an_undefined_value_is_reported_with_its_line() {
    let error = error_of("a: 1\nb: {{ params.missing }}");
    assert!(error.starts_with("t.j2:2: undefined"), "{error}");
}

#[test]
fn a_syntax_error_is_reported_with_its_line() {
    let error = error_of("a: 1\n{% if %}");
    assert!(error.starts_with("t.j2:2: syntax"), "{error}");
}

#[test]
fn invalid_yaml_is_shown_with_its_markers_filled_in() {
    let error = error_of("a: {{ name }}\n b: c: d");
    assert!(error.contains("1 | a: web-000007"), "{error}");
}

#[test]
fn a_second_document_is_refused() {
    let error = error_of("a: 1\n---\nb: 2");
    assert!(error.contains("second YAML document"), "{error}");
}

#[test]
fn endless_or_huge_work_is_stopped() {
    let cases = [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "a: {% for a in range(99999) %}{{ 'x' * 1000 }}{% endfor %}",
        "{% set n = scratch(v='x') %}{% for a in range(99) %}{% set n.v = n.v ~ n.v %}{% endfor %}",
        "{% set n = scratch(v=1) %}{% for a in range(99) %}{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    ];
    for source in cases {
        let error = error_of(source);
        assert!(error.contains("limit"), "{source}: {error}");
    }
}
