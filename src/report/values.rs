//! The table of the values that a script has recorded, for every format.

use super::schema::Data;
use crate::metrics::{Bucket, Percentile, Recorded, without_phase};

pub(super) const COLUMNS: [&str; 8] = ["value", "count", "min", "mean", "p50", "p99", "max", "last"];

/// Shows a number to four significant digits, and a larger one in whole.
pub(super) fn show(number: f64) -> String {
    if !(1e-6..1e15).contains(&number.abs()) && number != 0.0 {
        return format!("{number:.3e}");
    }

    let whole_digits = number.abs().log10().floor() + 1.0;
    let decimals = (4.0 - whole_digits).clamp(0.0, 10.0) as usize;
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

impl Data {
    /// The values of the whole run, and then those of each phase that has only some of a value's samples.
    pub(super) fn headline_value_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.values_in_order().filter(|(name, value)| !self.repeats_whole_run(name, value)).map(row)
    }

    pub(super) fn value_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.values_in_order().map(row)
    }

    fn values_in_order(&self) -> impl Iterator<Item = (&String, &Recorded)> {
        let mut values = Vec::from_iter(&self.values);
        values.sort_by_cached_key(|(_, value)| value.phase.as_deref().map(|phase| self.position_of(phase)));
        values.into_iter()
    }

    pub(super) fn repeats_whole_run(&self, name: &str, value: &Recorded) -> bool {
        let whole = value.phase.as_deref().and_then(|phase| self.values.get(without_phase(name, Some(phase))));
        whole.is_some_and(|whole| whole.count == value.count && whole.sum == value.sum)
    }
}

fn row((name, value): (&String, &Recorded)) -> Vec<String> {
    let mut cells = vec![name.clone(), value.count.to_string()];
    let Some(buckets) = &value.buckets else {
        cells.extend([value.min, value.mean, value.p50, value.p99, value.max, value.last].map(show));
        return cells;
    };

    let bound = |percentile| match buckets.of(percentile) {
        Some(Bucket { up_to: Some(bound), .. }) => format!("≤{}", show(bound)),
        Some(Bucket { above, .. }) => format!("over {}", show(above)),
        None => "-".to_owned(),
    };
    cells.extend([bound(Percentile::MIN), show(value.mean)]);
    cells.extend([Percentile::P50, Percentile::P99, Percentile::MAX].map(bound));
    cells.push("-".to_owned());
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_four_digits_and_no_trailing_zeros() {
        let shown = [0.0, 10.0, 0.012345, -2.5, 123456.7, 1000.0, 1e-9].map(show);
        assert_eq!(shown, ["0", "10", "0.01235", "-2.5", "123457", "1000", "1.000e-9"]);
    }
}
