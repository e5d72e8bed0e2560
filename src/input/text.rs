//! Text files as editors save them.

use std::{fs::File, io::Read, path::Path};

use crate::error::{Error, Result};

const MAX_FILE_BYTES: usize = 16 << 20;

/// Reads UTF-8 or UTF-16, with or without a byte-order mark. Lines end in `\n` afterwards.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::input(format!("cannot read {}", path.display())).because(error))?;
    decode(&bytes).map_err(|error| error.at(path.display()))
}

fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::input("the file is larger than the limit of 16 MiB"));
    }
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=255, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = &bytes[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
            Error::input(format!("line {line} is not UTF-8")).hint("save the file as UTF-8")
        })?,
    };
    if let Some(at) = text.find('\0') {
        let line = 1 + text[..at].matches('\n').count();
        return Err(Error::input(format!("line {line} holds a NUL byte: this is not a text file")));
    }
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| Error::input("the file starts as UTF-16 but is not valid UTF-16"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for saved in ["a: é\r\nb\r\n", "\u{FEFF}a: é\nb\n", "a: é\rb\r"] {
            let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved.as_bytes(), &little, &big] {
                assert_eq!(decode(bytes).unwrap(), "a: é\nb\n");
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
    fn other_bytes_are_refused_with_their_line() {
        assert!(decode(b"ok\n\xE9t\xE9").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
        assert!(decode(b"okay\n\n\0").unwrap_err().to_string().starts_with("line 3 holds a NUL"));
        assert!(decode(&vec![b'a'; MAX_FILE_BYTES + 1]).unwrap_err().to_string().contains("16 MiB"));
    }
}
