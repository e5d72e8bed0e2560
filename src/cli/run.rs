//! `kwok-sim run`: its flags, and one run from its cluster's start to its report.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, CommandFactory, builder::RangedU64ValueParser};
use tracing::info;

use super::{
    Cli, Exit, Switch,
    cluster::{ClusterFlags, Wanted},
    console::Console,
    folders, parse_duration,
    report::summarize,
    signals::Signals,
    terminal,
};
use crate::{
    error::{Error, Result},
    report::{self, Report},
    run::Simulation,
    script::Scenario,
};

#[derive(Args, Clone)]
#[command(disable_help_flag = true, args_override_self = true)]
pub(super) struct Flags {
    /// A Lua file, or the name of a shipped scenario
    #[arg(required_unless_present = "help")]
    scenario: Option<PathBuf>,
    /// Override one of the scenario's args; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<Assignment>,
    /// Decides all that is random
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The namespace of groups whose name has none
    #[arg(short, long)]
    namespace: Option<String>,
    /// A file or folder of kwok's documents: KwokctlResources for more kinds, and Stages to play; repeatable
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    config: Vec<PathBuf>,
    /// A shell command to run beside the scenario, such as your controller, with KUBECONFIG set; repeatable
    #[arg(long, value_name = "COMMAND")]
    exec: Vec<String>,
    /// Leave the run's objects in the cluster
    #[arg(long)]
    keep: bool,
    /// Where the report goes [default: reports/SCENARIO-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit 4 if the run's figures are not trusted
    #[arg(long)]
    pub strict: bool,
    /// Run N times, each into a folder of its own; a cluster that kwok-sim starts is new each time [default: 1, and 10 a side for ab]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=report::MOST_RUNS as u64))]
    pub repeat: Option<usize>,
    /// Also write each object's timings, as timings.csv
    #[arg(long)]
    timings: bool,
    /// A note to keep in the report, such as commit=abc123; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    tag: Vec<Assignment>,
    /// Read a program's Prometheus metrics in each phase; repeatable [default: the programs that the run starts, unless none is given]
    #[arg(long, value_name = "NAME[=URL]")]
    scrape: Vec<String>,
    /// Take Go profiles of a program in each phase; repeatable
    #[arg(long, value_name = "NAME[=URL]")]
    profile: Vec<String>,
    /// Print help, with the scenario's args
    #[arg(short, long)]
    help: bool,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Load")]
struct LoadFlags {
    /// The rate of calls without a pace, and a cap on all load; with 0 they are bursts, and there is no cap [default: 100, no cap]
    #[arg(long, value_name = "RATE")]
    qps: Option<f64>,
    /// The most requests in flight [default: 64]
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    /// How many times the planned rate a backlog may drain at [default: 2]
    #[arg(long, value_name = "FACTOR")]
    catch_up: Option<f64>,
    /// The deadline of each attempt at a request [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    request_timeout: Option<Duration>,
    /// The deadline of a wait [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait_timeout: Option<Duration>,
    /// How long a request is retried [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    retry_for: Option<Duration>,
    /// With off, a kwok controller must drive nodes and pods [default: on]
    #[arg(long, value_name = "on|off", hide_possible_values = true)]
    kubelet: Option<Switch>,
    /// How long the fake kubelet takes to start a pod [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    kubelet_start: Option<Duration>,
}

/// One `--set` or `--tag`. It has no `Debug`, so that its value cannot reach the log.
#[derive(Clone)]
struct Assignment {
    name: String,
    value: String,
}

fn parse_assignment(text: &str) -> Result<Assignment> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| Error::input("it must be NAME=VALUE"))?;
    Ok(Assignment { name: name.to_owned(), value: value.to_owned() })
}

/// When a run prints its table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Summary {
    Always,
    UnlessPassed,
}

/// What all runs of one command share.
pub(super) struct Runner<'a> {
    pub scenario: &'a Scenario,
    pub signals: &'a Signals,
    pub console: &'a Console,
    pub summary: Summary,
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let Some(scenario) = flags.scenario_unless_help("run", console)? else { return Ok(Exit::Passed) };
    let signals = Signals::install(console)?;
    let folder = flags.folder(&scenario.name)?;
    folders::remove_earlier(&folder)?;

    let runner = Runner { scenario: &scenario, signals: &signals, console, summary: Summary::Always };
    let Some(count) = flags.repeat else { return runner.run_once(flags, &folder) };

    let mut worst = Exit::Passed;
    for number in 1..=count {
        let exit = runner.run_once(flags, &folders::numbered(&folder, number))?;
        worst = worst.max(exit);
        if worst > Exit::Failed {
            break;
        }
    }
    Ok(worst)
}

impl Runner<'_> {
    /// Runs the scenario on a fresh cluster, and writes its report and its programs' logs into `folder`.
    pub fn run_once(&self, flags: &Flags, folder: &Path) -> Result<Exit> {
        self.signals.begin_start_up();
        let mut simulation = flags.simulation(self.scenario.clone(), self.console)?;
        report::prepare_folder(folder)?;
        folders::remove_logs(folder)?;

        // On Linux this resets the process's peak of memory, which would otherwise be an earlier run's.
        _ = std::fs::write("/proc/self/clear_refs", "5");

        let logs = folders::logs(folder);
        let wanted = Wanted { log_folder: Some(&logs), ..Wanted::EMBEDDED };
        let cluster = flags.cluster.open(wanted, self.signals).inspect_err(|_| self.point_to_logs(&logs))?;
        for (number, command) in (1..).zip(&flags.exec) {
            simulation = simulation.exec(command, folders::exec_log(folder, number));
        }

        let run = simulation.start(&cluster)?;
        self.signals.set_last_words(cluster.clean_hint(run.id()));
        self.signals.attend(&run.context, || run.is_finished());
        let report = run.into_report();

        let written = self.publish(&report, folder);
        if report.error().is_some() {
            self.point_to_logs(&logs);
        }

        let exit = flags.exit_for(&report, self.console);
        match written.and(self.signals.check()) {
            Ok(()) => Ok(exit),
            Err(error) => Ok(exit.max(self.console.fail(&error))),
        }
    }

    /// Writes the report's files, and prints the summary. The files go first, since stdout's reader may have stalled.
    fn publish(&self, report: &Report, folder: &Path) -> Result<()> {
        let written = report.write_to(folder);

        if self.summary == Summary::Always || !report.passed() {
            // The summary belongs below the run's log.
            self.console.flush_briefly();
            self.console.result("\n");
            summarize(report, terminal::shows_stderr_too(), self.console);
        }

        written?;
        info!(?folder, "wrote the report");
        self.console.message(&format!("report: {}", folder.join("report.html").display()));
        Ok(())
    }

    fn point_to_logs(&self, logs: &Path) {
        if logs.is_dir() {
            self.console.message(&format!("logs: {}", logs.display()));
        }
    }
}

impl Flags {
    /// Opens the scenario. With `--help` it prints the help of `command` and returns `None`.
    pub fn scenario_unless_help(&self, command: &str, console: &Console) -> Result<Option<Scenario>> {
        let scenario = self.scenario.as_deref().map(open_scenario).transpose()?;
        if scenario.is_some() && !self.help {
            return Ok(scenario);
        }

        print_help(command, console);
        if let Some(scenario) = scenario {
            print_arguments(scenario, console)?;
        }
        Ok(None)
    }

    /// Makes the folder for reports, and checks that it can be written.
    pub fn folder(&self, scenario: &str) -> Result<PathBuf> {
        let folder = self.out.clone().unwrap_or_else(|| folders::fresh(scenario));
        report::prepare_folder(&folder)?;
        Ok(folder)
    }

    fn simulation(&self, scenario: Scenario, console: &Console) -> Result<Simulation> {
        let for_results = console.clone();
        let for_messages = console.clone();
        let mut simulation = Simulation::new(scenario)
            .seed(self.seed)
            .keep(self.keep)
            .timings(self.timings)
            .allow_real_nodes(self.cluster.allow_real_nodes)
            .on_print(move |line| for_results.print(line))
            .on_log(move |line| for_messages.message(line));

        for Assignment { name, value } in &self.set {
            simulation = simulation.arg(name, value);
        }
        for Assignment { name, value } in &self.tag {
            simulation = simulation.tag(name, value);
        }
        for given in &self.scrape {
            simulation = match name_and_url(given) {
                ("none", None) => simulation.scrape_by_default(false),
                (name, url) => simulation.scrape(name, url),
            };
        }
        for (name, url) in self.profile.iter().map(|given| name_and_url(given)) {
            simulation = simulation.profile(name, url);
        }
        for file in &self.config {
            simulation = simulation.config(file)?;
        }
        simulation = if_given(simulation, self.namespace.as_deref(), Simulation::namespace);
        Ok(self.load.apply_to(simulation))
    }

    /// Also shows the report's error, if it has one.
    fn exit_for(&self, report: &Report, console: &Console) -> Exit {
        match report.error() {
            Some(error) => console.fail(error),
            None if !report.passed() => Exit::Failed,
            None if self.strict && !report.trusted() => Exit::Doubtful,
            None => Exit::Passed,
        }
    }
}

impl LoadFlags {
    fn apply_to(&self, mut simulation: Simulation) -> Simulation {
        let has_kubelet = self.kubelet.map(|switch| switch == Switch::On);

        simulation = if_given(simulation, self.qps, Simulation::qps);
        simulation = if_given(simulation, self.concurrency, Simulation::concurrency);
        simulation = if_given(simulation, self.catch_up, Simulation::catch_up);
        simulation = if_given(simulation, self.request_timeout, Simulation::request_timeout);
        simulation = if_given(simulation, self.wait_timeout, Simulation::wait_timeout);
        simulation = if_given(simulation, self.retry_for, Simulation::retry_for);
        simulation = if_given(simulation, has_kubelet, Simulation::kubelet);
        if_given(simulation, self.kubelet_start, Simulation::kubelet_start)
    }
}

fn name_and_url(given: &str) -> (&str, Option<&str>) {
    given.split_once('=').map_or((given, None), |(name, url)| (name, Some(url)))
}

/// Applies a setting only if its flag was given, so that the scenario's own option holds otherwise.
fn if_given<T>(simulation: Simulation, given: Option<T>, set: impl FnOnce(Simulation, T) -> Simulation) -> Simulation {
    match given {
        Some(value) => set(simulation, value),
        None => simulation,
    }
}

/// A bare name that is no file is a shipped scenario.
fn open_scenario(given: &Path) -> Result<Scenario> {
    match given.to_str() {
        Some(name) if !name.contains(['/', '.']) && !given.is_file() => Scenario::shipped(name),
        _ => Scenario::from_file(given),
    }
}

fn print_help(command: &str, console: &Console) {
    let mut program = Cli::command();
    program.build();

    if let Some(command) = program.find_subcommand_mut(command) {
        console.result(&command.render_help().to_string());
    }
}

fn print_arguments(scenario: Scenario, console: &Console) -> Result<()> {
    console.result(&format!("\nArgs of {}, with their defaults:\n", scenario.name));

    let arguments = Simulation::new(scenario).declared_arguments()?;
    if arguments.is_empty() {
        console.result("      none\n");
    }
    for (name, default) in arguments {
        console.result(&format!("      --set {name}={default}\n"));
    }
    Ok(())
}
