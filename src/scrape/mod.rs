//! What programs say about themselves: their Prometheus metrics and their Go profiles, by phase.
//!
//! A `scraper` reads one `source` at the edges of phases, and its `tally` keeps the differences. `profile` samples
//! programs for as long as the run lasts. All requests and parsing run on the `scrape` thread, which exists only if
//! there is something to read. This module never takes the state's lock.
//!
//! The script waits for readings only before and after an outermost phase, where no schedule of that phase runs.

mod definition;
mod exposition;
mod histograms;
mod profile;
mod scraper;
mod source;
mod tally;
mod target;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

pub(crate) use definition::Definition;
use futures_util::{FutureExt, future::join_all};
pub(crate) use profile::Profiled;
use profile::Profiler;
use scraper::{Edge, Scraper, TOO_SHORT};
pub(crate) use tally::Scraped;
use target::Purpose;
pub(crate) use target::Wish;
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    api::{Connector, Failure},
    cluster::Cluster,
    context::{Context, Threads},
    error::{Error, Result},
    input::suggest,
    metrics::Summaries,
    report::schema::Gap,
    state::Tracker,
};

/// What the caller of a run wants to be read.
#[derive(Clone, Default)]
pub(crate) struct Wishes {
    pub metrics: Vec<Wish>,
    /// The cluster's own programs are read only if they are named.
    pub has_no_defaults: bool,
    pub profiles: Vec<Wish>,
}

/// Runs tasks on the `scrape` thread.
#[derive(Clone)]
struct Workers {
    context: Context,
    runtime: Handle,
    tasks: TaskTracker,
    end: CancellationToken,
}

impl Workers {
    /// The task goes on if the result is dropped. That is `None` after a panic, which has halted the run.
    fn spawn<T: Send + 'static, F>(&self, work: F) -> impl Future<Output = Option<T>> + use<T, F>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let task = self.tasks.spawn_on(self.context.halt.on_panic(work), &self.runtime);
        task.map(|joined| joined.ok()?.ok())
    }

    fn spawn_until_end(&self, work: impl Future<Output = ()> + Send + 'static) {
        drop(self.spawn(self.end.clone().run_until_cancelled_owned(work)));
    }
}

/// The programs that a run observes.
pub(crate) struct Servers {
    workers: Workers,
    scrapers: Vec<Arc<Scraper>>,
    profiler: Arc<Profiler>,
    /// It is set once the run has connected.
    link: OnceLock<Link>,
    _thread: Option<Threads>,
}

struct Link {
    api_server: Connector,
    tracker: Arc<Tracker>,
}

/// One run of a phase that has begun.
pub(crate) struct Span {
    name: String,
    may_wait: bool,
    start: Duration,
    edges: Vec<(Arc<Scraper>, Edge)>,
}

impl Servers {
    /// Checks the wishes against the cluster. Nothing is contacted yet.
    pub fn new(wishes: &Wishes, cluster: &Cluster, context: &Context) -> Result<Arc<Self>> {
        let scraped = target::resolve(&wishes.metrics, !wishes.has_no_defaults, Purpose::Metrics, cluster)?;
        let profiled = target::resolve(&wishes.profiles, false, Purpose::Profiles, cluster)?;

        let has_work = !scraped.is_empty() || !profiled.is_empty();
        let thread = has_work.then(|| Threads::start("scrape")).transpose()?;
        let runtime = thread.as_ref().map_or(&context.background, |thread| &thread.handle).clone();
        let workers =
            Workers { context: context.clone(), runtime, tasks: TaskTracker::new(), end: CancellationToken::new() };

        Ok(Arc::new(Self {
            scrapers: scraped.into_iter().map(|target| Scraper::new(target, workers.clone())).collect(),
            profiler: Profiler::new(profiled, workers.clone()),
            workers,
            link: OnceLock::new(),
            _thread: thread,
        }))
    }

    /// Adds a figure of the script's.
    pub fn define(&self, program: &str, definition: Definition) -> Result<()> {
        if self.scrapers.iter().any(|scraper| scraper.defines(&definition.name)) {
            return Err(Error::input(format!("scrape has been given the name {} before", definition.name)));
        }

        let names = self.scrapers.iter().map(|scraper| &scraper.target().name);
        let Some(position) = names.clone().position(|name| name == program) else {
            let unknown = suggest::unknown("program to scrape", program, names);
            return Err(unknown.hint("the run reads the programs that it starts, and those of --scrape"));
        };
        self.scrapers[position].define(definition);
        Ok(())
    }

    pub fn connect(&self, api_server: Connector, tracker: Arc<Tracker>) {
        self.link.get_or_init(|| Link { api_server, tracker });
    }

    /// Takes the first reading of each program that is not read yet. Those with a URL may be the user's `execs`.
    pub async fn begin(&self, execs: Execs) -> Result<()> {
        let Some(Link { api_server, .. }) = self.link.get() else { return Ok(()) };

        let mut beginnings = Vec::new();
        for scraper in self.scrapers.iter().filter(|scraper| !scraper.has_begun()) {
            let target = scraper.target();
            if !target.has_url || execs != Execs::Waiting {
                let may_be_starting = target.has_url && execs == Execs::JustStarted;
                beginnings.push(scraper.begin(target.endpoint(api_server).await?, may_be_starting, self.requests()));
            }
        }
        join_all(beginnings).await;
        self.profiler.begin(api_server).await
    }

    fn requests(&self) -> u64 {
        self.link.get().map_or(0, |link| link.tracker.requests_so_far())
    }

    /// With `may_wait`, the readings are complete before the phase starts.
    pub async fn begin_phase(&self, name: &str, may_wait: bool) -> Span {
        self.profiler.begin_phase(name, may_wait).await;

        let scrapers = || self.scrapers.iter().filter(|scraper| scraper.has_begun()).cloned();
        let edges =
            join_all(scrapers().map(async |scraper| scraper.starting_edge(may_wait, self.requests()).await)).await;
        let edges = scrapers().zip(edges).collect();
        Span { name: name.to_owned(), may_wait, start: self.workers.context.clock.now(), edges }
    }

    pub async fn end_phase(&self, Span { name, may_wait, start, edges }: Span) {
        let length = self.workers.context.clock.now() - start;
        let close = async |(scraper, first): (Arc<Scraper>, Edge)| {
            let last = scraper.edge(may_wait, self.requests()).await;
            scraper.close(Some(name.clone()), [first, last], length);
        };
        tokio::join!(join_all(edges.into_iter().map(close)), self.profiler.end_phase(&name, may_wait));
    }

    /// Takes the last readings, and returns once all are in.
    pub async fn finish(&self) {
        for scraper in &self.scrapers {
            scraper.end(self.requests());
        }
        self.profiler.end();

        self.workers.end.cancel();
        self.workers.tasks.close();
        self.workers.tasks.wait().await;
    }

    /// The figures so far. `own` has the run's own metrics.
    pub fn report(&self, own: &Summaries) -> (Scraped, Profiled) {
        let mut scraped = Scraped::default();
        for scraper in self.scrapers.iter().filter(|scraper| scraper.has_begun()) {
            scraper.report(own, &mut scraped);
        }

        // One warning for each cause is enough. A short phase is no fault, and matters only to a gate on it.
        let mut causes = BTreeSet::from([TOO_SHORT]);
        for (program, server) in &scraped.servers {
            for Gap { phase, name, cause } in server.gaps.iter().filter(|gap| causes.insert(&gap.cause)) {
                let what = name.clone().unwrap_or_else(|| format!("the figures of {program}"));
                let place = phase.as_ref().map_or("the whole run".to_owned(), |phase| format!("the phase {phase}"));
                scraped.warnings.push(format!("the report lacks {what} for {place}: {cause}"));
            }
            causes.retain(|cause| *cause == TOO_SHORT);
        }
        (scraped, self.profiler.report())
    }
}

/// The state of the programs of `--exec`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Execs {
    None,
    /// They start after the script's `setup`.
    Waiting,
    JustStarted,
}

/// The body of a refusal is left out, since a program that is not Kubernetes' may put anything there.
fn describe_failure(failure: Failure) -> String {
    match failure.code {
        Some(_) => format!("{} got {}", failure.call(), failure.class()),
        None => failure.message,
    }
}
