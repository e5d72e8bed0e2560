//! `kwok-sim compare` and `kwok-sim ab`.

use std::path::{Path, PathBuf};

use clap::{Args, Parser};

use super::{Cli, Command, Exit, console::Console, run, signals::Signals};
use crate::{
    error::{Error, Result},
    report::{self, Verdict},
};

const RUNS_A_SIDE: usize = 10;
/// The flags of `ab` that `run` does not have.
const OWN_FLAGS: [&str; 3] = ["--base", "--new", "--metric"];

#[derive(Args)]
pub(super) struct Flags {
    /// A folder of reports: every report.json below it
    base: PathBuf,
    /// Another, to judge against the first
    new: PathBuf,
    #[command(flatten)]
    gates: Gates,
    /// Also write compare.md, compare.json and compare.html there
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit 4 if the comparison is inconclusive, or a run is not trusted
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
struct Gates {
    /// What to gate, such as pod.ready:p50; repeatable [default: every metric]
    #[arg(long, value_name = "NAME:STAT")]
    metric: Vec<String>,
}

#[derive(Args)]
pub(super) struct AbFlags {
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

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    flags.out.as_deref().map(report::remove_comparison).transpose()?;
    judge(&flags.base, &flags.new, &flags.gates, flags.out.as_deref(), flags.strict, console)
}

fn judge(
    base: &Path,
    new: &Path,
    gates: &Gates,
    out: Option<&Path>,
    is_strict: bool,
    console: &Console,
) -> Result<Exit> {
    let (base, new) = (report::read_all(base)?, report::read_all(new)?);
    let comparison: report::Comparison = report::compare(&base, &new, &gates.metric)?;
    console.result(&comparison.to_text());
    out.map(|folder| comparison.write_to(folder, &base, &new)).transpose()?;
    Ok(match comparison.verdict {
        Verdict::Regressed | Verdict::Failed | Verdict::Missing => Exit::Failed,
        verdict if is_strict && (verdict == Verdict::Inconclusive || !comparison.trusted) => Exit::Doubtful,
        _ => Exit::Passed,
    })
}

/// The command line of `run` for one side: the common flags, then its own.
fn side(name: &str, own: Option<&str>) -> Result<run::Flags> {
    let own = shlex::split(own.unwrap_or_default())
        .ok_or_else(|| Error::input(format!("--{name} has a quote that is not closed")))?;
    let (mut given, mut line) = (std::env::args_os().skip(2), vec!["kwok-sim".into(), "run".into()]);
    while let Some(word) = given.next() {
        match word.to_str().map(|word| word.split_once('=').map_or((word, true), |(flag, _)| (flag, false))) {
            Some((flag, has_value_next)) if OWN_FLAGS.contains(&flag) => drop(has_value_next.then(|| given.next())),
            _ => line.push(word),
        }
    }
    match Cli::try_parse_from(line.into_iter().chain(own.into_iter().map(Into::into))) {
        Ok(Cli { command: Command::Run(flags) }) => Ok(*flags),
        Ok(_) => Err(Error::input(format!("--{name} must be flags of run"))),
        Err(error) => {
            Err(Error::input(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
                .at(format!("--{name}")))
        }
    }
}

pub(super) fn run_ab(flags: &AbFlags, console: &Console) -> Result<Exit> {
    let Some(scenario) = flags.common.scenario_unless_help("ab", console)? else { return Ok(Exit::Passed) };
    let sides = [("base", side("base", flags.base.as_deref())?), ("new", side("new", flags.new.as_deref())?)];
    let (signals, folder) = (Signals::install(console)?, flags.common.folder(&scenario.name)?);
    let rounds = flags.common.repeat.unwrap_or(RUNS_A_SIDE);
    sides.iter().try_for_each(|(name, _)| report::remove_earlier(&folder.join(name)))?;
    report::remove_comparison(&folder)?;
    let warm_up = |side: &str| folder.join("warm-up").join(side);
    for round in 0..=rounds {
        let mut has_broken_off = false;
        // Each side goes first in turn, so that a drift of the machine favours neither.
        for (name, side) in [&sides[round % 2], &sides[1 - round % 2]] {
            console.log(&if round == 0 {
                format!("{name}: warm-up")
            } else {
                format!("{name}: run {round} of {rounds}")
            });
            let out = if round == 0 { warm_up(name) } else { run::numbered(&folder.join(name), round) };
            match side.run_once(&scenario, &out, &signals, console, false)? {
                Exit::Passed | Exit::Doubtful | Exit::Failed => {}
                Exit::Cluster if *name == "base" && is_failing_baseline(&out)? => {}
                Exit::Cluster if round > 0 => has_broken_off = true,
                exit => return Ok(exit),
            }
        }
        // The comparison fails without that run, so more rounds could change nothing.
        if has_broken_off {
            break;
        }
        if round == 0 {
            // So that a wrong --metric, or sides that cannot be compared, cost no further runs.
            report::compare(
                &report::read_all(&warm_up("base"))?,
                &report::read_all(&warm_up("new"))?,
                &flags.gates.metric,
            )?;
        }
    }

    // The exit code is that of `compare` for these reports, so that a fix of a failing base passes.
    let is_strict = sides.iter().any(|(_, side)| side.strict);
    let exit = judge(&folder.join("base"), &folder.join("new"), &flags.gates, Some(&folder), is_strict, console)?;
    console.log(&format!("comparison: {}", folder.join("compare.html").display()));
    Ok(exit)
}

fn is_failing_baseline(folder: &Path) -> Result<bool> {
    Ok(report::read_all(folder)?.iter().all(|run| run.was_stopped_by_its_objects()))
}
