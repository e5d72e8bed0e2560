//! Ends a run from outside its script: an interrupt, a failure in the background, or a panic.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};

use futures_util::TryFutureExt;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result, catch_panic};

/// Clones share one signal. The first cause wins.
#[derive(Clone, Default)]
pub(crate) struct Halt(Arc<Signal>);

#[derive(Default)]
struct Signal {
    token: CancellationToken,
    cause: OnceLock<Error>,
    /// A panic is kept apart from the cause, so that an earlier interrupt cannot hide it.
    first_panic: OnceLock<Error>,
}

impl Halt {
    pub fn raise(&self, cause: Error) {
        self.0.cause.get_or_init(|| cause);
        self.0.token.cancel();
    }

    pub fn cause(&self) -> Option<Error> {
        self.0.cause.get().cloned()
    }

    pub fn first_panic(&self) -> Option<Error> {
        self.0.first_panic.get().cloned()
    }

    /// Waits until the run halts, and returns the cause.
    pub async fn raised(&self) -> Error {
        self.0.token.cancelled().await;
        self.cause().unwrap_or_else(Error::interrupted)
    }

    /// Runs `work` unless or until the run halts.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            cause = self.raised() => Err(cause),
            result = work => result,
        }
    }

    /// Wraps the body of a task, so that its panic halts the run even if nobody awaits the task.
    pub fn on_panic<F: Future>(&self, work: F) -> impl Future<Output = Result<F::Output>> + use<F> {
        let halt = self.clone();
        catch_panic(work).inspect_err(move |panic| halt.raise_panic(panic))
    }

    /// Calls `work`. Its panic halts the run even if the caller goes on after the error.
    pub fn call<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
            let panic = Error::from_panic(&*payload);
            self.raise_panic(&panic);
            panic
        })
    }

    fn raise_panic(&self, panic: &Error) {
        self.0.first_panic.get_or_init(|| panic.clone());
        self.raise(panic.clone());
    }
}

/// The result of a task whose body [`Halt::on_panic`] wraps. Such a task fails to join only if it was cancelled.
pub(crate) async fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> Result<T> {
    task.await.unwrap_or_else(|cancelled| Err(Error::interrupted().with_source(cancelled)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[tokio::test]
    async fn a_panic_in_a_task_that_nobody_awaits_halts_the_run_with_its_message() {
        let halt = Halt::default();
        tokio::spawn(halt.on_panic(async { panic!("lost {}", 3) }));

        let cause = halt.raised().await;
        assert_eq!(cause.kind(), ErrorKind::Internal);
        assert_eq!(cause.to_string(), "internal error: lost 3");
    }

    #[tokio::test]
    async fn an_earlier_interrupt_does_not_hide_a_panic() {
        let halt = Halt::default();
        halt.raise(Error::interrupted());

        let task = tokio::spawn(halt.on_panic(async { panic!("late") }));
        assert_eq!(joined::<()>(task).await.unwrap_err().kind(), ErrorKind::Internal);
        assert_eq!(halt.first_panic().unwrap().to_string(), "internal error: late");
    }
}
