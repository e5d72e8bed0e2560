//! `kwok-sim ab`: runs of two sides in alternation, and their comparison.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::{Args, Parser};

use super::{
    Cli, Command, Exit,
    compare::{Gates, Judgement},
    console::Console,
    folders,
    run::{self, Runner, Summary},
    signals::Signals,
};
use crate::{
    error::{Error, Result},
    report,
};

const RUNS_PER_SIDE: usize = 10;
/// The number of the round whose runs are not compared.
const WARM_UP: usize = 0;
/// The flags of `ab` that `run` does not have. Each takes a value.
const OWN_FLAGS: [&str; 4] = ["--base", "--new", "--metric", "--threshold"];

#[derive(Args)]
#[group(id = "ab")]
pub(super) struct Flags {
    /// Flags of `run` for one side, such as '--with scheduler=./old'
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, required_unless_present = "help")]
    base: Option<String>,
    /// Those for the side that is judged
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, required_unless_present = "help")]
    new: Option<String>,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    common: run::Flags,
}

struct Side {
    /// `base` or `new`, which names its flag and its folder too.
    name: &'static str,
    flags: run::Flags,
}

/// The runs of one `ab` command.
struct Experiment<'a> {
    runner: Runner<'a>,
    base: Side,
    new: Side,
    folder: PathBuf,
    rounds: usize,
}

/// What follows a run or a round.
enum Next {
    GoOn,
    /// A run broke off. The comparison fails without it, so more rounds could change nothing.
    Compare,
    Exit(Exit),
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let Some(scenario) = flags.common.scenario_unless_help("ab", console)? else { return Ok(Exit::Passed) };
    let base = Side::parse("base", flags.base.as_deref())?;
    let new = Side::parse("new", flags.new.as_deref())?;
    let signals = Signals::install(console)?;

    let experiment = Experiment {
        runner: Runner { scenario: &scenario, signals: &signals, console, summary: Summary::UnlessPassed },
        base,
        new,
        folder: flags.common.folder(&scenario.name)?,
        rounds: flags.common.repeat.unwrap_or(RUNS_PER_SIDE),
    };
    experiment.remove_earlier()?;

    for round in WARM_UP..=experiment.rounds {
        match experiment.run_round(round)? {
            Next::GoOn => {}
            Next::Compare => break,
            Next::Exit(exit) => return Ok(exit),
        }
        if round == WARM_UP {
            experiment.compare_warm_ups(&flags.gates)?;
        }
    }

    let exit = experiment.judge(&flags.gates)?;
    signals.check()?;
    Ok(exit)
}

impl Experiment<'_> {
    fn series_folder(&self, side: &Side) -> PathBuf {
        self.folder.join(side.name)
    }

    fn run_folder(&self, side: &Side, round: usize) -> PathBuf {
        match round {
            WARM_UP => self.folder.join("warm-up").join(side.name),
            _ => folders::numbered(&self.series_folder(side), round),
        }
    }

    fn remove_earlier(&self) -> Result<()> {
        folders::remove_earlier(&self.series_folder(&self.base))?;
        folders::remove_earlier(&self.series_folder(&self.new))?;
        report::remove_comparison(&self.folder)
    }

    fn run_round(&self, round: usize) -> Result<Next> {
        // Each side goes first in turn, so that a drift of the machine favours neither.
        let mut sides = [&self.base, &self.new];
        sides.rotate_left(round % 2);

        let mut after_round = Next::GoOn;
        for side in sides {
            match self.run_side(side, round)? {
                Next::GoOn => {}
                Next::Compare => after_round = Next::Compare,
                Next::Exit(exit) => return Ok(Next::Exit(exit)),
            }
        }
        Ok(after_round)
    }

    fn run_side(&self, side: &Side, round: usize) -> Result<Next> {
        let heading = match round {
            WARM_UP => format!("{}: warm-up", side.name),
            _ => format!("{}: run {round} of {}", side.name, self.rounds),
        };
        self.runner.console.message(&heading);

        let folder = self.run_folder(side, round);
        let next = match self.runner.run_once(&side.flags, &folder)? {
            Exit::Passed | Exit::Doubtful | Exit::Failed => Next::GoOn,
            Exit::Cluster if side.name == self.base.name && is_failing_baseline(&folder)? => Next::GoOn,
            Exit::Cluster if round != WARM_UP => Next::Compare,
            exit => Next::Exit(exit),
        };
        Ok(next)
    }

    /// Fails on a wrong `--metric`, or on sides that cannot be compared, before those cost further runs.
    fn compare_warm_ups(&self, gates: &Gates) -> Result<()> {
        gates.judge(&self.run_folder(&self.base, WARM_UP), &self.run_folder(&self.new, WARM_UP)).map(drop)
    }

    /// The exit code is that of `compare` for these reports, so that a fix of a failing base passes.
    fn judge(&self, gates: &Gates) -> Result<Exit> {
        let console = self.runner.console;
        let judgement = Judgement {
            base: &self.series_folder(&self.base),
            new: &self.series_folder(&self.new),
            gates,
            out: Some(&self.folder),
            is_strict: self.base.flags.strict || self.new.flags.strict,
        };
        let exit = judgement.publish(console)?;

        console.message(&format!("comparison: {}", self.folder.join("compare.html").display()));
        Ok(exit)
    }
}

/// Whether the run failed because its objects did, which is a result, and not because its cluster broke.
fn is_failing_baseline(folder: &Path) -> Result<bool> {
    let reports = report::read_all(folder)?;
    Ok(reports.iter().all(|report| report.was_stopped_by_its_objects()))
}

impl Side {
    /// Reads the side's flags as a command line of `run`: the common flags, and then its own.
    fn parse(name: &'static str, own_flags: Option<&str>) -> Result<Self> {
        let own_words = shlex::split(own_flags.unwrap_or_default())
            .ok_or_else(|| Error::input(format!("--{name} has a quote that is not closed")))?;

        let mut line = common_command_line();
        let common_verbosity = Cli::try_parse_from(&line).map_or(0, |cli| cli.verbose);
        line.extend(own_words.into_iter().map(OsString::from));
        let cli = Cli::try_parse_from(line).map_err(|error| usage_error(&error).at(format!("--{name}")))?;

        if cli.verbose > common_verbosity {
            return Err(Error::input(format!("--{name}: -v cannot apply to one side")).hint("give it to ab itself"));
        }
        match cli.command {
            Command::Run(flags) => Ok(Self { name, flags: *flags }),
            _ => Err(Error::input(format!("--{name} must be flags of run"))),
        }
    }
}

/// The process's own command line, with `run` in place of `ab` and without the flags that only `ab` has.
fn common_command_line() -> Vec<OsString> {
    // `-v` may stand before the subcommand.
    let mut given = std::env::args_os().skip(1).skip_while(|word| word != "ab").skip(1);

    let mut line = vec!["kwok-sim".into(), "run".into()];
    while let Some(word) = given.next() {
        let text = word.to_string_lossy();
        let flag = text.split('=').next().unwrap_or_default();

        if !OWN_FLAGS.contains(&flag) {
            line.push(word);
        } else if !text.contains('=') {
            let _its_value = given.next();
        }
    }
    line
}

/// The first line of clap's message. The error is not kept as a source, since it may quote a `--set` value.
fn usage_error(error: &clap::Error) -> Error {
    let message = error.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    Error::input(first_line.trim_start_matches("error: "))
}
