//! Finds the functions that take more CPU time in the new runs' profiles than in those of base.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::statistics;
use crate::report::{
    schema::{Data, Function, Profile},
    text::latency,
};

pub(in crate::report) const COLUMNS: [&str; 5] = ["function", "program", "base", "new", "growth"];

const MOST_FOR_EACH_PROGRAM: usize = 10;
/// More work of any kind makes many of Go's own functions grow, which would crowd out the cause.
const MOST_OF_GO: usize = 2;
/// A function counts as grown if it has gained this share of its program's time, and this many seconds.
const LEAST_SHARE: f64 = 0.02;
const LEAST_SECONDS: f64 = 0.03;
/// Hundreds of functions are looked at, so some would pass any test. They are leads to follow, and no verdict.
const ALPHA: f64 = 0.05;
/// With fewer runs on a side, no test can reach `ALPHA`, and the medians alone decide.
const FEWEST_RUNS_TO_TEST: usize = 3;
/// A function is left out if one that it calls has grown by this share of its own growth.
const EXPLAINED_SHARE: f64 = 0.8;

/// It does no work of its own, and calls much of the rest of Go's runtime.
const SWITCH_OF_STACK: &str = "runtime.systemstack";

#[derive(Serialize)]
pub(in crate::report) struct Growth {
    program: String,
    function: String,
    /// The medians over each side's runs, with all that the function calls.
    base_seconds: f64,
    new_seconds: f64,
}

impl Growth {
    fn seconds(&self) -> f64 {
        self.new_seconds - self.base_seconds
    }

    /// The cells, in the order of `COLUMNS`.
    pub(super) fn cells(&self) -> Vec<String> {
        let [base, new, growth] =
            [self.base_seconds, self.new_seconds, self.seconds()].map(|seconds| latency(seconds * 1e3));
        vec![Function::short_name(&self.function).to_owned(), self.program.clone(), base, new, format!("+{growth}")]
    }
}

/// For each program that both sides have profiled, its functions by falling growth.
pub(super) fn between(base: &[Data], new: &[Data]) -> Vec<Growth> {
    let programs = BTreeSet::from_iter(new.iter().flat_map(|run| &run.profiles).map(|profile| &*profile.program));
    let of_program = |program| of_program(program, &whole_profiles(base, program), &whole_profiles(new, program));
    programs.into_iter().flat_map(of_program).collect()
}

fn whole_profiles<'a>(runs: &'a [Data], program: &str) -> Vec<&'a Profile> {
    let profiles = runs.iter().flat_map(|run| &run.profiles);
    profiles.filter(|profile| profile.program == program && profile.phase.is_none()).collect()
}

fn of_program(program: &str, base: &[&Profile], new: &[&Profile]) -> Vec<Growth> {
    if base.is_empty() || new.is_empty() {
        return Vec::new();
    }

    let whole = statistics::median(&Vec::from_iter(new.iter().map(|profile| profile.cpu_seconds)));
    let base_times = times_by_function(base);
    let never = vec![0.0; base.len()];

    let mut grown = BTreeMap::new();
    for (function, in_new) in times_by_function(new) {
        let in_base = base_times.get(function).unwrap_or(&never);
        let [base_seconds, new_seconds] = [in_base, &in_new].map(|times| statistics::median(times));
        let growth = Growth { program: program.to_owned(), function: function.to_owned(), base_seconds, new_seconds };

        let is_large = growth.seconds() >= LEAST_SECONDS.max(whole * LEAST_SHARE);
        let can_be_tested = base.len().min(new.len()) >= FEWEST_RUNS_TO_TEST;
        if is_large && (!can_be_tested || statistics::p_greater(in_base, &in_new) <= ALPHA + 1e-9) {
            grown.insert(function, growth);
        }
    }

    let explained = explained_by_callees(&grown, new);
    let unexplained =
        grown.into_iter().filter(|(function, _)| !explained.contains(function) && *function != SWITCH_OF_STACK);
    let mut leads: Vec<Growth> = unexplained.map(|(_, growth)| growth).collect();
    leads.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));

    let mut of_go = 0;
    leads.retain(|Growth { function, .. }| {
        of_go += usize::from(Function::is_of_go(function));
        of_go <= MOST_OF_GO || !Function::is_of_go(function)
    });
    leads.truncate(MOST_FOR_EACH_PROGRAM);
    leads
}

/// Each function's seconds in each profile. One that a profile leaves out took next to none.
fn times_by_function<'a>(profiles: &[&'a Profile]) -> HashMap<&'a str, Vec<f64>> {
    let mut times = HashMap::new();
    for (position, profile) in profiles.iter().enumerate() {
        for Function { name, total_seconds, .. } in &profile.functions {
            times.entry(&**name).or_insert_with(|| vec![0.0; profiles.len()])[position] = *total_seconds;
        }
    }
    times
}

/// The functions that only pass the growth of another on, as every caller up to `main` does.
fn explained_by_callees<'a>(grown: &BTreeMap<&'a str, Growth>, profiles: &[&'a Profile]) -> BTreeSet<&'a str> {
    let mut calls: BTreeMap<(&str, &str), f64> = BTreeMap::new();
    for profile in profiles {
        let mut callers: Vec<&str> = Vec::new();
        for &(depth, function, seconds) in &profile.calls {
            let Some(Function { name, .. }) = profile.functions.get(function) else { continue };
            callers.truncate(depth);
            if let Some(caller) = callers.last().filter(|_| !callers.contains(&&**name)) {
                *calls.entry((caller, name)).or_default() += seconds / profiles.len() as f64;
            }
            callers.push(name);
        }
    }

    // A callee with many callers, such as the allocator, explains no more than the time that this caller spends in it.
    let explains = |((caller, callee), seconds): &((&str, &str), f64)| match (grown.get(caller), grown.get(callee)) {
        (Some(caller), Some(callee)) => callee.seconds().min(*seconds) >= caller.seconds() * EXPLAINED_SHARE,
        _ => false,
    };
    calls.into_iter().filter(explains).map(|((caller, _), _)| caller).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `main` calls `filter` and `score`.
    fn profile(filter: f64, score: f64) -> Profile {
        let function =
            |(name, total_seconds): (&str, f64)| Function { name: name.into(), own_seconds: 0.0, total_seconds };
        Profile {
            program: "p".into(),
            phase: None,
            seconds: 10.0,
            cpu_seconds: filter + score,
            cpu_file: String::new(),
            heap_file: None,
            functions: [("main", filter + score), ("a/b.filter", filter), ("score", score)].map(function).into(),
            calls: vec![(0, 0, filter + score), (1, 1, filter), (1, 2, score)],
        }
    }

    fn leads(base: &[Profile], new: &[Profile]) -> Vec<String> {
        let grown = of_program("p", &Vec::from_iter(base), &Vec::from_iter(new));
        grown.iter().map(|growth| growth.cells().join(" ")).collect()
    }

    #[test]
    fn the_function_that_grew_is_named_and_not_its_caller() {
        let base = [profile(1.0, 2.0), profile(1.1, 2.4), profile(0.9, 1.8)];
        let new = [profile(3.0, 2.2), profile(3.1, 1.7), profile(2.9, 2.3)];
        assert_eq!(leads(&base, &new), ["b.filter p 1s 3s +2s"]);
        assert_eq!(leads(&new, &base), [""; 0]);
    }
}
