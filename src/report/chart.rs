//! Line charts as SVG. They hold only numbers, so no text from a run ever reaches them.

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::{Histogram, serialization::Deserializer};
use plotters::prelude::*;

use crate::metrics::Summary;

const COLORS: [(u8, u8, u8); 8] = [
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
    (90, 90, 90),
    (120, 60, 170),
];
const SIZE: (u32, u32) = (560, 260);
/// The percentile axis is in nines: 2 is p99.
const MOST_NINES: f64 = 4.0;

pub(super) struct Line {
    pub color: usize,
    pub is_faint: bool,
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Seconds,
    Percentile,
}

pub(super) fn css_color(index: usize) -> String {
    format!("rgb{:?}", COLORS[index % COLORS.len()])
}

/// `bands` are shaded and numbered from 1.
pub(super) fn draw(lines: &[Line], axis: Axis, unit: &'static str, bands: &[(f64, f64)]) -> Option<String> {
    let points = || lines.iter().flat_map(|line| &line.points);
    let right = points().map(|point| point.0).chain(bands.iter().map(|band| band.1)).fold(1.0, f64::max);
    let top = points().map(|point| point.1).reduce(f64::max)?.max(1e-3) * 1.1;
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(22)
        .y_label_area_size(58)
        .build_cartesian_2d(0.0..right.min(1e9), 0.0..top.min(1e15))
        .ok()?;
    let short = |value: f64| (value * 1e3).round() / 1e3;
    let across = |at: &f64| match axis {
        Axis::Seconds => format!("{} s", short(*at)),
        Axis::Percentile => format!("p{}", (1e4 - 1e4 / 10f64.powf(*at)).round() / 100.0),
    };
    let up = |value: &f64| format!("{}{unit}", short(*value));
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 14))
        .x_labels(if axis == Axis::Seconds { 7 } else { 5 })
        .y_labels(6)
        .x_label_formatter(&across)
        .y_label_formatter(&up)
        .draw()
        .ok()?;
    for (number, (from, to)) in (1..).zip(bands) {
        chart
            .draw_series([Rectangle::new(
                [(*from, 0.0), (*to, top)],
                BLACK.mix(if number % 2 == 0 { 0.08 } else { 0.03 }).filled(),
            )])
            .ok()?;
        chart.draw_series([Text::new(format!(" {number}"), (*from, top), ("sans-serif", 14))]).ok()?;
    }
    for line in lines {
        let (red, green, blue) = COLORS[line.color % COLORS.len()];
        let style = RGBColor(red, green, blue).mix(if line.is_faint { 0.35 } else { 1.0 });
        let series = LineSeries::new(
            line.points.iter().copied(),
            style.filled().stroke_width(if line.is_faint { 4 } else { 2 }),
        );
        chart.draw_series(series.point_size(if line.points.len() < 4 { 3 } else { 0 })).ok()?;
    }
    area.present().ok()?;
    drop((chart, area));
    Some(svg)
}

/// Latency in milliseconds by nines, up to where errors and unfinished objects begin. `None` for a damaged histogram.
pub(super) fn percentile_curve(summary: &Summary) -> Option<Vec<(f64, f64)>> {
    let histogram: Histogram<u64> =
        Deserializer::new().deserialize(&mut &BASE64_STANDARD.decode(&summary.histogram).ok()?[..]).ok()?;
    let all = summary.total() as f64;
    let nines = (0..=80).map(|step| f64::from(step) * MOST_NINES / 80.0).take_while(|nines| 10f64.powf(*nines) <= all);
    let point = |nines: f64| {
        let among_finished = (1.0 - 10f64.powf(-nines)) * all / summary.count as f64;
        (among_finished <= 1.0).then(|| (nines, histogram.value_at_quantile(among_finished) as f64 / 1e3))
    };
    Some(nines.map_while(point).collect())
}
