//! The files of a cluster that kwok-sim starts: its keys, kubeconfigs and data, and its programs' logs.

use std::{
    fs, io,
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tempfile::TempDir;

use super::log::{Log, Secrets};
use crate::{
    api::Access,
    credentials::{Credentials, Observer, write_private},
    error::{Error, Result},
};

pub(super) const CERTIFICATE: &str = "tls.crt";
pub(super) const KEY: &str = "tls.key";
pub(super) const TOKENS: &str = "tokens.csv";
pub(super) const OBSERVER: &str = "observer.crt";
pub(super) const KUBECONFIG: &str = "kubeconfig";
/// Every system takes 103 bytes for a socket's path, and the rest of those are for a subfolder and the name.
const MAX_FOLDER_BYTES_FOR_SOCKETS: usize = 75;

/// A private folder that is removed when this is dropped, and the credentials that it holds.
pub(super) struct Workspace {
    folder: TempDir,
    sockets: OnceLock<TempDir>,
    credentials: Credentials,
    observer: Observer,
    /// Where logs go in place of the private folder.
    log_folder: Option<PathBuf>,
}

impl Workspace {
    pub fn create(log_folder: Option<&Path>) -> Result<Self> {
        let workspace = Self {
            folder: TempDir::with_prefix("kwok-sim-").map_err(cannot_prepare)?,
            sockets: OnceLock::new(),
            credentials: Credentials::generate().map_err(cannot_prepare)?,
            observer: Observer::generate().map_err(cannot_prepare)?,
            log_folder: log_folder.map(Path::to_owned),
        };

        let tokens = format!("{},admin,admin,system:masters\n", workspace.credentials.token);
        workspace.write(CERTIFICATE, &workspace.credentials.certificate_pem())?;
        workspace.write(KEY, &workspace.credentials.key_pem())?;
        workspace.write(TOKENS, &tokens)?;
        workspace.write(OBSERVER, &workspace.observer.certificate_pem)?;
        Ok(workspace)
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::of(&self.credentials)
    }

    /// The path of a file in the private folder, as text for a flag.
    pub fn file(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path(KUBECONFIG)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        write_private(&self.path(name), content).map_err(cannot_prepare)
    }

    /// A folder that only this user can enter, with an absolute path that leaves room for the name of a socket.
    pub fn socket_folder(&self) -> Result<&Path> {
        let own = std::path::absolute(self.folder.path()).map_err(cannot_prepare)?;
        let is_short = own.as_os_str().len() <= MAX_FOLDER_BYTES_FOR_SOCKETS;
        let parent = if is_short { &own } else { Path::new("/tmp") };

        let mut builder = tempfile::Builder::new();
        builder.prefix("sockets-").permissions(fs::Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(parent).map_err(cannot_prepare)?;
        Ok(self.sockets.get_or_init(|| folder).path())
    }

    /// The absolute path of a folder that a program is to make in the private folder.
    pub fn data_folder(&self, name: &str) -> Result<PathBuf> {
        std::path::absolute(self.path(name)).map_err(cannot_prepare)
    }

    /// Writes the cluster's kubeconfig, and reads it back.
    pub fn admin_access(&self, server: SocketAddr) -> Result<Access> {
        let path = self.kubeconfig();
        self.credentials.write_kubeconfig(&path, server).map_err(cannot_prepare)?;
        Access::load_own(&path)
    }

    /// For a program's own port, which has the cluster's certificate. The cluster's token never goes there.
    pub fn observer_access(&self, program: SocketAddr) -> Result<Access> {
        let encoded = |pem: &str| BASE64_STANDARD.encode(pem);
        let Observer { certificate_pem, key_pem } = &self.observer;

        let authority = encoded(&self.credentials.certificate_pem());
        let cluster = json!({"server": format!("https://{program}"), "certificate-authority-data": authority});
        let user = json!({"client-certificate-data": encoded(certificate_pem), "client-key-data": encoded(key_pem)});
        Access::of_server(cluster, user)
    }

    pub fn log(&self, program: &str) -> Result<Log> {
        let file_name = format!("{program}.log");
        let path = match &self.log_folder {
            Some(folder) => prepare_log(folder, &file_name)?,
            None => self.path(&file_name),
        };

        write_private(&path, "")
            .map_err(|error| Error::input(format!("cannot write {}", path.display())).because(error))?;
        Ok(Log::new(path, self.secrets()))
    }
}

/// Makes the folder, and returns the absolute path of a log that does not exist yet.
///
/// An earlier file of that name is removed, since it would pass on its mode, and a link would be written through.
fn prepare_log(folder: &Path, file_name: &str) -> Result<PathBuf> {
    let failed = |error| Error::input(format!("cannot keep logs in {}", folder.display())).because(error);
    fs::create_dir_all(folder).map_err(failed)?;

    let path = std::path::absolute(folder.join(file_name)).map_err(failed)?;
    match fs::remove_file(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed(error)),
        _ => Ok(path),
    }
}

pub(super) fn cannot_prepare(error: io::Error) -> Error {
    Error::cluster("cannot prepare the cluster").because(error)
}
