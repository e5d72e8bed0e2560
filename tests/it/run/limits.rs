//! Scripts that would take time or memory without end.

use crate::support::run;

const TOO_MUCH_DECLARED: &str = "kinds, args, phases and expectations need more memory than the limit of 256 MiB";
const TOO_MANY_BRANCHES: &str = "parallel and every may run at most 50000 branches at a time";
const TOO_LONG: &str = "the script has computed for more than the limit of 10s without waiting for anything";

/// The run must fail with `message`, and still report the load that came before.
#[track_caller]
fn assert_refused(script: &str, message: &str) {
    let done = run(&format!("scale('configmap', 'first', 1)\n{script}"), &[]).exits(2).says(message);
    done.assert_count("api.create.configmaps", 1);
}

#[test]
fn an_endless_loop_is_ended_at_its_line_even_inside_pcall() {
    let script = "while true do pcall(function() while true do end end) end";
    assert_refused(script, &format!("test.lua:2: {TOO_LONG}"));
}

#[test]
fn a_pattern_that_backtracks_without_end_is_left_behind() {
    assert_refused("string.find(('a'):rep(999), ('a*'):rep(20) .. 'b')", &format!("test.lua: {TOO_LONG}"));
}

#[test]
fn declarations_cannot_fill_memory() {
    let declarations = [
        "define('k' .. i, { template = 'a: ' .. large })",
        "args { [large .. i] = 1 }",
        "expect(large, 'count == 1')",
        "phase(large .. i, function() end)",
    ];
    for declaration in declarations {
        let script = format!("local large = ('a'):rep(1e6) for i = 1, 1e5 do {declaration} end");
        assert_refused(&script, TOO_MUCH_DECLARED);
    }
}

#[test]
fn a_list_of_params_cannot_fill_memory() {
    let script = "local large, list = { data = { a = ('a'):rep(2e6) } }, {}
        for i = 1, 1e5 do list[i] = large end
        scale('secret', 's', 1, list)";
    assert_refused(script, "the params of one object need more memory than the limit of 256 MiB");
}

#[test]
fn a_table_with_too_many_entries_is_refused() {
    let script = "local list = {} for i = 1, 6e5 do list[i] = i end scale('secret', 's', 1, { data = list })";
    assert_refused(script, "params.data has more entries than the limit of 500000");
}

#[test]
fn branches_that_multiply_are_refused() {
    let script = "local function split(n)
          if n == 0 then return sleep '1h' end
          parallel(function() split(n - 1) end, function() split(n - 1) end)
        end
        split(30)";
    assert_refused(script, TOO_MANY_BRANCHES);
}

#[test]
fn schedules_without_number_are_refused() {
    assert_refused("while true do every('1h', print) end", TOO_MANY_BRANCHES);
}

#[test]
fn a_schedule_that_never_catches_up_lets_the_script_end() {
    let script = "every('1ms', function() local stop = os.clock() + 0.01 while os.clock() < stop do end end) sleep(1)";
    run(script, &[]).exits(0);
}

#[test]
fn an_absurdly_high_rate_sends_everything() {
    run("scale('configmap', 'c', { to = 3, rate = 1e160 })", &[]).exits(0).assert_count("api.create.configmaps", 3);
}
