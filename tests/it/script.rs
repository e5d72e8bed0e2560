//! The Lua API: its forms, its errors and its sandbox.

use crate::support::{Folder, run};

#[test]
fn a_mistake_exits_2_with_file_line_and_cause() {
    let cases = [
        ("scale('pods', 'p', 1)", "unknown kind \"pods\"\n  hint: did you mean \"pod\"?"),
        ("scale('pod', 'p', 1, { request = {} })", "did you mean \"requests\""),
        ("scale('pod', 'p', 1, '.hostNetwrok = true')", "did you mean \"hostNetwork\""),
        ("scale('pod', 'p', 1, '.a = = 1')", "jq expression `.a = = 1`"),
        ("scale('pod', 'p', 1, { labels = { n = 1 } })", "label \"n\" must be a string"),
        ("scale('pod', 'p', 1, { 1, x = 3 })", "mixes list items with named ones"),
        ("scale('pod', 'p', 1, { spec = { f = print } })", "params.spec.f must be a string, number"),
        ("local t = { spec = {} } t.spec.me = t scale('pod', 'p', 1, t)", "a table contains itself, at params.spec.me"),
        ("local t = {} t[1] = t scale('pod', 'p', 1, t)", "a table contains itself"),
        ("local t = {} for _ = 1, 99 do t = { a = t, b = t } end scale('pod', 'p', 1, t)", "limit of 3 MiB"),
        ("scale('pod', 'p', 3, function(i) return i < 2 and {} or nil end)", "the params for index 2 are nil"),
        ("scale('pod', 'p', 1, function() sleep(1) end)", "cannot wait"),
        ("scale('pod', 'p', -1)", "replicas must be a whole number from 0 to 1000000, not -1"),
        ("scale('pod', 'p', 1.5)", "not 1.5"),
        ("scale('pod', 'p', 1000001)", "not 1000001"),
        ("scale('pod', 'p', 0/0)", "replicas must be a whole number"),
        ("scale('pod', 'p', '3')", "not \"3\""),
        ("scale('pod', 'p')", "not nil"),
        ("scale('pod', 'P!', 1)", "cannot name a group"),
        ("scale('node', 'ns/n', 1)", "has no namespace"),
        ("scale('pod', 'p', { rate = 5 })", "a pace's to must be"),
        ("scale('pod', 'p', { to = 1, rat = 5 })", "did you mean \"rate\""),
        ("scale('pod', 'p', { to = 1, rate = 0 })", "rate must be a positive number"),
        ("scale('pod', 'p', { to = 1, rate = { 0, 0 } })", "rate must be a positive number"),
        ("scale('pod', 'p', { to = 1, rate = { 1, 2, 3 } })", "a list of two"),
        ("scale('pod', 'p', { to = 1, rate = 1, over = 1 })", "not both"),
        ("scale('pod', 'p', { to = 1, over = '2 days' })", "\"2 days\" is not a duration"),
        ("scale('pod', 'p', { to = 1, arrivals = 'poison' })", "did you mean \"poisson\""),
        ("scale('pod', 'p', 1):wait 'redy'", "did you mean \"ready\""),
        ("scale('configmap', 'c', 1):wait 'ready'", "unknown configmap state"),
        ("scale('pod', 'p', 1).wait 'ready'", "call it with a colon"),
        ("scale('pod', 'p', 1):wiat 'ready'", "did you mean \"wait\""),
        ("sleep(-1)", "between 0 and one year"),
        ("options { qsp = 1 }", "did you mean \"qps\""),
        ("options { kubelet = { failures = 2 } }", "a fraction"),
        ("sleep(0) options { qps = 1 }", "options must come before"),
        ("expect('pod.ready', 'p99 < 5')", "needs its unit"),
        ("print(args { pods = 1 }.pod)", "unknown argument \"pod\""),
        ("parallel(function() return scale('x', 'p', 1) end)", "unknown kind"),
        ("local function f() phase('p', f) end f()", "nest deeper"),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("error('mine')", "mine"),
        ("error({})", "table"),
        ("if then", "unexpected symbol"),
        ("io.open('x')", "io.open is not available"),
        ("os.execute('true')", "os.execute is not available"),
        ("package.loadlib('x', 'y')", "package.loadlib is not available"),
        ("require 'socket.core'", "C modules are not available"),
        ("coroutine.yield()", "outside a coroutine"),
    ];
    for (line, cause) in cases {
        let done = run(&format!("-- first line\n{line}\n"), &[]);
        assert!(done.stderr.contains("error: test.lua:2: ") && done.stderr.contains(cause), "{line}\n{}", done.stderr);
        assert_eq!(done.exits(2).report["status"], "error", "{line}");
    }
}

#[test]
fn every_form_of_pace_and_params_gives_its_members() {
    let script = r#"
        local calls = {}
        local function counted(i) calls[#calls + 1] = i return i % 2 == 0 and { data = {} } or ".data.k = \"v\"" end
        local g = scale("configmap", "team/c", 6 / 2, { { labels = { a = "yes" } }, '.labels.b = "0644"', counted })
        print(#g, table.concat(g:names(), " "), table.concat(calls, ""))
        for _, pace in ipairs {
          { to = 9, over = 0.1 }, { to = 4, rate = 500 }, { to = 12, rate = { 0, 400 } },
          { to = 2, rate = 300, arrivals = "poisson" }, { to = 40, rate = math.huge }, { to = 0, over = "50ms" },
        } do
          assert(#scale("configmap", "team/c", pace) == pace.to and #g == pace.to)
        end
        g:wait "gone"
        scale("namespace", "tenant", 2)
        scale("configmap", "tenant-000001/c", 1)
        scale("namespace", "tenant", 0):wait "gone"
    "#;
    let done = run(script, &[]).exits(0).prints("3\tc-000000 c-000001 c-000002\t012\n");
    assert_eq!(
        (done.count("api.create.configmaps"), done.count("configmap.gone"), done.count("namespace.gone")),
        (56, 55, 2)
    );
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
    assert!(
        done.count("api.create.configmaps") < 5000
            && done.count("api.create.configmaps") == done.count("api.delete.configmaps")
    );
}

#[test]
fn randomness_follows_the_seed_however_branches_interleave() {
    let script = r#"
        local delay, drawn = args { slow = 1 }.slow, {}
        local function branch(n) return function()
          sleep(n == delay and 0.1 or 0)
          drawn[n] = math.random(1e9)
          scale("configmap", "c" .. n, { to = 2, rate = 1000, arrivals = "poisson" }, function() return { data = { r = tostring(math.random()) } } end)
        end end
        parallel(branch(1), branch(2))
        assert(drawn[1] ~= drawn[2])
        print(drawn[1], drawn[2], math.random(5, 1e9))
    "#;
    let outcome = |flags: &[&str]| {
        let done = run(script, flags).exits(0);
        (done.printed().to_owned(), done.report["plan_sha256"].clone())
    };
    let (first, other_seed) = (outcome(&[]), outcome(&["--seed", "2"]));
    assert_eq!(first, outcome(&["--set", "slow=2"]));
    assert!(first.0 != other_seed.0 && first.1 != other_seed.1);
}

#[test]
fn plain_lua_works_in_the_sandbox() {
    let folder = Folder::new();
    folder.write("lib/sizes.lua", "return { small = 2 }");
    let script = r#"
        local keys = {}
        for key in pairs { b = 1, a = 1, [10] = 1, [2] = 1, [true] = 1 } do keys[#keys + 1] = tostring(key) end
        local sizes = coroutine.wrap(function()
          for n = 1, require("lib.sizes").small do coroutine.yield(#scale("configmap", "c", n)) end
        end)
        local a = args { text = "x", flag = false, share = 0.5 }
        print(table.concat(keys, " "), sizes(), sizes(), a.text, a.flag, a.share, load("return 7")(), (load("\27Lua")))
        print(xpcall(error, function(e) return e.code end, { code = 5 }))
    "#;
    let done = folder.start(script, &["--set", "text=007", "--set", "flag=true", "--set", "share=1"]).finish().exits(0);
    assert_eq!(done.printed(), "2 10 a b true\t1\t2\t007\ttrue\t1.0\t7\tnil\nfalse\t5");
    folder.write("lib/sizes.lua", "return { small = 3 }");
    assert_ne!(
        folder.start(script, &[]).finish().exits(0).report["scenario"]["sha256"],
        done.report["scenario"]["sha256"]
    );
}

#[test]
fn a_script_that_eats_memory_is_stopped_even_inside_pcall() {
    let script = "local t = {}\nwhile true do pcall(function() t[#t + 1] = ('x'):rep(1 << 24) end) end";
    run(script, &[]).exits(2).says("more memory than the limit of 512 MiB");
}
