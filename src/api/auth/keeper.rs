//! Holds the one credential that all connections to a cluster share, and renews it in the background.

use std::{
    future::pending,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::{sync::watch, time::Instant};
use tracing::{debug, info};

use super::{credential::Credential, grant::Grant, source::Source};
use crate::{
    api::line::Line,
    context::Context,
    error::{Error, Result},
};

/// Once the run has halted, a renewal gets only this long. Clean-up needs it, but nobody should wait for a log-in.
const GRACE_AFTER_HALT: Duration = Duration::from_secs(10);

type Lines = Arc<Mutex<Vec<Weak<Line>>>>;

/// Renewal ends when this is dropped.
pub(in crate::api) struct Keeper {
    grants: watch::Receiver<Arc<Grant>>,
    lines: Lines,
    is_plugin: bool,
    can_change: bool,
    /// The renewer waits here until the first line is made, which brings the context to run in.
    unstarted: Mutex<Option<Renewer>>,
}

struct Renewer {
    source: Source,
    verifying: ClientConfig,
    grants: watch::Sender<Arc<Grant>>,
    lines: Lines,
}

impl Keeper {
    /// Gets the first credential. `verifying` has the TLS settings without a client certificate.
    pub async fn new(source: Source, verifying: ClientConfig) -> Result<Self> {
        let first = Grant::first(source.fetch().await?, &verifying);
        let (sender, grants) = watch::channel(Arc::new(first));

        let lines = Lines::default();
        let is_plugin = source.is_plugin();
        let can_change = is_plugin || source.reread_interval().is_some();
        let renewer = can_change.then(|| Renewer { source, verifying, grants: sender, lines: lines.clone() });
        Ok(Self { grants, lines, is_plugin, can_change, unstarted: Mutex::new(renewer) })
    }

    /// Keeps `line` connected with each new certificate. The first call starts renewal on the `background` thread.
    pub fn serve(&self, line: &Arc<Line>, context: &Context) {
        self.lines.lock().push(Arc::downgrade(line));

        let renewer = self.unstarted.lock().take();
        if let Some(renewer) = renewer {
            context.background.spawn(context.halt.on_panic(renewer.run(context.clone())));
        }
    }

    /// The latest grant, whether or not it is still usable.
    pub fn latest(&self) -> Arc<Grant> {
        self.grants.borrow().clone()
    }

    /// The grant for a request. This waits only if the latest has expired or been refused.
    pub async fn usable(&self) -> Result<Arc<Grant>> {
        let latest = self.latest();
        if latest.is_usable() {
            return Ok(latest);
        }
        if let Some(failure) = latest.recent_failure() {
            return Err(failure.clone());
        }

        let next = self.after(&latest).await?;
        match &next.failure {
            Some(failure) if !next.is_usable() => Err(failure.clone()),
            _ => Ok(next),
        }
    }

    /// The grant with which to retry a request that got a 401 with `refused`. `None` means that a retry is no use.
    pub async fn replace(&self, refused: &Arc<Grant>) -> Result<Option<Arc<Grant>>> {
        if !self.can_change {
            return Ok(None);
        }

        // Requests that were refused together share one renewal.
        let latest = self.latest();
        let has_been_renewed = latest.follows_refusal && !Arc::ptr_eq(&latest, refused);
        if !has_been_renewed && latest.credential.is_same_as(&refused.credential) {
            latest.refuse();
        }

        let next = self.usable().await?;
        if !next.credential.is_same_as(&refused.credential) {
            return Ok(Some(next));
        }
        if !self.is_plugin {
            return Ok(None);
        }

        // A plugin that has just given the same credential again vouches for it.
        match &next.failure {
            Some(failure) => Err(failure.clone()),
            None if Arc::ptr_eq(&next, refused) => Ok(None),
            None => Ok(Some(next)),
        }
    }

    /// Asks for the grant that follows `grant`, and waits for it.
    async fn after(&self, grant: &Arc<Grant>) -> Result<Arc<Grant>> {
        grant.is_awaited.notify_one();

        let mut grants = self.grants.clone();
        let next = grants.wait_for(|latest| !Arc::ptr_eq(latest, grant)).await;
        Ok(next.map_err(|stopped| Error::interrupted().with_source(stopped))?.clone())
    }
}

impl Renewer {
    async fn run(self, context: Context) {
        let renewing = async {
            loop {
                let grant = self.grants.borrow().clone();
                self.until_due(&grant).await;
                self.renew(&grant, &context).await;
            }
        };

        tokio::select! {
            () = self.grants.closed() => {}
            () = renewing => {}
        }
    }

    async fn until_due(&self, grant: &Grant) {
        let reread_time = self.source.reread_interval().map(|interval| Instant::now() + interval);
        let scheduled = async {
            match grant.renewal_time().or(reread_time) {
                Some(time) => tokio::time::sleep_until(time).await,
                None => pending().await,
            }
        };

        tokio::select! {
            () = scheduled => {}
            () = grant.is_awaited.notified() => {}
        }
    }

    async fn renew(&self, grant: &Grant, context: &Context) {
        let next = Arc::new(grant.next(self.fetch(context).await, &self.verifying));

        match &next.failure {
            Some(error) if self.source.is_plugin() => {
                context.audit.warn(format!("cannot renew the credential: {error}"))
            }
            // A file may be missing while it is being replaced. If the old credential is no good, the server says so.
            Some(error) => debug!("keeping the old credential: {error}"),
            None => {}
        }

        // Requests keep to the old connections until the new ones are open, so that none pays for a handshake.
        if !Arc::ptr_eq(&next.tls, &grant.tls) {
            info!("connecting with a new client certificate");
            let lines: Vec<_> = self.lines.lock().iter().filter_map(Weak::upgrade).collect();
            let warm_ups: Vec<_> = lines.iter().map(|line| line.warm_up(&next.tls, next.header())).collect();
            join_all(warm_ups).await;
        }
        self.grants.send_replace(next);
    }

    async fn fetch(&self, context: &Context) -> Result<Credential> {
        let out_of_time = async {
            context.halt.raised().await;
            tokio::time::sleep(GRACE_AFTER_HALT).await;
        };

        tokio::select! {
            fetched = self.source.fetch() => fetched,
            () = out_of_time => Err(Error::cluster("no new credential came within 10s while the run was stopping")),
        }
    }
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;
    use crate::{api::tls, credentials::Credentials};

    /// A keeper that renews, of a token file that holds `old`.
    async fn keeper_of(file: &NamedTempFile) -> Keeper {
        std::fs::write(file, "old\n").unwrap();

        let mut config = kube::Config::new(http::Uri::from_static("https://localhost"));
        config.root_cert = Some(vec![Credentials::generate().unwrap().certificate_der().to_vec()]);
        config.auth_info.token_file = Some(file.path().display().to_string());

        let source = Source::of(&config).await.unwrap();
        let keeper = Keeper::new(source, tls::verifying(&config).unwrap()).await.unwrap();

        let line = Arc::new(Line::new(|_| unreachable!("no certificate changes")));
        keeper.serve(&line, &Context::on_this_runtime());
        keeper
    }

    /// The header after the next scheduled reading. The clock is paused only for the leap to that time.
    async fn next_header(keeper: &Keeper) -> http::HeaderValue {
        tokio::task::yield_now().await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(11)).await;
        tokio::time::resume();

        let mut grants = keeper.grants.clone();
        tokio::time::timeout(Duration::from_secs(9), grants.changed()).await.unwrap().unwrap();
        keeper.latest().header().unwrap().clone()
    }

    #[tokio::test]
    async fn a_rotated_token_file_is_read_without_a_request() {
        let file = NamedTempFile::new().unwrap();
        let keeper = keeper_of(&file).await;

        std::fs::write(&file, "new\n").unwrap();
        assert_eq!(next_header(&keeper).await, "Bearer new");
    }

    #[tokio::test]
    async fn the_old_token_is_used_while_the_file_is_missing() {
        let file = NamedTempFile::new().unwrap();
        let keeper = keeper_of(&file).await;

        drop(file);
        assert_eq!(next_header(&keeper).await, "Bearer old");
    }

    #[tokio::test]
    async fn a_401_is_not_retried_if_the_token_file_has_not_changed() {
        let file = NamedTempFile::new().unwrap();
        let keeper = keeper_of(&file).await;

        assert!(keeper.replace(&keeper.latest()).await.unwrap().is_none());
    }
}
