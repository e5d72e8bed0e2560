//! Turns commands on groups into requests, and removes what they made.
//!
//! [`Load`] only wires two kinds of parts together. A command, such as [`Scaler`], does what one Lua call asks for.
//! The parts in [`Shared`] keep what lasts between calls, each behind its own methods. Measured writes go through the
//! request layer, watches through `watch`, and all other requests through the control connection.

mod adoption;
mod apply;
mod borrowed;
mod cache;
mod cleanup;
mod collector;
mod creations;
pub(crate) mod edit;
mod find;
mod guard;
mod namespaces;
mod outage;
mod read;
mod read_load;
mod replicas;
mod scale;
mod shared;
mod strain;
mod target;
mod unattended;
mod update;
mod wait;
mod watchers;
mod writer;

use std::sync::Arc;

use apply::Applier;
pub(crate) use apply::export;
pub(crate) use borrowed::Part;
pub(crate) use cleanup::{Places, Sweeper};
use find::Finder;
pub(crate) use find::{KnownKind, Member, Search};
pub(crate) use namespaces::Placement;
use outage::Outages;
use read::Reader;
use read_load::ReadLoad;
pub(crate) use read_load::Reading;
use scale::Scaler;
pub(crate) use scale::{Parameters, Scaling};
pub(crate) use shared::{Setup, Shared, Surroundings};
pub(crate) use target::{Chosen, Target};
pub(crate) use update::PerMember;
use update::Updater;
use wait::Waiter;
pub(crate) use watchers::{Watchers, Watching};

use crate::error::Result;

pub(crate) struct Load {
    pub scaler: Scaler,
    pub updater: Updater,
    pub outages: Outages,
    pub applier: Applier,
    pub finder: Finder,
    pub reader: Reader,
    pub read_load: ReadLoad,
    pub waiter: Waiter,
    pub shared: Arc<Shared>,
}

impl Load {
    pub fn new(setup: Setup) -> Arc<Self> {
        let shared = Arc::new(Shared::new(&setup));
        Arc::new(Self {
            scaler: Scaler::new(&shared),
            updater: Updater::new(&shared),
            outages: Outages::new(&shared, setup.surroundings),
            applier: Applier::new(&shared, setup.is_embedded),
            finder: Finder::new(&shared),
            reader: Reader::new(&shared),
            read_load: ReadLoad::new(&shared, setup.limits.concurrency),
            waiter: Waiter::new(&shared, setup.surroundings),
            shared,
        })
    }

    /// Sends nothing more, and returns once every request in flight has its answer.
    pub async fn finish(&self) {
        self.shared.writer.finish().await;
        self.shared.creations.finish().await;
    }

    /// Puts back what the run has changed on the objects of others.
    pub async fn restore_borrowed(&self) -> Result<()> {
        self.shared.borrowed.restore().await
    }

    /// The sweeper of the run's objects. A command without a run id has none.
    pub fn sweeper(&self) -> Option<Sweeper> {
        self.shared.creations.sweeper()
    }
}

#[cfg(test)]
mod tests;
