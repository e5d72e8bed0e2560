//! The exact Mann-Whitney test and the Hodges-Lehmann ratio. Each value stands for a whole run, not for one request.

/// A value of 0 is raised to this, which keeps a ratio finite.
const TINY: f64 = 1e-9;

/// How the new values relate to the base values: new divided by base.
pub(super) struct Ratio {
    pub estimate: f64,
    /// The lower and upper end of the confidence interval. `None` if there are too few runs for one.
    pub interval: Option<[f64; 2]>,
}

/// The chance that `new` would rank this high or higher if both sides were alike.
pub(in crate::report) fn p_greater(base: &[f64], new: &[f64]) -> f64 {
    let all = [base, new].concat();
    let ranks: Vec<usize> = all.iter().map(|value| doubled_rank(*value, &all)).collect();
    let new_rank_sum: usize = ranks[base.len()..].iter().sum();

    let chances = rank_sum_chances(&ranks, new.len());
    chances[new_rank_sum..].iter().sum()
}

/// Tied values share the mean of their ranks. That mean can end in a half, so doubling keeps every rank whole.
fn doubled_rank(value: f64, all: &[f64]) -> usize {
    let below = all.iter().filter(|other| **other < value).count();
    let tied = all.iter().filter(|other| **other == value).count();
    2 * below + tied + 1
}

/// The chance of each sum when `count` of these ranks are drawn at random. The sum is the index.
fn rank_sum_chances(ranks: &[usize], count: usize) -> Vec<f64> {
    let highest_rank = ranks.iter().copied().max().unwrap_or(0);

    // `ways[drawn][sum]` counts the ways to draw that many of the ranks seen so far, with that sum.
    let mut ways = vec![vec![0.0; highest_rank * count + 1]; count + 1];
    ways[0][0] = 1.0;

    for &rank in ranks {
        // Going downward keeps a rank from being drawn twice.
        for drawn in (0..count).rev() {
            let (fewer, more) = ways.split_at_mut(drawn + 1);
            for (with_rank, without_rank) in more[0][rank..].iter_mut().zip(&fewer[drawn]) {
                *with_rank += without_rank;
            }
        }
    }

    let total: f64 = ways[count].iter().sum();
    ways[count].iter().map(|ways| ways / total).collect()
}

/// The fewest runs a side with which a result can be significant at all.
pub(super) fn runs_needed(alpha: f64) -> usize {
    // The p-value is smallest when every new run is worse than every base run: 1 in "2 * runs choose runs".
    let smallest_p = |runs: usize| (1..=runs).map(|n| n as f64 / (runs + n) as f64).product::<f64>();
    (1..).find(|runs| smallest_p(*runs) <= alpha).unwrap_or(1)
}

/// `values` must not be empty.
pub(in crate::report) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);

    let lower_middle = sorted[(sorted.len() - 1) / 2];
    let upper_middle = sorted[sorted.len() / 2];
    (lower_middle + upper_middle) / 2.0
}

/// The median of the ratios of every new run to every base run.
///
/// Its interval misses the true ratio with a chance of at most `alpha` on each side.
pub(super) fn ratio(base: &[f64], new: &[f64], alpha: f64) -> Ratio {
    let mut log_ratios = Vec::with_capacity(base.len() * new.len());
    for base_value in base {
        for new_value in new {
            log_ratios.push((new_value.max(TINY) / base_value.max(TINY)).ln());
        }
    }
    log_ratios.sort_by(f64::total_cmp);
    let estimate = median(&log_ratios).exp();

    let position = interval_position(base.len(), new.len(), alpha);
    if position == 0 {
        return Ratio { estimate, interval: None };
    }

    let low = log_ratios[position - 1].exp();
    let high = log_ratios[log_ratios.len() - position].exp();
    Ratio { estimate, interval: Some([low, high]) }
}

/// Where the interval ends among the sorted ratios, counted from 1 at either end. It is 0 if there is no interval.
///
/// This is the number of lowest rank sums whose chances add up to at most `alpha`.
fn interval_position(base_count: usize, new_count: usize, alpha: f64) -> usize {
    let ranks: Vec<usize> = (1..=base_count + new_count).collect();
    let chances = rank_sum_chances(&ranks, new_count);
    let lowest_sum = new_count * (new_count + 1) / 2;

    let mut tail = 0.0;
    let mut position = 0;
    for chance in &chances[lowest_sum..] {
        tail += chance;
        if tail > alpha {
            break;
        }
        position += 1;
    }
    position
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Case {
        base: Vec<f64>,
        new: Vec<f64>,
        p: f64,
        ratio: f64,
        interval: [f64; 2],
    }

    /// `tools/record-statistics` records these cases from SciPy.
    fn scipy_cases() -> Vec<Case> {
        let cases: Vec<Case> = serde_json::from_str(include_str!("../../../tests/cases/scipy.json")).unwrap();
        assert!(cases.len() >= 10);
        cases
    }

    #[track_caller]
    fn assert_close(ours: f64, scipys: f64, case: usize) {
        assert!((ours / scipys - 1.0).abs() < 1e-9, "case {case}: {ours}, where SciPy has {scipys}");
    }

    #[test]
    fn more_gates_need_more_runs() {
        assert_eq!(runs_needed(0.05 / 12.0), 5);
        assert_eq!(runs_needed(0.05 / 13.0), 6);
        assert_eq!(runs_needed(0.05 / 47.0), 7);
    }

    #[test]
    fn the_p_value_matches_scipy() {
        for (index, case) in scipy_cases().iter().enumerate() {
            assert_close(p_greater(&case.base, &case.new), case.p, index);
        }
    }

    #[test]
    fn the_ratio_and_its_interval_match_scipy() {
        for (index, case) in scipy_cases().iter().enumerate() {
            let ours = ratio(&case.base, &case.new, 0.025);
            assert_close(ours.estimate, case.ratio, index);

            let [low, high] = ours.interval.unwrap_or_else(|| panic!("case {index} has no interval"));
            assert_close(low, case.interval[0], index);
            assert_close(high, case.interval[1], index);
        }
    }
}
