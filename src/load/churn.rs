//! Replacing a group's members at a steady rate, whatever the server does meanwhile.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Load, Parameters, Scaling,
    operation::Operation,
    send::{Request, Verb, Write},
};
use crate::{
    api::{Call, Key},
    error::{Error, Result},
    schedule::{Pace, Speed},
};

impl Load {
    /// Makes `scaling.replicas` replacements, at its pace.
    /// Each deletes the oldest member, then creates one with a new serial.
    pub async fn churn(self: &Arc<Self>, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<()> {
        let Scaling { replicas: replacements, pace, scope, .. } = scaling;
        let (mut blueprint, target) = self.blueprint(scaling, &*parameters.sample()?, false).await?;
        let mut members: VecDeque<Key> =
            self.caught_up(&target, |state| state.members_by_age(target.table, &target.group)).await?.into();
        if members.is_empty() {
            return Err(Error::input(format!("{target} has no members to replace")));
        }
        let serial_of = |key: &Key| key.name().rsplit('-').next()?.parse::<u64>().ok();
        let removed = self.tracker.lock().removed(target.table, &target.group).iter().filter_map(serial_of).max();
        let mut serial = members.iter().filter_map(serial_of).chain(removed).max().unwrap_or(0);
        let writes = (0..2 * replacements).map(|step| {
            if let Some(oldest) = members.pop_front_if(|_| step % 2 == 0) {
                return Ok(Write::unclaimed(Verb::Delete, &oldest, Request::Retire));
            }
            serial += 1;
            let key = Key::new(target.group.namespace(), &blueprint.group.member(serial));
            let body = blueprint.render(serial, &parameters.of(serial)?)?;
            members.push_back(key.clone());
            Ok(Write::unclaimed(Verb::Create, &key, Request::Ready(Call::create(&target.resource, &key, body))))
        });
        let speed = match pace.speed {
            Speed::Rate(rate) => Speed::Rate(2.0 * rate),
            other => other,
        };
        self.perform(
            Operation { verbs: &[Verb::Delete, Verb::Create], target: &target, pace: Pace { speed, ..pace }, scope },
            writes,
        )
        .await
    }
}
