//! The embedded server behind known delays, refusals and a stall, with pods that meet a seeded fate.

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

use crate::{
    api::{Body, Transport},
    apiserver::ApiServer,
    context::Clock,
    schedule::fractions,
};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// What a script says of itself.
#[derive(Clone, serde::Deserialize)]
pub enum Note {
    Begin(String),
    End,
    Call {
        verb: String,
        group: String,
        rate: u64,
    },
    /// A wait for this group to be ready has failed.
    GaveUp(String),
}

#[derive(Clone)]
pub struct Served {
    pub verb: &'static str,
    pub pod: String,
    pub arrived: u64,
    pub answered: u64,
    pub succeeded: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Ready,
    Failed,
    DeletedByOthers,
    DeletedByRun,
}

/// Times are in milliseconds.
#[derive(Default)]
pub struct Log {
    pub notes: Vec<(u64, Note)>,
    /// In the order of their arrival.
    pub requests: Vec<Served>,
    pub changes: Vec<(u64, String, Change)>,
    pub end: u64,
}

pub fn group_of(pod: &str) -> &str {
    pod.rsplit_once('-').unwrap().0
}

pub struct Model {
    server: Arc<ApiServer>,
    clock: Clock,
    seed: u64,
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
        self.log.lock().notes.push((self.now(), note));
    }

    /// No pod changes from now on.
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

        let Some(rest) = head.uri.path().strip_prefix(PODS).filter(|_| head.method != Method::GET) else {
            return store();
        };
        let (verb, pod) = match head.method {
            Method::POST => (
                "create",
                serde_json::from_slice::<Value>(&body).unwrap()["metadata"]["name"].as_str().unwrap().to_owned(),
            ),
            Method::PATCH => ("patch", rest[1..].to_owned()),
            _ => ("delete", rest[1..].to_owned()),
        };

        let arrived = self.now();
        let [slowness, luck, _] = fractions(self.seed, &format!("{verb} {pod}"));
        let answered =
            if self.stall.contains(&arrived) { self.stall.end } else { arrived } + 1 + (slowness * 40.0) as u64;
        let position = self.log.lock().requests.len();
        self.log.lock().requests.push(Served { verb, pod: pod.clone(), arrived, answered, succeeded: false });
        self.clock.sleep_until(Duration::from_millis(answered)).await;

        let response = if luck < 0.06 { wrong_answer(luck) } else { store() };
        let succeeded = luck >= 0.06 && response.status().is_success();
        self.log.lock().requests[position].succeeded = succeeded;
        match verb {
            "create" if succeeded => drop(tokio::spawn(self.clone().play_fate(pod))),
            "delete" if succeeded => self.log.lock().changes.push((answered, pod, Change::DeletedByRun)),
            _ => {}
        }
        response
    }

    async fn play_fate(self: Arc<Self>, pod: String) {
        let [slowness, luck, _] = fractions(self.seed, &pod);
        let changes: &[Change] = match luck {
            ..0.04 => &[],
            ..0.08 => &[Change::Failed],
            ..0.12 => &[Change::DeletedByOthers],
            ..0.16 => &[Change::Ready, Change::DeletedByOthers],
            _ => &[Change::Ready],
        };
        for change in changes {
            tokio::time::sleep(Duration::from_millis(1 + (slowness * 900.0) as u64)).await;
            self.make(*change, &pod);
        }
    }

    fn make(&self, change: Change, pod: &str) {
        // Of two deletes that are under way together, nobody can tell which one the watch shows.
        let is_delete_call = |(_, note): &(u64, Note)| matches!(note, Note::Call { verb, group, .. } if verb == "delete" && group == group_of(pod));
        let would_race = change == Change::DeletedByOthers && self.log.lock().notes.iter().any(is_delete_call);
        if would_race || self.is_frozen.load(Ordering::Relaxed) {
            return;
        }

        let (method, path, body) = match change {
            Change::Ready => {
                ("PATCH", "/status", json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
            }
            Change::Failed => ("PATCH", "/status", json!({"status": {"phase": "Failed"}})),
            _ => ("DELETE", "", json!({})),
        };
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request =
            Request::builder().method(method).uri(format!("{PODS}/{pod}{path}")).header("content-type", content_type);

        let response = self.server.handle(&request.body(()).unwrap().into_parts().0, body.to_string().as_bytes());
        if response.status().is_success() {
            self.log.lock().changes.push((self.now(), pod.to_owned(), change));
        }
    }
}

fn wrong_answer(luck: f64) -> Response<Body> {
    let (status, body) = match luck {
        ..0.02 => (200, "<html>log in</html>"),
        ..0.04 => (409, r#"{"kind":"Status","reason":"Conflict","message":"a webhook denied the request"}"#),
        _ => (422, r#"{"kind":"Status","reason":"Invalid","message":"not valid"}"#),
    };
    Response::builder().status(status).body(Full::from(body).map_err(|never| match never {}).boxed()).unwrap()
}
