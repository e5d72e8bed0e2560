//! The file that takes a program's output, and the masking of kwok-sim's own credentials in it.
//!
//! A program writes to its file directly, so that it never waits for kwok-sim. Credentials are therefore masked
//! only once the program has ended.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::credentials::Credentials;

const TAIL_BYTES: u64 = 4096;
const TAIL_LINES: usize = 12;
/// A log may be larger than memory, so it is masked in pieces of this size.
const CHUNK_BYTES: u64 = 1 << 20;

/// The texts that no log may keep.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// The token, and each line of the private key.
    pub(super) fn of(credentials: &Credentials) -> Self {
        let key = credentials.key_pem();
        let key_lines = key.lines().filter(|line| !line.is_empty() && !line.starts_with("-----"));

        let mut secrets = vec![credentials.token.clone()];
        secrets.extend(key_lines.map(str::to_owned));
        Self(secrets)
    }

    /// Overwrites each secret with as many asterisks, and says whether there was one.
    fn mask(&self, bytes: &mut [u8]) -> bool {
        let mut has_masked = false;
        for secret in &self.0 {
            let starts: Vec<usize> = memchr::memmem::find_iter(bytes, secret).collect();
            for start in starts {
                bytes[start..start + secret.len()].fill(b'*');
                has_masked = true;
            }
        }
        has_masked
    }
}

pub(crate) struct Log {
    path: PathBuf,
    secrets: Secrets,
}

impl Log {
    pub fn new(path: PathBuf, secrets: Secrets) -> Self {
        // The library's caller may change folders before the log is masked.
        let path = std::path::absolute(&path).unwrap_or(path);
        Self { path, secrets }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the file for the program to write. An existing one is emptied, and keeps its mode.
    pub(super) fn create(&self) -> io::Result<File> {
        File::create(&self.path)
    }

    /// The last lines, with secrets masked.
    pub(super) fn tail(&self) -> Vec<String> {
        let mut bytes = match self.last_bytes() {
            Ok(bytes) => bytes,
            Err(error) => return vec![format!("(its log cannot be read: {error})")],
        };
        self.secrets.mask(&mut bytes);

        let text = String::from_utf8_lossy(&bytes);
        let skipped = text.lines().count().saturating_sub(TAIL_LINES);
        text.lines().skip(skipped).map(str::to_owned).collect()
    }

    fn last_bytes(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
        file.seek(SeekFrom::Start(start))?;

        let mut bytes = Vec::new();
        file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Masks the secrets in the file itself. Call it once the program has ended.
    pub(super) fn mask_secrets(&self) -> io::Result<()> {
        let Some(longest_secret) = self.secrets.0.iter().map(String::len).max() else { return Ok(()) };
        // The library's caller may have named a device, such as /dev/null.
        let metadata = fs::metadata(&self.path)?;
        if !metadata.is_file() {
            return Ok(());
        }

        let file = OpenOptions::new().read(true).write(true).open(&self.path)?;
        for start in (0..metadata.len()).step_by(CHUNK_BYTES as usize) {
            // Chunks overlap, so that a secret across the edge of one is found too.
            let length = (metadata.len() - start).min(CHUNK_BYTES + longest_secret as u64);
            let mut chunk = vec![0; length as usize];
            file.read_exact_at(&mut chunk, start)?;

            let has_masked = self.secrets.mask(&mut chunk);
            if has_masked {
                file.write_all_at(&chunk, start)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn log_in(folder: &TempDir, content: &str, secrets: Secrets) -> Log {
        let log = Log::new(folder.path().join("program.log"), secrets);
        fs::write(log.path(), content).unwrap();
        log
    }

    #[test]
    fn a_secret_across_the_edge_of_a_chunk_is_masked() {
        let padding = ".".repeat(CHUNK_BYTES as usize - 3);
        let folder = TempDir::new().unwrap();
        let log = log_in(&folder, &format!("{padding}secret and secret"), Secrets(vec!["secret".into()]));

        log.mask_secrets().unwrap();
        let masked = fs::read_to_string(log.path()).unwrap();
        assert_eq!(masked.strip_prefix(&padding), Some("****** and ******"));
    }

    #[test]
    fn the_private_key_is_masked_in_the_tail() {
        let credentials = Credentials::generate().unwrap();
        let key = credentials.key_pem();
        let folder = TempDir::new().unwrap();
        let log = log_in(&folder, &key, Secrets::of(&credentials));

        let tail = log.tail();
        assert_eq!(tail.len(), key.lines().count());
        for line in tail.iter().filter(|line| !line.starts_with("-----")) {
            assert!(line.bytes().all(|byte| byte == b'*'), "{line}");
        }
    }
}
