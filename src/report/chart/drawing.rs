//! Turns a chart into the elements of an SVG.

use super::{COLORS, Chart, Horizontal, Limit, Point, Series, scale::Scale};
use crate::{input::excerpt, report::escape::markup};

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 22.0;
/// Above this is room for two rows of phases' names.
const TOP: f64 = 30.0;
const BOTTOM: f64 = HEIGHT - 22.0;
const CHARACTER_WIDTH: f64 = 6.3;
const MOST_IN_A_TOOLTIP: usize = 12;
const MOST_LIMITS: usize = 8;

pub(super) struct Drawing<'a> {
    pub chart: &'a Chart<'a>,
    pub x: Scale,
    pub y: Scale,
}

impl Drawing<'_> {
    pub fn to_svg(&self) -> String {
        let mut svg = format!(r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">"#);
        svg += &self.phases();
        svg += &self.axes();

        // The first series are drawn last, so that they lie on top.
        svg.extend(self.chart.series.iter().enumerate().rev().map(|(index, series)| self.series(index, series)));
        svg += &self.limits();
        svg += &self.marks();
        svg += &self.tooltips();
        svg + "</svg>"
    }

    fn across(&self, x: f64) -> f64 {
        LEFT + self.x.share(x) * (RIGHT - LEFT)
    }

    fn down(&self, y: f64) -> f64 {
        BOTTOM - self.y.share(y) * (BOTTOM - TOP)
    }

    fn axes(&self) -> String {
        let mut svg = String::new();
        for tick in &self.y.ticks {
            let y = self.down(*tick);
            svg += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
            svg += &text(LEFT - 6.0, y + 4.0, "end", &self.chart.unit.label(*tick));
        }
        for tick in &self.x.ticks {
            let x = self.across(*tick);
            svg += &format!(r#"<path class="axis" d="M{x:.1} {BOTTOM}v4"/>"#);
            svg += &text(x, BOTTOM + 17.0, "middle", &self.chart.horizontal.label(*tick));
        }
        svg + &format!(r#"<path class="axis" d="M{LEFT} {BOTTOM}H{RIGHT}"/>"#)
    }

    /// A phase has its name on the first of two rows that is free. Those of the first row are shaded.
    fn phases(&self) -> String {
        let mut svg = String::new();
        let mut free_from = [0.0; 2];
        let mut shaded = 0;

        for phase in self.chart.horizontal.phases() {
            let left = self.across(phase.start_seconds);
            let right = self.across(phase.end_seconds);
            let Some(row) = free_from.iter().position(|free| *free <= left + 0.01) else { continue };
            let width = right - left;
            if width < 1.0 {
                continue;
            }
            free_from[row] = right;

            let top = 2.0 + 13.0 * row as f64;
            let height = if row == 0 { BOTTOM - top } else { 12.0 };
            shaded += usize::from(row == 0);
            let class = if row == 0 && shaded % 2 == 1 { "phase" } else { "phase other" };
            let name = markup(&excerpt(&phase.name, 200));
            svg += &format!(
                r#"<rect class="{class}" x="{left:.1}" y="{top}" width="{width:.1}" height="{height}"><title>{name}</title></rect>"#
            );

            let room = ((width - 3.0) / CHARACTER_WIDTH) as usize;
            if room >= phase.name.chars().count().min(3) {
                svg += &text(left + 2.0, top + 10.0, "start", &shortened(&phase.name, room));
            }
        }
        svg
    }

    fn series(&self, index: usize, series: &Series) -> String {
        let lines = series.lines.iter().map(|line| self.line(line, "line"));
        let faint = if index < COLORS { self.line(&series.faint_line, "faint") } else { String::new() };
        format!(r#"<g class="s s{index} c{}">{faint}{}</g>"#, index.min(COLORS), String::from_iter(lines))
    }

    fn line(&self, points: &[Point], class: &str) -> String {
        let places = thinned(points.iter().map(|point| (self.across(point.x), self.down(point.y))));
        if places.is_empty() {
            return String::new();
        }

        let path = Vec::from_iter(places.iter().map(|(x, y)| format!("{x:.1},{y:.1}"))).join(" ");
        let mut svg = format!(r#"<polyline class="{class}" points="{path}"/>"#);

        // A line of very few points is hard to see without a dot on each.
        let is_of_runs = matches!(self.chart.horizontal, Horizontal::Runs(runs) if runs.len() <= 60);
        if places.len() < 4 || (is_of_runs && class == "line") {
            svg.extend(
                places.iter().map(|(x, y)| format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="1.5"/>"#)),
            );
        }
        svg
    }

    fn limits(&self) -> String {
        let mut limits: Vec<&Limit> = self.chart.limits.iter().filter(|limit| limit.y <= self.y.high).collect();
        limits.sort_by_key(|limit| limit.has_passed);

        let mut svg = String::new();
        let mut labelled: Vec<f64> = Vec::new();
        for Limit { label, y, spans, has_passed } in limits.into_iter().take(MOST_LIMITS) {
            let y = self.down(*y);
            let throughout = [[self.x.low, self.x.high]];
            let spans = if spans.is_empty() { &throughout[..] } else { spans };

            svg += if *has_passed { r#"<g class="limit">"# } else { r#"<g class="limit broken">"# };
            for [from, to] in spans.iter().take(100) {
                svg += &format!(r#"<path d="M{:.1} {y:.1}H{:.1}"/>"#, self.across(*from), self.across(*to));
            }
            if labelled.iter().all(|other| (other - y).abs() > 11.0) {
                labelled.push(y);
                let baseline = if y < TOP + 12.0 { y + 12.0 } else { y - 4.0 };
                let label = shortened(label, 60);
                let room = LEFT + CHARACTER_WIDTH * label.chars().count() as f64;
                svg += &text(self.across(spans[0][1]).max(room), baseline, "end", &label);
            }
            svg += "</g>";
        }
        svg
    }

    fn marks(&self) -> String {
        let mark = |(x, is_worse): &(f64, bool)| {
            let class = if *is_worse { "limit broken" } else { "limit" };
            format!(r#"<g class="{class}"><path d="M{:.1} {TOP}V{BOTTOM}"/></g>"#, self.across(*x))
        };
        self.chart.marks.iter().map(mark).collect()
    }

    /// A column for each stop, which reaches halfway to its neighbours.
    fn tooltips(&self) -> String {
        let stops = self.chart.horizontal.stops(&self.x);
        let mut svg = String::new();

        for (position, stop) in stops.iter().enumerate() {
            let from = position.checked_sub(1).map_or(self.x.low, |before| stop.midpoint(stops[before]));
            let to = stops.get(position + 1).map_or(self.x.high.max(*stop), |next| stop.midpoint(*next));
            let Some(lines) = self.values_at(*stop, [from, to]) else { continue };

            let left = self.across(from);
            let width = self.across(to) - left;
            let title = markup(&format!("{}\n{lines}", excerpt(&self.chart.horizontal.heading(*stop), 300)));
            let size = format!(r#"x="{left:.1}" y="{TOP}" width="{width:.1}" height="{}""#, BOTTOM - TOP);
            svg += &format!(r#"<rect class="tip" {size}><title>{title}</title></rect>"#);
        }
        svg
    }

    /// `None` if no series has a point in the range.
    fn values_at(&self, x: f64, [from, to]: [f64; 2]) -> Option<String> {
        // A curve over nines has many points in a column, and only those at the stop itself are of its percentile.
        let reach = if matches!(self.chart.horizontal, Horizontal::Nines) { 0.03 } else { f64::INFINITY };
        let nearest = |line: &[Point]| {
            let within = line.iter().filter(|point| (from..=to).contains(&point.x) && (point.x - x).abs() < reach);
            within.min_by(|a, b| (a.x - x).abs().total_cmp(&(b.x - x).abs())).map(|point| point.y)
        };

        let Chart { unit, faint, .. } = self.chart;
        let mut lines: Vec<(f64, String)> = Vec::new();
        for series in &self.chart.series {
            let values: Vec<f64> = series.lines.iter().filter_map(|line| nearest(line)).collect();
            let Some(highest) = values.iter().copied().reduce(f64::max) else { continue };
            let lowest = values.iter().copied().fold(highest, f64::min);

            let range = if lowest < highest { format!("{} to ", unit.show(lowest)) } else { String::new() };
            let beside = nearest(&series.faint_line).map(|value| format!(" ({faint} {})", unit.show(value)));
            let name = excerpt(&series.name, 80);
            lines.push((highest, format!("{name}: {range}{}{}", unit.show(highest), beside.unwrap_or_default())));
        }

        lines.sort_by(|a, b| b.0.total_cmp(&a.0));
        let shown = Vec::from_iter(lines.into_iter().take(MOST_IN_A_TOOLTIP).map(|(_, line)| line));
        (!shown.is_empty()).then(|| shown.join("\n"))
    }
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, markup(content))
}

pub(in crate::report) fn shortened(text: &str, characters: usize) -> String {
    if text.chars().nth(characters).is_none() {
        return text.to_owned();
    }
    text.chars().take(characters.saturating_sub(1)).chain(['…']).collect()
}

/// Keeps the highest and the lowest point of every two pixels, so that a run of days is small and loses no peak.
fn thinned(places: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let places: Vec<(f64, f64)> = places.collect();
    let mut kept = Vec::new();

    for column in places.chunk_by(|a, b| (a.0 / 2.0).floor() == (b.0 / 2.0).floor()) {
        let by_height = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
        let mut extremes =
            Vec::from_iter(column.iter().min_by(by_height).into_iter().chain(column.iter().max_by(by_height)));
        extremes.sort_by(|a, b| a.0.total_cmp(&b.0));
        extremes.dedup();
        kept.extend(extremes);
    }
    kept
}
