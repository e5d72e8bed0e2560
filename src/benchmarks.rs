//! The inner loops, for `benches/parts.rs`. This is no part of the API.

use std::{hint::black_box, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::{
    api::Resource,
    apiserver::ApiServer,
    schedule::{Pace, Planner, Speed, Turn},
    template::{Blueprint, Catalog, Edit, GroupName, Kind},
    watch::Decoder,
};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// A benchmark's name, and a function that runs one iteration.
pub type Benchmark = (&'static str, Box<dyn FnMut()>);

/// Sets up every benchmark. A Tokio runtime must have been entered.
pub fn all() -> Vec<Benchmark> {
    vec![
        benchmark("render a pod like the last", pod_renderer(Parameters::Shared)),
        benchmark("render a pod with its own parameters", pod_renderer(Parameters::PerPod)),
        benchmark("schedule 1,000 requests", schedule),
        benchmark("decode a running pod", pod_decoder()),
        benchmark("store a pod, start it and delete it", pod_lifecycle()),
    ]
}

/// Passes each result to `black_box`, so that the compiler cannot remove the work.
fn benchmark<T>(name: &'static str, mut iteration: impl FnMut() -> T + 'static) -> Benchmark {
    (name, Box::new(move || drop(black_box(iteration()))))
}

enum Parameters {
    /// All pods have the same parameters, so the blueprint reuses its first rendering.
    Shared,
    /// Each pod has a label of its own, so the template runs for each.
    PerPod,
}

/// Each call renders the next pod of a group, starting with `web-000001`.
fn pod_renderer(mode: Parameters) -> impl FnMut() -> Bytes {
    let kind = Catalog::builtin().kind("pod").expect("it is built in");
    let shared = labelled_with_serial(&kind, 0);
    let mut blueprint = Blueprint::new(kind, GroupName::parse("web"), &shared).expect("valid");

    let mut serial = 0;
    move || {
        serial = (serial + 1) % 1_000_000;
        let parameters = match mode {
            Parameters::Shared => shared.clone(),
            Parameters::PerPod => labelled_with_serial(&blueprint.kind, serial),
        };
        blueprint.render(serial, &parameters).expect("valid")
    }
}

fn labelled_with_serial(kind: &Kind, serial: u64) -> Arc<Value> {
    let edit = Edit::Merge(json!({"labels": {"n": serial.to_string()}}));
    kind.parameters(&[edit]).expect("valid")
}

/// Plans 1,000 requests that want twice the overall rate limit, and takes the slot of each.
fn schedule() {
    let ramp = Pace { speed: Speed::Rate(2000.0), ..Pace::default() }.wanted(1000, None).expect("valid");
    let mut planner = Planner::new(Some(1000.0));
    let lane = planner.open(ramp, Duration::ZERO);

    while let Turn::Due(slot) = planner.take(lane, Duration::from_secs(9)) {
        black_box(slot);
    }
}

/// Hands a request straight to the embedded server, without a connection, and returns the response's body.
fn send(server: &ApiServer, method: &str, path: &str, body: &[u8]) -> Bytes {
    let content_type = if method == "PATCH" { "application/strategic-merge-patch+json" } else { "application/json" };
    let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    let (head, ()) = request.body(()).expect("valid").into_parts();

    let response = server.handle(&head, body);
    assert!(response.status().is_success(), "{method} {path}: {}", response.status());

    let collected = response.into_body().collect().now_or_never();
    collected.and_then(Result::ok).expect("it is in memory").to_bytes()
}

/// Each call creates a pod, marks it as running and deletes it. It returns the running pod.
fn pod_lifecycle() -> impl FnMut() -> Bytes {
    let server = ApiServer::start(false);
    let pod = pod_renderer(Parameters::Shared)();
    let path = format!("{PODS}/web-000001");

    let conditions = ["Initialized", "ContainersReady", "Ready"].map(|name| json!({"type": name, "status": "True"}));
    let status = json!({"status": {"phase": "Running", "podIP": "10.0.0.1", "conditions": conditions}}).to_string();

    move || {
        send(&server, "POST", PODS, &pod);
        let running = send(&server, "PATCH", &format!("{path}/status"), status.as_bytes());
        send(&server, "DELETE", &path, b"");
        running
    }
}

/// Each call decodes a running pod, as a watch does.
fn pod_decoder() -> impl FnMut() {
    let running = pod_lifecycle()();
    let pod = String::from_utf8_lossy(&running).into_owned();

    let mut decoder = Decoder::new(Resource::pods(), Default::default());
    move || drop(black_box(decoder.object(&pod).expect("valid")))
}
