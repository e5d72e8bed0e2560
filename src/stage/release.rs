//! Lets the run's objects go during clean-up, when the engine and the watches have stopped.
//!
//! The finalizers that rules have added come off first, and those of others stay. An object may also wait for a rule
//! to remove a finalizer that it was made with. Rules therefore go on editing terminating objects, without their waits.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{
    CONCURRENCY,
    condition::Subject,
    driver::Addition,
    play::{MOST_RACES, Play, Player, Progress},
    rule::Step,
};
use crate::{
    api::{Call, Metadata, Patch, Query, Resource},
    error::Result,
    state::States,
};

/// The pause between two passes grows by this much each time, up to `LONGEST_POLL`.
const POLL_STEP: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// This must come before any delete, since the garbage collector may remove an object long after the run has ended.
pub(super) async fn remove_added_finalizers(player: &Player) -> Result<()> {
    let added = std::mem::take(&mut *player.added_finalizers.lock());
    for (resource, names) in &added {
        let is_held = |object: &Metadata| object.finalizers.iter().any(|name| names.contains(name));
        let held =
            match player.api.pick_from_metadata(Query::all(resource), |object| Some(object).filter(is_held)).await {
                Err(failure) if failure.is(404) => continue,
                held => held?,
            };

        let removals = stream::iter(held).map(|object| remove_from(player, resource, object, names));
        removals.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
    }
    Ok(())
}

async fn remove_from(
    player: &Player,
    resource: &Resource,
    mut object: Metadata,
    names: &HashSet<String>,
) -> Result<()> {
    if !player.lineage.is_own(&object).await? {
        return Ok(());
    }

    let mut races = 0;
    loop {
        object.finalizers.retain(|name| !names.contains(name));
        let patch = json!({"metadata": {"resourceVersion": object.resource_version, "finalizers": object.finalizers}});
        match player.api.send_with_retries(&Call::patch(resource, &object.key(), Patch::Merge, &patch)).await {
            Err(failure) if failure.is(409) && races < MOST_RACES => races += 1,
            Err(failure) if !failure.is(404) => return Err(failure.into()),
            _ => return Ok(()),
        }

        match player.api.metadata(resource, &object.key()).await? {
            Some(fresh) if fresh.uid == object.uid => object = fresh,
            _ => return Ok(()),
        }
    }
}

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

    let is_edit =
        |step: &Step| matches!(step, Step::Patch(_) | Step::Status(_) | Step::Render(_) | Step::Finalizers(_));
    for rule in fitting {
        play_of(rule).run(is_edit, &mut Progress::default()).await?;
    }
    Ok(())
}
