use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::apiserver::json::json;

fn run(text: &str) -> Result<bool, String> {
    let object = json!({"a-b": 1, "namespace": "é", "list": [{}, {"name": "x"}], "map": {"k": 2}});
    let mut scope = Scope::new();
    scope.set("self", untyped(&object));
    scope.test(&compile(text).unwrap())
}

#[test]
fn expressions_mean_what_they_mean_in_kubernetes() {
    for text in [
        "self.a__dash__b == 1 && has(self.a__dash__b) && size(self.__namespace__) == 1",
        "self.?missing.?deeper.orValue(5) == 5 && self.?map.k.value() == 2 && !self.?missing.hasValue()",
        "self.list.exists(item, item.name == 'x') && !self.list.all(item, item.name == 'y')",
        "self.list.filter(item, has(item.name)).map(item, item.name) == ['x']",
        "self.map.all(key, key == 'k') && self.map.exists(key, value, value == 2)",
        "[5, 6].transformList(index, item, index > 0, item + index) == [7]",
        "self.map.transformMap(key, value, value * 2) == {'k': 4} && [1, 2].existsOne(index, item, item == 2)",
        "['bb', 'a'].sortBy(text, size(text)) == ['a', 'bb']",
        "self.?map.optMap(found, found.k).value() == 2 && !self.?missing.optFlatMap(found, found.?k).hasValue()",
        "type(1) == int && type(1.5) == double && type('') == string && type([]) == list && type(dyn(true)) == bool",
        "quantity('1Gi').isGreaterThan(quantity('1G')) && sets.contains([1, 2], [2]) && isIP('::1')",
        "duration('90s') > duration('1m') && 1 < 1.5 && 'a' in ['a'] && bool('true')",
        "self.?map.k == optional.of(2) && self.?missing == self.?other && self.?map != self.?missing",
        "has(self.?map.k) && !has(self.?map.other) && !has(self.?missing.k)",
        "!!true && --1 == 1 && 2 - -1 == 3 && '!!' != '' // it's so",
        r#"size("a\'b") == 3 && size('a\"b') == 3 && """a"b""" == 'a"b' && r'\w' == '\\w' && size(b'a') == 1"#,
        r"'a-b'.matches('^[\\w-.]+$') && 'a1b2'.findAll('[0-9]', 1) == ['1'] && 'éb'.split('') == ['é', 'b']",
        "string(true) == 'true' && string(duration('90m')) == '5400s' && duration('90m').getHours() == 1",
        "timestamp('1970-01-01T03:00:00+02:00').getHours() == 1",
        "timestamp('1970-01-01T01:00:00Z').getHours('+02:00') == 3",
        "int(timestamp('1970-01-01T00:01:00Z')) == 60 && string(ip('::1')) == '::1'",
        "format.named('uuid').hasValue() && !format.named('none').hasValue() && 1 == 1.0",
    ] {
        assert_eq!(run(text), Ok(true), "{text}");
    }
}

#[test]
fn an_error_counts_unless_another_item_decides() {
    assert_eq!(run("self.list.all(item, item.name == 'x')").unwrap_err(), "no such key: name");
}

#[test]
fn an_endless_loop_is_cut_off() {
    let error = run("lists.range(9999).all(a, lists.range(9999).all(b, lists.range(9999).exists_one(c, c == 0)))");
    assert!(error.unwrap_err().contains("cost exceeds limit"));
}

#[test]
fn what_only_kubernetes_has_is_told_from_what_nobody_has() {
    assert!(matches!(compile("authorizer.path('/').check('get').allowed()"), Err(Unfit::Unsupported(_))));
    assert!(matches!(compile("nothing(1)"), Err(Unfit::Invalid(_))));
    assert!(matches!(compile("1 <"), Err(Unfit::Invalid(_))));
}

#[test]
fn the_schema_shows_a_mistake() {
    let item = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"type": "array", "items": item});
    let check = |text: &str| compile(text).unwrap().check_types(&schema, false);

    assert_eq!(check("self[0].size"), Ok(Some("int")));
    assert_eq!(check("self.map(it, it.size).all(size, type(size) == int && sets.contains([1], [size]))"), Ok(None));
    assert_eq!(check("self.all(it, it.sise > 0)").unwrap_err(), "undefined field 'sise'");
    assert_eq!(check("slef.size() > 0").unwrap_err(), "undeclared reference to 'slef'");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_compiles_to_the_same_outcome_twice(
        words in vec(select(vec!["self", ".", "all", "(", ")", ",", "x", "1", "?", "[", "]", "'", "-", "{", "}"]), 0..9),
    ) {
        let text = words.concat();
        let outcome = || parse(&text).map(|program| Scope::new().evaluate(&program));
        prop_assert_eq!(outcome(), outcome());
    }
}
