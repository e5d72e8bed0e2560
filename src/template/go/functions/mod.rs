//! The functions that a template may call. None reads the environment, a file or the network.

mod collections;
mod encoding;
mod kwok;
mod language;
mod numbers;
mod strings;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::LazyLock};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    budget::Budget,
    value::{Outcome, Val},
};
use crate::template::Member;

/// Its names, how many arguments it takes, and its body.
type Row = (&'static str, RangeInclusive<usize>, fn(&mut Library<'_>, &[Val]) -> Outcome);

const ANY: usize = usize::MAX;
const SPRIG_AND_KWOK: [&[Row]; 5] = [kwok::ROWS, strings::ROWS, collections::ROWS, numbers::ROWS, encoding::ROWS];
/// These look at no more of their arguments than the top.
const SHALLOW: [&str; 12] =
    ["index", "len", "and", "or", "not", "get", "hasKey", "default", "empty", "set", "first", "last"];

static FUNCTIONS: LazyLock<BTreeMap<&str, &Row>> = LazyLock::new(|| {
    let rows = SPRIG_AND_KWOK.into_iter().chain([language::ROWS]).flatten();
    rows.flat_map(|row| row.0.split(' ').map(move |name| (name, row))).collect()
});

pub(super) fn exists(name: &str) -> bool {
    FUNCTIONS.contains_key(name)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.keys().copied()
}

pub(in crate::template) fn sprig_and_kwok_names() -> impl Iterator<Item = &'static str> {
    SPRIG_AND_KWOK.into_iter().flatten().flat_map(|row| row.0.split(' '))
}

/// For minijinja. `call_number` keeps two random results for one member apart.
pub(in crate::template) fn call_with_json(
    member: &Member<'_>,
    call_number: u64,
    name: &str,
    arguments: &[Value],
) -> Outcome<Value> {
    let arguments: Vec<Val> = arguments.iter().map(|argument| Val::from_json(argument, Val::plain_number)).collect();
    let mut library = Library::new(member);
    library.stream = call_number;
    library.call(name, &arguments)?.to_json()
}

/// The functions, and what they share during one rendering.
pub(super) struct Library<'a> {
    member: &'a Member<'a>,
    pub budget: Budget,
    random: Option<ChaCha8Rng>,
    stream: u64,
    /// Maps that were changed in place, and so may hold themselves.
    changed: Vec<Val>,
}

impl<'a> Library<'a> {
    pub fn new(member: &'a Member<'a>) -> Self {
        Self { member, budget: Budget::new(), random: None, stream: 0, changed: Vec::new() }
    }

    pub fn call(&mut self, name: &str, arguments: &[Val]) -> Outcome {
        self.try_call(name, arguments).map_err(|cause| if name == "fail" { cause } else { format!("{name}: {cause}") })
    }

    fn try_call(&mut self, name: &str, arguments: &[Val]) -> Outcome {
        let (_, count, body) = FUNCTIONS.get(name).ok_or("there is no such function")?;
        if !count.contains(&arguments.len()) {
            let bound = if count.start() == count.end() {
                ""
            } else if arguments.len() < *count.start() {
                "at least "
            } else {
                "at most "
            };
            return Err(format!(
                "it takes {bound}{} arguments, not {}",
                arguments.len().clamp(*count.start(), *count.end()),
                arguments.len()
            ));
        }
        if SHALLOW.contains(&name) {
            return body(self, arguments);
        }
        arguments.iter().try_for_each(|argument| self.budget.weigh(argument))?;
        let result = body(self, arguments)?;
        self.budget.weigh(&result)?;
        Ok(result)
    }

    /// Follows the run's seed and the member's name, so that a run can be repeated.
    fn random(&mut self) -> &mut ChaCha8Rng {
        let Member { seed, namespace, name, .. } = self.member;
        self.random.get_or_insert_with(|| {
            ChaCha8Rng::from_seed(Sha256::digest(format!("{seed} {namespace}/{name} {}", self.stream)).into())
        })
    }
}

impl Drop for Library<'_> {
    fn drop(&mut self) {
        self.changed.iter().filter_map(|map| map.map().ok()).for_each(|map| drop(map.take()));
    }
}
