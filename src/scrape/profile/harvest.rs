//! The profiles that one program has given, by phase, and their place in a report.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use bytes::Bytes;

use super::{
    digest, pprof,
    stacks::{Frames, Stacks},
};
use crate::{
    input::duration,
    report::{PROFILES_FOLDER, schema},
};

/// A program that has let this many rounds in a row run out of time is given up, since it holds the others back.
const MOST_TIMEOUTS: u32 = 2;

/// What profiles add to a report.
#[derive(Default)]
pub(crate) struct Profiled {
    pub profiles: Vec<schema::Profile>,
    /// By their paths in the report's folder.
    pub files: BTreeMap<String, Bytes>,
    pub warnings: Vec<String>,
}

/// `None` stands for the whole scenario.
pub(super) type Phase = Option<String>;

#[derive(Default)]
struct Collected {
    stacks: Stacks,
    heap: Option<Bytes>,
}

/// What has been taken from one program.
#[derive(Default)]
pub(super) struct Harvest {
    frames: Frames,
    by_phase: BTreeMap<Phase, Collected>,
    /// The length of the rounds that gave no profile, and the last cause.
    missed: Duration,
    cause: Option<String>,
    timeouts: u32,
}

/// Why a request gave no profile.
pub(super) struct Miss {
    pub cause: String,
    pub is_timeout: bool,
}

impl Harvest {
    pub fn is_given_up(&self) -> bool {
        self.timeouts >= MOST_TIMEOUTS
    }

    pub fn add_round(
        &mut self,
        fetched: Result<(Bytes, pprof::Profile), Miss>,
        length: Duration,
        phases: &HashSet<Phase>,
    ) {
        let no_time = || Miss { cause: "its profile is not one of CPU time".into(), is_timeout: false };
        match fetched.and_then(|(_, profile)| Stacks::of(&profile, &mut self.frames).ok_or_else(no_time)) {
            Ok(round) => {
                // A program that the run has only just started takes a moment to serve.
                if self.by_phase.is_empty() {
                    self.missed = Duration::ZERO;
                    self.cause = None;
                }
                self.timeouts = 0;
                phases.iter().for_each(|phase| self.by_phase.entry(phase.clone()).or_default().stacks.add(&round));
            }
            Err(Miss { cause, is_timeout }) => {
                self.timeouts += u32::from(is_timeout);
                self.missed += length;
                self.cause = Some(cause);
            }
        }
    }

    pub fn add_heap(&mut self, heap: Result<Bytes, Miss>, phases: &[Phase]) {
        for phase in phases {
            match (self.by_phase.get_mut(phase), &heap) {
                (Some(collected), Ok(file)) => collected.heap = Some(file.clone()),
                (Some(_), Err(miss)) => self.cause = Some(miss.cause.clone()),
                (None, _) => {}
            }
        }
    }

    pub fn report(&self, program: &str, profiled: &mut Profiled) {
        match &self.cause {
            None => {}
            Some(cause) if self.by_phase.is_empty() => {
                profiled.warnings.push(format!("{program} has no profile: {cause}"))
            }
            Some(cause) if self.is_given_up() || self.missed.is_zero() => {
                profiled.warnings.push(format!("the profiles of {program} are incomplete: {cause}"));
            }
            Some(cause) => {
                let missed = duration::show(self.missed);
                profiled.warnings.push(format!("the profiles of {program} lack {missed} of the run: {cause}"));
            }
        }

        for (phase, Collected { stacks, heap }) in &self.by_phase {
            let digest::Digest { cpu_seconds, functions, calls } = digest::of(stacks, &self.frames);
            let cpu = stacks.to_profile(&self.frames).to_file().into();
            let cpu_file = profiled.add_file(program, phase, "cpu", cpu);
            let heap_file = heap.clone().map(|heap| profiled.add_file(program, phase, "heap", heap));

            profiled.profiles.push(schema::Profile {
                program: program.to_owned(),
                phase: phase.clone(),
                seconds: stacks.length.as_millis() as f64 / 1e3,
                cpu_seconds,
                cpu_file,
                heap_file,
                functions,
                calls,
            });
        }
    }
}

impl Profiled {
    /// Gives the file a path that any system takes, and that no other has even where case does not count.
    fn add_file(&mut self, program: &str, phase: &Phase, kind: &str, content: Bytes) -> String {
        let plain = |character: char| if character.is_ascii_alphanumeric() { character } else { '-' };
        let phase: String =
            phase.iter().flat_map(|phase| ['.'].into_iter().chain(phase.chars().map(plain).take(60))).collect();

        let mut path = format!("{PROFILES_FOLDER}/{program}{phase}.{kind}.pprof");
        for number in 2.. {
            if !self.files.keys().any(|taken| taken.eq_ignore_ascii_case(&path)) {
                break;
            }
            path = format!("{PROFILES_FOLDER}/{program}{phase}.{number}.{kind}.pprof");
        }
        self.files.insert(path.clone(), content);
        path
    }
}
