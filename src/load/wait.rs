//! Waiting until a group is in a state.

use std::{collections::HashMap, time::Duration};

use super::{Load, Target};
use crate::{
    api::Key,
    error::{Error, Result},
    input::duration,
    state::{Detail, GroupHistory, Observed, Shape, Standing, State, States},
};

const REASONS_SHOWN: usize = 3;

impl Load {
    /// Returns once every subject is in the state at the same moment.
    pub async fn wait(&self, target: &Target, state_name: &str, timeout: Option<Duration>) -> Result<()> {
        let wanted = target.lifecycle.state(state_name)?;
        if Shape::of(&target.resource) == Shape::Workload
            && (States::READY | States::DONE).has(wanted)
            && !self.surroundings.has_controllers
        {
            let error = Error::input(format!("{target} cannot become {state_name}: no controller-manager is running"));
            return Err(error.hint("add --with controllers, or use --cluster local"));
        }
        let timeout = timeout.unwrap_or(self.limits.wait_timeout);
        let activity = self.context.board.begin(format!("wait for {target} to be {state_name}"), 0);
        let (mut total, mut missing, mut next_count) = (0, Vec::<Key>::new(), Duration::ZERO);
        let mut is_nobody_left = false;
        let look = |state: &mut State| {
            let standing = |key: &Key| state[target.table].standing(key, target.uid_of(key), wanted);
            // Between full counts only the first missing one matters, which keeps a change cheap.
            while missing.pop_if(|key| standing(key) != Standing::Pending).is_some() {}
            let now = self.context.clock.now();
            if missing.is_empty() || now >= next_count {
                let subjects = target.subjects(state, wanted).count();
                total = total.max(subjects);
                // Those that a wait for removal is about leave as they get there.
                is_nobody_left = if States::REMOVAL.has(wanted) { total == 0 } else { subjects == 0 };
                missing = target
                    .subjects(state, wanted)
                    .rev()
                    .filter(|key| standing(key) != Standing::Reached)
                    .cloned()
                    .collect();
                if missing.iter().any(|key| standing(key) == Standing::Missed) {
                    return Some(false);
                }
                activity.set(total - missing.len(), total);
                next_count = now + Duration::from_millis(200).max(Duration::from_micros(20) * total as u32);
            }
            missing.is_empty().then_some(true)
        };
        let ending = match self.tracker.until(timeout, look).await {
            Some(true) if is_nobody_left => return self.judge_empty_wait(target, wanted, state_name),
            Some(true) => return Ok(()),
            Some(false) => format!("can no longer be {state_name}"),
            None => format!("were not {state_name} after {}", duration::show(timeout)),
        };

        let now = self.context.clock.now();
        self.tracker.edit(|state| {
            for key in target.subjects(state, wanted).cloned().collect::<Vec<_>>() {
                state.give_up_on(target.table, &key, wanted, now);
            }
            Err(explain(state, target, wanted, total, &ending))
        })
    }

    /// A wait for nobody is true at once, which must not pass for a result.
    fn judge_empty_wait(&self, target: &Target, wanted: States, state_name: &str) -> Result<()> {
        let history = self.tracker.read(|state| state[target.table].history(&target.group));
        let is_removal = States::REMOVAL.has(wanted);

        let reason = match history {
            _ if target.selection.is_some() => "the selection matched nothing".to_owned(),
            GroupHistory { has_shrunk: true, .. } if is_removal => return Ok(()),
            GroupHistory { lost, lost_before, .. } if lost_before.has(wanted) => {
                let message = format!(
                    "{target} can no longer be {state_name}: someone else deleted {lost} of its members, and none is left"
                );
                return Err(Error::cluster(message));
            }
            GroupHistory { lost: lost @ 1.., .. } => format!("someone else deleted {lost} of its members"),
            _ if is_removal => "the run has removed none of its members".to_owned(),
            _ => "it has no members".to_owned(),
        };
        self.context.audit.warn(format!("the wait for {target} to be {state_name} had nothing to wait for: {reason}"));
        Ok(())
    }
}

fn explain(state: &State, target: &Target, wanted: States, total: usize, ending: &str) -> Error {
    let with = |standing: Standing| -> Vec<&Key> {
        target
            .subjects(state, wanted)
            .filter(|key| state[target.table].standing(key, target.uid_of(key), wanted) == standing)
            .collect()
    };
    let missing =
        Some(with(Standing::Missed)).filter(|missed| !missed.is_empty()).unwrap_or_else(|| with(Standing::Pending));

    let mut reasons: HashMap<String, usize> = HashMap::new();
    for key in &missing {
        let has_pods = wanted == States::GONE && state[target.table].pod_count(key) > 0;
        let why =
            if has_pods { "its pods are still there".into() } else { reason(state.object(target.table, key), wanted) };
        *reasons.entry(why).or_default() += 1;
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));

    let head = format!("{} of {total} {} in {:?} {ending}", missing.len(), target.resource.plural, target.full_name());
    let error = reasons
        .iter()
        .take(REASONS_SHOWN)
        .fold(Error::cluster(head), |error, (reason, count)| error.detail(format!("{count} x {reason}")));
    match reasons.first().and_then(|(reason, _)| hint(reason)) {
        Some(hint) => error.hint(hint),
        None => error,
    }
}

fn reason(object: Option<&Observed>, wanted: States) -> String {
    let Some(object) = object else { return "it is gone, or has not shown on the watch".into() };
    if object.lacks.has(wanted) {
        return "its restartPolicy is Always".into();
    }
    match (&object.reason, &object.detail) {
        (_, _) if States::REMOVAL.has(wanted) && !object.is_terminating() => "not being deleted".into(),
        (Some(reason), _) => reason.to_string(),
        (None, Detail::Pod(_)) if object.is_terminating() => "no kubelet has finished deleting it".into(),
        (None, Detail::Pod(pod)) if pod.node.is_none() => "no scheduler has looked at it".into(),
        (None, Detail::Pod(_)) if object.holds.has(States::READY) => "it is still running".into(),
        (None, Detail::Pod(_)) => "no kubelet has started it".into(),
        _ if object.is_terminating() => "still terminating".into(),
        _ => "the object gives no reason".into(),
    }
}

fn hint(reason: &str) -> Option<&'static str> {
    let hints = [
        ("Insufficient", "add nodes, or lower the pods' requests"),
        ("Too many pods", "add nodes, or raise their allocatable.pods"),
        ("no nodes available", "scale some nodes first"),
        ("no scheduler", "is a scheduler running on this cluster?"),
        ("no kubelet", "the fake kubelet drives only this run's nodes; with it off, a kwok controller must"),
    ];
    hints.into_iter().find(|(sign, _)| reason.contains(sign)).map(|(_, hint)| hint)
}
