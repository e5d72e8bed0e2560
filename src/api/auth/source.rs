//! Chooses where the kubeconfig's user gets a credential from, and gets one within a time limit.

use std::{sync::Arc, time::Duration};

use tokio::sync::oneshot;

use super::{credential::Credential, plugin::Plugin, stored::Stored};
use crate::{
    context::spawn_thread,
    error::{Error, Result},
};

/// A credential plugin gets long enough for a person to finish a log-in that it starts.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(in crate::api) struct Source(Kind);

enum Kind {
    Plugin(Box<Plugin>),
    Stored(Arc<Stored>),
}

impl Source {
    /// As with kubectl, a plugin is used only if the user has no other credential.
    pub async fn of(config: &kube::Config) -> Result<Self> {
        let user = &config.auth_info;
        if let Some(exec) = &user.exec
            && !Stored::is_in(user)
        {
            return Ok(Self(Kind::Plugin(Box::new(Plugin::new(exec.clone())?))));
        }

        let config = config.clone();
        let stored = in_time("auth provider", off_thread(move || Stored::new(config))).await?;
        Ok(Self(Kind::Stored(Arc::new(stored))))
    }

    /// Dropping the future ends the plugin.
    pub async fn fetch(&self) -> Result<Credential> {
        match &self.0 {
            Kind::Plugin(plugin) => in_time("credential plugin", plugin.run()).await,
            Kind::Stored(stored) => {
                let reading = stored.clone();
                let fetching = async {
                    let mut credential = off_thread(move || reading.read()).await?;
                    if credential.header.is_none() {
                        credential.header = stored.ask_provider().await?;
                    }
                    Ok(credential)
                };
                in_time("user", fetching).await
            }
        }
    }

    pub(super) fn is_plugin(&self) -> bool {
        matches!(self.0, Kind::Plugin(_))
    }

    /// How often to look for a new credential, where the credential itself does not say when it expires.
    pub(super) fn reread_interval(&self) -> Option<Duration> {
        match &self.0 {
            Kind::Plugin(_) => None,
            Kind::Stored(stored) => stored.reread_interval(),
        }
    }
}

async fn in_time<T>(giver: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|elapsed| {
        Err(Error::cluster(format!("the kubeconfig's {giver} gave no credential within 2m")).with_source(elapsed))
    })
}

/// Reading a file may never return, so `work` runs on a thread that nobody joins.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    spawn_thread("credential", move || _ = sender.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))))?;

    match receiver.await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(Error::from_panic(&*panic)),
        Err(thread_died) => Err(Error::interrupted().with_source(thread_died)),
    }
}
