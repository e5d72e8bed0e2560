//! The functions that a template may call: Go's own, sprig's and kwok's.
//!
//! None reads the environment, a file or the network. Two in `kwok` read the clock, and random functions draw from
//! [`Library::random`]. Each file has a table of functions, whose bodies may index as many arguments as their arity
//! guarantees.

mod case;
mod dicts;
mod encoding;
mod kwok;
mod language;
mod lists;
mod logic;
mod network;
mod numbers;
mod printf;
mod random;
mod regexes;
mod strings;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::LazyLock};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    budget::{Budget, check_size},
    value::{Entries, Outcome, Val},
};
use crate::template::{Member, Network};

/// As the end of an arity, this allows any number of arguments.
const ANY: usize = usize::MAX;

const SPRIG_AND_KWOK: [&[Function]; 10] = [
    case::FUNCTIONS,
    dicts::FUNCTIONS,
    encoding::FUNCTIONS,
    kwok::FUNCTIONS,
    lists::FUNCTIONS,
    logic::FUNCTIONS,
    numbers::FUNCTIONS,
    random::FUNCTIONS,
    regexes::FUNCTIONS,
    strings::FUNCTIONS,
];

/// These functions look only at the top level of their arguments, so a call is not charged for the arguments' size.
const SHALLOW: [&str; 12] =
    ["index", "len", "and", "or", "not", "get", "hasKey", "default", "empty", "set", "first", "last"];

static BY_NAME: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let functions = SPRIG_AND_KWOK.into_iter().chain([language::FUNCTIONS, network::FUNCTIONS]).flatten();
    functions.flat_map(|function| function.names().map(move |name| (name, function))).collect()
});

type Body = fn(&mut Library<'_>, &[Val]) -> Outcome;

struct Function {
    /// The function's name and its aliases, separated by spaces.
    names: &'static str,
    /// The number of arguments that it takes, including a piped one.
    arity: RangeInclusive<usize>,
    body: Body,
}

const fn function(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { names, arity, body }
}

impl Function {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.split(' ')
    }

    fn check_arity(&self, given: usize) -> Outcome<()> {
        if self.arity.contains(&given) {
            return Ok(());
        }

        let least = *self.arity.start();
        let most = *self.arity.end();
        if least == most {
            Err(format!("it takes {least} arguments, not {given}"))
        } else if given < least {
            Err(format!("it takes at least {least} arguments, not {given}"))
        } else {
            Err(format!("it takes at most {most} arguments, not {given}"))
        }
    }
}

/// The kind of document that a template is in, which decides the functions that it has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Resource,
    Stage,
}

impl Dialect {
    pub fn has(self, name: &str) -> bool {
        let is_for_stages = network::FUNCTIONS.iter().any(|function| function.names == name);
        BY_NAME.contains_key(name) && (self == Self::Stage || !is_for_stages)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        BY_NAME.keys().copied().filter(move |name| self.has(name))
    }
}

/// The names of all functions but those of Go's template language itself.
pub(in crate::template) fn sprig_and_kwok_names() -> impl Iterator<Item = &'static str> {
    SPRIG_AND_KWOK.into_iter().flatten().flat_map(Function::names)
}

/// Calls one function for a minijinja template. `call_number` keeps two random results for one member apart.
pub(in crate::template) fn call_with_json(
    member: &Member<'_>,
    call_number: u64,
    name: &str,
    arguments: &[Value],
) -> Outcome<Value> {
    let mut library = Library::new(member);
    library.random_stream = call_number;

    let arguments: Vec<Val> = arguments.iter().map(Val::from_json).collect();
    library.call(name, &arguments)?.to_json()
}

/// Calls the functions, and holds what they share during one rendering.
pub(super) struct Library<'a> {
    member: &'a Member<'a>,
    /// Only a Stage's template has this.
    pub network: Option<&'a dyn Network>,
    pub budget: Budget,
    /// The generator is made on first use, since most templates draw nothing.
    random: Option<ChaCha8Rng>,
    random_stream: u64,
    /// The maps that were changed in place, and so may hold themselves.
    changed_maps: Vec<Val>,
}

impl<'a> Library<'a> {
    pub fn new(member: &'a Member<'a>) -> Self {
        Self { member, network: None, budget: Budget::new(), random: None, random_stream: 0, changed_maps: Vec::new() }
    }

    /// Calls a function. An error starts with the function's name, unless the template worded it with `fail`.
    pub fn call(&mut self, name: &str, arguments: &[Val]) -> Outcome {
        match self.call_within_budget(name, arguments) {
            Err(cause) if name != "fail" => Err(format!("{name}: {cause}")),
            outcome => outcome,
        }
    }

    fn call_within_budget(&mut self, name: &str, arguments: &[Val]) -> Outcome {
        let function = BY_NAME.get(name).ok_or("there is no such function")?;
        function.check_arity(arguments.len())?;

        if SHALLOW.contains(&name) {
            return (function.body)(self, arguments);
        }

        for argument in arguments {
            self.budget.weigh(argument)?;
        }
        let result = (function.body)(self, arguments)?;
        self.budget.weigh(&result)?;
        Ok(result)
    }

    /// The random generator. It follows the run's seed and the member's name, so that a run can be repeated.
    fn random(&mut self) -> &mut ChaCha8Rng {
        let Member { seed, namespace, name, .. } = self.member;
        self.random.get_or_insert_with(|| {
            let digest = Sha256::digest(format!("{seed} {namespace}/{name} {}", self.random_stream));
            ChaCha8Rng::from_seed(digest.into())
        })
    }
}

/// Empties the changed maps, since reference counting would never free one that holds itself.
impl Drop for Library<'_> {
    fn drop(&mut self) {
        for changed in &self.changed_maps {
            if let Val::Map(map) = changed {
                map.take();
            }
        }
    }
}
