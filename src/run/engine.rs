//! What is running once the script has asked for the cluster: the load, the kubelet, the stages and the user's programs.

use std::{sync::Arc, time::Duration};

use tracing::info;

use super::{
    connection::{Connection, Identity},
    monitor::{Monitor, Samples},
    processes::{ExecPrograms, check_programs},
    settings::Settings,
};
use crate::{
    api::Resource,
    cluster::Cluster,
    context::Context,
    error::Result,
    input::duration,
    kubelet::Kubelet,
    load::{Load, Surroundings},
    nodegroup::NodeGroups,
    script::Options,
    stage::Stages,
    state::State,
};

/// After the script's end, the run waits for states until none has arrived for this long.
const SETTLING_QUIET: Duration = Duration::from_millis(250);
/// The most that this wait takes in all.
const SETTLING_LIMIT: Duration = Duration::from_secs(2);
/// A run lasts at least this long after it has started the user's programs. One that fails at once must not pass
/// because the scenario was quicker still.
const SHORTEST_RUN_WITH_EXEC: Duration = Duration::from_millis(250);
/// How far the fake kubelet or the stages may be behind at the end before the run is not trusted.
const TOLERATED_LAST_BACKLOG: Duration = Duration::from_millis(250);

pub(super) struct Engine {
    pub connection: Connection,
    pub load: Arc<Load>,
    pub node_groups: Arc<NodeGroups>,
    pub stages: Arc<Stages>,
    kubelet: Option<Kubelet>,
    /// The longest that the fake kubelet is told to take over a pod's start.
    slowest_start: Duration,
    monitor: Monitor,
    execs: Arc<ExecPrograms>,
    cluster: Cluster,
    context: Context,
}

/// What runs in the cluster besides the kubelet. One that someone else runs is taken to have everything.
pub(super) fn surroundings(cluster: &Cluster) -> Surroundings {
    let programs = cluster.programs();
    Surroundings {
        has_scheduler: programs.is_none_or(|programs| programs.scheduler.is_some()),
        has_controllers: programs.is_none_or(|programs| programs.controllers.is_some()),
        has_kubelet: false,
        has_pod_stages: false,
    }
}

impl Engine {
    pub async fn start(
        settings: &Settings,
        cluster: &Cluster,
        context: &Context,
        run_id: &str,
        options: Options,
    ) -> Result<Self> {
        let identity = Some(Identity { run_id, seed: settings.seed });
        let connection =
            Connection::open(cluster, context, options.limits(), identity, settings.allow_real_nodes).await?;
        if settings.keeps_timings {
            connection.tracker.edit(|state| state.metrics.keep_timings());
        }
        if let Some(label) = options.split_by.clone() {
            connection.tracker.edit(|state| state.metrics.split_by(label));
        }

        let behaviour = options.kubelet();
        let files = &settings.config.stages;
        let has_kubelet = behaviour.is_some();
        let has_pod_stages = files.have(&Resource::pods());
        let surroundings = Surroundings { has_kubelet, has_pod_stages, ..surroundings(cluster) };
        let load = connection.load(settings.namespace.clone(), surroundings).await?;

        let execs = Arc::new(ExecPrograms::new(&settings.execs, cluster));
        if !options.has_setup {
            execs.start(context.clock.now())?;
        }
        let stages = connection.stages(&load, files, has_kubelet).await?;
        let kubelet = match behaviour {
            Some(behaviour) => Some(connection.kubelet(behaviour, files).await?),
            None => None,
        };
        let monitor = Monitor::start(cluster, &execs, context, &connection.tracker);

        Ok(Self {
            connection,
            node_groups: NodeGroups::new(load.clone()),
            load,
            stages,
            kubelet,
            slowest_start: behaviour.map_or(Duration::ZERO, |behaviour| behaviour.start.most),
            monitor,
            execs,
            cluster: cluster.clone(),
            context: context.clone(),
        })
    }

    /// Starts the user's programs, which have waited for the script's `setup`.
    pub fn start_programs(&self) -> Result<()> {
        self.execs.start(self.context.clock.now())?;
        self.monitor.sample();
        Ok(())
    }

    /// Lets states that are still arriving be timed, although the script did not wait for them.
    /// Fails if a program has died by then.
    pub async fn settle(&self) -> Result<()> {
        let settling = async {
            self.until_states_stop_arriving().await;
            self.stages.until_idle().await;
        };
        _ = tokio::time::timeout(SETTLING_LIMIT, settling).await;
        if let Some(since) = self.execs.running_since() {
            self.context.clock.sleep_until(since + SHORTEST_RUN_WITH_EXEC).await;
        }

        self.connection.tracker.read(State::check_splits)?;
        check_programs(&self.cluster, self.execs.children(), &self.context)
    }

    async fn until_states_stop_arriving(&self) {
        let tracker = &self.connection.tracker;
        let quiet = SETTLING_QUIET + self.slowest_start.max(self.node_groups.slowest_boot());

        let mut open_clocks = tracker.read(State::open_clocks);
        while open_clocks > 0 {
            let change = tracker.until(quiet, |state| {
                let count = state.open_clocks();
                (count != open_clocks).then_some(count)
            });
            let Some(count) = change.await else { return };
            open_clocks = count;
        }
    }

    /// Makes sure that the clocks which still run are waiting for the cluster, and not for the run itself.
    pub async fn check_unfinished(&self, stages_backlog: Option<Duration>) {
        if self.connection.tracker.read(State::open_clocks) == 0 {
            return;
        }

        let queued_at = self.kubelet.as_ref().and_then(Kubelet::oldest_queued);
        let kubelet_backlog = queued_at.map(|at| self.context.clock.now().saturating_sub(at));
        for (who, backlog) in [("the fake kubelet", kubelet_backlog), ("the playing of stages", stages_backlog)] {
            if let Some(backlog) = backlog.filter(|backlog| *backlog > TOLERATED_LAST_BACKLOG) {
                self.context.audit.doubt(format!(
                    "{who} was {} behind at the end, so what counts as unfinished may be its own doing",
                    duration::show(backlog)
                ));
            }
        }
        self.connection.watches.check_current().await;
    }

    /// Stops the monitor, and returns what it has seen.
    pub async fn take_samples(&mut self) -> Samples {
        self.monitor.stop().await
    }

    /// Removes the run's objects, unless they are to be kept. The user's programs are stopped only afterwards,
    /// since they may have finalizers to remove.
    pub async fn clean_up(self, keep: bool) -> Result<()> {
        // Without watches the kubelet gets no more pods, but it renews leases until the sweeper stops it.
        self.connection.watches.stop().await;
        let stop_kubelet = async {
            if let Some(kubelet) = self.kubelet {
                kubelet.stop().await;
            }
        };

        // A cluster of our own that has lost a program may not answer, and its objects end with it anyway.
        let is_broken = self.cluster.check(&self.context.audit).is_err();
        let sweeper = match self.load.sweeper() {
            Some(sweeper) if !keep && !is_broken => sweeper,
            _ => {
                info!(keep, cluster_is_broken = is_broken, "skipping clean-up");
                stop_kubelet.await;
                return Ok(());
            }
        };

        info!("cleaning up");
        let hint = self.cluster.clean_hint(&sweeper.run_id);
        let restored = self.load.restore_borrowed().await;
        let released = self.stages.remove_added_finalizers().await;
        let swept = tokio::select! {
            swept = sweeper.sweep(stop_kubelet) => swept,
            never = self.stages.keep_releasing() => match never {},
        };

        let Err(error) = swept.and(restored).and(released) else {
            info!("clean-up is complete");
            return Ok(());
        };
        let error = error.at("clean-up is incomplete");
        match hint {
            Some(hint) => Err(error.hint(hint)),
            None => Err(error),
        }
    }
}
