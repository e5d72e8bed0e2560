//! Names for objects that have only a `generateName`.
//!
//! The server would pick a new name for each attempt, so a retry after a lost answer would make a second object.

/// The prefix is cut to this many bytes, so that the name is a valid DNS label.
const LONGEST_PREFIX: usize = 58;
const SUFFIX_LENGTH: usize = 5;
/// Kubernetes leaves out vowels and their look-alikes, so that a suffix spells no word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// A name such as the server would make. It does not follow the seed, since runs with one seed may share a cluster.
pub(super) fn generate(prefix: &str) -> String {
    let mut name = prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)].to_owned();
    for _ in 0..SUFFIX_LENGTH {
        name.push(SUFFIX_ALPHABET[rand::random_range(0..SUFFIX_ALPHABET.len())].into());
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_prefix_is_cut_between_characters() {
        assert_eq!(generate(&"a".repeat(100)).len(), 63);
        assert_eq!(generate(&format!("a{}", "é".repeat(100))).len(), 62);
    }
}
