//! CPU time by call stack, added up over several profiles of one program.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use super::pprof::{self, Profile, ValueType};

/// Beyond this many different stacks, a new one is kept as its running function alone.
const MAX_STACKS: usize = 200_000;
const MAX_DEPTH: usize = 256;
/// Go samples a hundred times a second.
const PERIOD_NANOS: i64 = 10_000_000;

/// Numbers values in the order in which they first come.
pub(super) struct Numbering<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub function: Arc<str>,
    file: Arc<str>,
    line: i64,
}

/// All frames of one program, which its stacks refer to by number.
pub(super) type Frames = Numbering<Frame>;

#[derive(Default)]
pub(super) struct Stacks {
    /// Each stack starts with its running function.
    pub nanoseconds: HashMap<Vec<u32>, i64>,
    /// For how long the program was profiled.
    pub length: Duration,
}

impl Stacks {
    /// `None` if the profile is not one of CPU time.
    pub fn of(profile: &Profile, frames: &mut Frames) -> Option<Self> {
        let column = profile.sample_types.iter().position(|value| profile.text(value.name) == "cpu")?;
        let frames_at = frames_by_location(profile, frames);

        let length = Duration::from_nanos(profile.duration_nanos.try_into().unwrap_or(0));
        let mut stacks = Self { length, ..Self::default() };
        for sample in &profile.samples {
            let stack = sample.location_ids.iter().filter_map(|id| frames_at.get(id)).flatten();
            stacks.add_one(stack.copied().take(MAX_DEPTH).collect(), (*sample.values.get(column)?).max(0));
        }
        Some(stacks)
    }

    pub fn add(&mut self, other: &Self) {
        self.length = self.length.saturating_add(other.length);
        for (stack, nanoseconds) in &other.nanoseconds {
            self.add_one(stack.clone(), *nanoseconds);
        }
    }

    fn add_one(&mut self, mut stack: Vec<u32>, nanoseconds: i64) {
        if self.nanoseconds.len() >= MAX_STACKS && !self.nanoseconds.contains_key(&stack) {
            stack.truncate(1);
        }
        let total = self.nanoseconds.entry(stack).or_default();
        *total = total.saturating_add(nanoseconds);
    }

    pub fn to_profile(&self, frames: &Frames) -> Profile {
        let mut texts = Numbering::<&str>::default();
        let mut text = |text| texts.number(text) as u64;
        let [_, samples, count, cpu, nanoseconds] = ["", "samples", "count", "cpu", "nanoseconds"].map(&mut text);
        let time = ValueType { name: cpu, unit: nanoseconds };

        // An id of 0 stands for none.
        let mut used = Numbering::<u32>::default();
        let sample_of = |(stack, nanoseconds): (&Vec<u32>, &i64)| pprof::Sample {
            location_ids: stack.iter().map(|frame| used.number(*frame) as u64 + 1).collect(),
            values: vec![nanoseconds / PERIOD_NANOS, *nanoseconds],
        };
        let all_samples = self.nanoseconds.iter().map(sample_of).collect();

        let mut functions = Numbering::<(u64, u64)>::default();
        let location_of = |(id, frame): (u64, &u32)| {
            let Frame { function, file, line } = &frames.values[*frame as usize];
            let function_id = functions.number((text(function), text(file))) as u64 + 1;
            pprof::Location { id, lines: vec![pprof::Line { function_id, number: *line }] }
        };
        let locations = (1..).zip(&used.values).map(location_of).collect();

        Profile {
            sample_types: vec![ValueType { name: samples, unit: count }, time.clone()],
            samples: all_samples,
            locations,
            functions: (1..)
                .zip(functions.values)
                .map(|(id, (name, file))| pprof::Function { id, name, file })
                .collect(),
            texts: texts.values.into_iter().map(str::to_owned).collect(),
            duration_nanos: self.length.as_nanos() as i64,
            period_type: Some(time),
            period: PERIOD_NANOS,
        }
    }
}

fn frames_by_location(profile: &Profile, frames: &mut Frames) -> HashMap<u64, Vec<u32>> {
    let texts_of = |function: &pprof::Function| [function.name, function.file].map(|it| Arc::from(profile.text(it)));
    let functions: HashMap<u64, [Arc<str>; 2]> = profile.functions.iter().map(|it| (it.id, texts_of(it))).collect();
    let unknown = ["(no symbol)".into(), "".into()];

    let mut by_location = HashMap::new();
    for location in &profile.locations {
        let no_line = [pprof::Line::default()];
        let lines = if location.lines.is_empty() { &no_line } else { &*location.lines };

        let numbers = lines.iter().map(|line| {
            let [function, file] = functions.get(&line.function_id).unwrap_or(&unknown).clone();
            frames.number(Frame { function, file, line: line.number }) as u32
        });
        by_location.insert(location.id, numbers.collect());
    }
    by_location
}
