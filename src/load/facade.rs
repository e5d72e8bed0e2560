//! The commands as methods of [`Load`] itself.

use std::{ops::Deref, sync::Arc, time::Duration};

use serde_json::Value;

use super::{KnownKind, Load, Parameters, Scaling, Search, Shared, Target};
use crate::{
    error::Result,
    metrics::Scope,
    schedule::Pace,
    state::Outage,
    template::{Edit, Kind},
};

impl Deref for Load {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Load {
    pub async fn scale(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Target> {
        self.scaler.scale(scaling, parameters).await
    }

    pub async fn preview(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Vec<String>> {
        self.scaler.preview(scaling, parameters).await
    }

    pub async fn churn(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<()> {
        self.scaler.churn(scaling, parameters).await
    }

    pub async fn apply(&self, objects: Vec<Value>, scope: Scope) -> Result<Vec<Target>> {
        self.applier.apply(objects, scope).await
    }

    pub async fn wait(&self, target: &Target, state: &str, timeout: Option<Duration>) -> Result<()> {
        self.waiter.wait(target, state, timeout).await
    }

    pub async fn find(&self, name: &str, known: Option<(Arc<Kind>, Arc<Value>)>, search: Search) -> Result<Target> {
        let known = known.map(|(kind, parameters)| KnownKind { kind, parameters });
        self.finder.find(name, known, search).await
    }

    pub async fn pick(&self, target: &Target, choose: impl FnOnce(usize) -> Result<Vec<usize>>) -> Result<Target> {
        self.finder.pick(target, choose).await
    }

    pub async fn pods(&self, target: &Target) -> Result<Target> {
        self.finder.pods(target).await
    }

    pub fn size(&self, target: &Target) -> usize {
        self.finder.size(target)
    }

    pub fn names(&self, target: &Target) -> Vec<String> {
        self.finder.names(target)
    }

    pub async fn replicas(&self, target: &Target) -> Result<u64> {
        self.updater.replicas(target).await
    }

    pub async fn resize(&self, target: &Target, replicas: u64, pace: Pace, scope: Scope) -> Result<()> {
        self.updater.resize(target, replicas, pace, scope).await
    }

    pub async fn patch(&self, target: &Target, edit: &Edit, pace: Pace, scope: Scope) -> Result<()> {
        self.updater.patch(target, edit, pace, scope).await
    }

    pub async fn set_outage(&self, target: &Target, outage: Option<Outage>, scope: Scope) -> Result<()> {
        self.updater.set_outage(target, outage, scope).await
    }
}
