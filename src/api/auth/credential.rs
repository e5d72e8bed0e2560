//! What proves who the user is.

use std::time::Duration;

use http::HeaderValue;

use crate::{
    api::tls::Identity,
    error::{Error, Result},
};

/// It has no `Debug`, so that it cannot get into a log.
#[derive(Clone, Default)]
pub(in crate::api) struct Credential {
    /// The value of the `Authorization` header.
    pub(super) header: Option<HeaderValue>,
    pub(super) identity: Option<Identity>,
    /// When it expires, as the time since the Unix epoch.
    pub(super) expiry: Option<Duration>,
}

impl Credential {
    /// Whether a server would see no difference between the two.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.header == other.header && self.identity == other.identity
    }
}

/// The `Authorization` header for a token.
pub(super) fn bearer(token: &str) -> Result<HeaderValue> {
    // `InvalidHeaderValue` does not quote the value, so it is safe to keep.
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|error| {
        Error::input("the token holds a line break or another control character").with_source(error)
    })?;
    header.set_sensitive(true);
    Ok(header)
}
