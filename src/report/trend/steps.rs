//! Finds where a figure has stepped to a new level and stayed there.
//!
//! The strongest candidate parts the runs in two, and each part is searched again. Levels are medians, so one odd run
//! makes no step.

use crate::report::compare::statistics::{median, p_greater};

/// A level is the median of at least so many runs.
const FEWEST_RUNS: usize = 5;
/// How many runs on either side of a step are looked at. Many show a small step, and few show one that did not last.
const REACHES: [usize; 3] = [20, 10, FEWEST_RUNS];
/// The noise at a place is measured over so many runs on either side.
const NOISE_REACH: usize = 40;
/// Every place is tried, so a step must stand out by more standard errors than one test would ask for.
const LEAST_SCORE: f64 = 4.5;
/// The runs after a step must also rank clearly above or below those before. Five against five can just do that.
const ALPHA: f64 = 0.005;
/// These turn a median of distances into a standard deviation, and that into the standard error of a median.
const DEVIATIONS_PER_DISTANCE: f64 = 1.0484;
const ERROR_OF_A_MEDIAN: f64 = 1.2533;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::report) struct Step {
    /// The position of the first run at the new level.
    pub position: usize,
    pub before: f64,
    pub after: f64,
}

/// The steps in order. `matters` gets the level before and the one after.
pub(super) fn find(values: &[f64], matters: &dyn Fn(f64, f64) -> bool) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut parts = Vec::from_iter(std::iter::once(0..values.len()));

    while let Some(part) = parts.pop() {
        let search = |reach| Search { values: &values[part.clone()], reach, matters }.strongest();
        let Some(step) = REACHES.into_iter().find_map(search) else { continue };
        let position = part.start + step.position;
        steps.push(Step { position, ..step });
        parts.extend([part.start..position, position..part.end]);
    }
    steps.sort_by_key(|step| step.position);
    steps
}

struct Search<'a> {
    values: &'a [f64],
    reach: usize,
    matters: &'a dyn Fn(f64, f64) -> bool,
}

impl Search<'_> {
    fn around(&self, position: usize, reach: usize) -> [&[f64]; 2] {
        let (before, after) = self.values.split_at(position);
        [&before[position.saturating_sub(reach)..], &after[..after.len().min(reach)]]
    }

    fn strongest(&self) -> Option<Step> {
        let places = FEWEST_RUNS..=self.values.len().checked_sub(FEWEST_RUNS)?;
        let scored = places.map(|position| (self.score(position), position));
        let (_, rough) = scored.filter(|(score, _)| *score >= LEAST_SCORE).max_by(|a, b| a.0.total_cmp(&b.0))?;

        let position = self.sharpened(rough);
        let [before, after] = self.around(position, self.reach);
        let step = Step { position, before: median(before), after: median(after) };

        let p = if step.after > step.before { p_greater(before, after) } else { p_greater(after, before) };
        (p <= ALPHA && (self.matters)(step.before, step.after)).then_some(step)
    }

    /// By how many standard errors the levels on the two sides of a place differ.
    fn score(&self, position: usize) -> f64 {
        let [before, after] = self.around(position, self.reach);
        let [from, to] = [before, after].map(median);
        if !(self.matters)(from, to) {
            return 0.0;
        }

        // Distances between neighbours measure the noise alone, since a step is only one of them.
        let nearby = self.around(position, NOISE_REACH).concat();
        let distances: Vec<f64> = nearby.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        let noise = DEVIATIONS_PER_DISTANCE * median(&distances);

        let error = ERROR_OF_A_MEDIAN * noise * (1.0 / before.len() as f64 + 1.0 / after.len() as f64).sqrt();
        (to - from).abs() / error.max(f64::EPSILON * from.abs().max(to.abs()))
    }

    /// Medians hardly change as the place moves by a few runs. This gives the one where the runs fit both levels best.
    fn sharpened(&self, rough: usize) -> usize {
        let [before, after] = self.around(rough, self.reach);
        let [from, to] = [before, after].map(median);
        let first = rough - before.len();
        let window = [before, after].concat();

        let misfit = |position: &usize| -> f64 {
            let (before, after) = window.split_at(position - first);
            let misses = before.iter().map(|value| value - from).chain(after.iter().map(|value| value - to));
            misses.map(f64::abs).sum()
        };
        let places = first.max(FEWEST_RUNS)..=(first + window.len()).min(self.values.len() - FEWEST_RUNS);
        places.min_by(|a, b| misfit(a).total_cmp(&misfit(b))).unwrap_or(rough)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const TRIALS: usize = 200;

    fn by_a_tenth(before: f64, after: f64) -> bool {
        (after / before - 1.0).abs() > 0.1
    }

    /// The steps in each of `TRIALS` histories. One run in fifty takes twice as long, as on a shared machine.
    fn trials(runs: usize, noise: f64, level_at: fn(usize) -> f64) -> Vec<Vec<Step>> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut value = |position| {
            // The sum of 12 uniform numbers, less 6, is close to a standard normal number.
            let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
            level_at(position) * (1.0 + noise * normal) * if random.random_bool(0.02) { 2.0 } else { 1.0 }
        };
        (0..TRIALS).map(|_| find(&Vec::from_iter((0..runs).map(&mut value)), &by_a_tenth)).collect()
    }

    #[test]
    fn false_alarms_are_rare() {
        for (runs, noise) in [(12, 0.05), (100, 0.05), (100, 0.2)] {
            let alarms = trials(runs, noise, |_| 100.0).iter().filter(|steps| !steps.is_empty()).count();
            assert!(alarms <= TRIALS / 50, "{alarms} alarms in histories of {runs} runs with a noise of {noise}");
        }
    }

    #[test]
    fn a_step_of_a_fifth_is_caught_where_it_is() {
        let found = trials(100, 0.05, |position| if position < 60 { 100.0 } else { 120.0 });
        let is_right = |steps: &&Vec<Step>| matches!(steps[..], [Step { position: 58..=62, .. }]);

        let caught = found.iter().filter(is_right).count();
        assert!(caught >= TRIALS * 95 / 100, "{caught} were caught");
    }

    #[test]
    fn a_step_up_and_back_is_two_steps() {
        let values = [[10.0; 8], [20.0; 8], [10.0; 8]].concat();
        let positions = Vec::from_iter(find(&values, &by_a_tenth).iter().map(|step| step.position));
        assert_eq!(positions, [8, 16]);
    }
}
