//! `kwok-sim compare`.

use std::path::{Path, PathBuf};

use clap::Args;
use tracing::info;

use super::{Exit, console::Console, terminal};
use crate::{
    error::{Error, Result},
    report::{self, Compare, Comparison, Threshold},
};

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
pub(super) struct Gates {
    /// What to gate, such as pod.ready:p50; repeatable [default: every metric]
    #[arg(long, value_name = "NAME:STAT")]
    metric: Vec<String>,
    /// By how much a figure must be worse to matter
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = parse_percent)]
    threshold: f64,
}

fn parse_percent(text: &str) -> Result<f64> {
    let number = text.strip_suffix('%').unwrap_or(text).parse();
    let percent = number.map_err(|error| Error::input("it must be a number, such as 5").with_source(error))?;
    Threshold::new(percent).map(|_| percent)
}

impl Gates {
    pub fn judge(&self, base: &Path, new: &Path) -> Result<Comparison> {
        let compare = Compare::new(base, new).threshold(self.threshold);
        self.metric.iter().fold(compare, |compare, gate| compare.metric(gate)).judge()
    }
}

/// Two folders of reports, and how to judge one against the other.
pub(super) struct Judgement<'a> {
    pub base: &'a Path,
    pub new: &'a Path,
    pub gates: &'a Gates,
    /// Where the comparison's files go, if anywhere.
    pub out: Option<&'a Path>,
    pub is_strict: bool,
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let out = flags.out.as_deref();
    if let Some(folder) = out {
        report::remove_comparison(folder)?;
    }

    let judgement = Judgement { base: &flags.base, new: &flags.new, gates: &flags.gates, out, is_strict: flags.strict };
    judgement.publish(console)
}

impl Judgement<'_> {
    /// Prints the comparison, and writes its files.
    pub fn publish(&self, console: &Console) -> Result<Exit> {
        let comparison = self.gates.judge(self.base, self.new)?;
        let result = &comparison.result;

        // The table belongs below the log.
        console.flush_briefly();
        console.conclude(&result.to_text(terminal::width()), &result.headline(), result.tone());
        if let Some(folder) = self.out {
            comparison.write_to(folder)?;
            info!(?folder, "wrote the comparison");
        }

        Ok(self.exit_for(&comparison))
    }

    fn exit_for(&self, comparison: &Comparison) -> Exit {
        if !comparison.passed() {
            return Exit::Failed;
        }
        if self.is_strict && !comparison.is_conclusive() { Exit::Doubtful } else { Exit::Passed }
    }
}
