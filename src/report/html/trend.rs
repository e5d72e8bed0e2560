//! The page of a trend.

use super::{charts, folded, list, page, section, table_of_words};
use crate::report::{
    Tone,
    chart::{Chart, Horizontal, Point, RunLabel, Series},
    trend::{Course, History, Trend},
};

const COLUMNS: [&str; 5] = ["figure", "stepped", "first at", "what else changed then", ""];
/// With more figures than this, those without a step start folded.
const MOST_UNFOLDED: usize = 24;

impl Trend {
    pub(in crate::report) fn to_html(&self) -> String {
        let has_worse = self.histories.iter().flat_map(History::changes).any(|change| change.is_worse);
        let tone = if has_worse { Tone::Doubtful } else { Tone::Good };

        let sections: String =
            self.histories.iter().map(|history| section(&history.title, &of_history(history))).collect();
        page(&self.headline(), tone.class(), &(list(&self.warnings) + &sections))
    }
}

fn of_history(history: &History) -> String {
    let rows = history.changes().into_iter().map(|change| {
        let direction = if change.is_worse { "worse" } else { "better" };
        vec![change.figure, change.levels, change.first_run, change.other_changes, direction.to_owned()]
    });

    let days = history
        .runs
        .first()
        .zip(history.runs.last())
        .map(|(first, last)| last.started.duration_since(first.started).as_hours() / 24);
    let format = if days < Some(5) { "%b %-d %H:%M" } else { "%Y-%m-%d" };
    let labels = history
        .runs
        .iter()
        .map(|run| RunLabel { short: run.started.strftime(format).to_string(), long: run.describe() });
    let labels: Vec<RunLabel> = labels.collect();

    let (stepped, level): (Vec<&Course>, Vec<&Course>) =
        history.courses.iter().partition(|course| !course.steps.is_empty());
    let summary = format!("{} figures without a step, in {} runs", level.len(), labels.len());
    let is_open = history.courses.len() <= MOST_UNFOLDED || stepped.is_empty();

    let drawn = |courses: Vec<&Course>| charts(courses.into_iter().map(|course| chart_of(course, &labels)));
    table_of_words(&COLUMNS, rows) + &drawn(stepped) + &folded(&summary, is_open, &drawn(level))
}

fn chart_of<'a>(course: &Course, labels: &'a [RunLabel]) -> Chart<'a> {
    let line = course.values.iter().map(|&(position, y)| Point { x: position as f64, y }).collect();
    let marks = course.steps.iter().map(|step| (step.position as f64 - 0.5, course.is_worse(step))).collect();

    let series = vec![Series::new("each run", line)];
    Chart { marks, ..Chart::new(&course.name, Horizontal::Runs(labels), course.nature.unit, series) }
}
