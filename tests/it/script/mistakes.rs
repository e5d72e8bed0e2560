//! A mistake in a script exits 2 with its file, line and cause.

use crate::support::run;

/// Runs `line` as the second line of a script.
#[track_caller]
fn assert_mistake(line: &str, cause: &str) {
    let done = run(&format!("-- first line\n{line}\n"), &[]).exits(2).says("error: test.lua:2: ").says(cause);

    assert_eq!(done.report["status"], "error", "{line}");
}

#[test]
fn a_wrong_kind_or_group_name_is_refused() {
    assert_mistake("scale('pods', 'p', 1)", "unknown kind \"pods\"\n  hint: did you mean \"pod\"?");
    assert_mistake("scale('pod', 'P!', 1)", "cannot name a group");
    assert_mistake("scale('node', 'ns/n', 1)", "has no namespace");
}

#[test]
fn a_mistyped_param_gets_a_suggestion() {
    assert_mistake("scale('pod', 'p', 1, { request = {} })", "did you mean \"requests\"");
    assert_mistake("scale('pod', 'p', 1, '.hostNetwrok = true')", "did you mean \"hostNetwork\"");
}

#[test]
fn params_that_make_no_valid_object_are_refused() {
    assert_mistake("scale('pod', 'p', 1, '.a = = 1')", "jq expression `.a = = 1`");
    assert_mistake("scale('pod', 'p', 1, { labels = { n = 1 } })", "label \"n\" must be a string");
    assert_mistake("scale('pod', 'p', 1, { 1, x = 3 })", "mixes list items with named ones");
    assert_mistake("scale('pod', 'p', 1, { spec = { f = print } })", "params.spec.f must be a string, number");
}

#[test]
fn params_without_an_end_are_refused() {
    assert_mistake(
        "local t = { spec = {} } t.spec.me = t scale('pod', 'p', 1, t)",
        "a table contains itself, at params.spec.me",
    );
    assert_mistake("local t = {} t[1] = t scale('pod', 'p', 1, t)", "a table contains itself");
    assert_mistake("local t = {} for _ = 1, 99 do t = { a = t, b = t } end scale('pod', 'p', 1, t)", "limit of 3 MiB");
}

#[test]
fn a_params_function_must_return_a_value_without_waiting() {
    assert_mistake(
        "scale('pod', 'p', 3, function(i) return i < 2 and {} or nil end)",
        "the params for index 2 are nil",
    );
    assert_mistake("scale('pod', 'p', 1, function() sleep(1) end)", "cannot wait");
}

#[test]
fn replicas_must_be_a_whole_number_in_range() {
    assert_mistake("scale('pod', 'p', -1)", "replicas must be a whole number from 0 to 1000000, not -1");
    assert_mistake("scale('pod', 'p', 1.5)", "not 1.5");
    assert_mistake("scale('pod', 'p', 1000001)", "not 1000001");
    assert_mistake("scale('pod', 'p', 0/0)", "replicas must be a whole number");
    assert_mistake("scale('pod', 'p', '3')", "not \"3\"");
    assert_mistake("scale('pod', 'p')", "not nil");
}

#[test]
fn a_wrong_pace_is_refused() {
    assert_mistake("scale('pod', 'p', { rate = 5 })", "a pace's to must be");
    assert_mistake("scale('pod', 'p', { to = 1, rat = 5 })", "did you mean \"rate\"");
    assert_mistake("scale('pod', 'p', { to = 1, rate = 0 })", "rate must be a positive number");
    assert_mistake("scale('pod', 'p', { to = 1, rate = { 0, 0 } })", "rate must be a positive number");
    assert_mistake("scale('pod', 'p', { to = 1, rate = { 1, 2, 3 } })", "a list of two");
    assert_mistake("scale('pod', 'p', { to = 1, rate = 1, over = 1 })", "not both");
    assert_mistake("scale('pod', 'p', { to = 1, over = '2 days' })", "\"2 days\" is not a duration");
    assert_mistake("scale('pod', 'p', { to = 1, arrivals = 'poison' })", "did you mean \"poisson\"");
}

#[test]
fn a_wait_for_an_unknown_state_is_refused() {
    assert_mistake("scale('pod', 'p', 1):wait 'redy'", "did you mean \"ready\"");
    assert_mistake("scale('configmap', 'c', 1):wait 'ready'", "unknown configmap state");
}

#[test]
fn a_wrong_method_call_is_explained() {
    assert_mistake("scale('pod', 'p', 1).wait 'ready'", "call it with a colon");
    assert_mistake("scale('pod', 'p', 1):wiat 'ready'", "did you mean \"wait\"");
}

#[test]
fn a_negative_sleep_is_refused() {
    assert_mistake("sleep(-1)", "between 0 and one year");
}

#[test]
fn wrong_or_late_options_are_refused() {
    assert_mistake("options { qsp = 1 }", "did you mean \"qps\"");
    assert_mistake("options { kubelet = { failures = 2 } }", "a fraction");
    assert_mistake("sleep(0) options { qps = 1 }", "options must come before");
}

#[test]
fn a_limit_on_latency_needs_a_unit() {
    assert_mistake("expect('pod.ready', 'p99 < 5')", "needs its unit");
}

#[test]
fn an_undeclared_argument_is_refused() {
    assert_mistake("print(args { pods = 1 }.pod)", "unknown argument \"pod\"");
}

#[test]
fn a_mistake_in_a_tail_call_of_a_branch_has_its_line() {
    assert_mistake("parallel(function() return scale('x', 'p', 1) end)", "unknown kind");
}

#[test]
fn endless_recursion_is_stopped() {
    assert_mistake("local function f() phase('p', f) end f()", "nest deeper");
    assert_mistake("local function f() return 1 + f() end f()", "stack overflow");
}

#[test]
fn the_scripts_own_error_has_its_line() {
    assert_mistake("error('mine')", "mine");
    assert_mistake("error({})", "table");
}

#[test]
fn a_syntax_error_has_its_line() {
    assert_mistake("if then", "unexpected symbol");
}

#[test]
fn what_the_sandbox_lacks_is_named() {
    assert_mistake("io.open('x')", "io.open is not available");
    assert_mistake("os.execute('true')", "os.execute is not available");
    assert_mistake("package.loadlib('x', 'y')", "package.loadlib is not available");
    assert_mistake("require 'socket.core'", "C modules are not available");
}

#[test]
fn a_yield_outside_a_coroutine_is_refused() {
    assert_mistake("coroutine.yield()", "outside a coroutine");
}
