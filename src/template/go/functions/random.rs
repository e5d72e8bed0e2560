//! sprig's random functions. They draw from the rendering's seeded generator.

use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use super::{Function, Library, Outcome, Val, check_size, function};

const DIGITS: &str = "0123456789";
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub(super) const FUNCTIONS: &[Function] = &[
    function("randAlphaNum", 1..=1, |library, args| random_text(library, &args[0], &[LETTERS, DIGITS].concat())),
    function("randAlpha", 1..=1, |library, args| random_text(library, &args[0], LETTERS)),
    function("randNumeric", 1..=1, |library, args| random_text(library, &args[0], DIGITS)),
    function("randAscii", 1..=1, |library, args| random_text(library, &args[0], &String::from_iter(' '..='~'))),
    function("randInt", 2..=2, random_int),
    function("shuffle", 1..=1, shuffle),
];

/// `alphabet` must be ASCII.
fn random_text(library: &mut Library<'_>, length: &Val, alphabet: &str) -> Outcome {
    let length = length.count()?;
    check_size(length)?;

    let bytes = (0..length).filter_map(|_| alphabet.as_bytes().choose(library.random()));
    let text: String = bytes.map(|&byte| char::from(byte)).collect();
    Ok(text.into())
}

/// `randInt MIN MAX` gives a number from MIN up to, but not including, MAX.
fn random_int(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let range = args[0].int()?..args[1].int()?;
    if range.is_empty() {
        return Err("the range is empty".into());
    }
    Ok(library.random().random_range(range).into())
}

/// `shuffle TEXT`
fn shuffle(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let mut characters: Vec<char> = args[0].text()?.chars().collect();
    characters.shuffle(library.random());
    Ok(String::from_iter(characters).into())
}
