//! The time model on a paused clock, against the embedded server's handlers behind a modelled delay.

use std::{collections::BTreeSet, ops::Range};

use http_body_util::BodyExt;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    api::{Query, Transport},
    apiserver::ApiServer,
    error::Result,
    metrics::{Percentile, Scope, Summary},
    schedule::{Pace, Speed},
    state::State,
    template::{Catalog, GroupName},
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

struct Bench {
    load: Arc<Load>,
    /// When each create arrived.
    arrivals: Arc<Mutex<Vec<Duration>>>,
}

impl Bench {
    fn new(limits: Limits, faults: Faults) -> Self {
        let (context, server, arrivals) =
            (Context::on_this_runtime(), ApiServer::start(false), Arc::<Mutex<Vec<Duration>>>::default());
        let (clock, log, attempts) =
            (context.clock, arrivals.clone(), Arc::new(Mutex::new(std::collections::HashMap::new())));
        let transport =
            Transport::new(tower::service_fn(move |request: http::Request<http_body_util::Full<bytes::Bytes>>| {
                let (server, faults, log, attempts) = (server.clone(), faults.clone(), log.clone(), attempts.clone());
                async move {
                    let (head, body) = request.into_parts();
                    let body = body.collect().await.unwrap().to_bytes();
                    let is_create = head.method == "POST" && head.uri.path().ends_with("/configmaps");
                    log.lock().extend(is_create.then(|| clock.now()));
                    if faults.stall.contains(&clock.now()) {
                        clock.sleep_until(faults.stall.end).await;
                    }
                    tokio::time::sleep(SERVICE_TIME).await;
                    let attempt: usize =
                        *attempts.lock().entry(body.clone()).and_modify(|count| *count += 1).or_default();
                    if is_create && attempt < faults.refusals {
                        let body =
                            http_body_util::Full::from("Too many requests").map_err(|never| match never {}).boxed();
                        return Ok(http::Response::builder()
                            .status(429)
                            .header("retry-after", "1")
                            .body(body)
                            .unwrap());
                    }
                    let response = server.handle(&head, &body).map(|body| body.map_err(|never| match never {}).boxed());
                    if is_create && attempt == 0 && faults.loses_answers { Err("reset".into()) } else { Ok(response) }
                }
            }));
        let api = Api::new(vec![transport], "the model".into(), limits.patience(), context.audit.clone());
        let tracker = Arc::new(Tracker::new(State::new(Some("run"))));
        let load = Load::new(Setup {
            watches: Arc::new(Watches::new(api.clone(), context.clone(), tracker.clone())),
            control: api.clone(),
            stamp: Stamp { run_id: Some("run".into()), ..Stamp::default() },
            placement: Placement { forced: None, fallback: "default".into() },
            surroundings: Surroundings::default(),
            is_embedded: false,
            api,
            context,
            tracker,
            limits,
        });
        Self { load, arrivals }
    }

    async fn scale(&self, name: &str, replicas: usize, speed: Speed) -> Result<Target> {
        let kind = Catalog::builtin().kind("configmap")?;
        let mut parameters = kind.parameters(&[])?;
        let scope = Scope::default();
        let scaling =
            Scaling { kind, group: GroupName::parse(name), replicas, pace: Pace { speed, ..Pace::default() }, scope };
        self.load.scale(scaling, &mut parameters).await
    }

    fn metric(&self, name: &str) -> Summary {
        self.load.tracker.snapshot(self.load.context.clock.now()).summaries().remove(name).unwrap()
    }

    fn most_in_a_second(&self) -> usize {
        let arrivals = self.arrivals.lock();
        arrivals
            .iter()
            .enumerate()
            .map(|(index, at)| arrivals.partition_point(|other| *other < *at + seconds(1)) - index)
            .max()
            .unwrap()
    }

    async fn names_in_cluster(&self) -> BTreeSet<String> {
        let objects = self.load.control.list_metadata(Query::all(&Resource::config_maps())).await.unwrap();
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
    assert_eq!(bench.load.context.audit.evidence().lag.percentile_ms(Percentile::MAX), Some(0.0));
    assert_eq!(bench.most_in_a_second(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_stall_shows_in_latency_though_not_in_service_time() {
    let bench = Bench::new(capped(100.0), stalling());
    bench.scale("a", 10_000, Speed::Unpaced).await.unwrap();
    let (created, served) = (bench.metric("api.create.configmaps"), bench.metric("service.create.configmaps"));
    assert!((9_100.0..9_300.0).contains(&created.p99_ms.unwrap()), "{created:?}");
    assert!(created.p50_ms.unwrap() < 5.01 && served.p99_ms.unwrap() < 5.01, "{served:?}");
    assert_eq!(bench.load.context.audit.evidence().lag.percentile_ms(Percentile::MAX), Some(0.0));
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
    assert!(bench.load.context.audit.evidence().warnings[0].contains("took less than the offered rate"));
}

#[tokio::test(start_paused = true)]
async fn many_small_calls_go_no_faster_than_one_large_one() {
    for (speed, most) in [(Speed::Rate(5.0), 5), (Speed::Unpaced, 100)] {
        let bench = Bench::new(Limits::default(), Faults::default());
        for size in 1..=150 {
            bench.scale("a", size, speed).await.unwrap();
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
    assert!(bench.load.context.audit.evidence().closed_loop);
}

#[tokio::test(start_paused = true)]
async fn the_generators_own_lateness_is_lag_and_not_latency() {
    let bench = Bench::new(Limits::default(), Faults::default());
    let hiccup = async {
        // Between one answer and the next request, so that nothing is in flight.
        bench
            .load
            .tracker
            .until(seconds(9), |state| {
                state
                    .metrics
                    .snapshot(Duration::ZERO)
                    .summaries()
                    .get("api.create.configmaps")
                    .map(|it| it.count)
                    .filter(|count| *count > 0)
            })
            .await;
        tokio::time::advance(seconds(2)).await;
    };
    tokio::join!(bench.scale("a", 100, Speed::Rate(10.0)), hiccup).0.unwrap();
    assert_eq!(bench.metric("api.create.configmaps").max_ms, Some(5.0));
    assert!(bench.load.context.audit.evidence().lag.percentile_ms(Percentile::MAX).unwrap() > 1800.0);
    assert!(bench.most_in_a_second() <= 21);
}

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_its_due_time_honours_retry_after_and_uses_rate_budget() {
    let bench = Bench::new(Limits { catch_up: 1.0, ..capped(20.0) }, Faults { refusals: 2, ..Faults::default() });
    bench.scale("a", 100, Speed::Unpaced).await.unwrap();
    let (created, served) = (bench.metric("api.create.configmaps"), bench.metric("service.create.configmaps"));
    assert_eq!((created.count, created.errors, served.count, served.errors), (100, 0, 100, 200));
    assert!(created.min_ms.unwrap() > 2000.0);
    assert_eq!(bench.load.context.audit.evidence().retries, 200);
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
    assert_eq!((created.count, created.errors, bench.load.size(&group)), (20, 0, 20));
    assert_eq!(bench.names_in_cluster().await.len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_never_answered_has_a_deadline() {
    let limits = Limits { request_timeout: seconds(3), retry_for: Duration::ZERO, ..Limits::default() };
    let bench = Bench::new(limits, Faults { stall: seconds(1)..seconds(9999), ..Faults::default() });
    let error = bench.scale("a", 1000, Speed::Unpaced).await.err().unwrap().to_string();
    assert!(error.ends_with("no answer from the model within 3s"), "{error}");
    assert!(bench.load.context.clock.now() < seconds(6));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_sequence_of_calls_leaves_exactly_the_members_asked_for(calls in prop::collection::vec((0..2usize, 0..12usize, any::<bool>()), 1..10)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let bench = Bench::new(Limits::default(), Faults::default());
            let mut sizes = [0, 0];
            for (group, size, is_burst) in calls {
                let target = bench.scale(["a", "b"][group], size, if is_burst { Speed::Burst } else { Speed::Unpaced }).await.unwrap();
                sizes[group] = size;
                let names = |group: usize| (0..sizes[group]).map(move |serial| format!("{}-{serial:06}", ["a", "b"][group]));
                assert_eq!(json!(bench.load.names(&target)), json!(names(group).collect::<Vec<_>>()));
                assert_eq!(bench.names_in_cluster().await, names(0).chain(names(1)).collect());
            }
        });
    }
}
