//! The exact Mann-Whitney test and the Hodges-Lehmann ratio. The unit is the run, not the request.

/// Keeps a ratio finite where a value is 0.
const TINY: f64 = 1e-9;

/// The chance of each sum that `count` of these ranks can have.
fn sum_distribution(ranks: &[usize], count: usize) -> Vec<f64> {
    let most = ranks.iter().max().unwrap_or(&0) * count;
    let mut ways = vec![vec![0.0; most + 1]; count + 1];
    ways[0][0] = 1.0;
    for &rank in ranks {
        for taken in (0..count).rev() {
            let (fewer, more) = ways.split_at_mut(taken + 1);
            more[0][rank..].iter_mut().zip(&fewer[taken]).for_each(|(ways, before)| *ways += before);
        }
    }
    let total: f64 = ways[count].iter().sum();
    ways[count].iter().map(|ways| ways / total).collect()
}

/// The chance of `new` ranking this high or higher if both sides were alike. Ties share their ranks.
pub(super) fn p_greater(base: &[f64], new: &[f64]) -> f64 {
    let all = [base, new].concat();
    let doubled_rank = |value: &f64| {
        2 * all.iter().filter(|other| *other < value).count() + all.iter().filter(|other| *other == value).count() + 1
    };
    let ranks: Vec<usize> = all.iter().map(doubled_rank).collect();
    sum_distribution(&ranks, new.len())[ranks[base.len()..].iter().sum::<usize>()..].iter().sum()
}

/// The fewest runs a side at which even the clearest result is significant.
pub(super) fn runs_needed(alpha: f64) -> usize {
    let least_p = |runs: usize| (1..=runs).map(|n| n as f64 / (runs + n) as f64).product::<f64>();
    (1..).find(|runs| least_p(*runs) <= alpha).unwrap_or(1)
}

pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The median of all ratios of a new run to a base run, and the interval that misses the truth with a
/// chance of at most `alpha` on each side. With too few runs there is no such interval.
pub(super) fn ratio(base: &[f64], new: &[f64], alpha: f64) -> (f64, Option<[f64; 2]>) {
    let mut logs: Vec<f64> =
        base.iter().flat_map(|base| new.iter().map(|new| (new.max(TINY) / base.max(TINY)).ln())).collect();
    logs.sort_by(f64::total_cmp);
    let chances = sum_distribution(&(1..=base.len() + new.len()).collect::<Vec<_>>(), new.len());
    let tails = chances[new.len() * (new.len() + 1) / 2..].iter().scan(0.0, |tail, chance| {
        *tail += chance;
        Some(*tail)
    });
    let cut = tails.take_while(|tail| *tail <= alpha).count();
    (median(&logs).exp(), (cut > 0).then(|| [logs[cut - 1].exp(), logs[logs.len() - cut].exp()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_gates_need_more_runs() {
        assert_eq!([12.0, 13.0, 47.0].map(|gates| runs_needed(0.05 / gates)), [5, 6, 7]);
    }

    /// `tools/record-statistics` records the cases.
    #[test]
    fn matches_scipy() {
        #[derive(serde::Deserialize)]
        struct Case {
            base: Vec<f64>,
            new: Vec<f64>,
            p: f64,
            ratio: f64,
            interval: [f64; 2],
        }
        let cases: Vec<Case> = serde_json::from_str(include_str!("../../../tests/cases/scipy.json")).unwrap();
        assert!(cases.len() >= 10);
        for case in cases {
            let (ratio, interval) = ratio(&case.base, &case.new, 0.025);
            let pairs = [
                (p_greater(&case.base, &case.new), case.p),
                (ratio, case.ratio),
                (interval.unwrap()[0], case.interval[0]),
                (interval.unwrap()[1], case.interval[1]),
            ];
            assert!(pairs.iter().all(|(ours, theirs)| (ours / theirs - 1.0).abs() < 1e-9), "{pairs:?}");
        }
    }
}
