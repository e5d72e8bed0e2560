//! Go's `printf`. gotmpl does the formatting, once the result's size is bounded and the operands suit their verbs.

use std::{collections::HashMap, sync::Arc};

use gotmpl::Value;

use super::{Outcome, Val, check_size};

/// gotmpl cuts a field's width off at this many characters.
const MAX_WIDTH: usize = u16::MAX as usize;

/// One use of an operand by a format.
struct Verb {
    /// The operand's position, counted from 0.
    operand: usize,
    /// The verb's letter, or `*` if the operand is a width or a precision.
    letter: char,
}

pub(super) fn printf(format: &str, operands: &[Val]) -> Outcome {
    let verbs = parse_verbs(format);
    if verbs.iter().any(|verb| verb.letter == 'T') {
        return Err("%T is not supported: use typeOf".into());
    }
    check_result_size(format, &verbs, operands)?;

    // The first use of an operand decides its type, so it is collected last.
    let letters: HashMap<usize, char> = verbs.iter().rev().map(|verb| (verb.operand, verb.letter)).collect();

    let mut arguments = vec![Value::String(format.into())];
    for (position, operand) in operands.iter().enumerate() {
        let letter = letters.get(&position).copied().unwrap_or('v');
        arguments.push(convert_for_verb(operand, letter));
    }

    // gotmpl offers its `printf` only inside a template, so this runs `{{printf (index . 0) (index . 1) ...}}`.
    let references: String = (0..arguments.len()).map(|position| format!(" (index . {position})")).collect();
    let template = ["{{printf", &references, "}}"].concat();
    let printed = gotmpl::execute(&template, &Value::List(arguments.into())).map_err(|error| error.to_string())?;
    Ok(printed.into())
}

fn parse_verbs(format: &str) -> Vec<Verb> {
    let mut verbs = Vec::new();
    let mut operand = 0;
    let mut is_in_directive = false;

    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        match character {
            // A second `%` ends the directive that the first began.
            '%' => is_in_directive = !is_in_directive,
            _ if !is_in_directive => {}
            '+' | '-' | '#' | ' ' | '.' | '0'..='9' => {}
            // `[n]` chooses an operand, counted from 1.
            '[' => {
                let digits: String = characters.by_ref().take_while(|c| *c != ']').collect();
                let number: usize = digits.parse().unwrap_or(1);
                operand = number.saturating_sub(1);
            }
            letter => {
                verbs.push(Verb { operand, letter });
                operand = operand.saturating_add(1);
                is_in_directive = letter == '*';
            }
        }
    }
    verbs
}

/// Fails if the operands and their padding could be larger than an object may be.
fn check_result_size(format: &str, verbs: &[Verb], operands: &[Val]) -> Outcome<()> {
    let operand_lengths = verbs.iter().map(|verb| match verb.letter {
        '*' => MAX_WIDTH,
        _ => operands.get(verb.operand).map_or(0, |operand| operand.to_string().len()),
    });

    // Any number in the format may be a width or a precision, and a verb has at most one of each.
    let numbers = format.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
    let widths = numbers.map(|width| MAX_WIDTH.min(width as usize)).take(2 * verbs.len());

    let mut total = 0;
    for length in operand_lengths.chain(widths) {
        total += length;
        check_size(total)?;
    }
    Ok(())
}

/// Converts an operand for gotmpl. A numeric parameter takes the type that its verb wants.
fn convert_for_verb(value: &Val, letter: char) -> Value {
    let convert = |inner: &Val| convert_for_verb(inner, letter);

    match value {
        Val::Nil => Value::Nil,
        Val::Bool(flag) => Value::Bool(*flag),
        Val::Int(number) => Value::Int(*number),
        Val::Float(number) => Value::Float(*number),
        Val::Param(_) if "svq".contains(letter) => Value::String(value.to_string().into()),
        Val::Param(_) if "eEfFgG".contains(letter) => Value::Float(value.cast_float()),
        Val::Param(number) => convert(&Val::plain_number(number)),
        Val::Str(text) => Value::String((**text).into()),
        Val::List(items) => Value::List(items.iter().map(convert).collect()),
        Val::Map(map) => {
            let entries = map.borrow().iter().map(|(key, entry)| ((**key).into(), convert(entry))).collect();
            Value::Map(Arc::new(entries))
        }
    }
}
