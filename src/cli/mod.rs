//! The `kwok-sim` program.

mod clean;
mod cluster;
mod compare;
mod console;
mod group;
mod progress;
mod render;
mod run;
mod scale;
mod serve;
mod signals;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::{Parser, Subcommand};
use console::Console;

use crate::{
    Scenario,
    context::spawn_thread,
    error::{Error, ErrorKind, Result},
    input::duration,
};

/// A Kubernetes load simulator: fake nodes and pods from a Lua scenario, with latencies you can trust.
#[derive(Parser)]
#[command(name = "kwok-sim", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a scenario and report its latencies
    Run(Box<run::Flags>),
    /// Make a number of objects exist in a cluster, as `kwokctl scale` does
    Scale(scale::Flags),
    /// Print what `scale` would create in an empty cluster, offline
    Render(render::Flags),
    /// Keep a cluster and the fake kubelet running until interrupted
    Serve(serve::Flags),
    /// List the shipped scenarios, or print one
    Scenarios { name: Option<String> },
    /// List the runs that have objects in a cluster, or remove those objects
    Clean(clean::Flags),
    /// Render a stored report again
    Report {
        /// A report.json
        file: PathBuf,
        /// Where the rendered files go [default: beside it]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Judge one folder of reports against another
    Compare(compare::Flags),
    /// Run a scenario under two sets of flags in turn, and compare them
    Ab(Box<compare::AbFlags>),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

const EXIT_CODES: &str = "Exit codes: 0 passed, 1 an expectation failed or a metric regressed, \
    2 wrong usage or scenario, 3 the cluster failed, \
                          4 untrusted under --strict, 101 internal error, 130 interrupted.";

/// In rising order: where several apply, the last wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Passed,
    Doubtful,
    Failed,
    Cluster,
    Input,
    Interrupted,
    Internal,
}

impl Exit {
    fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Input => Self::Input,
            ErrorKind::Cluster => Self::Cluster,
            ErrorKind::Interrupted => Self::Interrupted,
            ErrorKind::Internal => Self::Internal,
        }
    }

    fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::Input => 2,
            Self::Cluster => 3,
            Self::Doubtful => 4,
            Self::Interrupted => 130,
            // As for any Rust program that panics.
            Self::Internal => 101,
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

fn parse_duration(text: &str) -> Result<Duration> {
    duration::parse(text)
}

fn scenarios(name: Option<&str>, console: &Console) -> Result<Exit> {
    let line = |it: Scenario| {
        format!("{:25}{}\n", it.name, it.source.lines().next().unwrap_or_default().trim_start_matches("-- "))
    };
    console.result(&match name {
        Some(name) => Scenario::shipped(name)?.source,
        None => Scenario::all_shipped().map(line).collect(),
    });
    Ok(Exit::Passed)
}

fn render_again(file: &Path, out: Option<&Path>, console: &Console) -> Result<Exit> {
    let (report, beside) = (crate::Report::from_file(file)?, Path::new(".").join(file.parent().unwrap_or(file)));
    report.render_to(out.unwrap_or(&beside))?;
    console.result(&report.to_string());
    Ok(Exit::Passed)
}

fn completions(shell: clap_complete::Shell, console: &Console) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Cli as clap::CommandFactory>::command(), "kwok-sim", &mut script);
    console.result(&String::from_utf8_lossy(&script));
    Exit::Passed
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let (cli, console) = (Cli::parse(), Console::new());
    let command = {
        let console = console.clone();
        move || match cli.command {
            Command::Run(flags) => run::run(&flags, &console),
            Command::Scale(flags) => scale::run(&flags, &console),
            Command::Serve(flags) => serve::run(&flags, &console),
            Command::Scenarios { name } => scenarios(name.as_deref(), &console),
            Command::Clean(flags) => clean::run(&flags, &console),
            Command::Report { file, out } => render_again(&file, out.as_deref(), &console),
            Command::Compare(flags) => compare::run(&flags, &console),
            Command::Ab(flags) => compare::run_ab(&flags, &console),
            Command::Completions { shell } => Ok(completions(shell, &console)),
            Command::Render(flags) => render::run(&flags, &console),
        }
    };
    // The main thread's stack may be too small for templates.
    let outcome = spawn_thread("command", command)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    let exit = outcome.unwrap_or_else(|error| console.fail(&error));
    exit.max(console.finish()).code().into()
}
