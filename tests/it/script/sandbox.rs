//! Plain Lua inside the sandbox, and the sandbox's limit on memory.

use crate::support::{Finished, Folder, run};

#[track_caller]
fn printed_by(script: &str, flags: &[&str]) -> String {
    run(script, flags).exits(0).printed().to_owned()
}

#[test]
fn pairs_gives_keys_in_a_fixed_order() {
    let script = r#"
        local keys = {}
        for key in pairs { b = 1, a = 1, [10] = 1, [2] = 1, [true] = 1 } do keys[#keys + 1] = tostring(key) end
        print(table.concat(keys, " "))
    "#;
    assert_eq!(printed_by(script, &[]), "2 10 a b true");
}

#[test]
fn a_coroutine_may_scale_between_its_yields() {
    let script = r#"
        local sizes = coroutine.wrap(function()
          for n = 1, 2 do coroutine.yield(#scale("configmap", "c", n)) end
        end)
        print(sizes(), sizes())
    "#;
    assert_eq!(printed_by(script, &[]), "1\t2");
}

#[test]
fn an_argument_takes_the_type_of_its_default() {
    let script = r#"
        local a = args { text = "x", flag = false, share = 0.5 }
        print(a.text, a.flag, a.share)
    "#;
    let flags = ["--set", "text=007", "--set", "flag=true", "--set", "share=1"];

    assert_eq!(printed_by(script, &flags), "007\ttrue\t1.0");
}

#[test]
fn load_takes_source_but_no_bytecode() {
    assert_eq!(printed_by(r#"print(load("return 7")(), (load("\27Lua")))"#, &[]), "7\tnil");
}

#[test]
fn an_error_handler_gets_the_table_that_was_raised() {
    assert_eq!(printed_by("print(xpcall(error, function(e) return e.code end, { code = 5 }))", &[]), "false\t5");
}

/// Runs a script that prints `size`, which it gets from a module.
fn run_with_module(size: u32) -> Finished {
    let folder = Folder::new();
    folder.write("lib/sizes.lua", format!("return {{ small = {size} }}"));

    let script = r#"print(coroutine.wrap(function() return require("lib.sizes").small end)())"#;
    folder.start(script, &[]).finish().exits(0)
}

#[test]
fn require_loads_a_module_beside_the_script_even_in_a_coroutine() {
    assert_eq!(run_with_module(2).printed(), "2");
}

#[test]
fn a_changed_module_changes_the_scenarios_hash() {
    let before = run_with_module(2);
    let after = run_with_module(3);

    assert_ne!(before.report["scenario"]["sha256"], after.report["scenario"]["sha256"]);
}

#[test]
fn a_script_that_eats_memory_is_stopped_even_inside_pcall() {
    let script = "local t = {}\nwhile true do pcall(function() t[#t + 1] = ('x'):rep(1 << 24) end) end";
    run(script, &[]).exits(2).says("more memory than the limit of 512 MiB");
}
