//! The chosen `cluster` entry: where the server is, and how it is recognised.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use kube::{Config, config::ExecAuthCluster};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;

use super::url;
use crate::{
    api::tunnel::Login,
    error::{Error, Result},
    input::text,
};

const AUTHORITY_FILE: &str = "certificate-authority";
const AUTHORITY_DATA: &str = "certificate-authority-data";
const INSECURE: &str = "insecure-skip-tls-verify";
/// The extension that a credential plugin gets as its configuration.
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub(super) struct Server<'a> {
    fields: &'a Value,
    /// It holds no user or password.
    url: Uri,
    /// The user and password that the URL was written with.
    pub login: Option<Login>,
    proxy: Option<Uri>,
    authority: Option<Authority>,
}

struct Authority {
    pem: Vec<u8>,
    certificates: Vec<Vec<u8>>,
}

impl<'a> Server<'a> {
    pub fn read(fields: &'a Value) -> Result<Self> {
        let has = |field: &str| fields.get(field).is_some();
        let Some(address) = fields["server"].as_str() else { return Err(Error::input("it has no server")) };

        let has_tls = has(AUTHORITY_FILE) || has(AUTHORITY_DATA) || has(INSECURE);
        let default_scheme = if has_tls { "https" } else { "http" };
        let written = url::parse(address, default_scheme).map_err(|error| error.at("server"))?;
        if !matches!(written.scheme_str(), Some("http" | "https")) {
            return Err(Error::input("the server's address must be an http:// or https:// URL"));
        }

        let proxy = fields["proxy-url"].as_str().map(url::parse_proxy).transpose();
        let mut server = Self {
            fields,
            url: url::parse(&url::describe(&written), default_scheme)?,
            login: Login::of(&written),
            proxy: proxy.map_err(|error| error.at("proxy-url"))?,
            authority: None,
        };
        if server.has_tls() {
            server.authority = Authority::read(fields)?;
        }
        Ok(server)
    }

    pub fn has_tls(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// What a credential plugin is told about the cluster, if it asks.
    pub fn for_plugin(&self) -> ExecAuthCluster {
        let text = |field: &str| self.fields[field].as_str().map(str::to_owned);
        let mut extensions = self.fields["extensions"].as_array().into_iter().flatten();
        let extension = extensions.find(|named| named["name"] == PLUGIN_EXTENSION);

        ExecAuthCluster {
            server: text("server"),
            insecure_skip_tls_verify: self.fields[INSECURE].as_bool(),
            certificate_authority_data: self.authority.as_ref().map(|authority| authority.pem.clone()),
            proxy_url: text("proxy-url"),
            tls_server_name: text("tls-server-name"),
            config: extension.map(|named| named["extension"].clone()),
        }
    }

    pub fn into_config(self) -> Config {
        let mut config = Config::new(self.url);
        config.proxy_url = self.proxy;
        config.root_cert = self.authority.map(|authority| authority.certificates);
        config.accept_invalid_certs = self.fields[INSECURE] == true;
        config.disable_compression = self.fields["disable-compression"] == true;
        config.tls_server_name = self.fields["tls-server-name"].as_str().map(str::to_owned);
        config
    }
}

impl Authority {
    /// `None` stands for the system's roots. To kubectl, an empty file does too.
    fn read(fields: &Value) -> Result<Option<Self>> {
        let pem = match (fields[AUTHORITY_FILE].as_str(), fields[AUTHORITY_DATA].as_str()) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(conflict(AUTHORITY_FILE, AUTHORITY_DATA)),
            (Some(path), None) => text::read_bytes(Path::new(path), text::MAX_FILE_BYTES)
                .map_err(|error| Error::input(format!("cannot read the {AUTHORITY_FILE} {path}")).because(error))?,
            // The decoder's error quotes a byte, and a key may have been pasted here.
            (None, Some(data)) => {
                BASE64_STANDARD.decode(data).map_err(|_| Error::input(format!("{AUTHORITY_DATA} is not base64")))?
            }
        };

        if fields[INSECURE] == true {
            return Err(conflict("a certificate authority", INSECURE));
        }
        if pem.is_empty() {
            return Ok(None);
        }

        let certificates = certificates_in(&pem);
        if certificates.is_empty() {
            return Err(Error::input("its certificate authority holds no certificate in PEM form"));
        }
        Ok(Some(Self { pem, certificates }))
    }
}

/// Each block is read alone, since Go skips one that is damaged or of another type.
fn certificates_in(pem: &[u8]) -> Vec<Vec<u8>> {
    // The comments between blocks may have any encoding.
    let text = String::from_utf8_lossy(pem);

    let blocks = text.split("-----BEGIN ").skip(1).map(|rest| format!("-----BEGIN {rest}"));
    let certificates = blocks.filter_map(|block| CertificateDer::from_pem_slice(block.as_bytes()).ok());
    certificates.map(|certificate| certificate.to_vec()).collect()
}

/// The error for two settings that kubectl does not take together.
pub(super) fn conflict(one: &str, other: &str) -> Error {
    Error::input(format!("it has both {one} and {other}; remove one of them"))
}
