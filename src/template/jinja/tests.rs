//! What minijinja templates print, their errors, and their limits.

use serde_json::{Value, json};

use super::Template;
use crate::template::{Addresses, Member};

pub(super) fn render(source: &str, parameters: &Value) -> Result<Value, String> {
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

/// `body` runs with two scratch fields that are tiny in memory, and have 2^99 parts each.
fn with_doubled_values(body: &str) -> String {
    let grow = "{% for leaf in [a, b] %}{% set n.leaf = leaf %}{% for _ in range(99) %}\
                {% set next = scratch() %}{% set n.leaf.l = next %}{% set n.leaf.r = next %}{% set n.leaf = next %}\
                {% endfor %}{% endfor %}";
    ["{% set n = scratch() %}{% set a = scratch() %}{% set b = scratch() %}{% set list = [a] %}", grow, body].concat()
}

#[test]
fn no_operation_walks_a_value_that_is_too_large() {
    let expressions = [
        "a == b",
        "a < b",
        "b == a == b",
        "b in list",
        "a in 'text'",
        "a ~ ''",
        "'' ~ a",
        "a | string",
        "a | tojson",
        "a | pprint",
        "a | upper",
        "a | allocate_ip",
        "'%s' | format(a)",
        "'%s' | format(*list)",
        "list | join",
        "list | map('string')",
        "list | select('eq', b)",
        "list | selectattr(a, 'defined')",
        "a is eq b",
        "{a: 1, b: 2}",
        "debug(a)",
        "debug()",
        "toJson(a)",
        "a | over(b)",
    ];
    for expression in expressions {
        let error = error_of(&with_doubled_values(&["{% set x = ", expression, " %}"].concat()));
        assert!(error.contains("limit"), "{expression}: {error}");
    }
}

#[test]
fn a_value_cannot_grow_without_bound() {
    let steps =
        ["[n.v, n.v]", "[n.v]", "(n.v,)", "{'k': n.v}", "dict(k=n.v)", "scratch(k=n.v)", "n.v + n.v", "n.v * 2"];
    let filters = ["n.v | chain(n.v)", "n.v | batch(1)", "n.v | zip(n.v)", "[n.v] | map('chain', n.v) | first"];

    for step in steps.into_iter().chain(filters) {
        let source = ["{% set n = scratch(v=[1]) %}{% for _ in range(9999) %}{% set n.v = ", step, " %}{% endfor %}"];
        let error = error_of(&source.concat());
        assert!(error.contains("limit"), "{step}: {error}");
    }
}

#[test]
fn one_huge_operation_is_refused() {
    let expressions = [
        "[[1]] | tojson(indent=9999999999)",
        "[[[1]]] | map('tojson', 9999999999)",
        "[1] * 99999999 == [1] * 99999999",
        "([1] * 99999999) ~ ''",
        "'x' | indent(9999999999)",
        "'%9999999999d' | format(1)",
        "('a' * 999999) | trim('b' * 999999)",
        "([[1]] * 99999) | sum(start=[])",
        "range(99999) | sort(attribute='a,' * 99999)",
    ];
    for expression in expressions {
        let error = error_of(&["{% set x = ", expression, " %}"].concat());
        assert!(error.contains("limit"), "{expression}: {error}");
    }
}

#[test]
fn a_scratch_that_holds_itself_is_refused_when_it_is_walked() {
    let error = error_of("{% set n = scratch(v=1) %}{% set n.v = n %}{% set x = n | string %}");
    assert!(error.contains("holds itself"), "{error}");
}

#[test]
fn a_long_chain_of_scratches_is_freed() {
    let source = "{% set top = scratch() %}{% set n = scratch(last=top) %}{% for _ in range(30000) %}\
                  {% set n.last.next = scratch() %}{% set n.last = n.last.next %}{% endfor %}a: 1";
    assert_eq!(render(source, &json!({})), Ok(json!({"a": 1})));
}

#[test]
fn a_loop_cannot_be_kept_in_a_value() {
    for expression in ["[loop]", "dict(l=loop)", "loop.changed(loop)"] {
        let error = error_of(&["{% for _ in [1] %}{% set x = ", expression, " %}{% endfor %}"].concat());
        assert!(error.contains("`loop` itself"), "{expression}: {error}");
    }
}

#[test]
fn a_cycle_without_values_is_refused() {
    let error = error_of("{% for _ in [1] %}{{ loop.cycle() }}{% endfor %}");
    assert!(error.contains("at least one value"), "{error}");
}

#[test]
fn a_long_chain_in_the_text_is_refused() {
    let links = ["+1", ".a", "[0]", "|abs", "()", " if 1", " or 1", " is odd"];
    let after = links.map(|link| ["{{ 1", &link.repeat(9999), " }}"].concat());
    let before = ["-", "not ", "1 if 1 else "].map(|link| ["{{ ", &link.repeat(9999), "1 }}"].concat());
    let others = [
        ["{% if 1 %}", &"{% elif 1 %}".repeat(9999), "{% endif %}"].concat(),
        ["{% set ", &"(".repeat(9999), "a = 1 %}"].concat(),
        ["{{ ", &"(".repeat(50), "1", &["+1".repeat(900), ",)".into()].concat().repeat(50), " }}"].concat(),
    ];

    for source in after.iter().chain(&before).chain(&others) {
        let error = error_of(source);
        assert!(error.starts_with("t.j2:1: a chain of operators"), "{}: {error}", &source[..40]);
    }
}

#[test]
fn a_long_list_is_no_chain() {
    let source = ["a: {{ [", &"params.n + 1, ".repeat(3000), "] | sum }}"].concat();
    assert_eq!(render(&source, &json!({"n": 1})), Ok(json!({"a": 6000})));
}

#[test]
fn guarded_instructions_keep_their_meaning() {
    let cases = [
        ("{{ 2 * 3 ** 2 * index / 7 * 2 }}", json!(36)),
        ("{{ ('a' * 2) ~ ([1] * 2 + [3])[1:] }}", json!("aa[1, 3]")),
        ("{{ [1 < index < 9, 1 < index < 2, 7 not in [index], 0 or index and 5] }}", json!([true, false, false, 5])),
        ("{{ {'a': index, 'a': 2, 3: index} }}", json!({"a": 2, "3": 7})),
        ("{{ '%s-%s' | format(*[1, index]) }}", json!("1-7")),
        ("{{ [{'a': 1}, {'a': 2}] | selectattr('a', 'gt', 1) | map(attribute='a') | map('string') }}", json!(["2"])),
        ("{{ {'a': 1} | chain({'b': 2}) | items | reverse }}", json!([["b", 2], ["a", 1]])),
        ("{% for x in range(5) if x is odd %}{{ loop.cycle(8, 9) }}{{ x }}{% else %}0{% endfor %}", json!(8193)),
        ("{% for x in [1, 1, 2] %}{{ x if loop.changed(x) else 0 }}{% endfor %}", json!(102)),
        ("{% for x in [1, [2, [3]]] recursive %}{{ x if x is number else loop(x) }}{% endfor %}", json!(123)),
        ("{% macro m(a=1 + index) %}{{ a }}{{ caller() }}{% endmacro %}{% call m() %}1{% endcall %}", json!(81)),
        ("{% block b %}{{ index + 1 }}{% endblock %}{{ self.b() }}", json!(88)),
        (
            "{% set n = scratch(l=[]) %}{% for x in range(3) %}{% set n.l = n.l + [x] %}{% endfor %}{{ n }}",
            json!({"l": [0, 1, 2]}),
        ),
    ];
    for (source, expected) in cases {
        assert_eq!(render(&format!("v: {source}"), &json!({})), Ok(json!({"v": expected})), "{source}");
    }
}

#[test]
fn an_unknown_filter_or_test_is_named() {
    for source in ["{{ 1 | nosuch }}", "{{ 1 is nosuch }}", "{{ [] | map('nosuch') }}", "{{ [] | select('nosuch') }}"] {
        let error = error_of(source);
        assert!(error.contains("nosuch is unknown"), "{source}: {error}");
    }
}
