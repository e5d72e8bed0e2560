//! The model server: the embedded server behind known delays, wrong answers and a stall.
//!
//! The seed decides how each write is answered and what becomes of each pod. Times are in milliseconds.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::log::{Change, Log, Note, PodChange, PodWrite, TimedNote, group_of};
use crate::{
    api::{Body, Transport},
    apiserver::ApiServer,
    context::Clock,
    schedule::fractions,
};

const PODS: &str = "/api/v1/namespaces/default/pods";

pub struct Model {
    server: Arc<ApiServer>,
    clock: Clock,
    seed: u64,
    /// A write that arrives in this span is held until the span ends.
    stall: Range<u64>,
    is_frozen: AtomicBool,
    log: Mutex<Log>,
}

impl Model {
    pub fn new(clock: Clock, seed: u64, stall: Range<u64>) -> Arc<Self> {
        Arc::new(Self {
            server: ApiServer::start(false),
            clock,
            seed,
            stall,
            is_frozen: false.into(),
            log: Mutex::default(),
        })
    }

    pub fn transport(self: &Arc<Self>) -> Transport {
        let model = self.clone();
        Transport::new(tower::service_fn(move |request| {
            let model = model.clone();
            async move { Ok(model.serve(request).await) }
        }))
    }

    pub fn note(&self, note: Note) {
        self.log.lock().notes.push(TimedNote { at: self.now(), note });
    }

    /// Stops the model from changing any more pods.
    pub fn freeze(&self) {
        self.is_frozen.store(true, Ordering::Relaxed);
    }

    pub fn finish(&self) -> Log {
        Log { end: self.now(), ..std::mem::take(&mut self.log.lock()) }
    }

    fn now(&self) -> u64 {
        self.clock.now().as_millis() as u64
    }

    async fn serve(self: Arc<Self>, request: Request<Full<Bytes>>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let store = || self.server.handle(&head, &body).map(|body| body.map_err(|never| match never {}).boxed());

        let is_pod_write = head.method != Method::GET && head.uri.path().starts_with(PODS);
        if !is_pod_write {
            return store();
        }

        let verb = verb_of(&head.method);
        let pod = pod_of(&head, &body);
        let [slowness, luck, _] = fractions(self.seed, &format!("{verb} {pod}"));

        let arrived = self.now();
        let answered = self.answer_time(arrived, slowness);
        let position = self.log_write(PodWrite { verb, pod: pod.clone(), arrived, answered, succeeded: false });
        self.clock.sleep_until(Duration::from_millis(answered)).await;

        if let Some(response) = wrong_answer(luck) {
            return response;
        }
        let response = store();
        if !response.status().is_success() {
            return response;
        }

        self.log.lock().requests[position].succeeded = true;
        match verb {
            "create" => drop(tokio::spawn(self.clone().play_lifecycle(pod))),
            "delete" => self.log.lock().changes.push(PodChange { at: answered, pod, change: Change::DeletedByRun }),
            _ => {}
        }
        response
    }

    /// A write takes 1 to 40 ms, after any stall that it ran into.
    fn answer_time(&self, arrived: u64, slowness: f64) -> u64 {
        let started = if self.stall.contains(&arrived) { self.stall.end } else { arrived };
        started + 1 + (slowness * 40.0) as u64
    }

    /// Returns the write's position in the log.
    fn log_write(&self, write: PodWrite) -> usize {
        let mut log = self.log.lock();
        log.requests.push(write);
        log.requests.len() - 1
    }

    /// Most pods become ready. A few stay pending, fail or are deleted by someone else.
    async fn play_lifecycle(self: Arc<Self>, pod: String) {
        let [slowness, luck, _] = fractions(self.seed, &pod);
        let delay = Duration::from_millis(1 + (slowness * 900.0) as u64);
        let changes: &[Change] = match luck {
            ..0.04 => &[],
            ..0.08 => &[Change::Failed],
            ..0.12 => &[Change::DeletedByOthers],
            ..0.16 => &[Change::Ready, Change::DeletedByOthers],
            _ => &[Change::Ready],
        };

        for change in changes {
            tokio::time::sleep(delay).await;
            self.make(*change, &pod);
        }
    }

    fn make(&self, change: Change, pod: &str) {
        // Of two deletes that are under way together, nobody can tell which one the watch shows.
        let would_race = change == Change::DeletedByOthers && self.log.lock().has_delete_call(group_of(pod));
        if would_race || self.is_frozen.load(Ordering::Relaxed) {
            return;
        }

        let (head, body) = request_for(change, pod).into_parts();
        let response = self.server.handle(&head, body.to_string().as_bytes());
        if response.status().is_success() {
            self.log.lock().changes.push(PodChange { at: self.now(), pod: pod.to_owned(), change });
        }
    }
}

fn verb_of(method: &Method) -> &'static str {
    match *method {
        Method::POST => "create",
        Method::PATCH => "patch",
        _ => "delete",
    }
}

/// A create names its pod in the body, and the other writes name it in the path.
fn pod_of(head: &http::request::Parts, body: &[u8]) -> String {
    if head.method == Method::POST {
        let pod: Value = serde_json::from_slice(body).unwrap();
        return pod["metadata"]["name"].as_str().unwrap().to_owned();
    }
    head.uri.path()[PODS.len() + 1..].to_owned()
}

/// The request by which a kubelet or another client would make the change.
fn request_for(change: Change, pod: &str) -> Request<Value> {
    let status = match change {
        Change::Ready => json!({"conditions": [{"type": "Ready", "status": "True"}]}),
        Change::Failed => json!({"phase": "Failed"}),
        Change::DeletedByOthers | Change::DeletedByRun => {
            let delete = Request::delete(format!("{PODS}/{pod}"));
            return delete.header("content-type", "application/json").body(json!({})).unwrap();
        }
    };

    let patch = Request::patch(format!("{PODS}/{pod}/status"));
    patch.header("content-type", "application/merge-patch+json").body(json!({"status": status})).unwrap()
}

/// Six writes in a hundred are not stored, and get one of three answers that are not the object.
fn wrong_answer(luck: f64) -> Option<Response<Body>> {
    match luck {
        ..0.02 => Some(response(200, "<html>log in</html>")),
        ..0.04 => {
            Some(response(409, r#"{"kind":"Status","reason":"Conflict","message":"a webhook denied the request"}"#))
        }
        ..0.06 => Some(response(422, r#"{"kind":"Status","reason":"Invalid","message":"not valid"}"#)),
        _ => None,
    }
}

fn response(status: u16, text: &'static str) -> Response<Body> {
    let body = Full::from(text).map_err(|never| match never {}).boxed();
    Response::builder().status(status).body(body).unwrap()
}
