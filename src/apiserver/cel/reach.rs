//! The fields of `self` and `oldSelf` that a rule can see.
//!
//! A rule on a whole spec often compares one field, and making CEL's values of all the others would cost far more
//! than running it.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{Expr, operators},
};

use super::rewrite::{children_mut, literal_text};
use crate::apiserver::json::{Lenient, Map, Value};

/// The keys that lead from `self` or `oldSelf` to something that a rule uses whole.
pub(in crate::apiserver) type Reach = Vec<String>;

/// Adds what a rewritten expression uses. It changes nothing, and borrows mutably only to share `children_mut`.
pub(super) fn collect(expression: &mut IdedExpr, reaches: &mut Vec<Reach>) {
    match reach_of(expression) {
        Some(reach) => reaches.push(reach),
        None => children_mut(&mut expression.expr).into_iter().for_each(|child| collect(child, reaches)),
    }
}

fn reach_of(expression: &IdedExpr) -> Option<Reach> {
    match &expression.expr {
        Expr::Ident(name) if name == "self" || name == "oldSelf" => Some(Reach::new()),
        Expr::Call(call) if [operators::INDEX, operators::OPT_INDEX].contains(&call.func_name.as_str()) => {
            let [container, key] = call.args.as_slice() else { return None };
            let key = literal_text(key)?;

            let mut reach = reach_of(container)?;
            reach.push(key.to_owned());
            Some(reach)
        }
        _ => None,
    }
}

/// A copy of `value` without the fields that none of the `reaches` leads to or through.
pub(in crate::apiserver) fn within_reach(value: &Value, reaches: &[&[String]]) -> Value {
    if !value.is_object() || reaches.iter().any(|reach| reach.is_empty()) {
        return value.clone();
    }

    let mut kept = Map::new();
    for (key, entry) in value.entries() {
        let through_key = reaches.iter().filter(|reach| reach[0] == *key);
        let below: Vec<&[String]> = through_key.map(|reach| &reach[1..]).collect();
        if !below.is_empty() {
            kept.insert(key.clone(), within_reach(entry, &below));
        }
    }
    kept.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{cel::compile, json::json};

    #[test]
    fn a_rule_sees_all_that_it_uses_and_little_else() {
        let object = json!({"a": {"b": 1, "c": 2}, "d-e": [{"f": 1}], "key": "a"});
        let cases = [
            ("self.a.b == oldSelf.a.b", json!({"a": {"b": 1}})),
            ("has(self.a.missing) || self.?key.orValue('') == ''", json!({"a": {}, "key": "a"})),
            ("self.d__dash__e.all(item, item.f < self.a['c'])", json!({"a": {"c": 2}, "d-e": [{"f": 1}]})),
            ("self.d__dash__e.map(item, self.key).size() < size(self.a)", object.clone()),
            ("self[self.key].b == 1", object.clone()),
            ("oldSelf.hasValue()", object.clone()),
        ];
        for (rule, expected) in cases {
            let program = compile(rule).unwrap();
            assert_eq!(within_reach(&object, &Vec::from_iter(program.reaches())), expected, "{rule}");
        }
    }
}
