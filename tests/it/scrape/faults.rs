//! Readings that would give wrong figures, and flags that could have no effect.

use std::time::Duration;

use serde_json::Value;

use super::{Exporter, controller, findings};
use crate::support::{assert_contains, run};

const THREE_PHASES: &str = r#"
    for _, name in ipairs { "a", "b", "c" } do phase(name, function() work(10) scale("secret", name, 1) end) end
    for _, name in ipairs { "a/", "b/", "c/", "" } do expect(name .. "op.reconcile.app", "count >= 1") end
"#;

/// For each of the three phases and the whole run, whether its gate passed. The others must give this cause.
#[track_caller]
fn passes(exporter: &Exporter, cause: &str) -> Vec<bool> {
    let report = exporter.run(THREE_PHASES);
    assert_contains(&report.to_string(), "warning: the report lacks the figures of op");

    let found = findings(&report);
    found.iter().filter(|finding| *finding != "ok").for_each(|finding| assert_contains(finding, cause));
    found.iter().map(|finding| finding == "ok").collect()
}

#[test]
fn a_restart_takes_away_the_figures_that_span_it() {
    let younger = Exporter::start(|work, _| Some(controller(if work < 20 { 1 } else { 2 }, work)));
    assert_eq!(passes(&younger, "restarted"), [true, false, true, false]);

    let fallen = Exporter::start(|work, _| Some(controller(1, if work < 20 { 500 + work } else { work })));
    assert_eq!(passes(&fallen, "restarted"), [true, false, true, false]);
}

#[test]
fn replicas_behind_one_address_have_no_figures() {
    let in_turn = Exporter::start(|work, earlier| Some(controller(earlier as u64 % 2, work)));
    assert_eq!(passes(&in_turn, "different replicas"), [false; 4]);
}

#[test]
fn a_reading_that_fails_takes_away_the_figures_of_its_phases() {
    let exporter = Exporter::start(|work, _| (work != 10).then(|| controller(1, work)));
    assert_eq!(passes(&exporter, "got 500"), [false, false, true, true]);
}

#[test]
fn a_histogram_without_a_sum_has_no_figures_and_spoils_no_other() {
    let sum = "controller_runtime_reconcile_time_seconds_sum";
    for instead in [String::new(), format!("{sum}{{controller=\"app\"}} NaN\n")] {
        let exporter = Exporter::start(move |work, _| {
            let rest = controller(1, work).replace(sum, "other");
            Some(format!("{rest}{instead}sent_total {work}\n"))
        });
        let sent = r#"scrape("sent", { from = "op", metric = "sent_total" }) expect("sent", "sum == 30")"#;

        let unknown = "not known: controller_runtime_reconcile_time_seconds has no sum that is a number";
        assert_eq!(
            findings(&exporter.run(&format!("{sent} {THREE_PHASES}"))),
            ["ok", unknown, unknown, unknown, unknown]
        );
    }
}

#[test]
fn a_figure_that_would_mislead_is_left_out_with_its_cause() {
    let exporter = Exporter::start(|work, _| {
        Some(format!("{}# TYPE sent counter\nsent_total {work}\ndepth 1\n", controller(1, work)))
    });
    let report = exporter.run(
        r#"
        scrape("sent", { from = "op", metric = "sent" })
        local reconciles = "controller_runtime_reconcile_time_seconds"
        scrape("none", { from = "op", metric = reconciles, labels = { controller = "ap" } })
        phase("a", function()
          work(1)
          sleep "2s"
          scrape("depth", { from = "op", metric = "depth" })
        end)
        expect("sent", "sum == 0")
        expect("a/depth", "max < 9")
        "#,
    );

    assert_contains(&findings(&report)[0], "under the name sent_total");
    assert_contains(&findings(&report)[1], "too late");
    assert_contains(&report.to_string(), "none has no samples");
}

#[test]
fn scrape_cannot_take_the_name_of_a_programs_usual_metric() {
    for metric in ["controller_runtime_reconcile_time_seconds", "process_start_time_seconds"] {
        let script = format!(
            r#"scrape("op.reconcile.app", {{ from = "op", metric = "{metric}" }}) phase("a", function() work(1) end)"#
        );
        let error = Exporter::start(|work, _| Some(controller(1, work))).try_run(&script).unwrap_err();
        assert_contains(&error.to_string(), "op.reconcile.app names two figures");
    }
}

#[test]
fn a_wildcard_fails_for_a_phase_without_figures() {
    let exporter = Exporter::start(|work, _| (work != 30).then(|| controller(1, work)));
    let report = exporter.run(&format!(r#"{THREE_PHASES} expect("*/op.reconcile.*", "count >= 1")"#));

    assert_eq!(findings(&report)[4..6], ["ok", "ok"]);
    assert_contains(&findings(&report)[6], "got 500");
}

#[test]
fn a_slow_program_is_in_no_phases_time() {
    let slow = Exporter::start(|work, _| {
        std::thread::sleep(Duration::from_secs(1));
        Some(controller(1, work))
    });
    let report = slow.run(r#"phase("a", function() phase("b", function() work(1) end) end)"#);

    let json: Value = serde_json::from_str(&report.to_json()).unwrap();
    let [start, end] = ["start_seconds", "end_seconds"].map(|edge| json["phases"][0][edge].as_f64().unwrap());
    assert!(end - start < 1.0, "the phase took from {start} to {end}");
}

#[test]
fn a_flag_that_could_have_no_effect_is_refused() {
    let cases = [
        ("--scrape=apiserver", "use --cluster local"),
        ("--profile=scheduler", "add --with scheduler"),
        ("--scrape=operator", "give its address"),
        ("--scrape=http://127.0.0.1:1", "a program's name"),
        ("--scrape=api=http://127.0.0.1:1", "cannot name a program"),
        ("--scrape=op=127.0.0.1:1", "must start with http://"),
        ("--scrape=op=http://me:SECRET@127.0.0.1:1", "neither a user nor a query"),
        ("--arg=scheduler=--v=2", "add --with scheduler"),
        ("--arg=kubelet=--v=2", "unknown program"),
        ("--arg=--v=2", "PROGRAM=FLAG"),
    ];
    for (flag, message) in cases {
        run(r#"scale("secret", "s", 1)"#, &[flag]).exits(2).says(message).never_says("SECRET");
    }
    run(r#"scrape("a", { from = "op", metric = "m" })"#, &[]).exits(2).says("unknown program to scrape");
}
