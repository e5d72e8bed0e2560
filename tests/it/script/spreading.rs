//! `per` and `at`: groups across namespaces, and members at listed times.

use crate::support::{Finished, run};

fn timings_of(done: &Finished, metric: &str) -> Vec<(String, f64)> {
    let rows = done.report["timings"].as_array().unwrap().iter().filter(|row| row["metric"] == metric);
    rows.map(|row| (row["object"].as_str().unwrap().to_owned(), row["start_seconds"].as_f64().unwrap())).collect()
}

#[test]
fn namespaces_are_taken_in_turn_at_one_pace() {
    let script = r#"
        local maps = scale("configmap", "c", { to = 2, per = { "b", "a" }, rate = 50 }, function(index, namespace)
          return { data = { from = namespace .. index } }
        end)
        print(#maps, table.concat(maps:get ".data.from", " "))
    "#;
    let done = run(script, &["--timings"]).exits(0);

    assert_eq!(done.printed(), "4\ta0 b0 a1 b1");
    let objects: Vec<String> =
        timings_of(&done, "api.create.configmaps").into_iter().map(|(object, _)| object).collect();
    assert_eq!(objects, ["b/c-000000", "a/c-000000", "b/c-000001", "a/c-000001"]);
    done.assert_figure_in("api.create.configmaps", "offered_rate", 20.0..=55.0);
}

#[test]
fn a_spread_group_shrinks_churns_and_is_refilled_in_a_new_namespace() {
    let script = r#"
        local teams = scale("namespace", "team", 3)
        local maps = scale("configmap", "c", { to = 3, per = teams })
        scale("configmap", "c", { to = 2, per = teams }):wait "gone"
        maps:churn { rate = 100, duration = "30ms" }
        for _ = 1, 3 do
          teams:pick(1):delete():wait "gone"
          scale("configmap", "c", { to = 2, per = scale("namespace", "team", 3) })
        end
        for _, team in ipairs(teams:names()) do print(#find("configmap", { namespace = team })) end
    "#;
    let done = run(script, &[]).exits(0).never_says("someone else");

    assert_eq!(done.printed(), "2\n2\n2");
    done.assert_complete("api.create.configmaps", 9 + 3 + 6);
    done.assert_complete("api.delete.configmaps", 3 + 3);
}

#[test]
fn each_member_is_due_at_its_own_offset_whatever_their_order() {
    let script = r#"
        for round = 1, 2 do
          local maps = scale("configmap", "c", { at = { 0.6, 0, "300ms" } }, function(index)
            return { data = { row = tostring(index) } }
          end)
          print(table.concat(maps:get ".data.row", " "))
        end
    "#;
    let done = run(script, &["--timings"]).exits(0);
    assert_eq!(done.printed(), "0 1 2\n0 1 2 0 1 2");

    let starts = timings_of(&done, "api.create.configmaps");
    let objects: Vec<&str> = starts.iter().take(3).map(|(object, _)| object.as_str()).collect();
    assert_eq!(objects, ["default/c-000001", "default/c-000002", "default/c-000000"]);
    assert!(starts[2].1 >= 0.6, "{starts:?}");
    assert_eq!(done.report["health"]["closed_loop"], false);
}

#[test]
fn namespaces_and_offsets_are_part_of_the_plan() {
    let plan =
        |pace: &str| run(&format!(r#"scale("configmap", "c", {pace})"#), &[]).exits(0).report["plan_sha256"].clone();

    assert_eq!(plan("{ at = { 0, 0.01 } }"), plan("{ at = { 0, '10ms' } }"));
    assert_ne!(plan("{ at = { 0, 0.01 } }"), plan("{ at = { 0.01, 0 } }"));
    assert_ne!(plan("{ to = 1, per = { 'a' } }"), plan("{ to = 1, per = { 'b' } }"));
}

#[test]
fn a_pace_that_makes_no_sense_is_refused() {
    let cases = [
        (r#"scale("pod", "p", { at = { 1 }, to = 1 })"#, "has no use for to"),
        (r#"scale("pod", "p", { at = { 0, -1 } })"#, "at[2]"),
        (r#"scale("pod", "p", { at = {} })"#, "at has no offsets"),
        (r#"scale("pod", "a/p", { to = 1, per = { "b" } })"#, "cannot also have the namespace"),
        (r#"scale("node", "n", { to = 1, per = { "b" } })"#, "a Node has no namespace"),
        (r#"scale("pod", "p", { to = 1, per = { "b", "b" } })"#, "twice"),
        (r#"scale("pod", "p", { to = 1, per = scale("secret", "s", 1) })"#, "must be a group of namespaces"),
        (r#"scale("pod", "p", { to = 600000, per = { "a", "b" } })"#, "the limit of 1,000,000"),
    ];
    for (script, message) in cases {
        run(script, &[]).in_case(script).exits(2).says(message);
    }
}

#[test]
fn a_replay_that_the_cap_holds_back_shows_as_lag() {
    let done = run(r#"scale("configmap", "c", { at = { 0, 0, 0, 0 } })"#, &["--qps", "5"]).exits(0);

    assert!(done.report["health"]["lag_max_ms"].as_f64().unwrap() >= 600.0);
    assert_eq!(done.report["health"]["trusted"], false);
}
