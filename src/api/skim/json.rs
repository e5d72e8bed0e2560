//! A list in JSON, without its items. Its metadata may come before them or, for a custom resource, after them.

use serde::Deserialize;

use super::{Outline, Skimmer};

const MAX_KEPT_BYTES: usize = 64 << 10;
const NO_LIST: &str = "the answer is not a list";

/// Keeps the bytes that are outside all arrays, which are JSON again.
#[derive(Default)]
pub(super) struct Shell {
    kept: Vec<u8>,
    open_arrays: usize,
    is_in_string: bool,
    follows_backslash: bool,
}

#[derive(Deserialize)]
struct List {
    kind: String,
    metadata: ListMetadata,
}

#[derive(Deserialize)]
struct ListMetadata {
    #[serde(default)]
    r#continue: String,
}

impl Skimmer for Shell {
    fn take(&mut self, piece: &[u8]) -> Result<(), &'static str> {
        for &byte in piece {
            let was_in_array = self.open_arrays > 0;
            self.follow(byte);
            if !was_in_array || self.open_arrays == 0 {
                self.kept.push(byte);
            }
        }
        if self.kept.len() > MAX_KEPT_BYTES { Err(NO_LIST) } else { Ok(()) }
    }

    fn finish(&self) -> Result<Outline, &'static str> {
        let list: List = serde_json::from_slice(&self.kept).map_err(|_| "the answer is not a whole list")?;
        Ok(Outline { kind: list.kind, next_page: list.metadata.r#continue })
    }
}

impl Shell {
    fn follow(&mut self, byte: u8) {
        match byte {
            _ if self.follows_backslash => self.follows_backslash = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.follows_backslash = byte == b'\\',
            b'[' => self.open_arrays += 1,
            b']' => self.open_arrays = self.open_arrays.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILT_IN: &str = r#"{"kind":"PodList","metadata":{"continue":"a[b"},"items":[{"x":["]\\","\"]"]},{}]}"#;
    const CUSTOM: &str = r#"{"items":[{"kind":"W","metadata":{"continue":"no"}}],"kind":"WList","metadata":{}}"#;

    fn skimmed(json: &str, piece_length: usize) -> Result<Outline, &'static str> {
        let mut shell = Shell::default();
        json.as_bytes().chunks(piece_length).try_for_each(|piece| shell.take(piece))?;
        shell.finish()
    }

    #[test]
    fn the_outline_is_the_same_wherever_the_pieces_end() {
        for length in 1..BUILT_IN.len() {
            let pods = Outline { kind: "PodList".into(), next_page: "a[b".into() };
            assert_eq!(skimmed(BUILT_IN, length), Ok(pods), "pieces of {length}");
            assert_eq!(skimmed(CUSTOM, length), Ok(Outline { kind: "WList".into(), next_page: String::new() }));
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_no_answer() {
        for length in 0..BUILT_IN.len() {
            assert!(skimmed(&BUILT_IN[..length], 7).is_err(), "cut at {length}");
        }
    }

    #[test]
    fn text_without_end_is_refused() {
        assert_eq!(skimmed(&"<html>".repeat(20_000), 1000), Err(NO_LIST));
    }
}
