//! Runs the CEL rules of a schema, which are its `x-kubernetes-validations`, on a custom resource.

use super::correlate::{align, field_schema, old_items};
use crate::apiserver::{
    cel::{self, Scope},
    json::{Lenient, Path, Value},
    status::Faults,
};

pub(super) const RULES: &str = "x-kubernetes-validations";

/// The key that [`marked`] adds.
const LEADS_TO_RULES: &str = "leads-to-rules";

/// A copy of the schema in which each part with rules in it is marked, so that a check can pass over the others.
///
/// It is `None` if there are no rules at all.
pub(super) fn marked(schema: &Value) -> Option<Value> {
    let mut copy = schema.clone();
    let mut has_rules = schema[RULES].is_array();

    for (name, field) in schema["properties"].entries() {
        let Some(field) = marked(field) else { continue };
        copy["properties"][name] = field;
        has_rules = true;
    }
    for keyword in ["items", "additionalProperties"] {
        let Some(element) = schema.get(keyword).and_then(marked) else { continue };
        copy[keyword] = element;
        has_rules = true;
    }

    copy.set(LEADS_TO_RULES, true);
    has_rules.then_some(copy)
}

/// A part of an object.
#[derive(Clone, Copy)]
struct Node<'a> {
    schema: &'a Value,
    value: &'a Value,
    /// The value that this one replaces, if that can be told.
    old: Option<&'a Value>,
    /// Whether the update leaves this value, or one that holds it, as it was.
    is_unchanged: bool,
}

impl<'a> Node<'a> {
    fn child(self, schema: &'a Value, value: &'a Value, old: Option<&'a Value>) -> Self {
        let old = old.filter(|old| !old.is_null());
        Self { schema, value, old, is_unchanged: self.is_unchanged || old == Some(value) }
    }
}

/// `schema` must be [`marked`].
pub(super) fn check_object(schema: &Value, object: &Value, old: Option<&Value>, faults: &mut Faults) {
    let root = Node { schema, value: object, old, is_unchanged: old == Some(object) };
    check(root, Path::Root(""), faults);
}

fn check(node: Node<'_>, path: Path<'_>, faults: &mut Faults) {
    let Node { schema, value, old, .. } = node;
    if value.is_null() {
        return;
    }

    if schema[RULES].is_array() {
        run_rules(node, path, faults);
    }

    for (key, entry) in value.entries() {
        let Some(field) = field_schema(schema, key).filter(|field| field[LEADS_TO_RULES] == true) else { continue };
        let path = if schema["properties"][key].is_null() { Path::Key(&path, key) } else { path.field(key) };
        check(node.child(field, entry, old.and_then(|old| old.get(key))), path, faults);
    }

    if schema["items"][LEADS_TO_RULES] != true {
        return;
    }
    let items = value.items();
    for (index, old_item) in old_items(schema, items, old).into_iter().enumerate() {
        check(node.child(&schema["items"], &items[index], old_item), path.index(index), faults);
    }
}

fn run_rules(node: Node<'_>, path: Path<'_>, faults: &mut Faults) {
    let rules = node.schema[RULES].items();
    let texts = rules.iter().flat_map(|rule| [&rule["rule"], &rule["messageExpression"]]).filter_map(Value::as_str);
    let programs: Vec<_> = texts.filter_map(|text| cel::compile(text).ok()).collect();
    let reaches: Vec<&[String]> = programs.iter().flat_map(|program| program.reaches()).collect();

    let value = cel::within_reach(node.value, &reaches);
    let old = node.old.map(|old| cel::within_reach(old, &reaches));
    let node = Node { value: &value, old: old.as_ref(), ..node };

    let mut scope = Scope::new();
    scope.set("self", cel::typed(node.schema, node.value));

    for rule in rules {
        // The definition drew a warning for any rule that does not compile.
        let Ok(program) = cel::compile(rule["rule"].text()) else { continue };

        let is_transition = program.is_transition;
        if is_transition {
            let Some(old) = old_self(node, rule) else { continue };
            scope.set("oldSelf", old);
        }

        let outcome = scope.test(&program);
        if outcome == Ok(true) {
            continue;
        }

        // A value that an update leaves as it was only draws a warning, so that a new rule locks nobody out.
        if node.is_unchanged && !is_transition {
            faults.tolerate(|tolerated| report(node, rule, outcome, &scope, path, tolerated));
        } else {
            report(node, rule, outcome, &scope, path, faults);
        }
    }
}

/// Gives `None` if the rule is not to run, because it needs an old value and there is none.
fn old_self(node: Node<'_>, rule: &Value) -> Option<cel::Value> {
    let old = node.old.map(|old| {
        let mut old = old.clone();
        if old != *node.value {
            align(node.schema, &mut old, node.value);
        }
        cel::typed(node.schema, &old)
    });

    if rule["optionalOldSelf"] == true { Some(cel::optional(old)) } else { old }
}

fn report(
    node: Node<'_>,
    rule: &Value,
    outcome: Result<bool, String>,
    scope: &Scope,
    path: Path<'_>,
    faults: &mut Faults,
) {
    // kube-apiserver shows the type, and not the value.
    let shown = node.schema["type"].text();
    let text = rule["rule"].text().trim();
    let fixed_message = rule["message"].as_str().map(str::trim);

    if let Err(error) = outcome {
        let why = format!("{error} evaluating rule: {}", fixed_message.unwrap_or(text));
        return faults.invalid(field_name(path, ""), shown, why);
    }

    let field = field_name(path, rule["fieldPath"].text());
    let message = computed_message(rule, scope).or(fixed_message.map(str::to_owned));
    let message = message.unwrap_or_else(|| format!("failed rule: {text}"));
    match rule["reason"].text() {
        "FieldValueForbidden" => faults.forbidden(field, message),
        "FieldValueRequired" => faults.required_because(field, message),
        "FieldValueDuplicate" => faults.duplicate(field, &shown.into()),
        _ => faults.invalid(field, shown, message),
    }
}

/// A `messageExpression` that fails, or gives anything but one line, is passed over.
fn computed_message(rule: &Value, scope: &Scope) -> Option<String> {
    let program = cel::compile(rule["messageExpression"].as_str()?).ok()?;
    let cel::Value::String(message) = scope.evaluate(&program).ok()? else { return None };

    let message = message.trim();
    (!message.is_empty() && !message.contains('\n')).then(|| message.to_owned())
}

/// `below` is a rule's `fieldPath`, such as `.ports` or `['a.b']`.
fn field_name(path: Path<'_>, below: &str) -> String {
    let name = format!("{path}{}", below.replace("['", "[").replace("']", "]"));
    match name.trim_start_matches('.') {
        "" => "<nil>".to_owned(),
        name => name.to_owned(),
    }
}
