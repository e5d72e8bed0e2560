//! The error for a name that is not known.

use crate::error::Error;

/// More choices than this are too many to list in a hint.
const MAX_LISTED: usize = 30;
const MAX_COMPARED_CHARACTERS: usize = 100;

/// The error for an unknown `name`. Its hint gives the nearest known name, or lists them all when none is near.
pub(crate) fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let name = super::excerpt(name, MAX_COMPARED_CHARACTERS);

    Error::input(format!("unknown {what} {name:?}")).hint(hint(&name, &known))
}

fn hint(name: &str, known: &[&str]) -> String {
    // The work and memory of a distance grow with the product of the lengths.
    let distance = |other: &str| {
        let other = super::excerpt(other, MAX_COMPARED_CHARACTERS);
        strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())
    };
    let Some(nearest) = known.iter().min_by_key(|other| distance(other)) else {
        return "there are none".to_owned();
    };

    let is_near = distance(nearest) <= name.len().div_ceil(3);
    if is_near || known.len() > MAX_LISTED {
        return format!("did you mean {nearest:?}?");
    }
    format!("the choices are: {}", known.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [&str; 2] = ["node", "pod"];

    #[test]
    fn suggests_a_near_name() {
        assert_eq!(unknown("kind", "Pods", KNOWN).to_string(), "unknown kind \"Pods\"\n  hint: did you mean \"pod\"?");
    }

    #[test]
    fn lists_the_choices_when_none_is_near() {
        assert!(unknown("kind", "gateway", KNOWN).to_string().ends_with("the choices are: node, pod"));
    }
}
