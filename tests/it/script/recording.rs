//! Split metrics and recorded values, from the script to every place that shows or judges a figure.

use kwok_sim::Report;

use crate::support::{Folder, assert_contains, run, words};

#[test]
fn a_split_has_the_clocks_of_its_objects_and_changes_no_other_gate() {
    let script = r#"
        options { split_by = "example.com/class" }
        scale("node", "n", 1):wait "ready"
        local result = phase("up", function()
          scale("pod", "p", 5, function(i) return { labels = { ["example.com/class"] = i < 2 and "a" or "b" } } end)
            :wait("ready"):patch { metadata = { labels = { x = "y" } } }
          scale("pod", "plain", 1):wait "ready"
        end)
        scale("pod", "p", 1):wait "gone"
        print(result["pod.ready{example.com/class=b}"].count)
        expect("up/api.create.*", "count == 6")
        expect("up/pod.ready{*}", "count >= 2", "p99 < 1m")
    "#;
    let done = run(script, &[]).exits(0);

    assert_eq!(done.printed(), "3");
    assert_eq!(done.verdicts().len(), 5);
    done.assert_complete("api.patch.pods{example.com/class=a}", 2);
    done.assert_complete("pod.gone{example.com/class=a}", 1);
    done.assert_no_metric("service.create.pods{example.com/class=a}");
}

#[test]
fn a_split_by_too_many_values_or_by_none_is_not_passed_over() {
    let many = r#"
        options { split_by = "id", qps = 0 }
        scale("configmap", "c", 101, function(i) return { labels = { id = "v" .. i } } end)
    "#;
    run(many, &[]).exits(2).says("more than 100 values");
    run(r#"options { split_by = "clas" }; scale("configmap", "c", 1)"#, &[]).exits(0).says("split_by had no effect");
}

#[test]
fn a_value_reaches_the_phase_the_gates_and_every_format() {
    let script = r#"
        expect("up/a.io/gpu.<b>", "max < 4", "last == -1", "p75 == 2")
        record("a.io/gpu.<b>", 100)
        local result = phase("up", function()
          for _, number in ipairs { 1, 2, 3, -1 } do record("a.io/gpu.<b>", number) end
        end)
        print(result["a.io/gpu.<b>"].sum, now() > 0)
        expect("a.*", "count == 5", "max < 4")
    "#;
    let folder = Folder::new();
    let done = folder.start(script, &[]).finish().exits(1).prints("up/a.io/gpu.<b>");

    assert_eq!(done.printed(), "5.0\ttrue");
    assert_eq!(done.verdicts(), [true, true, true, true, false]);
    assert_contains(&folder.read("out/report.html"), "<h3>a.io/gpu.&#60;b&#62;</h3><svg");
    assert_contains(&folder.read("out/report.md"), "| value | count |");

    let report = Report::from_file(folder.path("out/report.json")).unwrap();
    assert_eq!(report.figure("up/a.io/gpu.<b>", "mean"), Some(1.25));
    assert_eq!(report.figure("a.io/gpu.<b>", "p95"), Some(100.0));
}

#[test]
fn a_gate_that_does_not_fit_its_subject_fails() {
    run(r#"record("depth", 1); expect("depth", "max < 5s")"#, &[]).exits(1).prints("has no unit");
    run(r#"record("depth", 1); expect("depth", "errors == 0")"#, &[]).exits(1).prints("has no errors");
    run(r#"scale("secret", "s", 1); record("x", 1); expect("*", "max < 5")"#, &[]).exits(0).prints("is not checked on");
    run(r#"expect("up/pod.ready{a=b}", "p99 < 5")"#, &[]).exits(2).says("needs its unit");
    run(r#"scale("secret", "s", 1); expect("*", "max < 5")"#, &[]).exits(1).prints("needs its unit");
}

#[test]
fn a_value_that_could_mislead_is_refused() {
    let cases = [
        (r#"record("x", 0 / 0)"#, "must be a number"),
        (r#"record("x", math.huge)"#, "a finite number"),
        (r#"record("pod.ready", 1)"#, "a metric may have that name"),
        (r#"phase("up", function() record("up/x", 1) end)"#, "the name of a phase"),
        (r#"record("x", 1, { higher = true })"#, "higher_is_better"),
    ];
    for (script, message) in cases {
        run(script, &[]).in_case(script).exits(2).says(message);
    }
}

#[test]
fn a_comparison_knows_which_way_a_value_is_better() {
    let folder = Folder::new();
    let script = r#"
        local seed = math.random(1, 1 << 40) % 2
        local figure = 10 + 10 * seed
        record("cost", figure)
        record("gain", figure, { higher_is_better = true })
        record("debt", -figure)
        print(figure)
    "#;
    folder.write("s.lua", script);
    let figure_at =
        |seed: u32| folder.kwok_sim(&words(&format!("run s.lua --seed {seed}"))).exits(0).stdout.starts_with("10");
    let low = (1..).find(|seed| figure_at(*seed)).unwrap();
    let high = (1..).find(|seed| !figure_at(*seed)).unwrap();
    folder.kwok_sim(&words(&format!("run s.lua --seed {low} --repeat 5 --out low"))).exits(0);
    folder.kwok_sim(&words(&format!("run s.lua --seed {high} --repeat 5 --out high"))).exits(0);

    let verdicts = |line: &str| {
        let done = folder.kwok_sim(&words(line)).exits(1);
        let mut rows = Vec::from_iter(done.stdout.lines().filter(|row| row.contains(":mean  ")));
        // The table leads with what has regressed, and the verdicts are expected by name.
        rows.sort_unstable();
        rows.into_iter().map(|row| row.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(verdicts("compare low high"), ["regressed", "passed", "passed"]);
    assert_eq!(verdicts("compare high low"), ["passed", "regressed", "regressed"]);
}

#[test]
fn placement_gives_the_figures_that_follow_from_the_requests() {
    let script = r#"
        local nodes = scale("node", "n", 4, function(i)
          return { allocatable = { cpu = 4, memory = "8Gi", ["a.io/gpu"] = 2 }, labels = { zone = "z" .. i // 2 } }
        end):wait "ready"
        scale("pod", "a", 3, { nodeName = "n-000000", requests = { cpu = "1000m", memory = "1Gi" } })
        scale("pod", "b", 1, { nodeName = "n-000001", limits = { ["a.io/gpu"] = 1 }, requests = { cpu = "500m" },
          initContainers = { { name = "i", image = "i", resources = { requests = { cpu = 1 } } } } })
        scale("pod", "over", 1, { nodeName = "n-000002", requests = { cpu = 4 }, kubelet = { run = 0 } }):wait "done"
        scale("pod", "waits", 1, { limits = { cpu = 2, ["a.io/gpu"] = 2 }, spec = { schedulerName = "nobody" } })
        require("kwok-sim.placement").record(nodes, { by = "zone" })
    "#;
    let done = run(script, &[]).exits(0);

    let expected = [
        ("cpu.used", 4.0 / 16.0),
        ("cpu.stranded", 4.0 / 16.0),
        ("memory.used", 3.0 / 32.0),
        ("memory.stranded", 13.0 / 32.0),
        ("a.io/gpu.used", 1.0 / 8.0),
        ("a.io/gpu.stranded", 3.0 / 8.0),
        ("nodes.used", 2.0),
        ("skew", 4.0),
    ];
    for (name, figure) in expected {
        assert_eq!(done.report["values"][format!("placement.{name}")]["last"], figure, "{name}");
    }
}
