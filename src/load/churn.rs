//! Replacing a group's members at a steady rate, whatever the server does meanwhile.

use std::{collections::VecDeque, sync::Arc};

use super::{Load, Parameters, Scaling, Target, operation::Action, scale::unlikely_states};
use crate::{
    api::{Call, Key, Resource},
    error::{Error, Result},
    metrics::Verb,
    request::{Claimed, Write},
    schedule::{Pace, Speed},
    state::{Claim, DeleteClaim},
};

impl Load {
    /// Makes `scaling.replicas` replacements, at its pace.
    /// Each deletes the oldest member, then creates one with a new serial.
    pub async fn churn(self: &Arc<Self>, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<()> {
        let Scaling { replicas: replacements, pace, scope, .. } = scaling;
        let (mut blueprint, target) = self.blueprint(scaling, &*parameters.sample()?, false).await?;
        let mut members: VecDeque<Key> =
            self.caught_up(&target, |state| state[target.table].members_by_age(&target.group)).await?.into();
        if members.is_empty() {
            return Err(Error::input(format!("{target} has no members to replace")));
        }
        let serial_of = |key: &Key| key.name().rsplit('-').next()?.parse::<u64>().ok();
        let removed =
            self.tracker.read(|state| state[target.table].removed(&target.group).iter().filter_map(serial_of).max());
        let mut serial = members.iter().filter_map(serial_of).chain(removed).max().unwrap_or(0);

        self.note_new_definition(&target).await;
        if target.resource == Resource::nodes() {
            self.blame_pods_on(members.iter().take(replacements), scope);
        }

        let deletes = self.route(Verb::Delete, &target);
        let creates = self.route(Verb::Create, &target);
        let writes = (0..2 * replacements).map(|step| {
            if let Some(oldest) = members.pop_front_if(|_| step % 2 == 0) {
                return Ok(Write::late(&deletes, &oldest, self.clone().claim_delete(target.clone(), oldest.clone())));
            }

            serial += 1;
            let key = Key::new(target.group.namespace(), &blueprint.group.member(serial));
            let rendered = blueprint.render_member(serial, &parameters.of(serial)?)?;
            members.push_back(key.clone());

            let unlikely = unlikely_states(&target, &rendered);
            let call = Call::create(&target.resource, &key, rendered.body);
            let claiming = self.clone().claim_create(target.clone(), key.clone(), call);
            Ok(Write::late(&creates, &key, claiming).unlikely_to_be(unlikely))
        });

        let speed = match pace.speed {
            Speed::Rate(rate) => Speed::Rate(2.0 * rate),
            other => other,
        };
        self.perform(Action { name: "churn", target: &target, pace: Pace { speed, ..pace }, scope }, writes).await
    }

    /// A member that is already gone needs no delete.
    async fn claim_delete(self: Arc<Self>, target: Target, key: Key) -> Result<Option<Claimed>> {
        let DeleteClaim::Claimed { uid } =
            self.caught_up(&target, |state| state.claim_delete(target.table, &key)).await?
        else {
            return Ok(None);
        };
        let call = Call::delete(&target.resource, &key, &uid, false);
        Ok(Some(Claimed { call, claim: Claim::new(&self.tracker, target.table, key) }))
    }

    async fn claim_create(self: Arc<Self>, target: Target, key: Key, call: Call) -> Result<Option<Claimed>> {
        self.tracker.edit(|state| state.claim_create(target.table, &target.group, &key))?;
        Ok(Some(Claimed { call, claim: Claim::new(&self.tracker, target.table, key) }))
    }
}
