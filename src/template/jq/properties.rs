//! Seeded property tests of the rewritten code, against plain models of what jq does.

use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use super::Jq;
use crate::template::generate::{json, seeded};

/// The one result of `code`, or `None` for an error.
fn evaluate(code: &str, input: &Value) -> Option<Value> {
    let mut results = Jq::compile(&format!("[{code}]")).unwrap().transform(input).ok()?;
    Some(results[0].take())
}

fn path() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(prop_oneof!["[ab]".prop_map(Value::from), (0..3).prop_map(Value::from)], 1..4)
}

fn as_code(path: &[Value]) -> String {
    path.iter().fold(".".to_owned(), |code, key| format!("{code}[{key}]"))
}

/// The place at `path`. Null becomes a map or a list, and a list is filled up with nulls.
fn place<'a>(value: &'a mut Value, path: &[Value]) -> Option<&'a mut Value> {
    let Some((key, rest)) = path.split_first() else { return Some(value) };
    if value.is_null() {
        *value = if key.is_string() { json!({}) } else { json!([]) };
    }

    let inner = match value {
        Value::Object(map) => map.entry(key.as_str()?).or_insert(Value::Null),
        Value::Array(items) => {
            let index = key.as_u64()? as usize;
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        _ => return None,
    };
    place(inner, rest)
}

/// Calculates with `*` and `%` before `+` and `-`, and otherwise from left to right.
fn calculate(first: i64, rest: &[(char, i64)]) -> i64 {
    let mut sum = 0;
    let mut product = first;
    for &(operator, number) in rest {
        match operator {
            '*' => product *= number,
            '%' => product %= number,
            _ => {
                sum += product;
                product = if operator == '-' { -number } else { number };
            }
        }
    }
    sum + product
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn an_assignment_changes_its_place_and_nothing_else(input in json(), path in path()) {
        let mut expected = input.clone();
        let is_possible = place(&mut expected, &path).map(|place| *place = json!([place.take()])).is_some();

        let code = format!("{0} = [{0}] | {0} |= .", as_code(&path));
        prop_assert_eq!(evaluate(&code, &input), is_possible.then_some(expected));
    }

    #[test]
    fn deleted_items_do_not_shift_each_other(indices in prop::collection::vec(-6..6i64, 1..5)) {
        let kept: Vec<i64> = (0..5).filter(|item| !indices.contains(item) && !indices.contains(&(item - 5))).collect();
        let code = format!("del(.{})", json!(indices));
        prop_assert_eq!(evaluate(&code, &json!([0, 1, 2, 3, 4])), Some(json!(kept)));
    }

    #[test]
    fn a_value_is_rebuilt_from_its_paths(input in json()) {
        let code = ". as $all | reduce path(..) as $p (null; setpath($p; $all | getpath($p))) | tojson | fromjson";
        prop_assert_eq!(evaluate(code, &input), Some(input));
    }

    #[test]
    fn arithmetic_groups_as_in_jq(
        first in 1..20i64,
        rest in prop::collection::vec((select(&['+', '-', '*', '%'][..]), 1..20i64), 1..6),
    ) {
        let code = rest.iter().fold(first.to_string(), |code, (operator, number)| format!("{code} {operator} {number}"));
        prop_assert_eq!(evaluate(&code, &Value::Null), Some(calculate(first, &rest).into()), "{}", code);
    }
}
