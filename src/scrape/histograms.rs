//! The histograms in one reading, added up under the names that a report gives them.

use std::collections::{BTreeMap, BTreeSet};

use super::exposition::{Exposition, Series};
use crate::metrics::Buckets;

/// A histogram that is unfit for use has its cause in its place, and spoils no other.
pub(super) type Histograms = BTreeMap<String, Result<Buckets, String>>;

/// Gives the name under which a series counts, if it does.
type Naming = fn(&Series<'_>) -> Option<String>;

/// The histograms of seconds that every run takes. A name starts with that of its program.
const USUAL: [(&str, Naming); 7] = [
    ("apiserver_request_duration_seconds", request),
    ("scheduler_scheduling_attempt_duration_seconds", |_| Some("attempt".into())),
    ("scheduler_framework_extension_point_duration_seconds", |it| Some(it.label("extension_point").to_lowercase())),
    ("etcd_disk_backend_commit_duration_seconds", |_| Some("commit".into())),
    ("etcd_disk_wal_fsync_duration_seconds", |_| Some("fsync".into())),
    ("workqueue_queue_duration_seconds", |it| Some(format!("queue.{}", it.label("name")))),
    (RECONCILE, |it| Some(format!("reconcile.{}", it.label("controller")))),
];
const RECONCILE: &str = "controller_runtime_reconcile_time_seconds";
/// Kubernetes' own controllers have no histogram of reconciles, but they time their work on each item of a queue.
const WORK: (&str, Naming) = ("workqueue_work_duration_seconds", |it| Some(format!("reconcile.{}", it.label("name"))));

fn request(series: &Series<'_>) -> Option<String> {
    let verb = match series.label("verb") {
        "POST" => "create".to_owned(),
        "PUT" => "update".to_owned(),
        "WATCH" | "WATCHLIST" | "CONNECT" => return None,
        other => other.to_lowercase(),
    };
    if series.label("resource").is_empty() || !series.label("dry_run").is_empty() {
        return None;
    }

    let parts = [&verb, series.label("resource"), series.label("subresource")];
    Some(Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("."))
}

pub(super) fn usual(program: &str, exposition: &Exposition) -> Result<Histograms, String> {
    let has_reconciles = !exposition.series(&format!("{RECONCILE}_count"))?.is_empty();
    let families = USUAL.into_iter().chain((!has_reconciles).then_some(WORK));

    let mut histograms = Histograms::new();
    for (family, naming) in families {
        // In a metric's name, these would be taken for a phase, a split or a wildcard.
        let name_of =
            |series: &Series<'_>| Some(format!("{program}.{}", naming(series)?.replace(['/', '{', '*'], "_")));
        histograms.extend(add_up(exposition, family, name_of)?);
    }
    Ok(histograms)
}

/// Adds up the series of one family that get the same name.
pub(super) fn add_up(
    exposition: &Exposition,
    family: &str,
    name_of: impl Fn(&Series<'_>) -> Option<String>,
) -> Result<Histograms, String> {
    let mut histograms: BTreeMap<String, Buckets> = BTreeMap::new();
    for series in exposition.series(&format!("{family}_bucket"))? {
        let Some(name) = name_of(&series) else { continue };
        let bound: f64 = series.label("le").parse().map_err(|_| format!("a bucket of {family} has no bound"))?;
        add_bucket(histograms.entry(name).or_default(), bound, series.value as u64);
    }

    let mut without_sum = BTreeSet::from_iter(histograms.keys().cloned());
    for series in exposition.series(&format!("{family}_sum"))? {
        let Some(name) = name_of(&series) else { continue };
        without_sum.remove(&name);
        histograms.entry(name).and_modify(|buckets| buckets.sum += series.value);
    }

    let checked = |(name, buckets): (String, Buckets)| {
        let outcome = if without_sum.contains(&name) || !buckets.sum.is_finite() {
            Err(format!("{family} has no sum that is a number"))
        } else {
            // An answer that is cut short, or series with different bounds, give counts that fall from bound to bound.
            buckets.since(&Buckets::default()).ok_or_else(|| format!("the buckets of {family} do not add up"))
        };
        (name, outcome)
    };
    Ok(histograms.into_iter().map(checked).collect())
}

fn add_bucket(buckets: &mut Buckets, bound: f64, count: u64) {
    if !bound.is_finite() {
        buckets.count = buckets.count.saturating_add(count);
        return;
    }

    match buckets.bounds.binary_search_by(|(known, _)| known.total_cmp(&bound)) {
        Ok(position) => buckets.bounds[position].1 = buckets.bounds[position].1.saturating_add(count),
        Err(position) => buckets.bounds.insert(position, (bound, count)),
    }
}

/// What has been added to each histogram. `None` if one has fallen or gone, as after a restart.
pub(super) fn growth(earlier: &Histograms, later: &Histograms) -> Option<Histograms> {
    let has_samples = |histogram: &Result<Buckets, String>| histogram.as_ref().is_ok_and(|buckets| buckets.count > 0);
    if earlier.iter().any(|(name, histogram)| has_samples(histogram) && !later.contains_key(name)) {
        return None;
    }

    let nothing = Ok(Buckets::default());
    let added = |(name, histogram): (&String, &Result<Buckets, String>)| {
        let added = match (earlier.get(name).unwrap_or(&nothing), histogram) {
            (Ok(before), Ok(after)) => Ok(after.since(before)?),
            (Err(cause), _) | (_, Err(cause)) => Err(cause.clone()),
        };
        Some((name.clone(), added))
    };
    later.iter().map(added).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(series: &[(&str, u64)]) -> Histograms {
        let family = "apiserver_request_duration_seconds";
        let lines = series.iter().map(|(labels, count)| {
            format!(
                "{family}_bucket{{{labels},le=\"0.1\"}} 1\n{family}_bucket{{{labels},le=\"+Inf\"}} {count}\n\
                 {family}_sum{{{labels}}} 0.5\n"
            )
        });
        usual("apiserver", &Exposition::new(String::from_iter(lines).as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn requests_are_named_as_the_runs_own_are() {
        let histograms = requests(&[
            (r#"verb="POST",resource="pods",scope="a""#, 2),
            (r#"verb="POST",resource="pods",scope="b""#, 3),
            (r#"verb="POST",resource="pods",dry_run="All""#, 7),
            (r#"verb="POST",resource="pods",subresource="binding""#, 4),
            (r#"verb="WATCH",resource="pods""#, 9),
            (r#"verb="GET",resource="",subresource="/metrics""#, 9),
        ]);

        assert_eq!(Vec::from_iter(histograms.keys()), ["apiserver.create.pods", "apiserver.create.pods.binding"]);
        assert_eq!(histograms["apiserver.create.pods"], Ok(Buckets { bounds: vec![(0.1, 2)], count: 5, sum: 1.0 }));
    }

    #[test]
    fn a_series_may_appear_but_not_go() {
        let gets = (r#"verb="GET",resource="pods""#, 2);
        let few = requests(&[gets]);
        let more = requests(&[gets, (r#"verb="LIST",resource="pods""#, 3)]);

        assert_eq!(
            Vec::from_iter(growth(&few, &more).unwrap().values().flatten().map(|buckets| buckets.count)),
            [0, 3]
        );
        assert_eq!(growth(&more, &few), None);
    }
}
