//! Seeded property tests of the markers, and of the guards against plain minijinja.

use minijinja::{Environment, UndefinedBehavior, context};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use super::{convert::to_json, tests::render};
use crate::template::generate::{awkward_text, json, seeded};

const LEAVES: [&str; 7] = ["0", "2", "index", "'a'", "[1, index]", "none", "range(3)"];
/// `A` and `B` stand for operands.
const FORMS: [&str; 22] = [
    "A + B",
    "A * B",
    "A * B * 2",
    "A - B",
    "A == B",
    "0 < A < B",
    "A in B",
    "A and B",
    "A or B",
    "A if B else 1",
    "[A, B]",
    "{'k': A, 'l': B}",
    "A[1:]",
    "A[B]",
    "A | default(B)",
    "A | list",
    "A | length",
    "A | join('-')",
    "A | select('ne', B)",
    "A | map('default', B)",
    "A is eq(B)",
    "[A] | chain([B])",
];

fn expression() -> impl Strategy<Value = String> {
    select(LEAVES.as_slice()).prop_map(str::to_owned).prop_recursive(3, 8, 2, |inner| {
        let fill = |(form, a, b): (&str, String, String)| format!("({})", form.replace('A', &a).replace('B', &b));
        (select(FORMS.as_slice()), inner.clone(), inner).prop_map(fill)
    })
}

/// What minijinja makes of an expression without any guard.
fn unguarded(expression: &str) -> Option<Value> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);

    let value = environment.compile_expression(expression).ok()?.eval(context! { index => 7 }).ok()?;
    to_json(&value).ok()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_printed_value_arrives_unchanged(value in json()) {
        let source = "block: {{ params.v }}\nflow: [{{ params.v }}, {k: {{ params.v }} }]";
        let expected = json!({"block": value, "flow": [value, {"k": value}]});
        prop_assert_eq!(render(source, &json!({"v": value})), Ok(expected));
    }

    #[test]
    fn printed_texts_join_with_what_is_around_them(first in awkward_text(), second in awkward_text()) {
        let source = "plain: x{{ params.a }}1{{ params.b }}\nquoted: '{{ params.a }} {{ params.b }}'";
        let expected = json!({"plain": format!("x{first}1{second}"), "quoted": format!("{first} {second}")});
        prop_assert_eq!(render(source, &json!({"a": first, "b": second})), Ok(expected));
    }

    #[test]
    fn the_guards_change_no_result(expression in expression()) {
        let guarded = render(&["{{ [", &expression, "] }}"].concat(), &json!({})).ok();
        prop_assert_eq!(guarded, unguarded(&format!("[{expression}]")));
    }
}
