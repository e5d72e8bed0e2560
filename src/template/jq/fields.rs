//! The fields of an object that expressions can see.
//!
//! Every version of every object is judged, and most of a version is of no interest to any expression. Reading only
//! these fields takes a fraction of the time that the whole tree would.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Pattern},
    },
    path::{Part, Path},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::terms::Term;

pub(crate) enum Fields {
    All,
    Only(BTreeMap<String, Fields>),
}

/// By default there are none.
impl Default for Fields {
    fn default() -> Self {
        Self::Only(BTreeMap::new())
    }
}

impl Fields {
    /// Adds all that lies under the path.
    pub fn add(&mut self, path: &[impl AsRef<str>]) {
        let Self::Only(fields) = self else { return };
        match path {
            [] => *self = Self::All,
            [name, rest @ ..] => {
                let field = fields.entry(name.as_ref().to_owned()).or_default();
                field.add(rest);
            }
        }
    }

    pub fn add_all_of(&mut self, other: &Self) {
        match (self, other) {
            (Self::Only(fields), Self::Only(others)) => {
                for (name, below) in others {
                    fields.entry(name.clone()).or_default().add_all_of(below);
                }
            }
            (own, _) => *own = Self::All,
        }
    }

    /// Adds what a term can see of its input. Whatever this does not understand sees everything.
    pub(super) fn add_seen_by(&mut self, term: &Term<'_>) {
        match term {
            Term::Num(_) | Term::Var(_) | Term::Arr(None) => {}
            Term::Call("true" | "false" | "null" | "empty" | "now", arguments) if arguments.is_empty() => {}
            Term::Str(_, parts) if parts.iter().all(|part| !matches!(part, StrPart::Term(_))) => {}
            Term::Arr(Some(inner)) | Term::Neg(inner) => self.add_seen_by(inner),
            Term::Path(start, path) => self.add_seen_by_path(start, path),
            // The condition sees only what the first argument gives.
            Term::Call("any" | "all", arguments) if arguments.len() == 2 => self.add_seen_by(&arguments[0]),
            Term::BinOp(left, BinaryOp::Pipe(None), right) if matches!(**left, Term::Id) => self.add_seen_by(right),
            Term::BinOp(left, BinaryOp::Pipe(None), _) => self.add_seen_by(left),
            Term::BinOp(left, operator, right) if gives_input_to_both_sides(operator) => {
                self.add_seen_by(left);
                self.add_seen_by(right);
            }
            _ => *self = Self::All,
        }
    }

    fn add_seen_by_path(&mut self, start: &Term<'_>, Path(steps): &Path<Term<'_>>) {
        if matches!(start, Term::Id) {
            self.add(&Vec::from_iter(steps.iter().map_while(|(step, _)| constant_key(step))));
        } else {
            self.add_seen_by(start);
        }

        // A term in brackets, as in `.a[.b]`, sees the input of the whole path.
        for (step, _) in steps {
            match step {
                Part::Index(index) => self.add_seen_by(index),
                Part::Range(from, to) => from.iter().chain(to).for_each(|bound| self.add_seen_by(bound)),
            }
        }
    }

    /// An object with at least these fields.
    pub fn read(&self, json: &str) -> serde_json::Result<Value> {
        // A path may lead through something that is no map, and an expression must then meet that too.
        let outcome = self.deserialize(&mut serde_json::Deserializer::from_str(json));
        outcome.or_else(|_| serde_json::from_str(json))
    }
}

/// Whether the result is made of what the two sides give, and of nothing else. That of an assignment is not.
fn gives_input_to_both_sides(operator: &BinaryOp<&str>) -> bool {
    use BinaryOp::{Alt, And, Cmp, Comma, Math, Or, Pipe};
    matches!(operator, Comma | Alt | Or | And | Math(_) | Cmp(_) | Pipe(Some(Pattern::Var(_))))
}

fn constant_key<'a>(step: &Part<Term<'a>>) -> Option<&'a str> {
    let Part::Index(Term::Str(None, parts)) = step else { return None };
    let [StrPart::Str(key)] = parts.as_slice() else { return None };
    Some(key)
}

impl<'de> DeserializeSeed<'de> for &Fields {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Fields::All => Value::deserialize(deserializer),
            Fields::Only(wanted) => deserializer.deserialize_map(Picker { wanted }),
        }
    }
}

struct Picker<'a> {
    wanted: &'a BTreeMap<String, Fields>,
}

/// A key that is borrowed unless it has an escape.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Picker<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut picked = Map::new();
        while let Some(Name(name)) = entries.next_key()? {
            if let Some(fields) = self.wanted.get(&*name) {
                picked.insert(name.into_owned(), entries.next_value_seed(fields)?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(picked.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::template::Jq;

    fn pod() -> Value {
        json!({
            "metadata": {"name": "a", "labels": {"app": "web"}, "managedFields": [{"manager": "m"}]},
            "spec": {"nodeName": "n", "containers": [{"name": "c"}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })
    }

    fn read_for(expression: &Jq) -> Value {
        expression.fields_seen().read(&pod().to_string()).unwrap()
    }

    #[test]
    fn a_condition_reads_nothing_beside_its_paths() {
        let read = read_for(&Jq::compile(r#".status.phase == "Running" and any(.metadata.name; length > 0)"#).unwrap());
        assert_eq!(read, json!({"metadata": {"name": "a"}, "status": {"phase": "Running"}}));
    }

    #[test]
    fn an_expression_gives_the_same_on_its_fields_as_on_the_whole() {
        let expressions = [
            ".",
            ".status.phase.deeper",
            ".status.missing.deeper",
            r#".status.conditions.[] | select(.type == "Ready") | .status"#,
            r#".metadata.labels["app"]"#,
            ".metadata | keys",
            ".spec.containers[0].name",
            ".spec.containers[.spec.containers | length - 1].name",
            ".status.missing // .spec.nodeName",
            ".status.phase as $phase | .spec.nodeName",
            "[.status.phase, .spec.nodeName]",
            ".status.phase + .spec.nodeName | length",
            ".status.phase |= 1",
            ".status.missing // .spec.a = 1",
            "(.status.missing // .spec).nodeName",
            ".status.phase as $phase | keys",
            ".status as {(.spec.nodeName): $a} | [$a]",
            "any(.status.conditions[]; .type == \"Ready\") and all(length > 1)",
            "def empty: .spec; empty",
            "[.spec.containers[:(.status | length)], -.status.phase?, true, null]",
            r#"[@json "a", .["spe\u0063"], .status."phase"]"#,
            ".metadata.labels[.metadata.name]",
            r#".metadata.labels["\(.spec.nodeName[:0])app"]"#,
        ];
        for code in expressions {
            let expression = Jq::compile(code).unwrap();
            let outcome = |object: &Value| expression.project(object).map_err(|error| error.to_string());
            assert_eq!(outcome(&read_for(&expression)), outcome(&pod()), "{code}");
        }
    }
}
