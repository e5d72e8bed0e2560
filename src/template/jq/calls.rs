//! Decides what the budget is charged for a call of a function.

use std::{collections::HashSet, sync::LazyLock};

use super::terms::{Term, call, checked, weighed};

/// Natives whose result can be much larger than their input, or endless.
const GROWING: [&str; 10] = [
    "range",
    "_tonumber",
    "tojson",
    "fromjson",
    "explode",
    "implode",
    "encode_base64",
    "encode_uri",
    "escape_html",
    "escape_sh",
];

/// Functions that give a float where jq gives a whole number, so that jaq would print `4.0`.
const FLOATING: [&str; 20] = [
    "add",
    "cbrt",
    "exp",
    "exp10",
    "exp2",
    "fabs",
    "fmax",
    "fmin",
    "fmod",
    "hypot",
    "ldexp",
    "log",
    "log10",
    "log2",
    "logb",
    "nearbyint",
    "pow",
    "rint",
    "sqrt",
    "trunc",
];

/// Natives that compare the results of their argument with each other.
const KEYED: [&str; 4] = ["sort_by", "group_by", "min_by_or_empty", "max_by_or_empty"];

/// Natives that pass on the results of their argument, also as paths.
const SELECTING: [&str; 4] = ["first", "last", "limit", "skip"];

/// jaq's other natives. Any of them may put its input inside a new value.
static NATIVES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let natives = jaq_core::funs::<super::Data>().chain(jaq_std::funs()).chain(jaq_json::funs());
    natives.map(|(name, ..)| name).filter(|name| !SELECTING.contains(name)).collect()
});

/// A call in a built-in definition. Such a definition weighs whatever else it builds.
pub(super) fn in_library<'a>(name: &'a str, mut arguments: Vec<Term<'a>>) -> Term<'a> {
    if KEYED.contains(&name) {
        arguments = arguments.into_iter().map(weighed).collect();
    }

    let call = call(name, arguments);
    if GROWING.contains(&name) || FLOATING.contains(&name) { weighed(call) } else { call }
}

/// A call in a user's expression.
pub(super) fn in_expression<'a>(name: &'a str, arguments: Vec<Term<'a>>) -> Term<'a> {
    let is_weighed = GROWING.contains(&name) || FLOATING.contains(&name);
    let call = in_library(name, arguments);
    if NATIVES.contains(name) && !is_weighed { weighed(call) } else { checked(call) }
}
