//! The `kwok-sim` program: its flags, its output and its exit codes. Each subcommand with flags has a file.
//!
//! Only this module may print, listen for signals, install a tracing subscriber or exit the process. It may import
//! every other module, and none imports it. A command runs on the thread `command`; `signals` listens for Ctrl-C,
//! `progress` draws, and `stderr` writes the log if there is one.

mod ab;
mod clean;
mod cluster;
mod compare;
mod console;
mod folders;
mod group;
mod logging;
mod outlet;
mod progress;
mod render;
mod report;
mod run;
mod scale;
mod serve;
mod signals;
mod stderr;
mod terminal;

use std::{process::ExitCode, time::Duration};

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use console::Console;
use tracing::info;

use crate::{
    context::spawn_thread,
    error::{Error, ErrorKind, Result},
    input::{controls, duration},
    script::Scenario,
};

/// A Kubernetes load simulator: fake nodes and pods from a Lua scenario, with latencies you can trust.
#[derive(Parser)]
#[command(name = "kwok-sim", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log steps, retries and watch restarts on stderr; with -vv, every request too
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 900)]
    verbose: u8,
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
    /// Render a stored report again, or export its figures
    Report(report::Flags),
    /// Follow each figure over a folder of reports, and mark where it stepped
    Trend(report::TrendFlags),
    /// Judge one folder of reports against another
    Compare(compare::Flags),
    /// Run a scenario under two sets of flags in turn, and compare them
    Ab(Box<ab::Flags>),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self, console: &Console) -> Result<Exit> {
        match self {
            Self::Run(flags) => run::run(&flags, console),
            Self::Scale(flags) => scale::run(&flags, console),
            Self::Render(flags) => render::run(&flags, console),
            Self::Serve(flags) => serve::run(&flags, console),
            Self::Scenarios { name } => scenarios(name.as_deref(), console),
            Self::Clean(flags) => clean::run(&flags, console),
            Self::Report(flags) => report::run(&flags, console),
            Self::Trend(flags) => report::trend(&flags, console),
            Self::Compare(flags) => compare::run(&flags, console),
            Self::Ab(flags) => ab::run(&flags, console),
            Self::Completions { shell } => Ok(completions(shell, console)),
        }
    }
}

const EXIT_CODES: &str = "Exit codes: 0 passed, 1 an expectation failed or a metric regressed, \
    2 wrong usage or scenario, 3 the cluster failed, 4 untrusted under --strict, 101 internal error, 130 interrupted.";

/// How a command ended. The variants rise in severity, and where several apply the most severe wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Passed,
    /// Under `--strict`, a run is not trusted or a comparison is inconclusive.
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
            // Any Rust program that panics exits with this code.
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
    if let Some(name) = name {
        console.result(&Scenario::shipped(name)?.source);
        return Ok(Exit::Passed);
    }

    for scenario in Scenario::all_shipped() {
        let first_line = scenario.source.lines().next().unwrap_or_default();
        let summary = first_line.trim_start_matches("-- ");
        console.result(&format!("{:25}{summary}\n", scenario.name));
    }
    Ok(Exit::Passed)
}

fn completions(shell: clap_complete::Shell, console: &Console) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kwok-sim", &mut script);
    console.result(&String::from_utf8_lossy(&script));
    Exit::Passed
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| exit_with_usage(&error));
    let mut console = Console::new();

    let exit = execute(cli, &mut console).unwrap_or_else(|error| console.fail(&error));
    exit.max(console.finish()).code().into()
}

/// clap quotes a wrong argument as it was given, so its message is escaped if an argument could steer the terminal.
fn exit_with_usage(error: &clap::Error) -> ! {
    let has_controls = std::env::args_os().any(|argument| argument.to_string_lossy().contains(controls::is_control));
    if !has_controls || !error.use_stderr() {
        error.exit();
    }

    Console::new().message(error.to_string().trim_end());
    std::process::exit(Exit::Input.code().into())
}

fn execute(cli: Cli, console: &mut Console) -> Result<Exit> {
    logging::install(cli.verbose, console)?;
    info!(version = %env!("CARGO_PKG_VERSION"), "kwok-sim has started");

    // The main thread's stack may be too small for templates.
    let for_command = console.clone();
    let thread = spawn_thread("command", move || cli.command.run(&for_command))?;
    thread.join().unwrap_or_else(|panic| {
        console.flush_briefly();
        std::panic::resume_unwind(panic)
    })
}
