//! Follows each figure over many stored runs, and marks where it stepped.

mod history;
mod steps;

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::{Path, PathBuf},
};

use history::Point;
pub(super) use history::{Course, History};

use super::{
    Threshold,
    files::{self, write_atomically},
    schema::{Data, Status},
    stored,
};
use crate::{
    error::{Error, Result},
    input::controls::escape_line,
};

const MOST_REPORTS: usize = 10_000;
const MOST_NAMED_FAULTS: usize = 10;

/// The figures of all reports below a folder, over time. It displays as the list of steps.
///
/// ```no_run
/// let trend = kwok_sim::Trend::of_folder("reports", Some("branch"))?;
/// trend.write_to("reports")?;
/// println!("{trend}");
/// # Ok::<(), kwok_sim::Error>(())
/// ```
pub struct Trend {
    pub(super) histories: Vec<History>,
    /// What is left out, and why.
    pub(crate) warnings: Vec<String>,
}

/// One step of one figure, in words.
pub(super) struct Change {
    pub figure: String,
    pub levels: String,
    pub first_run: String,
    pub other_changes: String,
    pub is_worse: bool,
}

impl Trend {
    /// Runs of one scenario, with the same arguments and kind of cluster, form a history. With `by_tag`, each value
    /// of that tag has histories of its own.
    pub fn of_folder(folder: impl AsRef<Path>, by_tag: Option<&str>) -> Result<Self> {
        let folder = folder.as_ref();
        let mut collection = Collection { by_tag, ..Collection::default() };
        for file in report_files(folder)? {
            collection.add(stored::read_as(&file), &file);
        }

        let warnings = collection.warnings();
        if collection.by_title.is_empty() {
            let error = Error::input(format!("{} has no report of a run that reached its end", folder.display()));
            return Err(warnings.into_iter().fold(error, Error::detail));
        }

        let history = |(title, runs)| History::new(title, runs, Threshold::default());
        Ok(Self { histories: collection.by_title.into_iter().map(history).collect(), warnings })
    }

    /// Writes `trend.html` into `folder`, which is made if need be.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<()> {
        write_atomically(folder.as_ref(), files::TREND_HTML, self.to_html())
    }

    pub(super) fn headline(&self) -> String {
        let changes: Vec<Change> = self.histories.iter().flat_map(History::changes).collect();
        let worse = changes.iter().filter(|change| change.is_worse).count();
        let runs: usize = self.histories.iter().map(|history| history.runs.len()).sum();

        let counted = |count: usize, word: &str| format!("{count} {word}{}", if count == 1 { "" } else { "s" });
        match changes.len() {
            0 => format!("no figure stepped in {}", counted(runs, "run")),
            all => format!("{} in {}, of which {worse} for the worse", counted(all, "step"), counted(runs, "run")),
        }
    }
}

fn report_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Err(Error::input(format!("{} is not a folder", folder.display())));
    }

    let files = stored::report_files(folder)?;
    if files.len() > MOST_REPORTS {
        return Err(Error::input(format!(
            "{} has {} reports, and the limit is {MOST_REPORTS}",
            folder.display(),
            files.len()
        )));
    }
    Ok(files)
}

#[derive(Default)]
struct Collection<'a> {
    by_tag: Option<&'a str>,
    by_title: BTreeMap<String, Vec<Point>>,
    run_ids: HashSet<String>,
    /// One damaged report must not hide years of others.
    faults: Vec<String>,
    copies: usize,
    unfinished: usize,
    untrusted: usize,
    tagged: usize,
}

impl Collection<'_> {
    fn add(&mut self, read: Result<Data>, file: &Path) {
        let run = match read {
            Ok(run) => run,
            Err(error) => return self.faults.push(error.to_string()),
        };
        if !self.run_ids.insert(run.run_id.clone()) {
            return self.copies += 1;
        }
        if !matches!(run.status, Status::Passed | Status::Failed) {
            return self.unfinished += 1;
        }
        let Some(point) = Point::of(&run) else {
            return self.faults.push(format!("{} does not say when its run started", file.display()));
        };

        let mut title = format!("{} on the {} cluster", run.scenario.name, run.cluster.kind);
        title.extend((!run.scenario.args.is_empty()).then(|| format!(", with {}", run.arguments())));
        if let Some((name, value)) = self.by_tag.and_then(|name| run.tags.get_key_value(name)) {
            title += &format!(", tagged {name}={value}");
            self.tagged += 1;
        }

        self.untrusted += usize::from(!run.health.trusted);
        self.by_title.entry(title).or_default().push(point);
    }

    fn warnings(&self) -> Vec<String> {
        let named = self.faults.iter().take(MOST_NAMED_FAULTS);
        let mut warnings: Vec<String> = named.map(|fault| format!("a report is left out: {fault}")).collect();

        let counts = [
            (
                self.faults.len().saturating_sub(MOST_NAMED_FAULTS),
                "further reports that cannot be read, and are left out",
            ),
            (self.copies, "copies of reports, which count once"),
            (self.unfinished, "runs that ended early, and are left out"),
            (self.untrusted, "runs whose figures are not trusted, and are shown"),
        ];
        warnings
            .extend(counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}")));
        warnings.extend(self.by_tag.filter(|_| self.tagged == 0).map(|name| format!("no run has the tag {name}")));
        warnings
    }
}

impl History {
    /// The latest come first.
    pub(super) fn changes(&self) -> Vec<Change> {
        let mut steps =
            Vec::from_iter(self.courses.iter().flat_map(|course| course.steps.iter().map(move |step| (course, step))));
        steps.sort_by_key(|(_, step)| std::cmp::Reverse(step.position));

        let change = |(course, step): (&Course, &steps::Step)| Change {
            figure: course.name.clone(),
            levels: format!("from {} to {}", course.nature.unit.show(step.before), course.nature.unit.show(step.after)),
            first_run: self.runs[step.position].describe(),
            other_changes: self.changes_at(step.position),
            is_worse: course.is_worse(step),
        };
        steps.into_iter().map(change).collect()
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for history in &self.histories {
            writeln!(f, "{}", escape_line(&history.title))?;
            for Change { figure, levels, first_run, is_worse, .. } in history.changes() {
                let direction = if is_worse { "worse " } else { "better" };
                writeln!(f, "  {}", escape_line(&format!("{direction}  {figure} stepped {levels} at {first_run}")))?;
            }
        }
        writeln!(f, "\n{}", self.headline())
    }
}
