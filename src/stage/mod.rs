//! Rules that act on objects: a script's `stage` calls and kwok's Stage documents, played by one engine.
//!
//! `file` and the script compile to a [`Rule`]. The `driver` takes each version of an object from the state, and an
//! `agenda` says what is to be played on it and when. `lineage` and `reach` keep rules off the objects of others.
//! `play` and `others` send the requests, which are in no metric.
//!
//! All of that runs on the `background` thread. Expressions and templates never run under the state's lock. This
//! module is above `load`, since what a rule creates must be known to clean-up.

mod account;
mod agenda;
mod condition;
mod driver;
mod fields;
mod file;
mod lineage;
mod others;
mod play;
mod reach;
mod release;
mod rule;
#[cfg(test)]
mod tests;
mod timing;

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use account::Account;
pub(crate) use condition::Condition;
use driver::{Addition, Driver};
pub(crate) use file::StageFiles;
use file::StagedKind;
use lineage::Lineage;
use parking_lot::Mutex;
use play::{Player, Staged};
use reach::Reach;
pub(crate) use rule::{Rule, Step, Trigger, Wait};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::info;

use crate::{
    api::{Api, Resource},
    error::{ErrorKind, Result},
    load::Shared,
};

/// How many plays may be under way.
pub(crate) const CONCURRENCY: usize = 64;
/// How often the cluster is asked for a kind that Stages name and that it does not serve yet.
const ASK_FOR_KIND_EVERY: Duration = Duration::from_millis(250);
/// The engine counts as idle once it has had nothing to do for this long, since one play's event may lead to the next.
const QUIET: Duration = Duration::from_millis(50);

pub(crate) struct Setup {
    pub shared: Arc<Shared>,
    /// The engine's own connections.
    pub api: Api,
    pub has_kubelet: bool,
    pub continues_on_error: bool,
}

/// The handle of a running engine.
pub(crate) struct Stages {
    player: Arc<Player>,
    account: Arc<Account>,
    additions: mpsc::Sender<Addition>,
    /// Every rule so far. This lock and the next are held for one lookup.
    kinds: Mutex<Vec<Addition>>,
    /// The kinds that Stages name and that the cluster has not served so far.
    unserved: Mutex<BTreeSet<String>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Stages {
    pub fn start(setup: Setup) -> Arc<Self> {
        let Setup { shared, api, has_kubelet, continues_on_error } = setup;
        let is_serving = shared.stamp.run_id.is_none();
        let reach = Reach {
            nodes: shared.tracker.edit(|state| state.table(&Resource::nodes())),
            yields_to_runs: is_serving && has_kubelet,
            spares_real_pods: is_serving && shared.stamp.real_nodes.is_some(),
        };

        let account = Arc::new(Account::new(shared.clone(), continues_on_error));
        let lineage = Lineage::new(shared.clone());
        let player = Arc::new(Player {
            shared: shared.clone(),
            api,
            lineage,
            births: Mutex::default(),
            late_births: 0.into(),
            added_finalizers: Mutex::default(),
        });
        let (additions, receiver) = mpsc::channel(CONCURRENCY);
        let stages = Arc::new(Self {
            player,
            account,
            additions,
            kinds: Mutex::default(),
            unserved: Mutex::default(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        });
        stages.spawn(
            Driver::new(stages.player.clone(), reach, stages.account.clone(), receiver, stages.stop.clone()).run(),
        );
        stages
    }

    /// Returns once the Stages of each kind that the cluster serves are being played. The others follow when it does.
    pub async fn add_files(self: &Arc<Self>, files: &StageFiles) -> Result<()> {
        let shared = &self.player.shared;
        if files.have(&Resource::pods()) {
            // A pod is in reach only once its node is, so the driver must hear of nodes.
            let nodes = shared.cache.follow(&Resource::nodes()).await?;
            shared.tracker.edit(|state| state.collect_sightings(nodes));
        }

        for kind in files.kinds() {
            if !self.add_if_served(kind).await? {
                self.add_once_served(kind.clone());
            }
        }
        Ok(())
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let context = &self.player.shared.context;
        self.tasks.spawn_on(context.halt.on_panic(work), &context.background);
    }

    /// Adds a rule of the script's. It is played on the objects that exist already too.
    pub async fn add(&self, resource: &Resource, rule: Rule) -> Result<()> {
        self.account.expect_play_of(&rule);
        self.add_rules(resource, vec![Arc::new(rule)]).await
    }

    async fn add_rules(&self, resource: &Resource, rules: Vec<Arc<Rule>>) -> Result<()> {
        let shared = &self.player.shared;
        info!(stages = rules.len(), "playing stages on {}", resource.plural);
        let has_status_apart = shared.discovery.has_subresource(resource, "status").await?;
        let table = shared.tracker.edit(|state| state.table(resource));
        shared.tracker.edit(|state| state.collect_sightings(table));

        let kind = Staged { resource: resource.clone(), table, has_status_apart };
        let kind = self.remember(kind, &rules);
        // The driver is gone only if the run is over.
        _ = self.additions.send(Addition { kind, rules }).await;

        shared.cache.follow_whole(resource).await
    }

    /// Gives the one [`Staged`] that all rules of the resource share.
    fn remember(&self, kind: Staged, rules: &[Arc<Rule>]) -> Arc<Staged> {
        let mut kinds = self.kinds.lock();
        let position = kinds.iter().position(|known| known.kind.table == kind.table).unwrap_or_else(|| {
            kinds.push(Addition { kind: Arc::new(kind), rules: Vec::new() });
            kinds.len() - 1
        });

        kinds[position].rules.extend_from_slice(rules);
        kinds[position].kind.clone()
    }

    async fn add_if_served(&self, kind: &StagedKind) -> Result<bool> {
        match self.player.shared.discovery.resource(&kind.api_version, &kind.kind).await {
            Ok(resource) => self.add_rules(&resource, kind.rules.clone()).await.map(|()| true),
            Err(error) if error.kind() == ErrorKind::Input => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The script, or a user of `serve`, may yet install the kind's CRD.
    fn add_once_served(self: &Arc<Self>, kind: StagedKind) {
        let stages = self.clone();
        self.unserved.lock().insert(kind.to_string());
        if self.player.shared.stamp.run_id.is_none() {
            let warning = format!("the cluster does not serve {kind} yet, so its Stages wait for its CRD");
            self.player.shared.context.audit.warn(warning);
        }

        self.spawn(async move {
            match stages.stop.run_until_cancelled(stages.wait_and_add(&kind)).await {
                Some(Ok(())) => drop(stages.unserved.lock().remove(&kind.to_string())),
                Some(Err(error)) => stages.player.shared.context.halt.raise(error.at(format!("the Stages for {kind}"))),
                None => {}
            }
        });
    }

    async fn wait_and_add(&self, kind: &StagedKind) -> Result<()> {
        let tracker = &self.player.shared.tracker;
        loop {
            // A script that is about to create such objects has made their table, and must not wait for the next ask.
            let is_wanted =
                |resource: &Resource| *resource.api_version == kind.api_version && *resource.kind == kind.kind;
            let has_table = tracker.until(ASK_FOR_KIND_EVERY, |state| {
                state.tables().any(|table| is_wanted(table.resource())).then_some(())
            });
            let has_table = has_table.await.is_some();

            if self.add_if_served(kind).await? {
                return Ok(());
            }
            if has_table {
                tokio::time::sleep(ASK_FOR_KIND_EVERY).await;
            }
        }
    }

    /// When the work that has waited longest for the engine was due, on the run's clock.
    pub fn oldest_due(&self) -> Option<Duration> {
        *self.account.oldest_due.borrow()
    }

    /// Returns once nothing is due or under way, so that a play that fails at the script's end is not missed.
    pub async fn until_idle(&self) {
        if self.kinds.lock().is_empty() {
            return;
        }

        let mut due = self.account.oldest_due.subscribe();
        while due.wait_for(Option::is_none).await.is_ok() {
            if tokio::time::timeout(QUIET, due.wait_for(Option::is_some)).await.is_err() {
                return;
            }
        }
    }

    /// Returns once no play is under way. What one has begun to create is still noted for clean-up.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Warns of the stages that have had no effect.
    pub fn warn_of_idle_stages(&self) {
        self.account.warn_of_unplayed();
        for kind in std::mem::take(&mut *self.unserved.lock()) {
            let warning = format!("the Stages for {kind} were never played, since the cluster did not serve that kind");
            self.player.shared.context.audit.conclude(warning);
        }
    }

    pub async fn remove_added_finalizers(&self) -> Result<()> {
        release::remove_added_finalizers(&self.player).await.map_err(|error| error.at("a stage's finalizers stay"))
    }

    /// Removes the finalizers that rules are in charge of from the run's terminating objects, until it is dropped.
    pub async fn keep_releasing(&self) -> Infallible {
        let kinds = std::mem::take(&mut *self.kinds.lock());
        release::keep_releasing(&self.player, &kinds).await
    }
}
