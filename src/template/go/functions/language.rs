//! The functions of Go's template language itself.

use std::cmp::Ordering;

use super::{ANY, Outcome, Row, Val};
use crate::template::go::budget::room_for;

/// gotmpl cuts a field's width off at this.
const WIDEST_FIELD: usize = u16::MAX as usize;

pub(super) const ROWS: &[Row] = &[
    // The machine has already stopped at an argument that decides.
    ("and", 1..=ANY, |_, a| Ok(a.iter().find(|it| !it.is_true()).unwrap_or(&a[a.len() - 1]).clone())),
    ("or", 1..=ANY, |_, a| Ok(a.iter().find(|it| it.is_true()).unwrap_or(&a[a.len() - 1]).clone())),
    ("not", 1..=1, |_, a| Ok((!a[0].is_true()).into())),
    ("eq", 2..=ANY, |_, a| {
        a[1..].iter().try_fold(false, |found, other| Ok(found || equals(&a[0], other)?)).map(Val::from)
    }),
    ("ne", 2..=2, |_, a| Ok((!equals(&a[0], &a[1])?).into())),
    ("lt", 2..=2, |_, a| Ok(order(a)?.is_lt().into())),
    ("le", 2..=2, |_, a| Ok(order(a)?.is_le().into())),
    ("gt", 2..=2, |_, a| Ok(order(a)?.is_gt().into())),
    ("ge", 2..=2, |_, a| Ok(order(a)?.is_ge().into())),
    ("len", 1..=1, |_, a| length(&a[0]).map(|length| Val::Int(length as i64))),
    ("index", 1..=ANY, |_, a| a[1..].iter().try_fold(a[0].clone(), |value, key| index(&value, key))),
    ("call", 1..=ANY, |_, a| Err(format!("a {} is not a function", a[0].kind()))),
    ("print", 0..=ANY, |_, a| Ok(print(a).into())),
    ("println", 0..=ANY, |_, a| Ok((a.iter().map(Val::to_string).collect::<Vec<_>>().join(" ") + "\n").into())),
    ("printf", 1..=ANY, |_, a| printf(&a[0].text()?, &a[1..])),
    ("html", 0..=ANY, |_, a| Ok(gotmpl::html_escape(&print(a)).into())),
    ("js", 0..=ANY, |_, a| Ok(gotmpl::js_escape(&print(a)).into())),
    ("urlquery", 0..=ANY, |_, a| Ok(gotmpl::url_encode(&print(a)).into())),
];

fn incomparable(left: &Val, right: &Val) -> String {
    format!("cannot compare {} with {}", left.kind(), right.kind()).replace("invalid", "a missing value")
}

fn equals(left: &Val, right: &Val) -> Outcome<bool> {
    match (left, right) {
        (Val::Nil, _) | (_, Val::Nil) | (Val::Bool(_), Val::Bool(_)) => Ok(left.deep_equals(right)),
        _ => left.compare(right).map(Ordering::is_eq).ok_or_else(|| incomparable(left, right)),
    }
}

fn order(pair: &[Val]) -> Outcome<Ordering> {
    pair[0].compare(&pair[1]).ok_or_else(|| incomparable(&pair[0], &pair[1]))
}

fn length(value: &Val) -> Outcome<usize> {
    match value {
        Val::List(items) => Ok(items.len()),
        Val::Map(map) => Ok(map.borrow().len()),
        _ => value.text().map(|text| text.len()),
    }
}

fn index(value: &Val, key: &Val) -> Outcome {
    let position = || {
        let (position, length) = (key.int()?, length(value)?);
        usize::try_from(position)
            .ok()
            .filter(|at| *at < length)
            .ok_or_else(|| format!("{position} is out of range for {length} items"))
    };
    match value {
        Val::Map(map) => Ok(map.borrow().get(&key.text()?).cloned().unwrap_or_default()),
        Val::List(items) => Ok(items[position()?].clone()),
        Val::Str(text) => Ok(Val::Int(text.as_bytes()[position()?].into())),
        Val::Nil => Err("the value to index is missing".into()),
        _ => Err(format!("a {} cannot be indexed", value.kind())),
    }
}

/// Go puts a space between two operands of which neither is text.
fn print(operands: &[Val]) -> String {
    let spaced = |at: usize| at > 0 && operands[at - 1].text().is_err() && operands[at].text().is_err();
    operands.iter().enumerate().map(|(at, operand)| format!("{}{operand}", if spaced(at) { " " } else { "" })).collect()
}

/// The verb that takes each operand, with `*` for a width.
fn verbs(format: &str) -> Vec<(usize, char)> {
    let (mut verbs, mut next, mut characters) = (Vec::new(), 0, format.chars());
    while characters.any(|character| character == '%') {
        while let Some(character) = characters.next() {
            match character {
                '[' => {
                    next = characters
                        .by_ref()
                        .take_while(|c| *c != ']')
                        .collect::<String>()
                        .parse()
                        .unwrap_or(1usize)
                        .saturating_sub(1)
                }
                '+' | '-' | '#' | ' ' | '.' | '0'..='9' => {}
                '%' => break,
                verb => {
                    verbs.push((next, verb));
                    next = next.saturating_add(1);
                    if verb != '*' {
                        break;
                    }
                }
            }
        }
    }
    verbs
}

/// gotmpl has Go's `printf`, but only inside its own templates.
fn printf(format: &str, operands: &[Val]) -> Outcome {
    let verbs = verbs(format);
    if verbs.iter().any(|(_, verb)| *verb == 'T') {
        return Err("%T is not supported: use typeOf".into());
    }
    let widths = format
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse::<u64>().ok())
        .map(|width| WIDEST_FIELD.min(width as usize));
    let printed = verbs.iter().map(|(at, verb)| {
        if *verb == '*' { WIDEST_FIELD } else { operands.get(*at).map_or(0, |it| it.to_string().len()) }
    });
    printed
        .chain(widths.take(2 * verbs.len()))
        .try_fold(0, |sum, length| room_for(sum + length).map(|()| sum + length))?;
    let verb_of = |position: usize| verbs.iter().find(|(at, _)| *at == position).map_or('v', |(_, verb)| *verb);
    let operands = operands.iter().enumerate().map(|(position, operand)| for_verb(operand, verb_of(position)));
    let data: Vec<gotmpl::Value> = [gotmpl::Value::String(format.into())].into_iter().chain(operands).collect();
    let references: String = (0..data.len()).map(|position| format!(" (index . {position})")).collect();
    let printed = gotmpl::execute(&format!("{{{{printf{references}}}}}"), &gotmpl::Value::List(data.into()));
    printed.map(Val::from).map_err(|error| error.to_string())
}

/// A numeric parameter is whatever its verb wants.
fn for_verb(value: &Val, verb: char) -> gotmpl::Value {
    use gotmpl::Value;
    match value {
        Val::Nil => Value::Nil,
        Val::Bool(flag) => Value::Bool(*flag),
        Val::Int(number) => Value::Int(*number),
        Val::Float(number) => Value::Float(*number),
        Val::Param(_) if "svq".contains(verb) => Value::String(value.to_string().into()),
        Val::Param(_) if "eEfFgG".contains(verb) => Value::Float(value.cast_float()),
        Val::Param(number) => for_verb(&Val::plain_number(number), verb),
        Val::Str(text) => Value::String((**text).into()),
        Val::List(items) => Value::List(items.iter().map(|item| for_verb(item, verb)).collect()),
        Val::Map(map) => Value::Map(std::sync::Arc::new(
            map.borrow().iter().map(|(key, entry)| ((**key).into(), for_verb(entry, verb))).collect(),
        )),
    }
}
