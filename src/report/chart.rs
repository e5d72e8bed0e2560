//! Line charts as SVG. A chart holds only numbers and fixed units, so it has no text from a run to escape.

use plotters::{coord::types::RangedCoordf64, prelude::*};

use crate::metrics::{Recorded, Summary, decode_histogram};

const COLORS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(90, 90, 90),
    RGBColor(120, 60, 170),
];
const WIDTH: u32 = 560;
const HEIGHT: u32 = 260;
const FONT: (&str, u32) = ("sans-serif", 14);

/// The percentile axis counts nines: 1 is p90, 2 is p99, and 4 is p99.99.
const MOST_NINES: f64 = 4.0;
/// A percentile curve takes this many steps from 0 to `MOST_NINES`.
const CURVE_STEPS: u32 = 80;

type Chart<'a, 'svg> = ChartContext<'a, SVGBackend<'svg>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
}

/// What a chart shows. Its left edge is at 0.
#[derive(Clone, Copy)]
struct Frame {
    right: f64,
    bottom: f64,
    top: f64,
}

impl Point {
    /// The nearest coordinates inside the chart. A stored report may hold any number, and plotters overflows far outside.
    fn within(self, frame: Frame) -> (f64, f64) {
        (self.x.clamp(0.0, frame.right), self.y.clamp(frame.bottom, frame.top))
    }
}

pub(super) struct Line {
    /// An index into the palette, which wraps around.
    pub color: usize,
    pub is_faint: bool,
    pub points: Vec<Point>,
}

/// A shaded range of the horizontal axis.
pub(super) struct Band {
    pub from: f64,
    pub to: f64,
}

/// What the horizontal axis measures.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Seconds,
    Percentile,
}

impl Axis {
    fn label(self, x: f64) -> String {
        match self {
            Self::Seconds => format!("{} s", to_three_decimals(x)),
            Self::Percentile => {
                let hundredths_of_a_percent = 1e4 - 1e4 / 10f64.powf(x);
                format!("p{}", hundredths_of_a_percent.round() / 100.0)
            }
        }
    }

    fn label_count(self) -> usize {
        match self {
            Self::Seconds => 7,
            Self::Percentile => 5,
        }
    }
}

fn to_three_decimals(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

fn color(index: usize) -> RGBColor {
    COLORS[index % COLORS.len()]
}

pub(super) fn css_color(index: usize) -> String {
    let RGBColor(red, green, blue) = color(index);
    format!("rgb({red}, {green}, {blue})")
}

/// Draws the lines over the bands, which are numbered from 1. `unit` follows each label of the vertical axis.
///
/// Returns `None` if there is no point to draw.
pub(super) fn draw(lines: &[Line], axis: Axis, unit: &'static str, bands: &[Band]) -> Option<String> {
    let frame = frame_of(lines, bands)?;

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(22)
        .y_label_area_size(58)
        .build_cartesian_2d(0.0..frame.right, frame.bottom..frame.top)
        .ok()?;

    draw_axes(&mut chart, axis, unit)?;
    draw_bands(&mut chart, bands, frame)?;
    for line in lines {
        draw_line(&mut chart, line, frame)?;
    }
    area.present().ok()?;

    // Both of these borrow the text.
    drop(chart);
    drop(area);
    Some(svg)
}

/// The frame that takes in 0 and all points and bands, with some room above the highest point.
fn frame_of(lines: &[Line], bands: &[Band]) -> Option<Frame> {
    let points = || lines.iter().flat_map(|line| &line.points);
    let highest = points().map(|point| point.y).reduce(f64::max)?;
    let lowest = points().map(|point| point.y).fold(0.0, f64::min);

    let band_ends = bands.iter().map(|band| band.to);
    let rightmost = points().map(|point| point.x).chain(band_ends).fold(1.0, f64::max);

    Some(Frame {
        right: rightmost.min(1e9),
        bottom: (lowest * 1.1).max(-1e15),
        top: (highest.max(1e-3) * 1.1).min(1e15),
    })
}

fn draw_axes(chart: &mut Chart<'_, '_>, axis: Axis, unit: &str) -> Option<()> {
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(FONT)
        .x_labels(axis.label_count())
        .y_labels(6)
        .x_label_formatter(&|x| axis.label(*x))
        .y_label_formatter(&|y| format!("{}{unit}", to_three_decimals(*y)))
        .draw()
        .ok()
}

fn draw_bands(chart: &mut Chart<'_, '_>, bands: &[Band], frame: Frame) -> Option<()> {
    for (number, band) in (1..).zip(bands) {
        let opacity = if number % 2 == 0 { 0.08 } else { 0.03 };
        let bottom_left = Point { x: band.from, y: frame.bottom }.within(frame);
        let top_right = Point { x: band.to, y: frame.top }.within(frame);
        let shade = Rectangle::new([bottom_left, top_right], BLACK.mix(opacity).filled());
        chart.draw_series([shade]).ok()?;

        let label = Text::new(format!(" {number}"), Point { x: band.from, y: frame.top }.within(frame), FONT);
        chart.draw_series([label]).ok()?;
    }
    Some(())
}

fn draw_line(chart: &mut Chart<'_, '_>, line: &Line, frame: Frame) -> Option<()> {
    let opacity = if line.is_faint { 0.35 } else { 1.0 };
    let width = if line.is_faint { 4 } else { 2 };
    let style = color(line.color).mix(opacity).filled().stroke_width(width);

    // A line of very few points is hard to see without a dot on each.
    let dot_size = if line.points.len() < 4 { 3 } else { 0 };
    let points = line.points.iter().map(|point| point.within(frame));
    chart.draw_series(LineSeries::new(points, style).point_size(dot_size)).ok()?;
    Some(())
}

/// The steps along a curve, as far as there are samples enough. Two nines need 100 samples, and three need 1,000.
fn nines_within(samples: f64) -> impl Iterator<Item = f64> {
    let steps = (0..=CURVE_STEPS).map(|step| f64::from(step) * MOST_NINES / f64::from(CURVE_STEPS));
    steps.take_while(move |&nines| 10f64.powf(nines) <= samples)
}

/// A metric's latency in milliseconds, by nines. Returns `None` if its histogram is damaged.
///
/// The curve ends where the samples are too few, or where the errors and unfinished objects begin.
pub(super) fn percentile_curve(summary: &Summary) -> Option<Vec<Point>> {
    let micros = decode_histogram(&summary.histogram)?;
    let total = summary.total() as f64;

    let mut curve = Vec::new();
    for nines in nines_within(total) {
        // The histogram holds only the clocks that finished, and all others rank above them.
        let quantile_of_all = 1.0 - 10f64.powf(-nines);
        let quantile_of_finished = quantile_of_all * total / summary.count as f64;
        let is_among_finished = quantile_of_finished <= 1.0;

        if !is_among_finished {
            break;
        }
        curve.push(Point { x: nines, y: micros.value_at_quantile(quantile_of_finished) as f64 / 1e3 });
    }
    Some(curve)
}

/// A recorded value by nines. The curve ends where the samples are too few.
pub(super) fn value_curve(value: &Recorded) -> Vec<Point> {
    let total = value.samples.len() as f64;

    let mut curve = Vec::new();
    for nines in nines_within(total) {
        let rank = (total * (1.0 - 10f64.powf(-nines))).ceil() as usize;
        curve.push(Point { x: nines, y: value.samples[rank.saturating_sub(1)] });
    }
    curve
}
