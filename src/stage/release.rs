//! Lets the run's objects go during clean-up, when the engine and the watches have stopped.
//!
//! An object may wait for a rule to remove its finalizer. Rules therefore go on editing terminating objects, without
//! their waits, and the finalizers that rules have added come off in any case. Those of others stay.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::{
    CONCURRENCY,
    condition::Subject,
    driver::Addition,
    play::{Play, Player, Progress},
    rule::Step,
};
use crate::{
    api::{Call, Metadata, Query},
    error::Result,
    state::States,
};

/// The pause between two passes grows by this much each time, up to `LONGEST_POLL`.
const POLL_STEP: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);

pub(super) async fn keep_releasing(player: &Player, kinds: &[Addition]) -> Infallible {
    let mut pause = Duration::ZERO;
    loop {
        pause = LONGEST_POLL.min(pause + POLL_STEP);
        tokio::time::sleep(pause).await;

        for kind in kinds.iter().filter(|kind| kind.rules.iter().any(|rule| rule.may_change_finalizers())) {
            release_all(player, kind).await;
        }
    }
}

/// A failure is only a warning, since clean-up itself fails on an object that stays, and names its finalizer.
async fn release_all(player: &Player, kind: &Addition) {
    let resource = &kind.kind.resource;
    let warn = |cause: String| {
        player.shared.context.audit.warn_once(&format!("stages could not release some {}", resource.plural), || cause);
    };

    let is_held = |object: &Metadata| object.deletion_timestamp.is_some() && !object.finalizers.is_empty();
    let held = match player.api.pick_from_metadata(Query::all(resource), |object| Some(object).filter(is_held)).await {
        Ok(held) => held,
        // Clean-up has removed the CRD.
        Err(failure) if failure.is(404) => return,
        Err(failure) => return warn(failure.to_string()),
    };

    let release_or_warn = async |object: Metadata| {
        if let Err(error) = release(player, kind, &object).await {
            warn(error.to_string());
        }
    };
    stream::iter(held).for_each_concurrent(CONCURRENCY, release_or_warn).await;
}

async fn release(player: &Player, Addition { kind, rules }: &Addition, held: &Metadata) -> Result<()> {
    if !player.lineage.is_own(held).await? {
        return Ok(());
    }

    let key = &held.key();
    let object: &Value = &match player.api.read::<Value>(&Call::read(&kind.resource, key)).await {
        Ok(object) if object["metadata"]["uid"] == held.uid => object,
        Err(failure) if !failure.is(404) => return Err(failure.into()),
        _ => return Ok(()),
    };

    let holds = States::TERMINATING;
    let fitting: Vec<&Arc<_>> = {
        let subject = Subject::new(object, holds, player.shared.stamp.seed, 0);
        rules.iter().filter(|rule| subject.meets(&rule.conditions).unwrap_or(false)).collect()
    };
    let play_of = |rule| Play { player, kind, rule, key, object, holds, plays: 1, streak: 0 };

    let added = kind.added_finalizers.lock().clone();
    if let Some(rule) = rules.first().filter(|_| held.finalizers.iter().any(|name| added.contains(name))) {
        let without_added = |before: &[String]| before.iter().filter(|name| !added.contains(*name)).cloned().collect();
        return play_of(rule).set_finalizers(without_added, &mut Progress::under_way()).await;
    }

    let is_edit =
        |step: &Step| matches!(step, Step::Patch(_) | Step::Status(_) | Step::Render(_) | Step::Finalizers(_));
    for rule in fitting {
        play_of(rule).run(is_edit, &mut Progress::default()).await?;
    }
    Ok(())
}
