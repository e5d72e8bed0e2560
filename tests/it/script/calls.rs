//! The forms of `scale`, and the branches of `parallel`.

use serde_json::Value;

use crate::support::run;

#[test]
fn params_may_be_a_list_of_tables_expressions_and_functions() {
    let script = r#"
        local calls = {}
        local function counted(i)
          calls[#calls + 1] = i
          return i % 2 == 0 and { data = {} } or ".data.k = \"v\""
        end

        -- In Lua, 6 / 2 is a float.
        local g = scale("configmap", "team/c", 6 / 2, { { labels = { a = "yes" } }, '.labels.b = "0644"', counted })
        print(#g, table.concat(g:names(), " "), table.concat(calls, ""))
    "#;
    run(script, &[]).exits(0).prints("3\tc-000000 c-000001 c-000002\t012\n");
}

#[test]
fn every_form_of_pace_reaches_its_size() {
    let script = r#"
        local g = scale("configmap", "team/c", 3)
        local paces = {
          { to = 9, over = 0.1 },
          { to = 4, rate = 500 },
          { to = 12, rate = { 0, 400 } },
          { to = 2, rate = 300, arrivals = "poisson" },
          { to = 40, rate = math.huge },
          { to = 0, over = "50ms" },
        }
        for _, pace in ipairs(paces) do
          assert(#scale("configmap", "team/c", pace) == pace.to, "the pace to " .. pace.to .. " missed its size")
          assert(#g == pace.to, "the first handle missed the change to " .. pace.to)
        end
        g:wait "gone"
    "#;
    let done = run(script, &[]).exits(0);

    done.assert_count("api.create.configmaps", 55);
    done.assert_count("configmap.gone", 55);
}

#[test]
fn a_namespace_that_holds_members_can_be_scaled_away() {
    let script = r#"
        scale("namespace", "tenant", 2)
        scale("configmap", "tenant-000001/c", 1)
        scale("namespace", "tenant", 0):wait "gone"
    "#;
    let done = run(script, &[]).exits(0);

    done.assert_count("api.create.configmaps", 1);
    done.assert_count("namespace.gone", 2);

    // The ConfigMap went with its namespace, which is no deletion that the run timed.
    done.assert_no_metric("configmap.gone");
}

#[test]
fn an_error_in_one_branch_stops_the_others() {
    let script = r#"
        pcall(parallel,
          function() scale("configmap", "c", { to = 5000, rate = 20 }) print "finished" end,
          function() sleep(0.2) error "stop" end)
        print(#scale("configmap", "c", 0):wait "gone")
    "#;
    let done = run(script, &[]).exits(0);
    assert_eq!(done.printed(), "0");

    let created = done.count("api.create.configmaps");
    assert!(created < 5000, "the other branch ran to its end");
    done.assert_count("api.delete.configmaps", created);
}

/// Everything random in one run.
#[derive(Debug, PartialEq)]
struct Draws {
    printed: String,
    plan_hash: Value,
}

/// Runs two branches that draw random numbers. The argument `slow` picks the branch that starts late.
fn draws(flags: &[&str]) -> Draws {
    let script = r#"
        local slow = args { slow = 1 }.slow
        local drawn = {}
        local function params() return { data = { r = tostring(math.random()) } } end
        local function branch(n) return function()
          sleep(n == slow and 0.1 or 0)
          drawn[n] = math.random(1e9)
          scale("configmap", "c" .. n, { to = 2, rate = 1000, arrivals = "poisson" }, params)
        end end

        parallel(branch(1), branch(2))
        assert(drawn[1] ~= drawn[2], "the branches drew the same number")
        print(drawn[1], drawn[2], math.random(5, 1e9))
    "#;
    let done = run(script, flags).exits(0);

    Draws { printed: done.printed().to_owned(), plan_hash: done.report["plan_sha256"].clone() }
}

#[test]
fn randomness_does_not_depend_on_how_branches_interleave() {
    assert_eq!(draws(&[]), draws(&["--set", "slow=2"]));
}

#[test]
fn another_seed_gives_other_numbers_and_another_plan() {
    let default = draws(&[]);
    let other = draws(&["--seed", "2"]);

    assert_ne!(default.printed, other.printed);
    assert_ne!(default.plan_hash, other.plan_hash);
}
