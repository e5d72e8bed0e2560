//! Random scripts against a model server on the paused clock. Every figure must equal that of a naive calculation
//! from the server's own log.
//!
//! `scripts` makes the scripts, `server` answers them and writes the `log`, and `oracle` calculates from that log.
//! The tests drive the real script, load and state layers on one thread, and open no socket or file.

mod log;
mod oracle;
mod scripts;
mod server;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use log::Log;
use proptest::{prelude::*, test_runner::RngSeed};
use scripts::Script;
use server::Model;

use crate::{
    Scenario,
    api::Api,
    context::Context,
    load::{self, Load, Placement, Surroundings},
    metrics::{Statistic, Summaries},
    nodegroup::NodeGroups,
    request::Limits,
    script::{self, Connected, HostFunction},
    stage::{self, Stages},
    state::{State, Tracker},
    template::{Catalog, Stamp},
    watch::Watches,
};

const METRICS: [&str; 5] = ["api.create.pods", "api.patch.pods", "api.delete.pods", "pod.ready", "pod.gone"];
const STATISTICS: [&str; 10] = ["count", "errors", "unfinished", "rate", "min", "mean", "p50", "p75", "p99", "max"];

fn load_on(model: &Arc<Model>, context: &Context, concurrency: usize) -> Arc<Load> {
    let limits = Limits { concurrency, continue_on_error: true, ..Limits::default() };
    let api = Api::new(vec![model.transport()], "the model".into(), limits.patience(), context.audit.clone());
    let tracker = Arc::new(Tracker::new(State::new(Some("run"))));
    let for_reading = api.clone();

    Load::new(load::Setup {
        watches: Arc::new(Watches::new(api.clone(), context.clone(), tracker.clone())),
        control: api.clone(),
        dial: Arc::new(move |_| for_reading.clone()),
        stamp: Stamp { run_id: Some("run".into()), ..Stamp::default() },
        placement: Placement { forced: None, fallback: "default".into() },
        surroundings: Surroundings::default(),
        is_embedded: true,
        context: context.clone(),
        api,
        tracker,
        limits,
    })
}

/// One run, as kwok-sim and the model server each saw it.
struct Outcome {
    reported: Summaries,
    log: Log,
}

async fn run(script: &Script, seed: u64, stall: std::ops::Range<u64>) -> Outcome {
    let context = Context::on_this_runtime();
    let model = Model::new(context.clock, seed, stall);
    let load = load_on(&model, &context, script.concurrency());

    let listener = model.clone();
    let note: HostFunction = Arc::new(move |note| {
        listener.note(serde_json::from_value(note).unwrap());
        Ok(serde_json::Value::Null)
    });

    let connected = load.clone();
    let setup = script::Setup {
        scenario: Scenario::from_source("random", &script.to_lua()),
        arguments: BTreeMap::new(),
        seed,
        catalog: Catalog::builtin(),
        functions: [("note".to_owned(), note)].into(),
        surroundings: Surroundings::default(),
        servers: None,
        context: context.clone(),
        print: Arc::new(|_| {}),
        transcript: Arc::default(),
        start: Box::new(move |_| {
            let load = connected.clone();
            Box::pin(async {
                let shared = load.shared.clone();
                let api = shared.control.clone();
                let stages = Stages::start(stage::Setup { shared, api, has_kubelet: false, continues_on_error: false });
                let node_groups = NodeGroups::new(load.clone());
                Ok(Connected { start_programs: Box::new(|| Box::pin(async { Ok(()) })), node_groups, stages, load })
            })
        }),
    };
    script::run(setup, |outcome| outcome.unwrap()).await;

    // The watch gets a moment to show the model's last changes.
    model.freeze();
    tokio::time::sleep(Duration::from_millis(5)).await;

    let reported = load.shared.tracker.snapshot(context.clock.now()).summaries();
    Outcome { reported, log: model.finish() }
}

fn agrees(statistic: &str, found: Option<f64>, expected: Option<f64>) -> bool {
    // Latencies are kept to three digits, and rates are rounded to at least as many.
    let tolerance = if statistic == "rate" { 0.005 } else { 0.001 };

    match (found, expected) {
        (Some(found), Some(expected)) => (found - expected).abs() <= expected * tolerance,
        _ => found == expected,
    }
}

/// Compares each statistic of one metric with the oracle's. Without a phase, the whole run counts.
fn check_metric(outcome: &Outcome, script: &Script, metric: &str, phase: Option<&str>) -> Result<(), TestCaseError> {
    let name = match phase {
        Some(phase) => format!("{phase}/{metric}"),
        None => metric.to_owned(),
    };

    let figures = oracle::figures(&outcome.log, metric, phase);
    let is_reported = outcome.reported.contains_key(&*name);
    prop_assert_eq!(is_reported, figures.is_some(), "only one of the report and the oracle has {}", name);
    let Some(figures) = figures else { return Ok(()) };

    for statistic in STATISTICS {
        let found = statistic.parse::<Statistic>().unwrap().of(&outcome.reported[&*name]);
        let expected = figures[statistic];
        prop_assert!(
            agrees(statistic, found, expected),
            "{name} {statistic}: {found:?}, not {expected:?}\n{}",
            script.to_lua()
        );
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_figure_equals_a_naive_one_from_the_servers_log(
        script in scripts::any_script(),
        seed in any::<u32>(),
        stall_start in 0..3000u64,
        stall_length in 0..1500u64,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let stall = stall_start..stall_start + stall_length;
        let outcome = runtime.block_on(run(&script, seed.into(), stall));

        for phase in [None, Some("a"), Some("b")] {
            for metric in METRICS {
                check_metric(&outcome, &script, metric, phase)?;
            }
        }
    }
}
