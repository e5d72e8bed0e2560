//! Reading a text file that a user names.

use std::{fs::File, io::Read, path::Path};

use crate::error::{Error, Result};

const MAX_FILE_BYTES: usize = 16 << 20;

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces. Every line of the result ends in `\n`, not `\r`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let unreadable = |error| Error::input(format!("cannot read {}", path.display())).because(error);
    let file = File::open(path).map_err(unreadable)?;

    // One byte more than the limit shows that a file is too large, even if it never ends.
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;

    decode(&bytes).map_err(|error| error.at(path.display()))
}

fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::input("the file is larger than the limit of 16 MiB"));
    }

    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");

    let refuse = |message: String| Err(Error::input(message).hint("save the file as UTF-8"));
    if is_malformed {
        let line = first_line_with(char::REPLACEMENT_CHARACTER, &text);
        return refuse(format!("line {line} is not {}", encoding.name()));
    }
    if text.contains('\0') {
        let line = first_line_with('\0', &text);
        return refuse(format!("line {line} holds a NUL byte: this is not a text file"));
    }

    Ok(text)
}

/// The number of the first line that holds `character`, counted from 1.
fn first_line_with(character: char, text: &str) -> usize {
    1 + text.lines().take_while(|line| !line.contains(character)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    fn refusal(bytes: &[u8]) -> String {
        decode(bytes).unwrap_err().to_string()
    }

    #[test]
    fn every_encoding_and_line_end_gives_the_same_text() {
        for plain in ["a: é\r\nb\r\n", "a: é\nb\n", "a: é\rb\r"] {
            let marked = format!("\u{FEFF}{plain}");
            let little = utf16(&marked, u16::to_le_bytes);
            let big = utf16(&marked, u16::to_be_bytes);

            for bytes in [plain.as_bytes(), marked.as_bytes(), &little, &big] {
                assert_eq!(decode(bytes).unwrap(), "a: é\nb\n", "{bytes:?}");
            }
        }
    }

    #[test]
    fn a_missing_file_keeps_the_system_error_as_its_source() {
        let error = read(Path::new("/no/such/file")).unwrap_err();
        let source = std::error::Error::source(&error).unwrap();
        assert_eq!(source.downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::NotFound);
        assert!(error.to_string().starts_with("cannot read /no/such/file: No such file"), "{error}");
    }

    #[test]
    fn latin_1_is_refused_with_the_file_and_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"ok\n\xE9t\xE9").unwrap();

        let expected = format!("{}: line 2 is not UTF-8\n  hint: save the file as UTF-8", file.path().display());
        assert_eq!(read(file.path()).unwrap_err().to_string(), expected);
    }

    #[test]
    fn a_nul_byte_is_refused_with_its_line() {
        assert!(refusal(b"okay\n\n\0").starts_with("line 3 holds a NUL"));
    }

    #[test]
    fn utf_16_without_a_mark_is_refused() {
        let message = refusal(&utf16("a: 1\n", u16::to_le_bytes));
        assert_eq!(message, "line 1 holds a NUL byte: this is not a text file\n  hint: save the file as UTF-8");
    }

    #[test]
    fn utf_16_that_is_cut_short_is_refused() {
        let mut bytes = utf16("\u{FEFF}a\nbc", u16::to_le_bytes);
        bytes.pop();
        assert!(refusal(&bytes).starts_with("line 2 is not UTF-16LE"));
    }

    #[test]
    fn a_file_over_the_limit_is_refused() {
        assert!(refusal(&vec![b'a'; MAX_FILE_BYTES + 1]).contains("16 MiB"));
    }
}
