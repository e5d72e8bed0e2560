//! A bearer token that is rotated on disk. kube reads such files too, but fails on a final newline.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    error::{Error, Result},
    input,
};

const REREAD_AFTER: Duration = Duration::from_secs(10);

pub(super) struct TokenFile {
    path: PathBuf,
    /// The lock is held while the file is read again, so that only one request does that.
    cached: Mutex<Cached>,
}

struct Cached {
    header: HeaderValue,
    read_at: Instant,
}

impl TokenFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let cached = Cached { read_at: Instant::now(), header: read_header(&path)? };
        Ok(Self { path, cached: Mutex::new(cached) })
    }

    /// The value for the `Authorization` header.
    pub fn header(&self) -> HeaderValue {
        let mut cached = self.cached.lock();

        if cached.read_at.elapsed() > REREAD_AFTER {
            cached.read_at = Instant::now();
            // While the file is being replaced the old token still works. If not, the server says so.
            if let Ok(header) = read_header(&self.path) {
                cached.header = header;
            }
        }
        cached.header.clone()
    }
}

fn read_header(path: &Path) -> Result<HeaderValue> {
    let token = input::text::read(path)?;

    // `InvalidHeaderValue` does not quote the value, so it is safe to keep.
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|error| Error::input(format!("{} does not hold a token", path.display())).with_source(error))?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    fn holding(token: &str) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, token).unwrap();
        file
    }

    #[tokio::test(start_paused = true)]
    async fn a_rotated_token_is_used_once_the_cached_one_is_old() {
        let file = holding("old\n");
        let token = TokenFile::open(file.path().into()).unwrap();

        std::fs::write(&file, "new\n").unwrap();
        assert_eq!(token.header(), "Bearer old");

        tokio::time::advance(2 * REREAD_AFTER).await;
        assert_eq!(token.header(), "Bearer new");
    }

    #[tokio::test(start_paused = true)]
    async fn the_old_token_is_used_while_the_file_is_missing() {
        let file = holding("old");
        let token = TokenFile::open(file.path().into()).unwrap();

        drop(file);
        tokio::time::advance(2 * REREAD_AFTER).await;
        assert_eq!(token.header(), "Bearer old");
    }
}
