//! `kwok-sim compare`.

use std::path::{Path, PathBuf};

use clap::Args;
use tracing::info;

use super::{Exit, console::Console};
use crate::{
    error::Result,
    report::{self, Comparison, Verdict},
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
    pub metric: Vec<String>,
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
        let base = report::read_all(self.base)?;
        let new = report::read_all(self.new)?;
        info!(base = base.len(), new = new.len(), "comparing reports");
        let comparison = report::compare(&base, &new, &self.gates.metric)?;

        // The table belongs below the log.
        console.flush_briefly();
        console.result(&comparison.to_text());
        if let Some(folder) = self.out {
            comparison.write_to(folder, &base, &new)?;
            info!(?folder, "wrote the comparison");
        }

        Ok(self.exit_for(&comparison))
    }

    fn exit_for(&self, comparison: &Comparison) -> Exit {
        let is_doubtful = comparison.verdict == Verdict::Inconclusive || !comparison.trusted;
        match comparison.verdict {
            Verdict::Regressed | Verdict::Failed | Verdict::Missing => Exit::Failed,
            _ if self.is_strict && is_doubtful => Exit::Doubtful,
            _ => Exit::Passed,
        }
    }
}
