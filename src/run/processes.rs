//! The programs that a run depends on.

use std::time::Duration;

use crate::{
    cluster::{Child, Cluster},
    context::Context,
    error::Error,
};

const CHECK_EVERY: Duration = Duration::from_millis(50);

/// Returns when a program of the cluster, or one of `others`, has died.
pub(crate) async fn watch_over(cluster: &Cluster, others: &[Child], context: &Context) -> Error {
    loop {
        if let Err(death) = cluster.check(&context.audit).and_then(|()| others.iter().try_for_each(Child::check)) {
            return death;
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
