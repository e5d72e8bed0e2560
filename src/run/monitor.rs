//! The tasks that watch over a run: they sample its processes and objects, and notice a pause or a program's death.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{
    contention::Contention,
    processes::{ExecPrograms, Meter, first_death},
};
use crate::{
    cluster::Cluster,
    context::Context,
    error::Result,
    state::{State, Tracker},
};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_millis(50);

type Task = AbortOnDropHandle<Result<()>>;

/// What is sampled once a second.
#[derive(Default)]
pub(super) struct Samples {
    pub meter: Meter,
    pub contention: Contention,
    /// For each resource, pairs of the run's seconds and its number of objects, as the report stores them.
    pub objects: BTreeMap<String, Vec<(f64, usize)>>,
}

/// Dropping it aborts its tasks.
pub(super) struct Monitor {
    sampler: Arc<Sampler>,
    tasks: Vec<Task>,
}

impl Monitor {
    pub fn start(cluster: &Cluster, execs: &Arc<ExecPrograms>, context: &Context, tracker: &Arc<Tracker>) -> Self {
        let sampler = Arc::new(Sampler {
            execs: execs.clone(),
            cluster: cluster.clone(),
            context: context.clone(),
            tracker: tracker.clone(),
            samples: Mutex::default(),
        });
        sampler.sample();

        let spawn_heartbeat = |runtime: &Handle| runtime.spawn(context.halt.on_panic(measure_pauses(context.clone())));
        let sampling = context.background.spawn(context.halt.on_panic(sampler.clone().run()));
        let tasks = [spawn_heartbeat(&context.io), spawn_heartbeat(&context.background), sampling];
        Self { sampler, tasks: tasks.map(AbortOnDropHandle::new).into() }
    }

    /// Takes a sample out of turn. A program's CPU time counts from its first one.
    pub fn sample(&self) {
        self.sampler.sample();
    }

    /// Stops the tasks, takes a last sample, and returns them all.
    pub async fn stop(&mut self) -> Samples {
        // The heartbeats need one more turn to note a pause that has only just ended.
        tokio::time::sleep(Duration::from_millis(2)).await;
        for task in self.tasks.drain(..) {
            task.abort();
            _ = task.await;
        }

        self.sampler.sample();
        std::mem::take(&mut self.sampler.samples.lock())
    }
}

struct Sampler {
    execs: Arc<ExecPrograms>,
    cluster: Cluster,
    context: Context,
    tracker: Arc<Tracker>,
    samples: Mutex<Samples>,
}

impl Sampler {
    /// Samples until a program dies, which halts the run.
    async fn run(self: Arc<Self>) {
        let sampling = async {
            loop {
                tokio::time::sleep(SAMPLE_EVERY).await;
                self.sample();
                if let Err(error) = self.tracker.read(State::check_splits) {
                    self.context.halt.raise(error);
                }
            }
        };

        tokio::select! {
            death = first_death(&self.cluster, || self.execs.children(), &self.context) => self.context.halt.raise(death),
            () = sampling => {}
        }
    }

    fn sample(&self) {
        let seconds = self.context.clock.now().as_millis() as f64 / 1e3;
        let sizes: Vec<_> = self.tracker.read(|state| {
            let tables = state.tables();
            tables.map(|table| (table.resource().plural.to_string(), table.size())).collect()
        });

        let Samples { meter, contention, objects } = &mut *self.samples.lock();
        meter.sample(seconds, self.cluster.children().iter().chain(self.execs.children()));
        contention.sample(meter.cpu_seconds());
        for (plural, size) in sizes {
            objects.entry(plural).or_default().push((seconds, size));
        }
    }
}

/// A heartbeat that notes the longest time for which its thread stood still. The lag of requests shows such a
/// pause only while requests are due.
async fn measure_pauses(context: Context) {
    loop {
        let due = context.clock.now() + HEARTBEAT;
        context.clock.sleep_until(due).await;

        let mut evidence = context.audit.evidence();
        let pause = context.clock.now().saturating_sub(due);
        evidence.longest_pause = evidence.longest_pause.max(pause);
    }
}
