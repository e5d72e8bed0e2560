//! Reads what a pod's annotations ask of the kubelet.

use std::time::Duration;

use super::fields::Annotations;
use crate::{
    error::Error,
    input::duration,
    names::{DelayAnnotations, FAILURE_CHANCE, RUN_TIME, START_TIME},
    schedule::Delay,
    state::PodWishes,
};

/// Hears the name of an annotation that cannot be read, and why. That annotation has no effect.
pub(super) type Complain<'a> = &'a dyn Fn(&str, Error);

/// Gives `None` for a pod that asks for nothing.
pub(super) fn read(given: &Annotations, complain: Complain<'_>) -> Option<Box<PodWishes>> {
    let wishes = PodWishes {
        start: delay(START_TIME, given.start_time.as_deref(), given.longest_start_time.as_deref(), complain),
        run: delay(RUN_TIME, given.run_time.as_deref(), given.longest_run_time.as_deref(), complain),
        failure: given.failure_chance.as_deref().and_then(|text| chance(text, complain)),
    };
    (wishes != PodWishes::default()).then(|| Box::new(wishes))
}

fn delay(names: DelayAnnotations, least: Option<&str>, most: Option<&str>, complain: Complain<'_>) -> Option<Delay> {
    let parse = |name, text: Option<&str>| duration::parse(text?).map_err(|error| complain(name, error)).ok();
    let least = parse(names.least, least);
    let most = parse(names.most, most).or(least)?;

    // As in kwok, the upper end wins if it is below the lower one.
    Some(Delay { least: least.unwrap_or(Duration::ZERO).min(most), most })
}

fn chance(text: &str, complain: Complain<'_>) -> Option<f64> {
    let chance = text.parse().ok().filter(|chance| (0.0..=1.0).contains(chance));
    if chance.is_none() {
        complain(FAILURE_CHANCE, Error::input(format!("{text:?} is not a number from 0 to 1")));
    }
    chance
}
