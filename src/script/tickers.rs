//! The background tasks that `every` starts, which live as long as their phase.

use std::{cell::RefCell, pin::pin};

use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::error::Result;

/// The tickers of one phase, or of the whole script.
#[derive(Default)]
pub(super) struct Tickers {
    /// The tickers that [`Self::run_beside`] has not taken yet.
    queued: RefCell<Vec<LocalBoxFuture<'static, Result<()>>>>,
    added: Notify,
    body_ended: CancellationToken,
}

impl Tickers {
    /// Starts a ticker, which must return soon after [`Self::body_ended`] does.
    pub fn add(&self, ticker: impl Future<Output = Result<()>> + 'static) {
        self.queued.borrow_mut().push(Box::pin(ticker));
        self.added.notify_one();
    }

    pub async fn body_ended(&self) {
        self.body_ended.cancelled().await;
    }

    /// Runs `body` and the tickers that it adds, until all have returned or one fails.
    pub async fn run_beside(&self, body: impl Future<Output = Result<()>>) -> Result<()> {
        let mut body = pin!(body);
        let mut running = FuturesUnordered::new();
        let _clear_queue = ClearQueueOnDrop(self);

        loop {
            running.extend(self.queued.take());
            let has_body_ended = self.body_ended.is_cancelled();
            if has_body_ended && running.is_empty() {
                return Ok(());
            }

            tokio::select! {
                outcome = &mut body, if !has_body_ended => {
                    outcome?;
                    self.body_ended.cancel();
                }
                Some(outcome) = running.next() => outcome?,
                () = self.added.notified() => {}
            }
        }
    }
}

/// Breaks a reference cycle: a queued ticker holds its branch, which holds the queue.
struct ClearQueueOnDrop<'a>(&'a Tickers);

impl Drop for ClearQueueOnDrop<'_> {
    fn drop(&mut self) {
        self.0.queued.take();
    }
}
