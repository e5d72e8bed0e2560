//! Where an error in a script says that it happened.

use rustix::process::Signal;

use crate::support::{Finished, Folder, run};

const UNKNOWN_KIND: &str = "unknown kind \"pods\"\n  hint: did you mean \"pod\"?";

/// The error that ended a run, as its report holds it. The terminal must show the same.
#[track_caller]
fn error_of(done: Finished) -> String {
    let error = done.report["error"].as_str().unwrap_or_else(|| panic!("no error:\n{}", done.stderr)).to_owned();
    done.says(&format!("error: {error}\n"));
    error
}

#[track_caller]
fn fails(lines: &[&str]) -> String {
    error_of(run(&lines.join("\n"), &[]).exits(2))
}

#[track_caller]
fn fails_with_module(module: &[&str], lines: &[&str]) -> String {
    let folder = Folder::new();
    folder.write("lib/sizes.lua", module.join("\n"));
    error_of(folder.start(&lines.join("\n"), &[]).finish().exits(2))
}

fn traced(message: &str, frames: &[&str]) -> String {
    format!("{message}\n  traceback:\n    {}", frames.join("\n    "))
}

#[track_caller]
fn frames(error: &str) -> Vec<&str> {
    let (_, traceback) = error.split_once("\n  traceback:\n").unwrap_or_else(|| panic!("no traceback:\n{error}"));
    traceback.lines().map(str::trim).collect()
}

#[test]
fn a_raised_error_at_the_top_level_has_no_traceback() {
    assert_eq!(fails(&["", "error 'mine'"]), "test.lua:2: mine");
}

#[test]
fn an_api_error_at_the_top_level_has_no_traceback() {
    assert_eq!(fails(&["", "scale('pods', 'p', 1)"]), format!("test.lua:2: {UNKNOWN_KIND}"));
}

#[test]
fn a_raised_error_shows_each_function_that_it_passed_through() {
    let error = fails(&["local function inner() error 'mine' end", "local function outer() inner() end", "outer()"]);

    let expected = ["test.lua:1: in function 'inner'", "test.lua:2: in function 'outer'", "test.lua:3: in main chunk"];
    assert_eq!(error, traced("test.lua:1: mine", &expected));
}

#[test]
fn a_runtime_error_has_a_traceback() {
    let error = fails(&["local function size(t) return t.size end", "size()"]);

    let message = "test.lua:1: attempt to index a nil value (local 't')";
    assert_eq!(error, traced(message, &["test.lua:1: in function 'size'", "test.lua:2: in main chunk"]));
}

#[test]
fn a_raised_table_has_a_traceback() {
    let error = fails(&["local function f() error {} end", "f()"]);

    assert_eq!(frames(&error), ["test.lua:1: in function 'f'", "test.lua:2: in main chunk"]);
}

#[test]
fn an_error_from_scale_has_its_traceback_below_its_hint() {
    let error = fails(&["local function f() scale('pods', 'p', 1) end", "f()"]);

    let message = format!("test.lua:1: {UNKNOWN_KIND}");
    assert_eq!(error, traced(&message, &["test.lua:1: in function 'f'", "test.lua:2: in main chunk"]));
}

#[test]
fn a_wait_that_times_out_has_a_traceback_and_still_blames_the_cluster() {
    let script = "local function f(pods) pods:wait('ready', '50ms') end\nf(scale('pod', 'p', 1))";
    let error = error_of(run(script, &[]).exits(3));

    assert_eq!(frames(&error), ["test.lua:1: in function 'f'", "test.lua:2: in main chunk"]);
}

#[test]
fn an_error_from_a_function_that_does_not_wait_has_a_traceback() {
    let error = fails(&["local function f() expect 'pod.ready' end", "f()"]);

    assert_eq!(frames(&error), ["test.lua:1: in function 'f'", "test.lua:2: in main chunk"]);
}

#[test]
fn an_error_in_a_modules_function_names_both_files() {
    let module = ["return { pick = function()", "error 'mine' end }"];
    let error = fails_with_module(&module, &["require('lib.sizes').pick()"]);

    let expected = ["lib/sizes.lua:2: in function 'pick'", "test.lua:1: in main chunk"];
    assert_eq!(error, traced("lib/sizes.lua:2: mine", &expected));
}

#[test]
fn an_error_while_a_module_loads_shows_its_require_but_not_the_prelude() {
    let error = fails_with_module(&["error 'mine'"], &["", "require 'lib.sizes'"]);

    assert_eq!(frames(&error), ["lib/sizes.lua:1: in main chunk", "test.lua:2: in main chunk"]);
}

#[test]
fn an_api_error_in_a_shipped_helper_names_only_the_users_lines() {
    let error = fails(&["local function f() require('kwok-sim.standard').warm_up(-1) end", "f()"]);

    assert!(error.starts_with("test.lua:1: "), "{error}");
    assert_eq!(frames(&error), ["test.lua:1: in function 'f'", "test.lua:2: in main chunk"]);
}

#[test]
fn an_api_error_in_a_shipped_helper_at_the_top_level_has_no_traceback() {
    let error = fails(&["", "require('kwok-sim.standard').nodes('n', -1)"]);

    assert!(error.starts_with("test.lua:2: ") && !error.contains("traceback"), "{error}");
}

#[test]
fn a_runtime_error_in_a_shipped_helper_leads_to_the_users_line() {
    let error = fails(&["", "require('kwok-sim.standard').measure()"]);

    assert_eq!(frames(&error), ["test.lua:2: in main chunk"]);
}

#[test]
fn a_tail_call_to_a_shipped_helper_has_the_helpers_line() {
    let error = fails(&["return require('kwok-sim.standard').warm_up(-1)"]);

    assert!(error.starts_with("kwok-sim/standard.lua:") && !error.contains("traceback"), "{error}");
}

#[test]
fn an_error_in_nested_phases_shows_each_phase_call() {
    let error = fails(&["phase('a', function()", "phase('b', function()", "sleep(0.01) error 'mine'", "end) end)"]);

    let expected =
        ["test.lua:3: in function <test.lua:2>", "test.lua:2: in function <test.lua:1>", "test.lua:1: in main chunk"];
    assert_eq!(error, traced("test.lua:3: mine", &expected));
}

#[test]
fn an_error_in_parallel_shows_only_the_branch_that_failed() {
    let error = fails(&["parallel(", "function() sleep '1h' end,", "function() scale('pods', 'p', 1) end)"]);

    assert_eq!(frames(&error), ["test.lua:3: in function <test.lua:3>", "test.lua:1: in main chunk"]);
}

#[test]
fn an_error_in_what_every_calls_has_a_traceback() {
    let error = fails(&["local function f() error 'mine' end", "every(0.01, function() f() end)", "sleep '1h'"]);

    assert_eq!(frames(&error), ["test.lua:1: in function 'f'", "test.lua:2: in function <test.lua:2>"]);
}

#[test]
fn an_error_in_a_params_function_shows_each_frame_once() {
    let expected = ["test.lua:1: in function <test.lua:1>", "test.lua:2: in function 'f'", "test.lua:3: in main chunk"];

    for mistake in ["error 'mine'", "sleep(1)", "math.random(2, 1)"] {
        let params = format!("local function params(index) if index == 2 then {mistake} end return {{}} end");
        let error = fails(&[&params, "local function f() scale('configmap', 'c', 3, params) end", "f()"]);
        assert_eq!(frames(&error), expected, "{mistake}");
    }
}

#[test]
fn an_api_error_in_a_coroutine_shows_who_resumed_it() {
    let error = fails(&["local step = coroutine.wrap(function() scale('pods', 'p', 1) end)", "step()"]);

    assert_eq!(frames(&error), ["test.lua:1: in function <test.lua:1>", "test.lua:2: in main chunk"]);
}

#[test]
fn a_stack_overflow_shows_both_ends_of_the_stack() {
    let error = fails(&["local function f() return 1 + f() end", "f()"]);
    let frames = frames(&error);

    assert!(error.starts_with("test.lua:1: stack overflow"), "{error}");
    assert!(frames.len() <= 21 && frames.contains(&"..."), "{error}");
    assert_eq!(frames.first(), Some(&"test.lua:1: in function 'f'"));
    assert_eq!(frames.last(), Some(&"test.lua:2: in main chunk"));
}

#[test]
fn phases_that_nest_too_deep_have_a_bounded_traceback() {
    let error = fails(&["local function f() phase('p', f) end", "f()"]);
    let frames = frames(&error);

    assert!(error.contains("nest deeper"), "{error}");
    assert_eq!(frames.len(), 21, "{error}");
    assert_eq!(frames.last(), Some(&"test.lua:2: in main chunk"));
}

#[test]
fn an_interrupt_has_no_traceback() {
    let script = "local function spin() print 'spinning' while true do end end\nwhile true do pcall(spin) end";
    let folder = Folder::new();
    let done = folder.start(script, &[]).until_it_says("spinning").signal(Signal::INT).finish().exits(130);

    assert!(!done.stderr.contains("traceback"), "{}", done.stderr);
    assert!(!done.report.to_string().contains("traceback"), "{}", done.report);
}

#[test]
fn a_tail_call_at_the_top_level_has_its_line() {
    for call in ["scale('pods', 'p', 1)", "expect()", "require 'missing'", "os.execute 'true'", "pairs(nil)"] {
        let error = fails(&["", &format!("return {call}")]);
        assert!(error.starts_with("test.lua:2: ") && !error.contains("traceback"), "{call}: {error}");
    }
}

#[test]
fn a_tail_call_in_a_function_has_its_own_line() {
    let error = fails(&["local function f()", "return scale('pods', 'p', 1)", "end", "f()"]);

    let message = format!("test.lua:2: {UNKNOWN_KIND}");
    assert_eq!(error, traced(&message, &["test.lua:2: in function 'f'", "test.lua:4: in main chunk"]));
}

#[test]
fn a_tail_call_returns_all_its_results_after_it_has_waited() {
    let script = r#"
        local group = nodegroup("machineset", "g", { min = 1, max = 3 })
        local function bounds() return group:bounds() end
        print(bounds())
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "1\t3");
}

#[test]
fn pcall_gives_an_api_error_without_a_traceback() {
    let script = "local function f() scale('pods', 'p', 1) end\nprint(pcall(f))";

    assert_eq!(run(script, &[]).exits(0).printed(), format!("false\ttest.lua:1: {UNKNOWN_KIND}"));
}

#[test]
fn pcall_gives_an_error_from_a_phase_without_a_traceback() {
    let script = "local function f() error 'mine' end\nprint(pcall(phase, 'p', function() f() end))";

    assert_eq!(run(script, &[]).exits(0).printed(), "false\ttest.lua:1: mine");
}

#[test]
fn pcall_gives_a_raised_table_itself_even_from_a_coroutine() {
    let script = "local mine = {}\nprint(select(2, pcall(coroutine.wrap(function() error(mine) end))) == mine)";

    assert_eq!(run(script, &[]).exits(0).printed(), "true");
}
