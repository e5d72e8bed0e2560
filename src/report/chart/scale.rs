//! The units of charts, and axes whose labels are the numbers that a person would choose.

use crate::report::{text, values};

const MOST_TICKS: f64 = 6.0;
/// In seconds. Time does not go by tens.
const TIME_STEPS: [f64; 16] =
    [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 21600.0, 43200.0];
/// A stored report may hold any number.
const FARTHEST: f64 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::report) enum Unit {
    Plain,
    PerSecond,
    Milliseconds,
    Seconds,
    Mebibytes,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Plain => values::show(value),
            Self::PerSecond => format!("{}/s", values::show(value)),
            Self::Milliseconds | Self::Seconds if value == 0.0 => "0".to_owned(),
            Self::Milliseconds => Self::Seconds.show(value / 1e3),
            Self::Seconds if value >= 3600.0 => match (value / 60.0).round() as u64 {
                minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
                minutes => format!("{}h{}m", minutes / 60, minutes % 60),
            },
            Self::Seconds => text::latency(value * 1e3),
            Self::Mebibytes if value >= 1024.0 => format!("{} GiB", values::show(value / 1024.0)),
            Self::Mebibytes => format!("{} MiB", values::show(value)),
        }
    }

    /// As [`Self::show`], but short enough for an axis.
    pub fn label(self, value: f64) -> String {
        let suffix = if self == Self::PerSecond { "/s" } else { "" };
        match (self, value.abs()) {
            (Self::Plain | Self::PerSecond, 1e9..) => format!("{value:e}{suffix}"),
            (Self::Plain | Self::PerSecond, 1e6..) => format!("{}M{suffix}", values::show(value / 1e6)),
            (Self::Plain | Self::PerSecond, 1e4..) => format!("{}k{suffix}", values::show(value / 1e3)),
            _ => self.show(value),
        }
    }

    /// The least round step of at least this size.
    fn step(self, least: f64) -> f64 {
        match self {
            Self::Milliseconds => Self::Seconds.step(least / 1e3) * 1e3,
            Self::Seconds if least > 1.0 => {
                let days = || round_step(least / 86400.0).max(1.0) * 86400.0;
                TIME_STEPS.into_iter().find(|step| *step >= least).unwrap_or_else(days)
            }
            Self::Mebibytes if least > 200.0 => least.log2().ceil().exp2(),
            _ => round_step(least),
        }
    }
}

fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| *step >= least).unwrap_or(10.0 * power)
}

/// One direction of a chart.
pub(super) struct Scale {
    pub low: f64,
    pub high: f64,
    is_logarithmic: bool,
    pub ticks: Vec<f64>,
}

impl Scale {
    /// From 0 to `high` itself.
    pub fn up_to(high: f64, unit: Unit) -> Self {
        let high = high.clamp(1e-9, FARTHEST);
        let mut scale = Self { high, ..Self::around(0.0, high, unit) };
        scale.ticks.retain(|tick| *tick <= high);
        scale
    }

    /// It takes in 0 too, and starts and ends on a tick.
    pub fn around(lowest: f64, highest: f64, unit: Unit) -> Self {
        let lowest = lowest.clamp(-FARTHEST, 0.0);
        let highest = if highest <= 0.0 && lowest == 0.0 { 1.0 } else { highest.clamp(0.0, FARTHEST) };

        let step = unit.step(((highest - lowest) / MOST_TICKS).max(1e-12));
        let steps = (lowest / step).floor() as i64..=(highest / step).ceil().max(1.0) as i64;
        Self::with_ticks(steps.map(|number| number as f64 * step).collect(), false)
    }

    /// Each tick is ten times the one before, so that small and large latencies both show.
    pub fn by_powers(lowest: f64, highest: f64) -> Self {
        let power = |value: f64| value.clamp(1e-3, FARTHEST).log10();
        let first = power(lowest).floor() as i32;
        let last = (power(highest).ceil() as i32).max(first + 1);

        // Beyond ten seconds, people count in minutes.
        let tick = |power: i32| if power > 4 { 6.0 * 10f64.powi(power - 1) } else { 10f64.powi(power) };
        let last = last + i32::from(tick(last) < highest.min(FARTHEST));
        Self::with_ticks((first..=last).map(tick).collect(), true)
    }

    pub fn with_ticks(ticks: Vec<f64>, is_logarithmic: bool) -> Self {
        Self { low: ticks[0], high: ticks[ticks.len() - 1], is_logarithmic, ticks }
    }

    /// Where the value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let mapped = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        (mapped(value.clamp(self.low, self.high)) - mapped(self.low)) / (mapped(self.high) - mapped(self.low))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: &Scale, unit: Unit) -> String {
        Vec::from_iter(scale.ticks.iter().map(|tick| unit.label(*tick))).join(" ")
    }

    #[test]
    fn an_axis_has_the_labels_that_a_person_would_write() {
        let cases = [
            (0.0, 50_000.0, Unit::Milliseconds, "0 10s 20s 30s 40s 50s"),
            (0.0, 0.9, Unit::Milliseconds, "0 0.2ms 0.4ms 0.6ms 0.8ms 1ms"),
            (0.0, 500.0, Unit::Seconds, "0 2m 4m 6m 8m 10m"),
            (0.0, 8000.0, Unit::Seconds, "0 30m 1h 1h30m 2h 2h30m"),
            (0.0, 150_000.0, Unit::Plain, "0 50k 100k 150k"),
            (-3.0, 4.0, Unit::Plain, "-4 -2 0 2 4"),
            (0.0, 1900.0, Unit::Mebibytes, "0 MiB 512 MiB 1 GiB 1.5 GiB 2 GiB"),
            (0.0, 0.0, Unit::PerSecond, "0/s 0.2/s 0.4/s 0.6/s 0.8/s 1/s"),
        ];
        for (lowest, highest, unit, expected) in cases {
            assert_eq!(labels(&Scale::around(lowest, highest, unit), unit), expected);
        }
        assert_eq!(labels(&Scale::by_powers(3.0, 70_000.0), Unit::Milliseconds), "1ms 10ms 100ms 1s 10s 1m 10m");
    }

    #[test]
    fn any_number_has_a_place() {
        for extreme in [f64::MAX, f64::MIN, 1e-300, 0.0] {
            let scales = [
                Scale::around(extreme, extreme, Unit::Milliseconds),
                Scale::up_to(extreme, Unit::Seconds),
                Scale::by_powers(extreme, extreme),
            ];
            assert!(scales.iter().all(|scale| scale.ticks.len() < 25 && (0.0..=1.0).contains(&scale.share(extreme))));
        }
    }
}
