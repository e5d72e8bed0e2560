//! The credentials that a kubeconfig holds or names: a token, a client certificate, a password or an auth provider.
//!
//! kube's errors may hold a provider's output, so they are reworded and not kept as the source.

use std::{path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, header};
use kube::{
    client::{AuthError, ConfigExt, middleware::AuthLayer},
    config::AuthInfo,
};
use secrecy::ExposeSecret;
use tower::{BoxError, Layer, ServiceExt};
use tracing::debug;

use super::credential::{Credential, bearer};
use crate::{
    api::{kubeconfig::describe_auth_error, tls::Identity},
    error::{Error, Result},
    input,
};

const FILE_INTERVAL: Duration = Duration::from_secs(10);
/// kube renews an OIDC token only when asked within its last 10 s.
const PROVIDER_INTERVAL: Duration = Duration::from_secs(4);

pub(super) struct Stored {
    user: AuthInfo,
    /// kube's middleware, which gives the header for a password or an auth provider.
    provider: Option<AuthLayer>,
}

impl Stored {
    pub fn is_in(user: &AuthInfo) -> bool {
        let has_token = user.token.is_some() || user.token_file.is_some();
        has_token || has_certificate(user) || has_provider(user)
    }

    /// This may block, since an auth provider may run a command.
    pub fn new(mut config: kube::Config) -> Result<Self> {
        let user = config.auth_info.clone();

        config.auth_info.token = None;
        config.auth_info.token_file = None;
        config.auth_info.exec = None;
        let provider = config.auth_layer().map_err(|error| explain(error.into()))?;
        Ok(Self { user, provider })
    }

    /// `None` means that the credential cannot change.
    pub fn reread_interval(&self) -> Option<Duration> {
        if self.user.auth_provider.is_some() {
            return Some(PROVIDER_INTERVAL);
        }

        let has_file = self.user.token_file.is_some() || self.user.client_certificate.is_some();
        has_file.then_some(FILE_INTERVAL)
    }

    /// Reads the token and the client certificate. This may block.
    pub fn read(&self) -> Result<Credential> {
        Ok(Credential { header: self.token()?, identity: self.identity()?, expiry: None })
    }

    /// Passes an empty request through kube's middleware, to learn the header that it adds.
    pub async fn ask_provider(&self) -> Result<Option<HeaderValue>> {
        let Some(provider) = &self.provider else { return Ok(None) };

        let echo = tower::service_fn(|mut request: Request<String>| {
            let header = request.headers_mut().remove(header::AUTHORIZATION);
            std::future::ready(Ok::<_, BoxError>(Response::new(header)))
        });
        let asking = provider.layer(echo).oneshot(Request::default()).boxed();
        Ok(asking.await.map_err(explain)?.into_body())
    }

    /// The token file wins. The token beside it serves while the file cannot be read.
    fn token(&self) -> Result<Option<HeaderValue>> {
        let inline = self.user.token.as_ref().filter(|_| self.provider.is_none());

        if let Some(path) = &self.user.token_file {
            match read_token(Path::new(path)) {
                Ok(header) => return Ok(Some(header)),
                Err(error) if inline.is_none() => return Err(error),
                Err(error) => debug!("using the kubeconfig's token in place of its token file: {error}"),
            }
        }
        inline.map(|token| bearer(token.expose_secret()).map_err(|error| error.at("kubeconfig"))).transpose()
    }

    fn identity(&self) -> Result<Option<Identity>> {
        let user = &self.user;
        let certificate_data = user.client_certificate_data.as_deref();
        let Some(certificate) = read_pem("client-certificate", certificate_data, &user.client_certificate)? else {
            return Ok(None);
        };

        let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let Some(key) = read_pem("client-key", key_data, &user.client_key)? else {
            return Err(Error::input("the kubeconfig has a client-certificate, but no client-key"));
        };

        let identity = Identity::from_pem(&certificate, &key).map_err(|error| error.at("kubeconfig"))?;
        Ok(Some(identity))
    }
}

fn has_certificate(user: &AuthInfo) -> bool {
    user.client_certificate.is_some() || user.client_certificate_data.is_some()
}

fn has_provider(user: &AuthInfo) -> bool {
    user.auth_provider.is_some() || (user.username.is_some() && user.password.is_some())
}

fn read_token(path: &Path) -> Result<HeaderValue> {
    let token = input::text::read(path)?;
    if token.trim().is_empty() {
        return Err(Error::input(format!("{} holds no token", path.display())));
    }
    bearer(&token).map_err(|error| error.at(path.display()))
}

/// The content of a field that a kubeconfig gives either as base64 or as a path.
fn read_pem(field: &str, data: Option<&str>, path: &Option<String>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data {
        // The decoder's error quotes a byte of the key, so it is dropped.
        let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        return decoded.map(Some).map_err(|_| Error::input(format!("the kubeconfig's {field}-data is not base64")));
    }

    let Some(path) = path else { return Ok(None) };
    let text = input::text::read(Path::new(path)).map_err(|error| error.at(format!("the kubeconfig's {field}")))?;
    Ok(Some(text.into_bytes()))
}

fn explain(error: BoxError) -> Error {
    let cause = match error.downcast_ref() {
        Some(kube::Error::Auth(cause)) => Some(cause),
        _ => error.downcast_ref::<AuthError>(),
    };
    match cause {
        Some(cause) => Error::cluster(describe_auth_error(cause)),
        None => Error::cluster("the kubeconfig's auth provider gave no token"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stored(user: Value) -> Stored {
        let mut config = kube::Config::new(http::Uri::from_static("https://localhost"));
        config.auth_info = serde_json::from_value(user).unwrap();
        Stored::new(config).unwrap()
    }

    fn header_of(stored: &Stored) -> HeaderValue {
        stored.read().unwrap().header.unwrap()
    }

    #[test]
    fn a_token_file_wins_over_a_token_while_it_holds_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let stored = stored(json!({"token": "inline", "tokenFile": file.path()}));
        assert_eq!(header_of(&stored), "Bearer inline");

        std::fs::write(&file, "from-file\n").unwrap();
        assert_eq!(header_of(&stored), "Bearer from-file");
    }

    #[test]
    fn a_token_with_a_line_break_is_refused_and_not_shown() {
        let error = stored(json!({"token": "hunter2\nmore"})).read().err().unwrap();

        assert!(error.to_string().contains("line break"), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }

    #[tokio::test]
    async fn a_password_is_sent_as_basic_auth() {
        let header = stored(json!({"username": "me", "password": "p@ss"})).ask_provider().await.unwrap();
        assert_eq!(header.unwrap(), "Basic bWU6cEBzcw==");
    }

    #[tokio::test]
    async fn an_oidc_provider_gives_its_id_token() {
        crate::credentials::crypto();
        let claims = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":99999999999}"#);
        let token = format!("e30.{claims}.c2ln");
        let stored = stored(json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}}));

        assert_eq!(stored.ask_provider().await.unwrap().unwrap(), format!("Bearer {token}"));
    }
}
