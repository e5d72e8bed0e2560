//! Checks the CEL rules and the patterns in a definition's schema, before any object meets them.

use super::{
    correlate::{field_schema, is_keyed},
    rules::RULES,
};
use crate::apiserver::{
    cel::{self, Unfit},
    json::{Lenient, Path, Value},
    re2,
    status::Faults,
};

/// A schema inside a definition's.
#[derive(Clone, Copy)]
struct Place<'a> {
    schema: &'a Value,
    path: Path<'a>,
    /// Whether an update can tell which old value a value here replaces.
    has_old_value: bool,
}

fn visit(place: Place<'_>, visitor: &mut impl FnMut(Place<'_>)) {
    visitor(place);
    let Place { schema, path, has_old_value } = place;

    for (name, field) in schema["properties"].entries() {
        visit(Place { schema: field, path: Path::Key(&path.field("properties"), name), has_old_value }, visitor);
    }
    if let Some(values) = schema.get("additionalProperties") {
        visit(Place { schema: values, path: path.field("additionalProperties"), has_old_value }, visitor);
    }
    if let Some(items) = schema.get("items") {
        let has_old_value = has_old_value && is_keyed(schema);
        visit(Place { schema: items, path: path.field("items"), has_old_value }, visitor);
    }
}

/// Finds the rules that kube-apiserver would refuse.
pub(in crate::apiserver) fn vet_rules(schema: &Value, path: Path<'_>, faults: &mut Faults) {
    visit(Place { schema, path, has_old_value: true }, &mut |place| {
        for (index, rule) in place.schema[RULES].items().iter().enumerate() {
            vet_rule(rule, place, place.path.field(RULES).index(index), faults);
        }
    });
}

fn vet_rule(rule: &Value, place: Place<'_>, path: Path<'_>, faults: &mut Faults) {
    let is_old_optional = rule["optionalOldSelf"] == true;

    let text = rule["rule"].text();
    if text.trim().is_empty() {
        faults.required(path.field("rule"));
    } else if let Err(why) = vet_expression(text, "bool", place, is_old_optional) {
        faults.invalid(path.field("rule"), text, why);
    }

    if let Some(text) = rule["messageExpression"].as_str()
        && let Err(why) = vet_expression(text, "string", place, is_old_optional)
    {
        faults.invalid(path.field("messageExpression"), text, why);
    }

    let field_path = rule["fieldPath"].text();
    if !is_path_in(place.schema, field_path) {
        faults.invalid(path.field("fieldPath"), field_path, "must be a valid path");
    }
}

fn vet_expression(text: &str, wanted: &str, place: Place<'_>, is_old_optional: bool) -> Result<(), String> {
    let failed = |why: String| format!("compilation failed: {why}");
    let program = match cel::compile(text) {
        Ok(program) => program,
        Err(Unfit::Invalid(why)) => return Err(failed(why)),
        Err(Unfit::Unsupported(_)) => return Ok(()),
    };

    let result = program.check_types(place.schema, is_old_optional).map_err(failed)?;
    if result.is_some_and(|found| found != wanted) {
        return Err(format!("cel expression must evaluate to a {wanted}"));
    }
    if !place.has_old_value && program.is_transition {
        return Err("oldSelf cannot be used on the uncorrelatable portion of the schema".into());
    }
    Ok(())
}

/// Whether a path of steps such as `.name` and `['a.b']` leads to a field.
fn is_path_in(schema: &Value, path: &str) -> bool {
    let step = if let Some(quoted) = path.strip_prefix("['") {
        quoted.split_once("']")
    } else if let Some(plain) = path.strip_prefix('.') {
        Some(plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len())))
    } else {
        return path.is_empty();
    };

    let Some((name, rest)) = step else { return false };
    field_schema(schema, name).is_some_and(|field| is_path_in(field, rest))
}

/// Each rule and pattern that this server cannot apply, with the reason.
pub(in crate::apiserver) fn skipped_checks(schema: &Value) -> Vec<String> {
    let mut skipped = Vec::new();

    visit(Place { schema, path: Path::Root(""), has_old_value: true }, &mut |Place { schema, .. }| {
        for rule in schema[RULES].items() {
            if let Err(Unfit::Unsupported(why)) = cel::compile(rule["rule"].text()) {
                skipped.push(format!("a CEL rule, since {why}"));
            }
        }

        if let Some(pattern) = schema["pattern"].as_str()
            && re2::compile(pattern).is_none()
        {
            skipped.push(format!("the pattern {pattern}, which it cannot compile"));
        }
    });
    skipped
}
