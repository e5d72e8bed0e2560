//! The page of a comparison.

use super::{aside, charts, list, page, section, table};
use crate::report::{
    chart::{Chart, Horizontal, Series, Unit, curves},
    compare::{self, Comparison},
    schema::Data,
};

const GROWTH_NOTE: &str = "CPU time in the median run, with what each function calls. A function whose growth is \
    nearly all that of one it calls is left out.";

impl Comparison {
    /// The charts need the runs that the comparison was made from.
    pub(in crate::report) fn to_html(&self, base: &[Data], new: &[Data]) -> String {
        let mut metrics: Vec<&str> = Vec::new();
        for row in self.worst_first() {
            if !metrics.contains(&&*row.metric) {
                metrics.push(&row.metric);
            }
        }

        let mut grown = table(&compare::GROWTH_COLUMNS, self.growth_cells());
        if !grown.is_empty() {
            grown += &aside(GROWTH_NOTE);
        }

        let sections = [
            list(&self.findings),
            section("Functions that grew", &grown),
            section("Gates", &table(&compare::COLUMNS, self.cells())),
            section("Differences and notes", &list(&self.notes)),
            section("By percentile, a line a run", &charts(metrics.into_iter().map(|name| chart_of(name, base, new)))),
        ];
        page(&self.headline(), self.tone().class(), &sections.concat())
    }
}

/// One metric's curve in each run, with a colour for each side.
fn chart_of(name: &str, base: &[Data], new: &[Data]) -> Chart<'static> {
    let curve = |run: &Data| {
        run.values.get(name).map(curves::of_value).or_else(|| run.metrics.get(name).map(curves::of_metric))
    };
    let side = |side: &str, runs: &[Data]| Series {
        name: side.to_owned(),
        lines: runs.iter().filter_map(curve).collect(),
        ..Series::default()
    };

    let is_value = base.iter().chain(new).any(|run| run.values.contains_key(name));
    let unit = if is_value { Unit::Plain } else { Unit::Milliseconds };
    Chart::new(name, Horizontal::Nines, unit, vec![side("base", base), side("new", new)])
}
