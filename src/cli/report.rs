//! `kwok-sim report` and `kwok-sim trend`, which show stored runs.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use tracing::info;

use super::{Exit, console::Console, terminal};
use crate::{
    error::Result,
    report::{Report, Trend, text::Layout},
};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Prometheus' text format
    Openmetrics,
    /// The custom JSON of github-action-benchmark
    Benchmark,
    /// The JSON of Kubernetes' perfdash
    Perfdash,
}

#[derive(Args)]
pub(super) struct Flags {
    /// A report.json
    file: PathBuf,
    /// Where the rendered files go [default: beside it]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the figures for another tool, and write no file
    #[arg(long, conflicts_with = "out")]
    format: Option<Format>,
}

#[derive(Args)]
pub(super) struct TrendFlags {
    /// A folder of reports: every report.json below it
    folder: PathBuf,
    /// Follow each value of this tag by itself, such as each branch
    #[arg(long, value_name = "TAG")]
    by: Option<String>,
    /// Where trend.html goes [default: FOLDER]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let report = Report::from_file(&flags.file)?;
    if let Some(format) = flags.format {
        export(&report, format, console);
        return Ok(Exit::Passed);
    }

    let beside = Path::new(".").join(flags.file.parent().unwrap_or(&flags.file));
    let folder = flags.out.as_ref().unwrap_or(&beside);
    report.render_to(folder)?;
    info!(?folder, "rendered the report");

    summarize(&report, false, console);
    Ok(Exit::Passed)
}

/// Prints the summary, with its verdict last.
pub(super) fn summarize(report: &Report, follows_warnings: bool, console: &Console) {
    let layout = Layout { width: terminal::width(), follows_warnings };
    console.conclude(&report.data.to_text(layout), &report.data.verdict(), report.data.tone());
}

fn export(report: &Report, format: Format, console: &Console) {
    if !report.passed() || !report.trusted() {
        console.warn(&report.data.verdict());
    }

    console.exact(&match format {
        Format::Openmetrics => report.to_openmetrics(),
        Format::Benchmark => report.to_benchmark(),
        Format::Perfdash => report.to_perfdash(),
    });
}

pub(super) fn trend(flags: &TrendFlags, console: &Console) -> Result<Exit> {
    let trend = Trend::of_folder(&flags.folder, flags.by.as_deref())?;
    for warning in &trend.warnings {
        console.warn(warning);
    }

    let folder = flags.out.as_ref().unwrap_or(&flags.folder);
    trend.write_to(folder)?;
    console.result(&trend.to_string());
    console.message(&format!("trend: {}", folder.join("trend.html").display()));
    Ok(Exit::Passed)
}
