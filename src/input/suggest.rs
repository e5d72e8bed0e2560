//! The error for a name that is not known.

use crate::error::Error;

/// Names the nearest known name, or lists them when none is near.
pub(crate) fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let name = super::excerpt(name, 100);
    let error = Error::input(format!("unknown {what} {name:?}"));
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().min_by_key(|other| distance(other)) {
        None => error.hint("there are none"),
        Some(nearest) if distance(nearest) <= name.len().div_ceil(3) || known.len() > 30 => {
            error.hint(format!("did you mean {nearest:?}?"))
        }
        Some(_) => error.hint(format!("the choices are: {}", known.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_a_near_name_and_lists_otherwise() {
        let known = ["node", "pod"];
        assert_eq!(unknown("kind", "Pods", known).to_string(), "unknown kind \"Pods\"\n  hint: did you mean \"pod\"?");
        assert!(unknown("kind", "gateway", known).to_string().ends_with("the choices are: node, pod"));
    }
}
