//! `kwok-sim run`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::builder::RangedU64ValueParser;
use clap::{Args, CommandFactory};

use super::{
    Cli, Exit, Switch,
    cluster::{Choice, ClusterFlags},
    console::Console,
    parse_duration,
    signals::Signals,
};
use crate::{
    Report, Scenario, Simulation,
    error::{Error, Result},
    report,
};

#[derive(Args, Clone)]
#[command(disable_help_flag = true, args_override_self = true)]
pub(super) struct Flags {
    /// A Lua file, or the name of a shipped scenario
    #[arg(required_unless_present = "help")]
    scenario: Option<PathBuf>,
    /// Override one of the scenario's args; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    /// Decides all that is random
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The namespace of groups whose name has none
    #[arg(short, long)]
    namespace: Option<String>,
    /// A file of KwokctlResource documents, for more kinds; repeatable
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
    /// Run N times, each on a fresh cluster and into a folder of its own [default: 1, and 10 a side for ab]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=report::MOST_RUNS as u64))]
    pub repeat: Option<usize>,
    /// Also write each object's timings, as timings.csv
    #[arg(long)]
    timings: bool,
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
    /// The rate of calls without a pace, and a cap on all load; 0 lifts both [default: 100, no cap]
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

fn parse_assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| Error::input("it must be NAME=VALUE"))?;
    Ok((name.to_owned(), value.to_owned()))
}

/// A bare name that is no file is a shipped scenario.
fn open_scenario(given: &Path) -> Result<Scenario> {
    match given.to_str().filter(|name| !name.contains(['/', '.']) && !given.is_file()) {
        Some(name) => Scenario::shipped(name),
        None => Scenario::from_file(given),
    }
}

/// Applies a setting only if its flag was given.
fn with<T>(simulation: Simulation, given: Option<T>, set: impl FnOnce(Simulation, T) -> Simulation) -> Simulation {
    match given {
        Some(value) => set(simulation, value),
        None => simulation,
    }
}

impl Flags {
    fn simulation(&self, scenario: Scenario, console: &Console) -> Result<Simulation> {
        let (load, results, logs) = (&self.load, console.clone(), console.clone());
        let mut it = self.set.iter().fold(Simulation::new(scenario), |it, (name, value)| it.arg(name, value));
        it = self.config.iter().try_fold(it, Simulation::config)?;
        it = with(it, self.namespace.as_deref(), Simulation::namespace);
        it = with(it, load.qps, Simulation::qps);
        it = with(it, load.concurrency, Simulation::concurrency);
        it = with(it, load.catch_up, Simulation::catch_up);
        it = with(it, load.request_timeout, Simulation::request_timeout);
        it = with(it, load.wait_timeout, Simulation::wait_timeout);
        it = with(it, load.retry_for, Simulation::retry_for);
        it = with(it, load.kubelet.map(|switch| switch == Switch::On), Simulation::kubelet);
        it = with(it, load.kubelet_start, Simulation::kubelet_start);
        Ok(it
            .seed(self.seed)
            .keep(self.keep)
            .timings(self.timings)
            .allow_real_nodes(self.cluster.allow_real_nodes)
            .on_print(move |line| results.result(&format!("{line}\n")))
            .on_log(move |line| logs.log(line)))
    }

    fn exit_for(&self, report: &Report, console: &Console) -> Exit {
        match report.error() {
            Some(error) => console.fail(error),
            None if !report.passed() => Exit::Failed,
            None if self.strict && !report.trusted() => Exit::Doubtful,
            None => Exit::Passed,
        }
    }
}

impl Flags {
    /// `None` once help has been printed.
    pub fn scenario_unless_help(&self, command: &str, console: &Console) -> Result<Option<Scenario>> {
        match self.scenario.as_deref().map(open_scenario).transpose()? {
            Some(scenario) if !self.help => Ok(Some(scenario)),
            scenario => help(command, scenario, console).map(|()| None),
        }
    }

    pub fn folder(&self, scenario: &str) -> Result<PathBuf> {
        let folder = self.out.clone().unwrap_or_else(|| fresh_folder(scenario));
        report::prepare_folder(&folder).map(|()| folder)
    }

    pub fn run_once(
        &self,
        scenario: &Scenario,
        folder: &Path,
        signals: &Signals,
        console: &Console,
        shows_summary: bool,
    ) -> Result<Exit> {
        let simulation = self.simulation(scenario.clone(), console)?;
        let simulation = (1..)
            .zip(&self.exec)
            .fold(simulation, |it, (number, command)| it.exec(command, folder.join(format!("exec-{number}.log"))));
        report::prepare_folder(folder)?;
        // On Linux this resets the peak of memory, which would otherwise be an earlier run's.
        _ = std::fs::write("/proc/self/clear_refs", "5");
        let cluster = self.cluster.open(Choice::Embedded, false, signals)?;
        let run = simulation.start(&cluster)?;
        signals.set_last_words(cluster.clean_hint(run.id()));
        signals.attend(&run.context, || run.is_finished());
        let report = run.into_report();
        if shows_summary || !report.passed() {
            console.result(&format!("\n{report}"));
        }
        let written =
            report.write_to(folder).map(|()| console.log(&format!("report: {}", folder.join("report.html").display())));
        let exit = self.exit_for(&report, console);
        Ok(written.and(signals.check()).map_or_else(|error| exit.max(console.fail(&error)), |()| exit))
    }
}

pub(super) fn numbered(folder: &Path, run: usize) -> PathBuf {
    folder.join(format!("run-{run:03}"))
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let Some(scenario) = flags.scenario_unless_help("run", console)? else { return Ok(Exit::Passed) };
    let (signals, folder, mut worst) = (Signals::install(console)?, flags.folder(&scenario.name)?, Exit::Passed);
    report::remove_earlier(&folder)?;
    let folders =
        flags.repeat.map_or(vec![folder.clone()], |count| (1..=count).map(|run| numbered(&folder, run)).collect());
    for folder in folders {
        worst = worst.max(flags.run_once(&scenario, &folder, &signals, console, true)?);
        if worst > Exit::Failed {
            break;
        }
    }
    Ok(worst)
}

/// Made here, so that two runs in the same second get one each.
fn fresh_folder(scenario: &str) -> PathBuf {
    let stem = format!("reports/{scenario}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let is_taken = |folder: &PathBuf| {
        std::fs::create_dir_all("reports").and_then(|()| std::fs::create_dir(folder)).is_err_and(|_| folder.exists())
    };
    let candidates = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    candidates.map(PathBuf::from).find(|folder| !is_taken(folder)).unwrap_or_default()
}

fn help(command: &str, scenario: Option<Scenario>, console: &Console) -> Result<()> {
    let mut program = Cli::command();
    program.build();
    console.result(&program.find_subcommand_mut(command).map(|run| run.render_help().to_string()).unwrap_or_default());
    if let Some(scenario) = scenario {
        console.result(&format!("\nArgs of {}, with their defaults:\n", scenario.name));
        let arguments = Simulation::new(scenario).declared_arguments()?;
        let lines: String = arguments.iter().map(|(name, default)| format!("      --set {name}={default}\n")).collect();
        console.result(if lines.is_empty() { "      none\n" } else { &lines });
    }
    Ok(())
}
