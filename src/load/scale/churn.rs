//! The `churn` command, which replaces a group's members at a steady rate whatever the server does meanwhile.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Group, Parameters, Purpose, Scaler, Scaling, unlikely_states};
use crate::{
    api::{Api, Call, Key},
    error::{Error, Result},
    load::{
        cache::Cache,
        target::{Target, in_turn},
        unattended::{self, Doomed},
        writer::Action,
    },
    metrics::Verb,
    request::{Claimed, Write},
    schedule::{Pace, Speed},
    state::{Claim, DeleteClaim, GroupKey, State, Tracker},
};

impl Scaler {
    /// Makes `scaling.replicas` replacements. Each deletes the oldest member, then creates one with a new serial.
    pub async fn churn(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<()> {
        let Scaling { replicas: replacements, scope, .. } = scaling;
        let sample = parameters.sample()?;
        let Group { mut blueprint, target } = self.look_up(&scaling, &sample, Purpose::Send).await?;

        let oldest_first =
            |state: &mut State| target.parts.iter().map(|part| state[target.table].members_by_age(part)).collect();
        let mut members = VecDeque::from(in_turn(self.cache.caught_up(&target, oldest_first).await?));
        if members.is_empty() {
            return Err(Error::input(format!("{target} has no members to replace")));
        }
        let mut serial = self.highest_serial(&target, &members);

        let doomed: Vec<Key> = members.iter().take(replacements).cloned().collect();
        self.before_deletes(&target, &doomed, scope).await;

        let deletes = self.writer.route(Verb::Delete, &target);
        let creates = self.writer.route(Verb::Create, &target);
        let needs_release = unattended::needs_release(&self.control, &target.resource).await?;
        let claims = Arc::new(LateClaims {
            cache: self.cache.clone(),
            tracker: self.tracker.clone(),
            target: target.clone(),
            releaser: needs_release.then(|| self.control.clone()),
        });

        // A new member takes the place of the one that was deleted just before it.
        let mut namespace = String::new();
        let writes = (0..2 * replacements).map(|step| {
            let is_delete = step % 2 == 0;
            let oldest = if is_delete { members.pop_front() } else { None };
            if let Some(oldest) = oldest {
                namespace = oldest.namespace().to_owned();
                return Ok(Write::late(&deletes, &oldest, claims.clone().delete(oldest.clone())));
            }

            serial += 1;
            let key = Key::new(&namespace, &blueprint.group.member(serial));
            blueprint.move_to(&namespace);
            let rendered = blueprint.render_member(serial, &parameters.of(serial, &namespace)?)?;
            members.push_back(key.clone());

            let unlikely = unlikely_states(&target, &rendered);
            let call = Call::create(&target.resource, &key, rendered.body);
            let write = Write::late(&creates, &key, claims.clone().create(key.clone(), call));
            Ok(write.unlikely_to_be(unlikely).in_split(rendered.split))
        });

        let action = Action { name: "churn", target: &target, pace: pace_of_requests(scaling.pace), scope };
        self.writer.perform(action, writes).await?;

        let removed = self.tracker.read(|state| target.removed(state).cloned().collect());
        self.after_deletes(&target, removed).await
    }

    /// The highest serial of any member, including those that are still terminating.
    fn highest_serial(&self, target: &Target, members: &VecDeque<Key>) -> u64 {
        let of_members = members.iter().filter_map(serial_of).max();
        let of_removed = self.tracker.read(|state| target.removed(state).filter_map(serial_of).max());
        of_members.max(of_removed).unwrap_or(0)
    }
}

fn serial_of(member: &Key) -> Option<u64> {
    let last_part = member.name().rsplit('-').next()?;
    last_part.parse().ok()
}

/// A script gives the rate in replacements, and each of those is two requests.
fn pace_of_requests(pace: Pace) -> Pace {
    match pace.speed {
        Speed::Rate(rate) => Pace { speed: Speed::Rate(2.0 * rate), ..pace },
        _ => pace,
    }
}

/// Claims each write only once it is due, since the member that a delete is about may not exist before then.
struct LateClaims {
    cache: Arc<Cache>,
    tracker: Arc<Tracker>,
    target: Target,
    /// The client that lifts a member's protection, where nobody else would.
    releaser: Option<Api>,
}

impl LateClaims {
    /// `None` means that the member is gone already.
    async fn delete(self: Arc<Self>, key: Key) -> Result<Option<Claimed>> {
        let Self { cache, tracker, target, releaser } = &*self;
        let claim = cache.caught_up(target, |state| state.claim_delete(target.table, &key)).await?;
        let DeleteClaim::Claimed { uid } = claim else { return Ok(None) };

        let call = Call::delete(&target.resource, &key, &uid, false);
        let claim = Claim::new(tracker, target.table, key.clone());
        let Some(releaser) = releaser else { return Ok(Some(Claimed { call, claim, untimed: Duration::ZERO })) };

        let since = Instant::now();
        unattended::release(releaser, &target.resource, vec![Doomed { key, uid }]).await?;
        Ok(Some(Claimed { call, claim, untimed: since.elapsed() }))
    }

    async fn create(self: Arc<Self>, key: Key, call: Call) -> Result<Option<Claimed>> {
        let Self { tracker, target, .. } = &*self;
        let group = GroupKey::new(key.namespace(), target.name());
        tracker.edit(|state| state.claim_create(target.table, &group, &key))?;
        Ok(Some(Claimed { call, claim: Claim::new(tracker, target.table, key), untimed: Duration::ZERO }))
    }
}
