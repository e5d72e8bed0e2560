//! Reading a text file that a user names.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::error::{Error, Result};

/// The limit on a scenario, a manifest, a kubeconfig and their like.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;
/// A pipe or a device does not say how long it is, so it is given up after this much whatever the caller allows.
const MAX_STREAM_BYTES: u64 = 64 << 20;

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces. Every line of the result ends in `\n`, not `\r`.
pub(crate) fn read(path: &Path) -> Result<String> {
    read_up_to(path, MAX_FILE_BYTES)
}

pub(crate) fn read_up_to(path: &Path, most_bytes: u64) -> Result<String> {
    let unreadable = |error| Error::input(format!("cannot read {}", path.display())).because(error);
    let bytes = read_bytes(path, most_bytes).map_err(unreadable)?;

    decode(&bytes).map_err(|error| error.at(path.display()))
}

/// Reads a file or a pipe to its end. Beyond `most_bytes` it fails with [`io::ErrorKind::FileTooLarge`].
pub(crate) fn read_bytes(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let stated_length = file.metadata()?.len();
    if stated_length > most_bytes {
        return Err(too_large(most_bytes));
    }

    // One byte more than the limit shows that a file is too large, even if it never ends.
    let limit = most_bytes.min(MAX_STREAM_BYTES).max(stated_length);
    let mut bytes = Vec::with_capacity(stated_length as usize);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

fn too_large(limit: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("the file is larger than the limit of {} MiB", limit >> 20))
}

fn decode(bytes: &[u8]) -> Result<String> {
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
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();

        let error = read(file.path()).unwrap_err().to_string();
        assert!(error.ends_with("the file is larger than the limit of 16 MiB"), "{error}");
    }

    #[test]
    fn an_endless_file_is_refused_long_before_a_high_limit() {
        let error = read_bytes(Path::new("/dev/zero"), 1 << 40).unwrap_err();
        assert_eq!(error.to_string(), "the file is larger than the limit of 64 MiB");
    }

    #[test]
    fn a_pipe_is_read_to_its_end() {
        use std::{io::Write, os::fd::AsRawFd};

        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"a: 1").unwrap();
        drop(writer);

        let path = format!("/dev/fd/{}", reader.as_raw_fd());
        assert_eq!(read(Path::new(&path)).unwrap(), "a: 1");
    }
}
