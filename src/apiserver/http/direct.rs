//! Serves a client in the server's own process, without a connection.
//!
//! TLS, HTTP/2 and the sockets on both sides cost more than most answers do. The request still runs on the server's
//! threads, and gets the answer that the administrator would get over the network.

use std::{io, sync::Arc, time::Instant};

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::{Request, Response, request::Parts};
use http_body_util::{BodyExt, Full};
use hyper::body::Body as _;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use super::{
    Body,
    listener::{log_request, too_large},
    refusal, stream_of,
};
use crate::{apiserver::ApiServer, input::MAX_OBJECT_BYTES};

/// A stream comes in pieces of at most an HTTP/2 frame's size, on which its reader's own bounds rely.
const PIECE_BYTES: usize = 16 << 10;
/// How many pieces may wait for the reader.
const PIECES_AHEAD: usize = 256;

#[derive(Clone)]
pub(crate) struct Direct {
    server: Arc<ApiServer>,
    runtime: Handle,
}

impl Direct {
    /// `runtime` is the one on which the server was started.
    pub fn new(server: Arc<ApiServer>, runtime: Handle) -> Self {
        Self { server, runtime }
    }

    /// Fails only if the server has stopped.
    pub async fn call(self, request: Request<Full<Bytes>>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.into_inner().unwrap_or_default();

        let (sender, answer) = oneshot::channel();
        self.server.spawn_on(&self.runtime, serve(self.server.clone(), head, body, sender));
        answer.await.map_err(|_| io::Error::new(io::ErrorKind::ConnectionReset, "the embedded cluster has stopped"))
    }
}

async fn serve(server: Arc<ApiServer>, head: Parts, body: Bytes, answer: oneshot::Sender<Response<Body>>) {
    let started = Instant::now();
    let response = if body.len() > MAX_OBJECT_BYTES { refusal(&too_large()) } else { server.handle(&head, &body) };
    log_request(&head, response.status(), started);

    let is_whole = response.body().size_hint().exact().is_some();
    if is_whole {
        _ = answer.send(response);
        return;
    }

    // Reading a list or a watch is work for the server, and may wait for a webhook, so it stays in this task.
    let (head, stream) = response.into_parts();
    let (pieces, mut received) = mpsc::channel(PIECES_AHEAD);
    let body = stream_of(stream::poll_fn(move |context| received.poll_recv(context)));
    _ = answer.send(Response::from_parts(head, body));

    tokio::select! {
        () = pass_on(stream, &pieces) => {}
        () = pieces.closed() => {}
    }
}

async fn pass_on(mut stream: Body, pieces: &mpsc::Sender<Bytes>) {
    loop {
        let frame = match stream.frame().now_or_never() {
            Some(ready) => ready,
            None => {
                // The watch has caught up. The requests that are ready go first, so that their events share a chunk.
                tokio::task::yield_now().await;
                stream.frame().await
            }
        };
        let Some(Ok(frame)) = frame else { return };

        let mut chunk = frame.into_data().unwrap_or_default();
        while !chunk.is_empty() {
            let piece = chunk.split_to(chunk.len().min(PIECE_BYTES));
            let Ok(()) = pieces.send(piece).await else { return };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

    async fn call(direct: &Direct, method: &str, uri: &str, body: String) -> Response<Body> {
        let request = Request::builder().method(method).uri(uri).body(Full::new(body.into())).unwrap();
        direct.clone().call(request).await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_comes_in_pieces_and_ends_with_its_reader() {
        let direct = Direct::new(ApiServer::start(false), Handle::current());
        let tasks = || Handle::current().metrics().num_alive_tasks();
        let idle_tasks = tasks();
        let mut watch = call(&direct, "GET", &format!("{CONFIG_MAPS}?watch=true"), String::new()).await.into_body();

        let large = format!(r#"{{"metadata": {{"name": "a"}}, "data": {{"a": "{}"}}}}"#, "x".repeat(PIECE_BYTES));
        assert_eq!(call(&direct, "POST", CONFIG_MAPS, large).await.status(), 201);
        let first = watch.frame().await.unwrap().unwrap().into_data().unwrap();
        assert!(first.starts_with(br#"{"type":"ADDED""#) && first.len() == PIECE_BYTES);

        drop(watch);
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(tasks(), idle_tasks);
    }

    #[tokio::test]
    async fn a_watch_keeps_up_with_many_writers() {
        let direct = Direct::new(ApiServer::start(false), Handle::current());
        let mut watch = call(&direct, "GET", &format!("{CONFIG_MAPS}?watch=true"), String::new()).await.into_body();

        let mut events = 0;
        for _ in 0..10 {
            let create = |_| call(&direct, "POST", CONFIG_MAPS, r#"{"metadata": {"generateName": "a"}}"#.into());
            futures_util::future::join_all((0..500).map(create)).await;

            while let Some(Some(Ok(frame))) = watch.frame().now_or_never() {
                events += frame.into_data().unwrap().iter().filter(|byte| **byte == b'\n').count();
            }
        }
        assert!(events >= 4500, "{events}");
    }

    #[tokio::test]
    async fn a_body_has_the_limit_of_the_network() {
        let direct = Direct::new(ApiServer::start(false), Handle::current());
        assert_eq!(call(&direct, "POST", CONFIG_MAPS, " ".repeat(MAX_OBJECT_BYTES + 1)).await.status(), 413);
    }
}
