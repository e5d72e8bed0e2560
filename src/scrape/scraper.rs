//! Reads one program's metrics at the edges of phases, and tallies what lies between.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Workers,
    definition::Definition,
    source::{Attempt, Defined, GAUGES_EVERY, Reading, Source},
    tally::{Scraped, Stretch, Tally},
    target::Target,
};
use crate::{
    api::Endpoint,
    metrics::{MetricKey, Summaries, Verb},
};

/// The longest that the script waits at an edge. A program that has once taken longer is not waited for again.
const EDGE_PATIENCE: Duration = Duration::from_secs(2);
/// One reading serves two edges that are this close, if the run has sent nothing between them.
const SAME_EDGE: Duration = Duration::from_millis(20);
/// A phase has no figures if its readings came late by more than this share of its length.
const TOLERATED_LATENESS: f64 = 0.1;
/// Each reading costs the program CPU time, so those that nobody waits for are limited to a burst and then this pace.
const UNAWAITED_EVERY: Duration = Duration::from_secs(1);
const UNAWAITED_BURST: u32 = 10;
/// A program may wait for what the script makes before it serves, so the run begins without it. The first phase waits.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// A process's start time can be this much too early, since Linux gives the time of its boot in whole seconds.
const START_TIME_ERROR_SECONDS: f64 = 2.0;
const START_POLL: Duration = Duration::from_millis(100);
/// So many further readings at the start show replicas that take turns.
const PROBES: usize = 2;

pub(super) const TOO_SHORT: &str = "the phase is too short, since the script could not wait for its readings";

/// A reading that may still be under way. `None` means that it was left out.
type Pending = Shared<BoxFuture<'static, Option<Arc<Attempt>>>>;

#[derive(Clone)]
pub(super) struct Edge {
    attempt: Pending,
    /// When the script went on.
    passed: Duration,
    /// How many requests the run had sent.
    requests: u64,
}

pub(super) struct Scraper {
    source: Arc<Source>,
    workers: Workers,
    /// These locks are held for one lookup or one addition.
    tally: Mutex<Tally>,
    whole_run: Mutex<Option<Edge>>,
    last_awaited: Mutex<Option<Edge>>,
    /// When the readings that nobody waited for will have been made up for.
    unawaited_until: Mutex<Duration>,
    /// When the run began, in seconds since 1970, if the program did not serve yet.
    absent_at: OnceLock<f64>,
    is_awaited: AtomicBool,
    is_slow: AtomicBool,
    is_polling: AtomicBool,
}

impl Scraper {
    pub fn new(target: Target, workers: Workers) -> Arc<Self> {
        Arc::new(Self {
            source: Source::new(target),
            workers,
            tally: Mutex::default(),
            whole_run: Mutex::default(),
            last_awaited: Mutex::default(),
            unawaited_until: Mutex::default(),
            absent_at: OnceLock::new(),
            is_awaited: false.into(),
            is_slow: false.into(),
            is_polling: false.into(),
        })
    }

    pub fn target(&self) -> &Target {
        &self.source.target
    }

    pub fn has_begun(&self) -> bool {
        self.source.endpoint.get().is_some()
    }

    pub fn defines(&self, name: &str) -> bool {
        self.source.defined.lock().iter().any(|defined| defined.definition.name == name)
    }

    pub fn define(&self, definition: Definition) {
        let since = self.workers.context.clock.now();
        self.source.defined.lock().push(Defined { definition, since, gauge: Vec::new(), family: None });
        self.poll_gauges();
    }

    /// Takes the first reading. With `may_be_starting`, the program gets time to open its port.
    pub async fn begin(&self, endpoint: Endpoint, may_be_starting: bool, requests: u64) {
        self.source.endpoint.get_or_init(|| endpoint);

        let began = jiff::Timestamp::now().as_millisecond() as f64 / 1e3;
        let edge = if may_be_starting && !self.answers_within(EDGE_PATIENCE).await {
            self.absent_at.get_or_init(|| began);
            self.is_awaited.store(true, Ordering::Relaxed);
            self.edge_before_its_start(requests)
        } else {
            self.probe_for_replicas().await;
            self.edge(true, requests).await
        };

        *self.whole_run.lock() = Some(edge);
        self.poll_gauges();
    }

    /// All that a program counts from here on belongs to the run, if it has really started only now.
    fn edge_before_its_start(&self, requests: u64) -> Edge {
        let now = self.workers.context.clock.now();
        let nothing = Attempt { at: now, reading: Ok(Reading::default()) };
        Edge { attempt: std::future::ready(Some(Arc::new(nothing))).boxed().shared(), passed: now, requests }
    }

    async fn probe_for_replicas(&self) {
        let probing = async {
            for _ in 0..PROBES {
                self.start_reading(CancellationToken::new()).await;
            }
        };
        if !self.target().is_own {
            _ = tokio::time::timeout(EDGE_PATIENCE / 2, probing).await;
        }
    }

    async fn answers_within(&self, patience: Duration) -> bool {
        let asking = async {
            while self.start_reading(CancellationToken::new()).await.is_none_or(|attempt| attempt.reading.is_err()) {
                tokio::time::sleep(START_POLL).await;
            }
        };
        tokio::time::timeout(patience, asking).await.is_ok()
    }

    fn start_reading(&self, has_begun: CancellationToken) -> Pending {
        let source = self.source.clone();
        let context = self.workers.context.clone();
        let reading = self.workers.spawn(async move {
            let _even_without_an_answer = has_begun.clone().drop_guard();
            Some(Arc::new(source.read(source.endpoint.get()?, &context, has_begun).await))
        });
        reading.map(Option::flatten).boxed().shared()
    }

    /// A gauge may peak between two edges, so it is read all the time.
    fn poll_gauges(&self) {
        let source = self.source.clone();
        let Some(endpoint) = source.endpoint.get().cloned().filter(|_| source.may_have_gauges()) else { return };
        if self.is_polling.swap(true, Ordering::Relaxed) {
            return;
        }

        let context = self.workers.context.clone();
        self.workers.spawn_until_end(async move {
            loop {
                if source.may_have_gauges() {
                    source.read(&endpoint, &context, CancellationToken::new()).await;
                }
                tokio::time::sleep(GAUGES_EVERY).await;
            }
        });
    }

    /// As [`Self::edge`], but it may give the reading with which the phase before has just ended.
    pub async fn starting_edge(&self, may_wait: bool, requests: u64) -> Edge {
        if may_wait && self.is_awaited.swap(false, Ordering::Relaxed) {
            self.answers_within(START_PATIENCE).await;
        }

        let now = self.workers.context.clock.now();
        let is_same = |last: &Edge| last.requests == requests && now < last.passed + SAME_EDGE;
        let last = self.last_awaited.lock().take().filter(is_same);
        match last {
            Some(last) => last,
            None => self.edge(may_wait, requests).await,
        }
    }

    /// Starts a reading. With `may_wait`, it returns only once the program has gathered its figures.
    pub async fn edge(&self, may_wait: bool, requests: u64) -> Edge {
        let clock = self.workers.context.clock;
        let now = clock.now();

        let has_begun = CancellationToken::new();
        if !may_wait || self.is_slow.load(Ordering::Relaxed) {
            let left_out = || std::future::ready(None).boxed().shared();
            let attempt =
                if may_wait || self.may_read_unawaited(now) { self.start_reading(has_begun) } else { left_out() };
            return Edge { attempt, passed: now, requests };
        }

        let attempt = self.start_reading(has_begun.clone());
        if tokio::time::timeout(EDGE_PATIENCE, has_begun.cancelled()).await.is_err() {
            self.is_slow.store(true, Ordering::Relaxed);
        }
        let edge = Edge { attempt, passed: clock.now(), requests };
        *self.last_awaited.lock() = Some(edge.clone());
        edge
    }

    fn may_read_unawaited(&self, now: Duration) -> bool {
        let mut until = self.unawaited_until.lock();
        let has_room = *until < now + UNAWAITED_EVERY * UNAWAITED_BURST;
        if has_room {
            *until = now.max(*until) + UNAWAITED_EVERY;
        }
        has_room
    }

    /// Tallies a run of a phase once its readings are in.
    pub fn close(self: &Arc<Self>, phase: Option<String>, edges: [Edge; 2], length: Duration) {
        let scraper = self.clone();
        let defined_by_now = self.source.defined.lock().len();
        drop(self.workers.spawn(async move {
            let [start, end] = edges;
            let attempts = [start.attempt.await, end.attempt.await];
            let stretch = between(&attempts, [start.passed, end.passed], length);
            scraper.tally.lock().add(phase, stretch, &scraper.source.defined.lock()[..defined_by_now]);
        }));
    }

    /// Takes the last reading.
    pub fn end(self: &Arc<Self>, requests: u64) {
        let Some(start) = self.whole_run.lock().take() else { return };
        let length = self.workers.context.clock.now() - start.passed;

        // Nothing is sent until this reading is in, so it cannot be late.
        let end = Edge { attempt: self.start_reading(CancellationToken::new()), passed: Duration::MAX, requests };
        self.close(None, [start, end], length);
    }

    /// `own` has the run's own metrics.
    pub fn report(&self, own: &Summaries, scraped: &mut Scraped) {
        let mut tally = std::mem::take(&mut *self.tally.lock());
        if self.absent_at.get().is_some_and(|began| !self.source.is_younger_than(began - START_TIME_ERROR_SECONDS)) {
            tally.add(None, Err("it did not answer when the run began".to_owned()), &[]);
        }

        if self.source.has_replicas() {
            tally.void("different replicas have answered at its address");
        } else if self.target().name == "apiserver" && has_missed_creates(&tally, own) {
            tally.void("it has counted fewer creates than the run has made, so other replicas have served the rest");
        }
        tally.report(&self.target().name, &self.source.defined.lock(), scraped);
    }
}

fn between(
    attempts: &[Option<Arc<Attempt>>; 2],
    passed: [Duration; 2],
    length: Duration,
) -> Result<Stretch<'_>, String> {
    let [Some(start), Some(end)] = attempts else { return Err(TOO_SHORT.to_owned()) };
    let unread = |cause: &String| format!("its metrics could not be read: {cause}");
    let first = start.reading.as_ref().map_err(unread)?;
    let last = end.reading.as_ref().map_err(unread)?;

    let lateness = start.at.saturating_sub(passed[0]) + end.at.saturating_sub(passed[1]);
    if lateness > length.mul_f64(TOLERATED_LATENESS) || end.at < start.at {
        return Err(TOO_SHORT.to_owned());
    }
    Ok(Stretch { start: first, end: last, read_at: [start.at, end.at], length, is_approximate: !lateness.is_zero() })
}

/// A server counts a request just after its answer, so the last few may be missing by right.
fn has_missed_creates(tally: &Tally, own: &Summaries) -> bool {
    own.iter().any(|(name, ours)| match (name.phase(), name.key()) {
        (None, MetricKey::Service { verb: Verb::Create, resource }) => {
            let fewest = ours.count.saturating_sub(2 + ours.count / 20);
            tally.count(&format!("apiserver.create.{resource}")).is_some_and(|theirs| theirs < fewest)
        }
        _ => false,
    })
}
