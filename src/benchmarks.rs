//! The inner loops, for `benches/parts.rs`. This is no part of the API.

use std::{hint::black_box, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use serde_json::json;

use crate::{
    api::Resource,
    apiserver::ApiServer,
    schedule::{Pace, Planner, Speed, Turn},
    template::{Blueprint, Catalog, Edit, GroupName},
    watch::Decoder,
};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// A name, and one turn of a loop.
pub type Benchmark = (&'static str, Box<dyn FnMut()>);

/// A Tokio runtime must have been entered.
pub fn all() -> Vec<Benchmark> {
    let (mut alike, mut distinct) = (renderer(false), renderer(true));
    vec![
        ("render a pod like the last", Box::new(move || drop(black_box(alike())))),
        ("render a pod with its own parameters", Box::new(move || drop(black_box(distinct())))),
        ("schedule 1,000 requests", Box::new(schedule)),
        ("decode a running pod", Box::new(decoder())),
        ("store a pod, start it and delete it", Box::new(store())),
    ]
}

fn renderer(has_own_parameters: bool) -> impl FnMut() -> Bytes {
    let kind = Catalog::builtin().kind("pod").expect("it is built in");
    let parameters_of = {
        let kind = kind.clone();
        move |serial: u64| kind.parameters(&[Edit::Merge(json!({"labels": {"n": serial.to_string()}}))]).expect("valid")
    };
    let (shared, mut serial) = (parameters_of(0), 0);
    let mut blueprint = Blueprint::new(kind, GroupName::parse("web"), &shared).expect("valid");
    move || {
        serial = (serial + 1) % 1_000_000;
        let parameters = if has_own_parameters { parameters_of(serial) } else { shared.clone() };
        blueprint.render(serial, &parameters).expect("valid")
    }
}

fn schedule() {
    let ramp = Pace { speed: Speed::Rate(2000.0), ..Pace::default() }.wanted(1000, None).expect("valid");
    let mut planner = Planner::new(Some(1000.0));
    let lane = planner.open(ramp, Duration::ZERO);
    while let Turn::Due(slot) = planner.take(lane, Duration::from_secs(9)) {
        black_box(slot);
    }
}

fn ask(server: &ApiServer, method: &str, path: &str, body: &[u8]) -> Bytes {
    let content_type = if method == "PATCH" { "application/strategic-merge-patch+json" } else { "application/json" };
    let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    let response = server.handle(&request.body(()).expect("valid").into_parts().0, body);
    assert!(response.status().is_success(), "{method} {path}: {}", response.status());
    response.into_body().collect().now_or_never().and_then(Result::ok).expect("it is in memory").to_bytes()
}

/// Makes a pod's whole life happen on each call, and gives the pod as it was when it ran.
fn pod_life() -> impl FnMut() -> Bytes {
    let (server, pod, path) = (ApiServer::start(false), renderer(false)(), format!("{PODS}/web-000001"));
    let conditions = ["Initialized", "ContainersReady", "Ready"].map(|name| json!({"type": name, "status": "True"}));
    let status = json!({"status": {"phase": "Running", "podIP": "10.0.0.1", "conditions": conditions}}).to_string();
    move || {
        ask(&server, "POST", PODS, &pod);
        let running = ask(&server, "PATCH", &format!("{path}/status"), status.as_bytes());
        ask(&server, "DELETE", &path, b"");
        running
    }
}

fn store() -> impl FnMut() {
    let mut life = pod_life();
    move || drop(black_box(life()))
}

fn decoder() -> impl FnMut() {
    let pod = String::from_utf8_lossy(&pod_life()()).into_owned();
    let mut decoder = Decoder::new(Resource::pods(), Default::default());
    move || drop(black_box(decoder.object(&pod).expect("valid")))
}
