//! The time model on a paused clock, against the embedded server's handlers behind a modelled delay.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use proptest::{prelude::*, test_runner::RngSeed};
use tower::BoxError;

use super::*;
use crate::{
    api::{Api, Body, Query, Resource, Transport},
    apiserver::ApiServer,
    context::{Clock, Context},
    metrics::{Percentile, Scope, Summary},
    request::Limits,
    schedule::{Pace, Speed},
    state::{State, Tracker},
    template::{Catalog, GroupName, Stamp},
    watch::Watches,
};

const SERVICE_TIME: Duration = Duration::from_millis(5);

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What the modelled server does wrong.
#[derive(Clone, Default)]
struct Faults {
    stall: Range<Duration>,
    /// Each create first gets this many answers of 429.
    refusals: usize,
    /// The answer to each create's first attempt is lost after it was stored.
    loses_answers: bool,
}

/// The embedded server's handlers, with a fixed service time and the given faults.
struct ModelledServer {
    server: Arc<ApiServer>,
    clock: Clock,
    faults: Faults,
    /// When each create arrived.
    arrivals: Mutex<Vec<Duration>>,
    /// How often each body has been sent.
    attempts: Mutex<HashMap<Bytes, usize>>,
}

impl ModelledServer {
    async fn serve(self: Arc<Self>, request: Request<Full<Bytes>>) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let is_create = head.method == "POST" && head.uri.path().ends_with("/configmaps");
        if is_create {
            self.arrivals.lock().push(self.clock.now());
        }

        if self.faults.stall.contains(&self.clock.now()) {
            self.clock.sleep_until(self.faults.stall.end).await;
        }
        tokio::time::sleep(SERVICE_TIME).await;

        let attempt = self.count_attempt(&body);
        if is_create && attempt <= self.faults.refusals {
            let body = Full::from("Too many requests").map_err(|never| match never {}).boxed();
            return Ok(Response::builder().status(429).header("retry-after", "1").body(body).unwrap());
        }

        let response = self.server.handle(&head, &body);
        if is_create && attempt == 1 && self.faults.loses_answers {
            return Err("reset".into());
        }
        Ok(response.map(|body| body.map_err(|never| match never {}).boxed()))
    }

    /// The number of this attempt, from 1.
    fn count_attempt(&self, body: &Bytes) -> usize {
        let mut attempts = self.attempts.lock();
        let count = attempts.entry(body.clone()).or_default();
        *count += 1;
        *count
    }
}

struct Bench {
    load: Arc<Load>,
    context: Context,
    tracker: Arc<Tracker>,
    server: Arc<ModelledServer>,
}

impl Bench {
    fn new(limits: Limits, faults: Faults) -> Self {
        let context = Context::on_this_runtime();
        let server = Arc::new(ModelledServer {
            server: ApiServer::start(false),
            clock: context.clock,
            faults,
            arrivals: Mutex::default(),
            attempts: Mutex::default(),
        });

        let serving = server.clone();
        let transport = Transport::new(tower::service_fn(move |request| serving.clone().serve(request)));
        let api = Api::new(vec![transport], "the model".into(), limits.patience(), context.audit.clone());

        let tracker = Arc::new(Tracker::new(State::new(Some("run"))));
        let for_reading = api.clone();
        let load = Load::new(Setup {
            watches: Arc::new(Watches::new(api.clone(), context.clone(), tracker.clone())),
            control: api.clone(),
            dial: Arc::new(move |_| for_reading.clone()),
            stamp: Stamp { run_id: Some("run".into()), ..Stamp::default() },
            placement: Placement { forced: None, fallback: "default".into() },
            surroundings: Surroundings::default(),
            is_embedded: false,
            api,
            context: context.clone(),
            tracker: tracker.clone(),
            limits,
        });
        Self { load, context, tracker, server }
    }

    async fn scale(&self, name: &str, replicas: usize, speed: Speed) -> Result<Target> {
        let kind = Catalog::builtin().kind("configmap")?;
        let mut parameters = kind.parameters(&[])?;
        let pace = Pace { speed, ..Pace::default() };

        let scaling =
            Scaling { kind, group: GroupName::parse(name), namespaces: None, replicas, pace, scope: Scope::default() };
        self.load.scaler.scale(scaling, &mut parameters).await
    }

    fn metric(&self, name: &str) -> Summary {
        self.tracker.snapshot(self.context.clock.now()).summaries().remove(name).unwrap()
    }

    fn most_lag_ms(&self) -> f64 {
        self.context.audit.evidence().lag.percentile_ms(Percentile::MAX).unwrap()
    }

    /// The most creates that arrived within any one second.
    fn most_in_a_second(&self) -> usize {
        let arrivals = self.server.arrivals.lock();

        let mut most = 0;
        for (first, start) in arrivals.iter().enumerate() {
            let end = arrivals.partition_point(|arrival| *arrival < *start + seconds(1));
            most = most.max(end - first);
        }
        most
    }

    async fn names_in_cluster(&self) -> BTreeSet<String> {
        let objects = self.load.shared.control.list_metadata(Query::all(&Resource::config_maps())).await.unwrap();
        objects.into_iter().map(|object| object.name).collect()
    }
}

fn capped(qps: f64) -> Limits {
    Limits { qps: Some(qps), ..Limits::default() }
}

fn stalling() -> Faults {
    Faults { stall: seconds(30)..seconds(40), ..Faults::default() }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_limiter_is_not_latency() {
    let bench = Bench::new(capped(100.0), Faults::default());
    bench.scale("a", 10_000, Speed::Unpaced).await.unwrap();

    let created = bench.metric("api.create.configmaps");
    assert_eq!((created.count, created.min_ms, created.max_ms, created.rate), (10_000, Some(5.0), Some(5.0), 100.0));
    assert_eq!(bench.most_lag_ms(), 0.0);
    assert_eq!(bench.most_in_a_second(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_stall_shows_in_latency_though_not_in_service_time() {
    let bench = Bench::new(capped(100.0), stalling());
    bench.scale("a", 10_000, Speed::Unpaced).await.unwrap();

    let created = bench.metric("api.create.configmaps");
    let served = bench.metric("service.create.configmaps");
    assert!((9_100.0..9_300.0).contains(&created.p99_ms.unwrap()), "{created:?}");
    assert!(created.p50_ms.unwrap() < 5.01 && served.p99_ms.unwrap() < 5.01, "{served:?}");
    assert_eq!(bench.most_lag_ms(), 0.0);
    assert_eq!(bench.most_in_a_second(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_catch_up_of_one_makes_the_rate_a_ceiling_for_all_calls() {
    let bench = Bench::new(Limits { catch_up: 1.0, ..capped(100.0) }, stalling());
    let late = async {
        tokio::time::sleep(seconds(41)).await;
        bench.scale("b", 500, Speed::Burst).await
    };
    tokio::try_join!(bench.scale("a", 4_000, Speed::Unpaced), late).unwrap();
    assert_eq!(bench.most_in_a_second(), 100);
    assert!(bench.context.audit.evidence().warnings[0].contains("took less than the offered rate"));
}

#[tokio::test(start_paused = true)]
async fn many_small_calls_go_no_faster_than_one_large_one() {
    for (speed, most) in [(Speed::Rate(5.0), 5), (Speed::Unpaced, 100)] {
        let bench = Bench::new(Limits::default(), Faults::default());
        for size in 1..=150 {
            bench.scale("a", size, speed.clone()).await.unwrap();
        }
        assert_eq!((bench.most_in_a_second(), bench.metric("api.create.configmaps").rate), (most, most as f64));
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_a_closed_loop_of_as_many_as_may_be_in_flight() {
    let bench = Bench::new(Limits { concurrency: 10, ..capped(0.0) }, Faults::default());
    bench.scale("a", 1000, Speed::Unpaced).await.unwrap();

    let created = bench.metric("api.create.configmaps");
    assert_eq!((created.max_ms, created.rate), (Some(5.0), 2000.0));
    assert!(bench.context.audit.evidence().closed_loop);
}

#[tokio::test(start_paused = true)]
async fn the_generators_own_lateness_is_lag_and_not_latency() {
    let bench = Bench::new(Limits::default(), Faults::default());
    let hiccup = async {
        // Between one answer and the next request, so that nothing is in flight.
        let first_answer = |state: &mut State| {
            let summaries = state.metrics.snapshot(Duration::ZERO).summaries();
            let created = summaries.get("api.create.configmaps")?;
            (created.count > 0).then_some(())
        };
        bench.tracker.until(seconds(9), first_answer).await;
        tokio::time::advance(seconds(2)).await;
    };
    tokio::join!(bench.scale("a", 100, Speed::Rate(10.0)), hiccup).0.unwrap();
    assert_eq!(bench.metric("api.create.configmaps").max_ms, Some(5.0));
    assert!(bench.most_lag_ms() > 1800.0);
    assert!(bench.most_in_a_second() <= 21);
}

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_its_due_time_honours_retry_after_and_uses_rate_budget() {
    let bench = Bench::new(Limits { catch_up: 1.0, ..capped(20.0) }, Faults { refusals: 2, ..Faults::default() });
    bench.scale("a", 100, Speed::Unpaced).await.unwrap();

    let created = bench.metric("api.create.configmaps");
    let served = bench.metric("service.create.configmaps");
    assert_eq!((created.count, created.errors, served.count, served.errors), (100, 0, 100, 200));
    assert!(created.min_ms.unwrap() > 2000.0);
    assert_eq!(bench.context.audit.evidence().retries, 200);
    assert!(bench.most_in_a_second() <= 20);
}

#[tokio::test(start_paused = true)]
async fn retries_end_and_the_failure_is_reported() {
    let bench =
        Bench::new(Limits { retry_for: seconds(5), ..Limits::default() }, Faults { refusals: 99, ..Faults::default() });
    let error = bench.scale("a", 1, Speed::Unpaced).await.err().unwrap().to_string();
    assert!(
        error.starts_with(
            "cannot create configmaps default/a-000000: 429 Too Many Requests: Too many requests (retried for"
        ),
        "{error}"
    );
    assert_eq!(bench.metric("api.create.configmaps").errors, 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_whose_answer_was_lost_counts_once() {
    let bench = Bench::new(Limits::default(), Faults { loses_answers: true, ..Faults::default() });
    let group = bench.scale("a", 20, Speed::Unpaced).await.unwrap();

    let created = bench.metric("api.create.configmaps");
    assert_eq!((created.count, created.errors, bench.load.finder.size(&group)), (20, 0, 20));
    assert_eq!(bench.names_in_cluster().await.len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_never_answered_has_a_deadline() {
    let limits = Limits { request_timeout: seconds(3), retry_for: Duration::ZERO, ..Limits::default() };
    let bench = Bench::new(limits, Faults { stall: seconds(1)..seconds(9999), ..Faults::default() });
    let error = bench.scale("a", 1000, Speed::Unpaced).await.err().unwrap().to_string();
    assert!(error.ends_with("no answer from the model within 3s"), "{error}");
    assert!(bench.context.clock.now() < seconds(6));
}

/// One call of `scale` on one of two groups.
#[derive(Debug)]
struct ScaleCall {
    group: &'static str,
    size: usize,
    is_burst: bool,
}

fn any_call() -> impl Strategy<Value = ScaleCall> {
    let parts = (prop::sample::select(&["a", "b"][..]), 0..12usize, any::<bool>());
    parts.prop_map(|(group, size, is_burst)| ScaleCall { group, size, is_burst })
}

async fn check_members_after_each(calls: Vec<ScaleCall>) {
    let bench = Bench::new(Limits::default(), Faults::default());
    let mut expected: HashMap<&str, Vec<String>> = HashMap::new();

    for ScaleCall { group, size, is_burst } in calls {
        let speed = if is_burst { Speed::Burst } else { Speed::Unpaced };
        let target = bench.scale(group, size, speed).await.unwrap();
        expected.insert(group, (0..size).map(|serial| format!("{group}-{serial:06}")).collect());

        assert_eq!(bench.load.finder.names(&target), expected[group]);
        assert_eq!(bench.names_in_cluster().await, expected.values().flatten().cloned().collect());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_sequence_of_calls_leaves_exactly_the_members_asked_for(calls in prop::collection::vec(any_call(), 1..10)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(check_members_after_each(calls));
    }
}
