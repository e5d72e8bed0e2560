//! Finds where the parts of a stored object start and end.
//!
//! The server wrote the text itself, so this checks nothing, and skips a map several times as fast as a parser.

use std::ops::Range;

use super::Text;

pub(super) struct Scanner<'a> {
    text: &'a [u8],
    position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, position: 0 }
    }

    pub fn peek(&self) -> u8 {
        self.text[self.position]
    }

    /// Moves to the next entry of a map or item of a list. If there is none, it moves past the closing bracket.
    ///
    /// The scanner must be at the opening bracket, or just past an entry or item.
    pub fn has_next_part(&mut self) -> bool {
        let passed = self.peek();
        self.position += 1;

        let is_empty = matches!(passed, b'{' | b'[') && matches!(self.peek(), b'}' | b']');
        if is_empty {
            self.position += 1;
        }
        !is_empty && !matches!(passed, b'}' | b']')
    }

    /// Reads a key with its colon.
    pub fn key(&mut self) -> Text {
        let key = self.string();
        self.position += 1;
        key
    }

    pub fn string(&mut self) -> Text {
        let start = self.position;
        let stop = next_quote_or_backslash(self.text, start + 1);
        if self.text[stop] == b'"' {
            self.position = stop + 1;
            return str::from_utf8(&self.text[start + 1..stop]).expect("the server wrote this JSON").into();
        }

        self.position = end_of_string(self.text, start);
        serde_json::from_slice(&self.text[start..self.position]).expect("the server wrote this JSON")
    }

    /// Reads a number, `true`, `false` or `null`.
    pub fn word(&mut self) -> &'a [u8] {
        let start = self.position;
        while !matches!(self.peek(), b',' | b'}' | b']') {
            self.position += 1;
        }
        &self.text[start..self.position]
    }

    /// Moves past a map, and gives its place in the text.
    pub fn skip_map(&mut self) -> Range<usize> {
        let start = self.position;
        let mut end = start + 1;
        let mut depth = 1_usize;

        while depth > 0 {
            match self.text[end] {
                b'"' => end = end_of_string(self.text, end) - 1,
                b'{' => depth += 1,
                b'}' => depth -= 1,
                _ => {}
            }
            end += 1;
        }

        self.position = end;
        start..end
    }
}

/// The position just past the string whose opening quote is at `start`.
fn end_of_string(text: &[u8], start: usize) -> usize {
    let mut position = start + 1;
    loop {
        position = next_quote_or_backslash(text, position);
        if text[position] == b'"' {
            return position + 1;
        }
        position += 2;
    }
}

/// Most strings are too short to repay the start of a vectorized search, so this one goes by words.
fn next_quote_or_backslash(text: &[u8], from: usize) -> usize {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x01; 8]);
    const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);
    // The lowest bit that this sets is in the first byte that equals `wanted`.
    let matches = |word: u64, wanted: u8| {
        let differences = word ^ (LOW_BITS * u64::from(wanted));
        differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS
    };

    let mut position = from;
    while let Some(bytes) = text[position..].first_chunk() {
        let word = u64::from_le_bytes(*bytes);
        let found = matches(word, b'"') | matches(word, b'\\');
        if found != 0 {
            return position + found.trailing_zeros() as usize / 8;
        }
        position += 8;
    }

    while !matches!(text[position], b'"' | b'\\') {
        position += 1;
    }
    position
}
