//! The results and errors of expressions, held against jq's, and their limits.

use serde_json::{Value, json};

use super::{Jq, JqInput};

fn run(code: &str) -> Result<Value, String> {
    let input = json!({"n": 8, "list": [0, 1, 2, 3], "map": {"a": 1, "b": null}});
    let evaluate = || Jq::compile(code).and_then(|jq| jq.transform(&input)).map_err(|error| error.to_string());

    // A run's threads have a larger stack than a test's.
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, evaluate).unwrap().join().unwrap())
}

#[track_caller]
fn assert_result(code: &str, expected: Value) {
    assert_eq!(run(code), Ok(expected), "{code}");
}

/// `expected` lists all the results of jq 1.8.2, as JSON. In these cases, jaq on its own differs from jq.
#[track_caller]
fn assert_all_results(code: &str, expected: &str) {
    assert_eq!(run(&format!("[{code}]")), Ok(serde_json::from_str(expected).unwrap()), "{code}");
}

#[test]
fn assignment_makes_missing_maps_and_items() {
    assert_result(".a.b.c = 1 | .a", json!({"b": {"c": 1}}));
    assert_result(".x[2].y = 1 | .x", json!([null, null, {"y": 1}]));
    assert_result(".list[5] = 9 | .list", json!([0, 1, 2, 3, null, 9]));
}

#[test]
fn assignment_takes_negative_indices_and_slices() {
    assert_result(".list[-1] = 9 | .list", json!([0, 1, 2, 9]));
    assert_result(".list[1:3] = [7] | .list", json!([0, 7, 3]));
}

#[test]
fn update_operators_assign_as_jq_does() {
    assert_result(".x.y += [1] | .x", json!({"y": [1]}));
    assert_result(".x.y |= . + 1 | .x", json!({"y": 1}));
    assert_result(".map.b //= .n | .map.a //= 5 | .map", json!({"a": 1, "b": 8}));
    assert_result(".list[] *= .n | .list", json!([0, 8, 16, 24]));
}

#[test]
fn assignment_works_inside_definitions_maps_and_strings() {
    assert_result("def bump(f): f += 1; bump(.x.y) | .x", json!({"y": 1}));
    assert_result("{k: (.x.y = 1 | .x), \"s\": \"\\(.z.y = 2 | .z.y)\"}", json!({"k": {"y": 1}, "s": "2"}));
}

#[test]
fn deletion_removes_every_path_at_once() {
    assert_result("del(.list[0, 2]) | .list", json!([1, 3]));
    assert_result("del(.list[0], .list[-1], .list[0], .list[9], .no.such) | .list", json!([1, 2]));
    assert_result("del(.list[1:3], .list[0]) | .list", json!([3]));
    assert_result("del(.list[] | select(. % 2 == 0)) | .list", json!([1, 3]));
    assert_result("(.list[] | select(. < 2)) |= empty | .list", json!([2, 3]));
    assert_result("del(.map.b) | .map", json!({"a": 1}));
}

#[test]
fn whole_floats_count_as_integers() {
    assert_result(".list[.n / 4]", json!(2));
    assert_result("[5.5 % 2, (1e3 | tostring), (.no | reverse)]", json!([1, "1000", []]));
    assert_result("[.n / 2, .n / 16, 1e3]", json!([4, 0.5, 1000]));
}

#[test]
fn builtins_treat_false_and_null_as_jq_does() {
    assert_result("[{name: \"k\", value: false}] | from_entries", json!({"k": false}));
    assert_result("pick(.list[1], .map.a)", json!({"list": [null, 1], "map": {"a": 1}}));
    assert_result("[.map[]] | join(\"-\")", json!("1-"));
}

#[test]
fn multiplication_merges_maps_and_repeats_strings() {
    assert_result(".map * {b: {c: 1}} | [., \"ab\" * 2]", json!([{"a": 1, "b": {"c": 1}}, "abab"]));
}

#[test]
fn conversions_read_the_whole_string() {
    assert_all_results(r#"("500m" | tonumber?) // 0"#, "[0]");
    assert_all_results(r#""32Gi", "8", " 1", "1 2", "", ".5", "007" | tonumber?"#, "[8,0.5,7]");
    assert_all_results(r#""1 2", "", "{1:2}", "[1] x", "[1]" | fromjson?"#, "[[1]]");
    assert_all_results(r#""true false", " true", "true" | toboolean?"#, "[true]");
}

#[test]
fn arithmetic_agrees_with_jq() {
    assert_all_results("2, 0 | (4 / .)?, (5 % .)?", "[2,1]");
    assert_all_results(r#""ab" * (0, 1.5, -1)"#, r#"["","ab",null]"#);
    assert_all_results("pow(2; 10), (16 | sqrt), ([0.5, 0.5] | add) | tostring", r#"["1024","4","1"]"#);
    assert_all_results("(1, 2) + (10, 20)", "[11,12,21,22]");
}

#[test]
fn operators_group_as_in_jq() {
    assert_all_results("2 * 3 % 4, 2 * (3 % 4), 12 / 5 % 3", "[2,6,2]");
    assert_all_results(".a = null // 2 | .a", "[null]");
    assert_all_results(".a = (null // 2) | .a", "[2]");
    assert_all_results(r#""\(.a = (null // 2) | .a)""#, r#"["2"]"#);
    assert_all_results(".n // .b = 2", "[8]");
    assert_all_results("(.x // .b) = 2 | .b", "[2]");
}

#[test]
fn indices_and_slices_agree_with_jq() {
    assert_all_results(".list[1.5], .list[0.5:1.5], .no[1:], .map[0]?", "[1,[0,1],null]");
    assert_all_results("[[1, 2], [3, 4]] | .[0, 1][0, 1]", "[1,3,2,4]");
    assert_all_results(".no[1:] = [9] | .no", "[[9]]");
    assert_all_results(".list | has(-1), has(1.5)", "[false,true]");
    assert_all_results(r#".no | index("a"), has("a")"#, "[null,false]");
}

#[test]
fn deleting_a_key_keeps_the_order_of_the_others() {
    assert_all_results("{a: 1, b: 2, c: 3} | del(.a) | .[]", "[2,3]");
}

#[test]
fn reduce_and_foreach_keep_one_state() {
    assert_all_results("reduce (1, 2, 3) as $x (0; select($x != 2) | . + $x)", "[3]");
    assert_all_results("reduce (1, 2) as $x (0; . + $x, 10)", "[10]");
    assert_all_results("foreach (1, 2) as $x (0; . + $x, 10)", "[1,10,12,10]");
    assert_all_results("foreach (1, 2, 3) as $x (0; select($x != 2) | . + $x; -.)", "[-1,-3]");
}

#[test]
fn list_and_map_builtins_agree_with_jq() {
    assert_all_results("[] | flatten(1)", "[[]]");
    assert_all_results("[1] | map_values(., 2)", "[[1]]");
    assert_all_results("range(0; 3; 0), nth(0.5; 1, 2)", "[1]");
    assert_all_results(r#"[{Key: "a", name: "b", Value: 1}] | from_entries"#, r#"[{"a":1}]"#);
}

#[test]
fn base64_needs_no_padding() {
    assert_all_results(r#""YQ" | @base64d"#, r#"["a"]"#);
}

#[test]
fn dates_drop_the_fraction_of_a_second() {
    assert_all_results("1.5 | todate | ., fromdate", r#"["1970-01-01T00:00:01Z",1]"#);
}

#[test]
fn regular_expressions_agree_with_jq() {
    assert_all_results(r#""abc" | scan("(x)?(b)"), capture("(?<x>x)?(?<b>b)")"#, r#"[[null,"b"],{"x":null,"b":"b"}]"#);
    assert_all_results(r#""ba" | test("((a)|(b))+")"#, "[true]");
    assert_all_results(r#""é1É" | match("é"; "gi").offset"#, "[0,2]");
    assert_all_results(
        r#""abc" | gsub("b*"; "-"), sub("b"; empty), gsub("[ac]"; "1", "2")"#,
        r#"["-a--c-","abc","1b1","2b2"]"#,
    );
    assert_all_results(r#""a, b" | split(", *"; null)"#, r#"[["a","b"]]"#);
}

#[test]
fn raises_the_errors_of_jq() {
    let cases = [
        "1 / 0",
        ".n /= 0",
        ".map[0]",
        ".map[null]",
        ".map | first",
        ".map | has(0)",
        "del(.map[0])",
        r#"getpath(["map", 0])"#,
        r#""ab" | .[1:] = "x""#,
        "{(.n): 2}",
        "[{key: 1}] | from_entries",
        r#".n | ltrimstr("a")"#,
        ".n | flatten",
        r#""ab" | reverse"#,
        r#""a" | contains(1)"#,
        r#"[[1]] | join(",")"#,
        "[[1]] | @csv",
        "limit(-1; 1)",
        "range(null)",
        r#""2020-01-02T03:04:05+01:00" | fromdate"#,
    ];
    for code in cases {
        assert_eq!(run(&format!(r#"try [{code}] catch "raised""#)), Ok(json!("raised")), "{code}");
    }
}

#[test]
fn a_wrong_expression_names_its_fault() {
    let cases = [
        (".image = nginx", "double quotes"),
        (".image = nginx:1.27", "double quotes"),
        (".a = (", "expected"),
        (".n, .n", "more than one"),
        ("empty", "no result"),
        (".missing", "gave null"),
        (".n.x = 1", "cannot index"),
        (".list[-9] = 1", "out of bounds"),
        ("env", "not defined"),
        ("halt", "halted"),
        (r#""ab" | test("a(?=b)")? // false"#, "look-around"),
        (r#""ab" | test("a"; "s")"#, "flags"),
        (".n = infinite", "JSON"),
    ];
    for (code, fault) in cases {
        let error = run(code).expect_err(code);
        assert!(error.contains(fault), "{code}: {error}");
    }
}

#[test]
fn endless_or_huge_work_is_stopped() {
    let deep = format!("{}.{}", "(".repeat(5000), ")".repeat(5000));
    let cases = [
        "def f: f; f",
        "def f: 1 + f; f",
        "try (def f: [f]; f) catch 1",
        "[range(1e12)]",
        "last(repeat(1))",
        ".list[999999999] = 1",
        "\"x\" * 99999999999",
        "reduce range(99) as $_ (\"x\"; . + .)",
        "reduce range(99) as $_ (1; [., .]) | tojson",
        "reduce range(99) as $_ (9; . * .)",
        "reduce range(99) as $_ (\"\\\"\"; tojson)",
        "reduce range(9999) as $_ (1; [.])",
        &deep,
    ];
    for code in cases {
        let error = run(code).expect_err(code);
        assert!(error.contains("limit"), "{code}: {error}");
    }
}

#[track_caller]
fn assert_refused(code: &str) {
    let error = run(code).expect_err(code);
    assert!(error.contains("limit"), "{code}: {error}");
}

#[test]
fn a_value_cannot_grow_without_bound() {
    let steps = [
        "group_by(1)",
        "path_value(.)",
        ". as $x | null | setpath([0]; $x)",
        "setpath([0]; .) | setpath([1]; .)",
        ". as $x | map_values($x)",
        ". as $x | walk(if isnumber then $x end)",
        "try (. + {}) catch .",
    ];
    for step in steps {
        assert_refused(&format!("reduce range(9999) as $_ ([1, 1]; {step}) | 1"));
    }
}

#[test]
fn one_huge_operation_is_refused() {
    let cases = [
        r#""[" * 1000000 | fromjson"#,
        r#""a" * 2000000 | indices("a" * 1000000)"#,
        r#""a" * 99999 | explode | contains(.)"#,
        r#""a" * 99999 | explode | .[.[:50000]]"#,
        r#""a" * 99999 | explode | . as {(.[:50000]): $x} | $x"#,
        r#""a" * 99999 | explode | . as $all | sort_by($all)"#,
        r#""a" * 999999 | test("(a{99}){99}b")"#,
        r#""a" | test("(a)" * 5000)"#,
        r#""a" | test("\\pL" * 99999)"#,
        "jn(2000000000; 1e9)",
    ];
    cases.into_iter().for_each(assert_refused);
}

#[test]
fn a_huge_number_in_json_is_an_error() {
    assert_result(r#""9" * 999999 | try fromjson catch "raised""#, json!("raised"));
}

#[test]
fn an_expression_cannot_replace_the_budget() {
    assert_refused("def _tick: .; def _weigh: .; reduce range(99) as $_ (1; [., .]) | 1");
}

#[test]
fn what_jaq_frees_recursively_stays_short() {
    assert_refused("def f(g): f(g); f(.)");
    assert_refused("null | path(def f: .a.a.a | f; f)");
}

#[test]
fn a_function_with_a_filter_as_its_argument_can_recurse() {
    assert_result("def f(g): if . < 200 then g | f(g) end; 0 | f(. + 1)", json!(200));
}

#[test]
fn a_comment_cannot_hide_deep_code() {
    assert_refused(&["# \\\n\"\n", &"[".repeat(99999)].concat());
}

#[test]
fn a_string_may_have_many_escapes() {
    assert_result(&["\"", &r"a\n".repeat(20000), r#"\(.n)""#].concat(), json!("a\n".repeat(20000) + "8"));
}

#[test]
fn a_definition_with_the_name_of_a_builtin_can_be_a_path() {
    assert_result("def length: .n; length = 1 | .n", json!(1));
}

#[test]
fn a_predicate_that_keeps_reaching_a_limit_is_given_up() {
    let predicate = Jq::compile(r#""x" * . | true"#).unwrap();
    let holds = |times: u64| predicate.holds_for(&JqInput::new(&times.into())).is_ok();

    let huge = 1 << 40;
    assert_eq!([huge, huge, 1, huge, huge, 1].map(holds), [false, false, true, false, false, true]);
    assert_eq!([huge, huge, huge, 1].map(holds), [false; 4]);
}
