//! What is running once the script has asked for the cluster.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Simulation,
    connection::Connection,
    contention::Contention,
    processes::{Guests, Meter, first_death},
};
use crate::{
    cluster::{Child, Cluster, Programs},
    context::Context,
    error::{Error, Result},
    input::duration,
    kubelet::Kubelet,
    load::{Load, Surroundings},
    nodegroup::NodeGroups,
    script::Options,
    state::{State, Tracker},
};

const PULSE: Duration = Duration::from_millis(50);
/// At the script's end, states that are still arriving get this long between two, and this long in all.
const SETTLING: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));
const TOLERATED_LAST_BACKLOG: Duration = Duration::from_millis(250);

/// What is looked at once a second.
#[derive(Default)]
pub(super) struct Samples {
    pub meter: Meter,
    pub contention: Contention,
    pub objects: BTreeMap<String, Vec<(f64, usize)>>,
}

pub(super) struct Engine {
    pub connection: Connection,
    pub load: Arc<Load>,
    pub node_groups: Arc<NodeGroups>,
    kubelet: Option<Kubelet>,
    slowest_start: Duration,
    sampler: Arc<Sampler>,
    monitors: Vec<AbortOnDropHandle<Result<()>>>,
}

struct Sampler {
    guests: Guests,
    cluster: Cluster,
    context: Context,
    tracker: Arc<Tracker>,
    samples: Mutex<Samples>,
}

pub(super) fn surroundings(cluster: &Cluster) -> Surroundings {
    let has = |program: fn(&Programs) -> bool| cluster.programs().is_none_or(program);
    Surroundings {
        has_scheduler: has(|it| it.scheduler.is_some()),
        has_controllers: has(|it| it.controllers.is_some()),
        has_kubelet: false,
    }
}

impl Engine {
    pub async fn start(
        simulation: &Simulation,
        cluster: &Cluster,
        context: &Context,
        run_id: &str,
        options: Options,
    ) -> Result<Self> {
        let connection = Connection::open(
            cluster,
            context,
            options.limits(),
            Some((run_id, simulation.seed)),
            simulation.allow_real_nodes,
        )
        .await?;
        if simulation.keeps_timings {
            connection.tracker.edit(|state| state.metrics.keep_timings());
        }
        let behaviour = options.kubelet();
        let load = connection
            .load(
                simulation.namespace.clone(),
                Surroundings { has_kubelet: behaviour.is_some(), ..surroundings(cluster) },
            )
            .await?;
        let guests = Guests::start(&simulation.execs, cluster)?;
        let kubelet = match behaviour {
            Some(behaviour) => Some(connection.kubelet(behaviour).await?),
            None => None,
        };
        let sampler = Arc::new(Sampler {
            cluster: cluster.clone(),
            guests,
            context: context.clone(),
            tracker: connection.tracker.clone(),
            samples: Mutex::default(),
        });
        sampler.sample();
        let watching = context.background.spawn(context.halt.on_panic(sampler.clone().watch()));
        let pulses = [&context.io, &context.background].map(|runtime| pulse(runtime, context.clone()));
        let monitors = pulses.into_iter().chain([AbortOnDropHandle::new(watching)]).collect();
        Ok(Self {
            connection,
            node_groups: NodeGroups::new(load.clone()),
            load,
            kubelet,
            slowest_start: behaviour.map_or(Duration::ZERO, |it| it.start.most),
            sampler,
            monitors,
        })
    }

    /// A script need not wait for a state to have it timed. A program that has died by now fails the run.
    pub async fn settle(&self) -> Result<()> {
        let tracker = &self.connection.tracker;
        let quiet = SETTLING.0 + self.slowest_start.max(self.node_groups.slowest_boot());
        let settling = async {
            let mut open = tracker.read(State::open_clocks);
            while open > 0
                && let Some(now) =
                    tracker.until(quiet, |state| Some(state.open_clocks()).filter(|now| *now != open)).await
            {
                open = now;
            }
        };
        _ = tokio::time::timeout(SETTLING.1, settling).await;
        let Sampler { cluster, guests, context, .. } = &*self.sampler;
        // One that fails at once must not pass because the scenario was quicker still.
        context.clock.sleep_until(if guests.children.is_empty() { Duration::ZERO } else { SETTLING.0 }).await;
        cluster.check(&context.audit).and_then(|()| guests.children.iter().try_for_each(Child::check))
    }

    /// Makes sure that the clocks which still run are waiting for the cluster, and not for the run itself.
    pub async fn check_unfinished(&self) {
        if self.connection.tracker.read(State::open_clocks) == 0 {
            return;
        }

        let Context { clock, audit, .. } = &self.sampler.context;
        let backlog =
            self.kubelet.as_ref().and_then(Kubelet::oldest_queued).map(|since| clock.now().saturating_sub(since));
        if let Some(backlog) = backlog.filter(|backlog| *backlog > TOLERATED_LAST_BACKLOG) {
            audit.doubt(format!(
                "the fake kubelet was {} behind at the end, so what counts as unfinished may be its own doing",
                duration::show(backlog)
            ));
        }
        self.connection.watches.check_current().await;
    }

    /// Stops looking, and gives what was seen.
    pub async fn take_samples(&mut self) -> Samples {
        // A pause that has only just ended is yet to be noted.
        tokio::time::sleep(Duration::from_millis(2)).await;
        for monitor in self.monitors.drain(..) {
            monitor.abort();
            _ = monitor.await;
        }
        self.sampler.sample();
        std::mem::take(&mut self.sampler.samples.lock())
    }

    /// The user's programs run until the end, since their finalizers may be needed.
    pub async fn clean_up(self, keep: bool) -> Result<()> {
        // The kubelet's leases go on until the nodes' turn, but it has no more pods to look after.
        self.connection.watches.stop().await;
        let stop_kubelet = async {
            if let Some(kubelet) = self.kubelet {
                kubelet.stop().await;
            }
        };
        // What is in a cluster of our own that has lost a part goes with that cluster.
        let is_broken = self.sampler.cluster.check(&self.sampler.context.audit).is_err();
        let Some(sweeper) = self.load.sweeper().filter(|_| !keep && !is_broken) else {
            stop_kubelet.await;
            return Ok(());
        };
        let hint = self.sampler.cluster.clean_hint(&sweeper.run_id);
        let restored = self.load.restore_borrowed().await;
        sweeper
            .sweep(stop_kubelet)
            .await
            .and(restored)
            .map_err(|error| hint.into_iter().fold(error.at("clean-up is incomplete"), Error::hint))
    }
}

impl Sampler {
    fn sample(&self) {
        let seconds = self.context.clock.now().as_millis() as f64 / 1e3;
        let Samples { meter, contention, objects } = &mut *self.samples.lock();

        meter.sample(seconds, self.cluster.children().iter().chain(&self.guests.children));
        contention.sample(meter.processes.values().map(|process| process.cpu_seconds).sum());
        self.tracker.read(|state| {
            for (resource, size) in state.sizes() {
                objects.entry(resource.plural.to_string()).or_default().push((seconds, size));
            }
        });
    }

    async fn watch(self: Arc<Self>) {
        let sampling = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.sample();
            }
        };
        tokio::select! {
            death = first_death(&self.cluster, &self.guests.children, &self.context) => self.context.halt.raise(death),
            () = sampling => {}
        }
    }
}

/// Notes how long a thread ever stands still. Lag shows that only while requests are due.
fn pulse(runtime: &Handle, context: Context) -> AbortOnDropHandle<Result<()>> {
    AbortOnDropHandle::new(runtime.spawn(context.halt.clone().on_panic(async move {
        loop {
            let due = context.clock.now() + PULSE;
            context.clock.sleep_until(due).await;
            let longest = &mut context.audit.evidence().longest_pause;
            *longest = context.clock.now().saturating_sub(due).max(*longest);
        }
    })))
}
