//! sprig's functions that change the case of letters.

use super::{Function, Outcome, function};

/// The search for the letter after a number looks at this many characters, so that its work stays linear.
const LOOKAHEAD: usize = 8;

pub(super) const FUNCTIONS: &[Function] = &[
    function("upper", 1..=1, |_, args| Ok(args[0].text()?.to_uppercase().into())),
    function("lower", 1..=1, |_, args| Ok(args[0].text()?.to_lowercase().into())),
    function("title", 1..=1, |_, args| Ok(title(&args[0].text()?).into())),
    function("untitle", 1..=1, |_, args| Ok(untitle(&args[0].text()?).into())),
    function("swapcase", 1..=1, |_, args| Ok(swap_case(&args[0].text()?).into())),
    function("snakecase", 1..=1, |_, args| join_words(&args[0].text()?, "_")),
    function("kebabcase", 1..=1, |_, args| join_words(&args[0].text()?, "-")),
    function("camelcase", 1..=1, |_, args| Ok(camel_case(&args[0].text()?).into())),
];

fn title(text: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    change_first_letters(text, is_separator, str::to_uppercase)
}

fn untitle(text: &str) -> String {
    change_first_letters(text, char::is_whitespace, str::to_lowercase)
}

fn camel_case(text: &str) -> String {
    let is_separator = |c| matches!(c, '_' | '-' | ' ');
    change_first_letters(text, is_separator, str::to_uppercase).replace(is_separator, "")
}

fn change_first_letters(text: &str, is_separator: fn(char) -> bool, change: fn(&str) -> String) -> String {
    let mut changed = String::new();
    for word in text.split_inclusive(is_separator) {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        changed += &change(first);
        changed += rest;
    }
    changed
}

fn swap_case(text: &str) -> String {
    let mut swapped = String::new();
    for character in text.chars() {
        if character.is_uppercase() {
            swapped.extend(character.to_lowercase());
        } else {
            swapped.extend(character.to_uppercase());
        }
    }
    swapped
}

/// Writes the text in lower case with `separator` between words. `HTTPServer2go` has the words HTTP, Server and 2go.
fn join_words(text: &str, separator: &str) -> Outcome {
    let characters: Vec<char> = text.chars().collect();

    let mut joined = String::new();
    for (at, &character) in characters.iter().enumerate() {
        if matches!(character, '_' | '-') || character.is_whitespace() {
            joined += separator;
            continue;
        }

        if at > 0 && starts_word(characters[at - 1], character, &characters[at + 1..]) {
            joined += separator;
        }
        joined.push(character);
    }
    Ok(joined.to_lowercase().into())
}

/// Whether a word starts at `current`, although no separator comes before it.
fn starts_word(previous: char, current: char, following: &[char]) -> bool {
    if !previous.is_alphanumeric() {
        return false;
    }

    // After a digit, the letter that follows the whole number counts.
    let is_same_number = |c: &&char| current.is_numeric() && c.is_numeric();
    let next = following.iter().take(LOOKAHEAD).find(|c| !is_same_number(c));
    let continues_in_lower_case = next.is_some_and(|c| c.is_lowercase());

    if current.is_uppercase() {
        return !previous.is_uppercase() || continues_in_lower_case;
    }
    current.is_numeric() && previous.is_alphabetic() && continues_in_lower_case
}
