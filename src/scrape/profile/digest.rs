//! What a report keeps of a profile: the functions that matter, and the tree of their calls.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::stacks::{Frames, Stacks};
use crate::report::schema::Function;

/// Functions and calls with less than this share of the time are left out.
const LEAST_SHARE: f64 = 0.0025;
/// So are those with a single sample, unless the profile has very few.
const ONE_SAMPLE_SECONDS: f64 = 0.015;
const FEW_SAMPLES_SHARE: f64 = 0.02;

pub(super) struct Digest {
    pub cpu_seconds: f64,
    pub functions: Vec<Function>,
    pub calls: Vec<(usize, usize, f64)>,
}

/// A stack's functions from its root down, with its seconds.
type Path<'a> = (Vec<&'a str>, f64);

pub(super) fn of(stacks: &Stacks, frames: &Frames) -> Digest {
    let names = |stack: &[u32]| stack.iter().rev().map(|frame| &*frames.values[*frame as usize].function).collect();
    let paths: Vec<Path<'_>> =
        stacks.nanoseconds.iter().map(|(stack, time)| (names(stack), *time as f64 / 1e9)).collect();

    let cpu_seconds = rounded(paths.iter().map(|(_, seconds)| seconds).sum());
    let least = ONE_SAMPLE_SECONDS.min(cpu_seconds * FEW_SAMPLES_SHARE).max(cpu_seconds * LEAST_SHARE);
    let functions = functions_in(&paths, least);

    let positions = functions.iter().zip(0..).map(|(function, position)| (&*function.name, position)).collect();
    let mut calls = Vec::new();
    add_calls(&Vec::from_iter(&paths), 0, least, &positions, &mut calls);
    Digest { cpu_seconds, functions, calls }
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3 + 0.0
}

fn functions_in(paths: &[Path<'_>], least: f64) -> Vec<Function> {
    let mut own: HashMap<&str, f64> = HashMap::new();
    let mut total: BTreeMap<&str, f64> = BTreeMap::new();
    for (path, seconds) in paths {
        // A function that calls itself counts once.
        for name in HashSet::<&&str>::from_iter(path) {
            *total.entry(name).or_default() += seconds;
        }
        if let Some(running) = path.last() {
            *own.entry(running).or_default() += seconds;
        }
    }

    let function = |(name, seconds): (&str, f64)| Function {
        name: name.to_owned(),
        own_seconds: rounded(own.get(name).copied().unwrap_or(0.0)),
        total_seconds: rounded(seconds),
    };
    let mut functions: Vec<Function> =
        total.into_iter().filter(|(_, seconds)| *seconds >= least).map(function).collect();
    functions.sort_by(|a, b| b.total_seconds.total_cmp(&a.total_seconds));
    functions
}

/// Adds the calls at this depth in the order of their names, each followed by those that it makes.
fn add_calls(
    paths: &[&Path<'_>],
    depth: usize,
    least: f64,
    positions: &HashMap<&str, usize>,
    calls: &mut Vec<(usize, usize, f64)>,
) {
    let mut by_callee: BTreeMap<&str, Vec<&Path<'_>>> = BTreeMap::new();
    for path in paths {
        if let Some(callee) = path.0.get(depth) {
            by_callee.entry(callee).or_default().push(path);
        }
    }

    for (callee, paths) in by_callee {
        let seconds: f64 = paths.iter().map(|(_, seconds)| seconds).sum();
        if let Some(position) = positions.get(callee).filter(|_| seconds >= least) {
            calls.push((depth, *position, rounded(seconds)));
            add_calls(&paths, depth + 1, least, positions, calls);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::pprof::*, *};

    /// `main` calls `walk`, which calls itself, with `step` inlined into it.
    fn profile() -> Profile {
        let line = |function_id| Line { function_id, number: 7 };
        let sample = |location_ids: &[u64], time| Sample { location_ids: location_ids.into(), values: vec![1, time] };
        Profile {
            texts: ["", "samples", "cpu", "main", "walk", "step"].map(str::to_owned).into(),
            sample_types: vec![ValueType { name: 1, unit: 0 }, ValueType { name: 2, unit: 0 }],
            functions: (1..=3).map(|id| super::super::pprof::Function { id, name: id + 2, file: 0 }).collect(),
            locations: vec![
                Location { id: 10, lines: vec![line(1)] },
                Location { id: 20, lines: vec![line(2)] },
                Location { id: 30, lines: vec![line(3), line(2)] },
            ],
            samples: vec![sample(&[30, 20, 10], 3_000_000_000), sample(&[10], 1_000_000_000)],
            duration_nanos: 5_000_000_000,
            ..Profile::default()
        }
    }

    #[test]
    fn profiles_add_up_and_survive_their_file() {
        let mut frames = Frames::default();
        let mut twice = Stacks::of(&profile(), &mut frames).unwrap();
        twice.add(&Stacks::of(&profile(), &mut frames).unwrap());

        let file = twice.to_profile(&frames).to_file();
        let mut frames = Frames::default();
        let stacks = Stacks::of(&Profile::from_file(&file).unwrap(), &mut frames).unwrap();
        let Digest { cpu_seconds, functions, calls } = of(&stacks, &frames);

        assert_eq!((cpu_seconds, stacks.length.as_secs()), (8.0, 10));
        let times = functions.iter().map(|it| (&*it.name, it.own_seconds, it.total_seconds));
        assert_eq!(Vec::from_iter(times), [("main", 2.0, 8.0), ("step", 6.0, 6.0), ("walk", 0.0, 6.0)]);
        assert_eq!(calls, [(0, 0, 8.0), (1, 2, 6.0), (2, 2, 6.0), (3, 1, 6.0)]);
    }
}
