//! The protocol of a kubeconfig's `exec` plugin: what the program is told, and what its answer must be.
//!
//! Its arguments, its environment and its output may hold a credential, so no error quotes them.

use std::{
    io::{self, IsTerminal},
    process::Command,
    time::Duration,
};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tracing::info;

use super::{
    credential::{Credential, bearer},
    process::Process,
};
use crate::{
    api::tls::Identity,
    error::{Error, ErrorKind, Result},
};

const VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const KIND: &str = "ExecCredential";

pub(super) struct Plugin {
    program: String,
    version: String,
    config: ExecConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: Option<String>,
    kind: Option<String>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    pub fn new(config: ExecConfig) -> Result<Self> {
        let Some(program) = non_empty(config.command.clone()) else {
            return Err(Error::input("the kubeconfig's credential plugin has no command"));
        };

        let version = config.api_version.clone().unwrap_or_default();
        if !VERSIONS.contains(&version.as_str()) {
            let message = format!("the kubeconfig's credential plugin has the apiVersion {version:?}");
            return Err(Error::input(message).hint(format!("it must be {}", VERSIONS.join(" or "))));
        }
        Ok(Self { program, version, config })
    }

    /// Runs the plugin once. Dropping the future ends it.
    pub async fn run(&self) -> Result<Credential> {
        let is_interactive = self.is_interactive()?;

        info!(program = ?self.program, "running the credential plugin");
        let process = Process::start(self.command(is_interactive), is_interactive);
        let output = process.map_err(|error| self.cannot_start(error))?.output().await?;

        parse(&output, &self.version)
    }

    fn is_interactive(&self) -> Result<bool> {
        let has_terminal = io::stdin().is_terminal();
        match self.config.interactive_mode {
            Some(ExecInteractiveMode::Never) => Ok(false),
            Some(ExecInteractiveMode::Always) if !has_terminal => {
                Err(fault("has the interactiveMode Always, but standard input is not a terminal"))
            }
            _ => Ok(has_terminal),
        }
    }

    fn command(&self, is_interactive: bool) -> Command {
        let mut command = Command::new(&self.program);
        command.args(self.config.args.iter().flatten());

        for variable in self.config.env.iter().flatten() {
            if let Some(name) = variable.get("name") {
                command.env(name, variable.get("value").map_or("", String::as_str));
            }
        }

        let mut spec = json!({"interactive": is_interactive});
        if self.config.provide_cluster_info {
            spec["cluster"] = json!(self.config.cluster);
        }
        let request = json!({"apiVersion": self.version, "kind": KIND, "spec": spec});
        command.env("KUBERNETES_EXEC_INFO", request.to_string());
        command
    }

    fn cannot_start(&self, cause: io::Error) -> Error {
        let is_missing = cause.kind() == io::ErrorKind::NotFound;
        let message = format!("cannot start the kubeconfig's credential plugin {:?}", self.program);
        let error = Error::cluster(message).because(cause);

        match &self.config.install_hint {
            Some(hint) if is_missing => error.hint(hint.trim()),
            _ => error,
        }
    }
}

fn parse(output: &[u8], version: &str) -> Result<Credential> {
    // kubectl takes YAML too.
    let answer = serde_json::from_slice(output).ok().or_else(|| serde_saphyr::from_slice(output).ok());
    let answer = answer.filter(|answer: &ExecCredential| answer.kind.as_ref().is_none_or(|kind| kind == KIND));
    let Some(answer) = answer else { return Err(fault("did not print an ExecCredential")) };

    if answer.api_version.as_deref() != Some(version) {
        return Err(fault(&format!("did not answer with the apiVersion {version}, which the kubeconfig asks for")));
    }
    match answer.status {
        Some(status) => status.into_credential(),
        None => Err(fault("gave no status")),
    }
}

impl Status {
    fn into_credential(self) -> Result<Credential> {
        let unusable = |error: Error| error.at("the kubeconfig's credential plugin").with_kind(ErrorKind::Cluster);

        let header = non_empty(self.token).map(|token| bearer(&token)).transpose().map_err(unusable)?;
        let identity = match (non_empty(self.client_certificate_data), non_empty(self.client_key_data)) {
            (Some(certificate), Some(key)) => {
                Some(Identity::from_pem(certificate.as_bytes(), key.as_bytes()).map_err(unusable)?)
            }
            (None, None) if header.is_some() => None,
            (None, None) => return Err(fault("gave neither a token nor a certificate")),
            _ => return Err(fault("gave only one of a certificate and its key")),
        };

        // A certificate ends at its own date, whatever the plugin says.
        let stated = self.expiration_timestamp.as_deref().map(parse_expiry).transpose()?;
        let not_after = identity.as_ref().and_then(|identity| identity.not_after);
        let certified = not_after.map(|time| Duration::from_secs(time.as_secs()));
        Ok(Credential { header, identity, expiry: stated.into_iter().chain(certified).min() })
    }
}

/// The time since the Unix epoch. It is zero for an earlier time, such as the year 1 that Go writes for "never".
fn parse_expiry(text: &str) -> Result<Duration> {
    match text.parse::<Timestamp>() {
        Ok(time) => Ok(time.as_duration().try_into().unwrap_or_default()),
        // jiff's times end a day before RFC 3339's do.
        Err(_) if text.starts_with("9999-12-3") => Ok(Duration::MAX),
        Err(_) => Err(fault("gave an expirationTimestamp that is not an RFC 3339 time")),
    }
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn fault(what: &str) -> Error {
    Error::cluster(format!("the kubeconfig's credential plugin {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expiry_of(timestamp: &str) -> Result<Option<Duration>> {
        let status = json!({"token": "t", "expirationTimestamp": timestamp});
        let output = json!({"apiVersion": VERSIONS[0], "kind": KIND, "status": status}).to_string();
        Ok(parse(output.as_bytes(), VERSIONS[0])?.expiry)
    }

    #[test]
    fn an_expiry_may_be_any_rfc_3339_time() {
        let cases = [
            ("1970-01-01T01:00:07+01:00", Duration::from_secs(7)),
            ("0001-01-01T00:00:00Z", Duration::ZERO),
            ("9999-12-31T23:59:59Z", Duration::MAX),
        ];
        for (timestamp, expected) in cases {
            assert_eq!(expiry_of(timestamp).unwrap(), Some(expected), "{timestamp}");
        }
    }

    #[test]
    fn another_expiry_is_refused_and_not_shown() {
        let error = expiry_of("hunter2").unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}
