//! Line charts as SVG that needs no script. Values show as tooltips, and the style sheet picks a line out.

pub(super) mod curves;
mod drawing;
mod horizontal;
mod scale;

use drawing::Drawing;
pub(super) use drawing::shortened;
pub(super) use horizontal::{Horizontal, RunLabel};
use scale::Scale;
pub(super) use scale::Unit;

use super::escape::markup;

/// So many series get a colour each. Others are grey until the pointer is on their name.
const COLORS: usize = 8;
const MOST_SERIES: usize = 48;
/// A latency axis goes by powers of ten if the peaks of its series differ by more than this factor.
const WIDE_SPREAD: f64 = 30.0;
/// A limit is drawn if it is within this factor of the data, which would otherwise shrink to a flat line.
const NEAR_LIMIT: f64 = 4.0;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
}

/// The lines that share one colour and one entry in the legend.
#[derive(Default)]
pub(super) struct Series {
    pub name: String,
    pub lines: Vec<Vec<Point>>,
    /// A companion for comparison, such as p50 beside p99. It may be empty.
    pub faint_line: Vec<Point>,
    /// It gets a colour before others do.
    pub is_important: bool,
}

/// The limit of a gate.
pub(super) struct Limit {
    pub label: String,
    pub y: f64,
    /// Where it applies. Without any, it applies throughout.
    pub spans: Vec<[f64; 2]>,
    pub has_passed: bool,
}

pub(super) struct Chart<'a> {
    pub title: String,
    pub horizontal: Horizontal<'a>,
    pub unit: Unit,
    pub series: Vec<Series>,
    /// What the faint lines are.
    pub faint: &'static str,
    pub limits: Vec<Limit>,
    /// Places to point out, such as where a figure stepped. With `true`, it is for the worse.
    pub marks: Vec<(f64, bool)>,
}

impl Series {
    pub fn new(name: impl ToString, line: Vec<Point>) -> Self {
        Self { name: name.to_string(), lines: vec![line], ..Self::default() }
    }

    fn points(&self) -> impl Iterator<Item = &Point> {
        self.lines.iter().flatten().chain(&self.faint_line)
    }

    fn peak(&self) -> f64 {
        self.points().map(|point| point.y).fold(f64::MIN, f64::max)
    }
}

impl<'a> Chart<'a> {
    pub fn new(title: &str, horizontal: Horizontal<'a>, unit: Unit, series: Vec<Series>) -> Self {
        Self { title: title.to_owned(), horizontal, unit, series, faint: "", limits: Vec::new(), marks: Vec::new() }
    }

    /// The chart with its title and legend. `None` if there is no point to draw.
    pub fn into_html(mut self) -> Option<String> {
        self.series.retain(|series| series.points().next().is_some());
        if self.series.len() > COLORS {
            self.series.sort_by(|a, b| b.is_important.cmp(&a.is_important).then(b.peak().total_cmp(&a.peak())));
        }
        let left_out = self.series.len().saturating_sub(MOST_SERIES);
        self.series.truncate(MOST_SERIES);

        let vertical = self.vertical_scale()?;
        let rightmost = self.series.iter().flat_map(Series::points).map(|point| point.x).fold(0.0, f64::max);
        let drawing = Drawing { chart: &self, x: self.horizontal.scale(rightmost), y: vertical };

        let title = markup(&self.title);
        let caption = self.legend(left_out) + &self.notes_on_limits(&drawing.y);
        Some(format!("<figure><h3>{title}</h3>{}<figcaption>{caption}</figcaption></figure>\n", drawing.to_svg()))
    }

    fn vertical_scale(&self) -> Option<Scale> {
        let values = || self.series.iter().flat_map(Series::points).map(|point| point.y);
        let lowest = values().reduce(f64::min)?;
        let peak = values().fold(lowest, f64::max);

        let near = self.limits.iter().map(|limit| limit.y).filter(|limit| *limit <= peak * NEAR_LIMIT);
        let highest = near.fold(peak, f64::max);

        let lowest_peak = self.series.iter().map(Series::peak).filter(|peak| *peak > 0.0).fold(peak, f64::min);
        if self.unit == Unit::Milliseconds && peak > lowest_peak * WIDE_SPREAD {
            return Some(Scale::by_powers(lowest.max(lowest_peak / 10.0), highest));
        }
        Some(Scale::around(lowest, highest, self.unit))
    }

    fn legend(&self, left_out: usize) -> String {
        let entry = |(index, series): (usize, &Series)| {
            format!(r#"<span class="k k{index} c{}"><i></i>{}</span> "#, index.min(COLORS), markup(&series.name))
        };
        let mut entries = self.series.iter().enumerate().map(entry);

        let coloured: String = entries.by_ref().take(COLORS).collect();
        let grey: String = entries.collect();
        if grey.is_empty() {
            return coloured;
        }

        let count = self.series.len() - COLORS;
        let rest = if left_out > 0 { format!(", and {left_out} that are not drawn") } else { String::new() };
        format!("{coloured}<details><summary>{count} more in grey{rest}</summary>{grey}</details>")
    }

    fn notes_on_limits(&self, vertical: &Scale) -> String {
        let above = self.limits.iter().filter(|limit| limit.y > vertical.high).take(3);
        let labels = Vec::from_iter(above.map(|limit| markup(&limit.label))).join("; ");
        if labels.is_empty() { labels } else { format!("<p>Above the chart: {labels}</p>") }
    }
}

/// The rules by which the pointer on a name in the legend picks its line out.
pub(super) fn style_of_legends() -> String {
    let selectors = Vec::from_iter((0..MOST_SERIES).map(|index| format!("figure:has(.k{index}:hover) .s{index}")));
    format!("{} {{ opacity: 1 !important; --grey: #000; }}\n", selectors.join(", "))
}
