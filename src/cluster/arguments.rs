//! The further flags that a user gives to the programs of a new cluster.

use std::collections::BTreeMap;

use crate::{
    error::{Error, Result},
    input::{excerpt, suggest},
};

/// A scheduler that has a configuration file ignores these flags, and kwok-sim always gives it one.
const IGNORED_BY_SCHEDULER: [&str; 6] = [
    "--kubeconfig",
    "--kube-api-qps",
    "--kube-api-burst",
    "--kube-api-content-type",
    "--profiling",
    "--contention-profiling",
];
/// With another value for one of these, kwok-sim could not reach the program, or others could.
const CONNECTING: [&str; 8] = [
    "--bind-address",
    "--secure-port",
    "--tls-cert-file",
    "--tls-private-key-file",
    "--token-auth-file",
    "--etcd-servers",
    "--listen-client-urls",
    "--advertise-client-urls",
];
const SECRET_WORDS: [&str; 4] = ["token", "secret", "password", "credential"];

/// A program of a cluster, as `--arg`, `--scrape` and `--profile` name it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Etcd,
    ApiServer,
    Scheduler,
    Controllers,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::Scheduler, Self::Controllers];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "apiserver",
            Self::Scheduler => "scheduler",
            Self::Controllers => "controllers",
        }
    }

    pub fn named(name: &str) -> Result<Self> {
        let part = Self::ALL.into_iter().find(|part| part.name() == name);
        part.ok_or_else(|| suggest::unknown("program", name, Self::ALL.map(Self::name)))
    }

    /// The error for a flag that is about this program, on a cluster that does not start it.
    pub fn is_not_started(self) -> Error {
        let hint = match self {
            Self::Etcd | Self::ApiServer => "use --cluster local".to_owned(),
            Self::Scheduler | Self::Controllers => format!("add --with {}", self.name()),
        };
        Error::input(format!("this run does not start the program {}", self.name())).hint(hint)
    }
}

/// Flags by the name of their program, in the order in which they were given.
#[derive(Clone, Default)]
pub(crate) struct Arguments(BTreeMap<String, Vec<String>>);

impl Arguments {
    pub(super) fn add(&mut self, program: &str, flag: &str) {
        self.0.entry(program.to_owned()).or_default().push(flag.to_owned());
    }

    pub(super) fn of(&self, part: Part) -> &[String] {
        self.0.get(part.name()).map_or(&[], Vec::as_slice)
    }

    /// Refuses the flags that would have no effect.
    pub(super) fn check(&self, is_started: impl Fn(Part) -> bool) -> Result<()> {
        for program in self.0.keys() {
            let part = Part::named(program)?;
            if !is_started(part) {
                return Err(part.is_not_started());
            }
        }

        for (program, flag) in self.0.iter().flat_map(|(program, flags)| flags.iter().map(move |flag| (program, flag)))
        {
            let name = flag.split('=').next().unwrap_or_default();
            if !name.starts_with('-') || name.contains(' ') {
                let error = Error::input(format!("what {program} is to get is not one flag"));
                return Err(error.hint(format!("write it like {program}=--name=value")));
            }
            if CONNECTING.contains(&name) {
                return Err(Error::input(format!("{program} cannot take {name}, which kwok-sim needs to reach it")));
            }
            if program == Part::Scheduler.name() && (IGNORED_BY_SCHEDULER.contains(&name) || name == "--config") {
                let error =
                    Error::input(format!("the scheduler cannot take {name}, since it has a configuration file"));
                return Err(error.hint("put the setting into --scheduler-config"));
            }
        }
        Ok(())
    }

    /// Each program's flags as a report shows them.
    pub fn describe(&self) -> impl Iterator<Item = (&str, String)> {
        let shown = |flags: &Vec<String>| Vec::from_iter(flags.iter().map(|flag| without_secret(flag))).join(" ");
        self.0.iter().map(move |(program, flags)| (program.as_str(), shown(flags)))
    }
}

impl std::fmt::Debug for Arguments {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.describe()).finish()
    }
}

fn without_secret(flag: &str) -> String {
    let Some((name, value)) = flag.split_once('=') else { return flag.to_owned() };
    let may_be_secret = SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word)) || value.contains('@');
    if may_be_secret { format!("{name}=(left out)") } else { excerpt(flag, 500) }
}
