//! Remembers a server's rejection of the client certificate, which hyper would lose.
//!
//! In TLS 1.3 the rejection comes after the handshake, as an error on reading. A request that had not yet been put on
//! the connection learns only that it has closed, and would be retried.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use parking_lot::Mutex;
use tower::BoxError;

/// The fatal alert that ended a client's newest connection, if one did. Clones share it.
#[derive(Clone, Default)]
pub(in crate::api) struct LastAlert(Arc<Mutex<Option<rustls::Error>>>);

impl LastAlert {
    /// Starts to watch a new connection, and forgets the alert of an earlier one.
    pub fn watch<S>(&self, stream: S) -> Watched<S> {
        *self.0.lock() = None;
        Watched { stream, alert: self.clone() }
    }

    /// The alert, as the better cause of a failed request, or else the request's own error.
    pub fn or(&self, error: impl Into<BoxError>) -> BoxError {
        match self.0.lock().clone() {
            Some(alert) => alert.into(),
            None => error.into(),
        }
    }

    fn note(&self, error: &io::Error) {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        if let Some(alert @ rustls::Error::AlertReceived(_)) = cause {
            *self.0.lock() = Some(alert.clone());
        }
    }
}

pub(in crate::api) struct Watched<S> {
    stream: S,
    alert: LastAlert,
}

impl<S: Read + Unpin> Read for Watched<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_read(context, buffer);
        if let Poll::Ready(Err(error)) = &outcome {
            self.alert.note(error);
        }
        outcome
    }
}

impl<S: Write + Unpin> Write for Watched<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl<S: Connection> Connection for Watched<S> {
    fn connected(&self) -> Connected {
        self.stream.connected()
    }
}
