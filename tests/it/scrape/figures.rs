//! The figures that come of a program's metrics.

use super::{Exporter, controller, findings};
use crate::support::{Served, assert_contains, assert_lacks, run};

fn busy_controller() -> Exporter {
    Exporter::start(|work, _| Some(controller(1, 1000 + work)))
}

#[test]
fn a_phase_has_what_was_added_between_its_edges() {
    let report = busy_controller().run(
        r#"
        scale("secret", "s", 1)
        work(1)
        for amount = 2, 3 do
          phase("a", function() work(amount) end)
          scale("secret", "s", amount)
        end
        phase("b", function() work(7) end)
        phase("idle", function() end)
        "#,
    );

    let count = |name: &str| report.figure(&format!("{name}op.reconcile.app"), "count");
    assert_eq!(["", "a/", "b/", "idle/"].map(count), [Some(13.0), Some(5.0), Some(7.0), None]);
    assert_eq!(report.figure("b/op.reconcile.app", "p95"), Some(50.0));
    assert!((report.figure("b/op.reconcile.app", "mean").unwrap() - 30.0).abs() < 1e-6);
}

#[test]
fn a_gate_passes_only_if_the_whole_bucket_does() {
    let report = busy_controller().run(
        r#"
        phase("a", function() work(5) scale("secret", "s", 1) end)
        expect("op.reconcile.app", "p99 <= 50ms", "p99 > 10ms", "p99 < 40ms", "p99 > 20ms", "errors == 0")
        expect("*", "errors == 0")
        expect("o*", "count >= 0")
        expect("op.*", "count == 5")
        "#,
    );

    let between = "over 10ms and at most 50ms";
    let no_errors = "not known: a server's histogram does not tell errors apart";
    let unnamed = "no samples: a * does not stand for the name of a program, as in op.reconcile.app";
    assert_eq!(findings(&report), ["ok", "ok", between, between, no_errors, "ok", "ok", unnamed, "ok"]);
    assert_contains(&report.to_string(), "≤50ms");
}

#[test]
fn scrape_takes_counters_gauges_and_other_histograms() {
    let exporter = Exporter::start(|work, _| {
        Some(format!(
            "# TYPE sent_total counter\nsent_total{{code=\"200\"}} {}\nsent_total{{code=\"429\"}} {work}\n\
             # TYPE depth gauge\ndepth {}\n\
             # TYPE pause summary\npause{{quantile=\"1\"}} 1\n\
             size_bytes_bucket{{le=\"100\"}} {work}\nsize_bytes_bucket{{le=\"+Inf\"}} {work}\nsize_bytes_sum {}\n\
             wait_seconds_bucket{{le=\"2\"}} 0\nwait_seconds_bucket{{le=\"+Inf\"}} {work}\nwait_seconds_sum {}\n",
            50 + 2 * work,
            if work == 3 { 80 } else { 1 },
            work * 60,
            work * 9,
        ))
    });
    let report = exporter.run(
        r#"
        scrape("throttled", { from = "op", metric = "sent_total", labels = { code = 429 } })
        scrape("sent", { from = "op", metric = "sent_total" })
        for _, metric in ipairs { "depth", "pause", "size_bytes", "wait_seconds", "dept" } do
          scrape(metric, { from = "op", metric = metric })
        end
        scrape("typo", { from = "op", metric = "sent_total", labels = { status = "500" } })
        phase("a", function() work(3) sleep "2500ms" work(1) end)
        scrape("late", { from = "op", metric = "sent_total" })

        expect("a/throttled", "sum == 4")
        expect("a/sent", "sum == 12")
        expect("a/depth", "max == 80", "last == 1")
        expect("a/size_bytes", "mean == 60", "p99 <= 100")
        expect("wait_seconds", "mean == 9s", "p50 < 1m")
        for _, name in ipairs { "pause", "dept", "typo", "a/late" } do expect(name, "max < 100") end
        "#,
    );

    let found = findings(&report);
    assert_eq!(found[..7], ["ok"; 7]);
    let causes = ["over 2s", "is a summary", "did you mean \"depth\"", "has no label status", "had ended"];
    for (finding, cause) in found[7..].iter().zip(causes) {
        assert_contains(finding, cause);
    }
    assert_eq!(found.len(), 12, "{found:?}");
}

#[test]
fn a_phase_inside_another_has_figures_if_it_is_long_enough() {
    let report = busy_controller().run(
        r#"
        phase("outer", function()
          phase("long", function() sleep "1s" work(4) sleep "1s" end)
          phase("brief", function() end)
        end)
        expect("long/op.reconcile.app", "count == 4")
        expect("brief/op.reconcile.app", "count == 0")
        "#,
    );

    assert_eq!(findings(&report)[0], "ok");
    assert_contains(&findings(&report)[1], "too short");
    assert_contains(&report.to_string(), "long/op.reconcile.app is approximate");
}

#[test]
fn the_clusters_credentials_go_to_no_other_program() {
    let served = Served::start(&[]);
    let exporter = busy_controller();
    let flags = [format!("--scrape=op={}/stats", exporter.url), format!("--profile=op={}", exporter.url)];
    run(r#"scale("secret", "s", 1)"#, &served.flags(&[&flags[0], &flags[1]])).exits(0).says("not a Go profile");

    let requests = exporter.requests.lock().unwrap().join("\n").to_lowercase();
    assert_contains(&requests, "get /stats ");
    assert_contains(&requests, "get /debug/pprof/profile?seconds=1 ");
    assert_lacks(&requests, "authorization");
}
