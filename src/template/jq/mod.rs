//! jq expressions, on jaq, with jq's results and bounded work.

mod budget;
mod convert;
mod matching;
mod natives;
mod precedence;
mod rewrite;

use std::sync::{Arc, LazyLock};

use jaq_core::{
    Compiler, Ctx, Vars,
    data::JustLut,
    load::{Arena, File, Lexer, Loader, Parser, lex::Token, parse::Def, parse::Term},
};
use jaq_json::Val;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    input::{MAX_DEPTH, excerpt},
};

type Data = JustLut<Val>;

/// Parsing and compiling recurse on operators, so their number is limited too.
const MAX_CODE_OUTSIDE_STRINGS: usize = 4096;
/// Left out, so that an expression gives the same result wherever it runs.
const IMPURE: [&str; 3] = ["env", "input", "inputs"];

static PRELUDE: LazyLock<Vec<Def<&'static str>>> = LazyLock::new(|| {
    let mut definitions: Vec<_> = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).collect();
    for source in [include_str!("compat.jq"), include_str!("builtins.jq")] {
        definitions.extend(jaq_core::load::parse(source, |parser| parser.defs()).expect("the library parses"));
    }
    definitions.into_iter().map(|definition| rewrite::Rewrite::LIBRARY.definition(definition)).collect()
});

#[derive(Clone)]
pub(crate) struct Jq {
    code: Arc<str>,
    filter: Arc<jaq_core::Filter<Data>>,
}

impl Jq {
    pub fn compile(code: &str) -> Result<Self> {
        let filter = compile(code).map_err(|error| error.at(describe(code)))?;
        Ok(Self { code: code.into(), filter: Arc::new(filter) })
    }

    pub fn source(&self) -> &str {
        &self.code
    }

    /// The expression's one result. None, several or null are a mistake in a parameter.
    pub fn transform(&self, input: &Value) -> Result<Value> {
        let fault = match self.first_results(input, 2)?.as_mut_slice() {
            [] => "gave no result",
            [Value::Null] => "gave null",
            [result] => return Ok(result.take()),
            _ => "gave more than one result",
        };
        Err(Error::input(format!("{} {fault}", describe(&self.code)))
            .hint("an expression must give the whole parameters, as `.a = 1 | .b = 2` does"))
    }

    /// Whether the first result is neither false nor null.
    pub fn holds_for(&self, input: &Value) -> Result<bool> {
        Ok(self.first_results(input, 1)?.first().is_some_and(|result| !result.is_null() && *result != false))
    }

    fn first_results(&self, input: &Value, limit: usize) -> Result<Vec<Value>> {
        budget::reset();
        let context = Ctx::<Data>::new(&self.filter.lut, Vars::new([]));
        let results = self.filter.id.run((context, convert::to_jaq(input))).take(limit).map(|result| match result {
            Ok(value) => convert::from_jaq(&value),
            Err(exception) => Err(Error::input(match exception.get_err() {
                Ok(error) => excerpt(&error.to_string(), 300),
                Err(_) => budget::exceeded().unwrap_or("it halted").to_owned(),
            })),
        });
        results.collect::<Result<_>>().map_err(|error| error.at(describe(&self.code)))
    }
}

impl PartialEq for Jq {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

fn describe(code: &str) -> String {
    format!("jq expression `{}`", excerpt(code, 120))
}

fn compile(code: &str) -> Result<jaq_core::Filter<Data>> {
    check_size(code)?;
    let body = rewrite::Rewrite::USER.term(parse(code)?);
    // A loaded module's body cannot be rewritten, so the expression goes in as a definition.
    let definitions = PRELUDE.iter().cloned().chain([Def { name: "_expression", args: Vec::new(), body }]);
    let arena = Arena::default();
    let modules = Loader::new(definitions)
        .load(&arena, File { code: "_expression", path: () })
        .map_err(|_| Error::input("it cannot be loaded"))?;
    let natives = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs()).chain(budget::natives());
    let natives = natives.chain(natives::natives()).chain([matching::native()]);
    Compiler::default().with_funs(natives.filter(|(name, ..)| !IMPURE.contains(name))).compile(modules).map_err(
        |errors| match errors.iter().flat_map(|(_, errors)| errors).next() {
            Some((name, jaq_core::compile::Undefined::Filter(0))) => quoting_hint(format!("{name} is not defined")),
            Some((name, what)) => Error::input(format!("the {} {name} is not defined", what.as_str())),
            None => Error::input("it cannot be compiled"),
        },
    )
}

fn parse(code: &str) -> Result<Term<&str>> {
    let expected = |what: &str, found: &str| match found {
        "" => quoting_hint(format!("expected {what} at the end")),
        _ => quoting_hint(format!("expected {what} at `{}`", excerpt(found, 20))),
    };
    let mut tokens = Lexer::new(code).lex().map_err(|errors| expected(errors[0].0.as_str(), errors[0].1))?;
    tokens.iter_mut().for_each(precedence::keep_parentheses);

    Parser::new(&tokens)
        .parse(|parser| parser.term())
        .map_err(|errors| expected(errors[0].0.as_str(), Token::opt_as_str(errors[0].1, code)))
}

fn quoting_hint(message: String) -> Error {
    Error::input(message)
        .hint(r#"a string needs double quotes, kept from the shell by single quotes: '.image="nginx"'"#)
}

/// Refuses code that would overflow the stack of the recursive parser.
fn check_size(code: &str) -> Result<()> {
    let (mut open, mut size) = (Vec::new(), 0);
    let mut characters = code.chars();
    while let Some(character) = characters.next() {
        let in_string = open.last() == Some(&'"');
        size += usize::from(!in_string && !character.is_whitespace());
        match (in_string, character) {
            (true, '\\') => open.extend(characters.next().filter(|escaped| *escaped == '(')),
            (true, '"') | (false, ')' | ']' | '}') => drop(open.pop()),
            (false, '"' | '(' | '[' | '{') => open.push(character),
            (false, '#') => drop(characters.find(|next| *next == '\n')),
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            return Err(Error::input(format!("it nests deeper than the limit of {MAX_DEPTH}")));
        }
        if size > MAX_CODE_OUTSIDE_STRINGS {
            let message =
                format!("it is longer than the limit of {MAX_CODE_OUTSIDE_STRINGS} characters outside strings");
            return Err(Error::input(message).hint("split it into several expressions"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(code: &str) -> Result<Value, String> {
        let input = json!({"n": 8, "list": [0, 1, 2, 3], "map": {"a": 1, "b": null}});
        Jq::compile(code).and_then(|jq| jq.transform(&input)).map_err(|error| error.to_string())
    }

    #[test]
    fn gives_the_results_of_jq() {
        let cases = [
            (".a.b.c = 1 | .a", json!({"b": {"c": 1}})),
            (".x[2].y = 1 | .x", json!([null, null, {"y": 1}])),
            (".list[5] = 9 | .list", json!([0, 1, 2, 3, null, 9])),
            (".list[-1] = 9 | .list", json!([0, 1, 2, 9])),
            (".list[1:3] = [7] | .list", json!([0, 7, 3])),
            (".x.y += [1] | .x", json!({"y": [1]})),
            (".x.y |= . + 1 | .x", json!({"y": 1})),
            (".map.b //= .n | .map.a //= 5 | .map", json!({"a": 1, "b": 8})),
            (".list[] *= .n | .list", json!([0, 8, 16, 24])),
            ("del(.list[0, 2]) | .list", json!([1, 3])),
            ("del(.list[0], .list[-1], .list[0], .list[9], .no.such) | .list", json!([1, 2])),
            ("del(.list[1:3], .list[0]) | .list", json!([3])),
            ("del(.list[] | select(. % 2 == 0)) | .list", json!([1, 3])),
            ("(.list[] | select(. < 2)) |= empty | .list", json!([2, 3])),
            ("del(.map.b) | .map", json!({"a": 1})),
            (".list[.n / 4]", json!(2)),
            ("[5.5 % 2, (1e3 | tostring), (.no | reverse)]", json!([1, "1000", []])),
            ("[.n / 2, .n / 16, 1e3]", json!([4, 0.5, 1000])),
            ("[{name: \"k\", value: false}] | from_entries", json!({"k": false})),
            ("pick(.list[1], .map.a)", json!({"list": [null, 1], "map": {"a": 1}})),
            ("def bump(f): f += 1; bump(.x.y) | .x", json!({"y": 1})),
            ("{k: (.x.y = 1 | .x), \"s\": \"\\(.z.y = 2 | .z.y)\"}", json!({"k": {"y": 1}, "s": "2"})),
            ("[.map[]] | join(\"-\")", json!("1-")),
            (".map * {b: {c: 1}} | [., \"ab\" * 2]", json!([{"a": 1, "b": {"c": 1}}, "abab"])),
        ];
        for (code, expected) in cases {
            assert_eq!(run(code), Ok(expected), "{code}");
        }
    }

    /// Each row holds all the results of jq 1.8.2.
    #[test]
    fn agrees_with_jq_where_jaq_does_not() {
        let cases = [
            (r#"("500m" | tonumber?) // 0"#, "[0]"),
            (r#""32Gi", "8", " 1", "1 2", "", ".5", "007" | tonumber?"#, "[8,0.5,7]"),
            (r#""1 2", "", "{1:2}", "[1] x", "[1]" | fromjson?"#, "[[1]]"),
            (r#""true false", " true", "true" | toboolean?"#, "[true]"),
            ("2, 0 | (4 / .)?, (5 % .)?", "[2,1]"),
            (r#""ab" * (0, 1.5, -1)"#, r#"["","ab",null]"#),
            ("pow(2; 10), (16 | sqrt), ([0.5, 0.5] | add) | tostring", r#"["1024","4","1"]"#),
            ("(1, 2) + (10, 20)", "[11,12,21,22]"),
            ("2 * 3 % 4, 2 * (3 % 4), 12 / 5 % 3", "[2,6,2]"),
            (".a = null // 2 | .a", "[null]"),
            (".a = (null // 2) | .a", "[2]"),
            (r#""\(.a = (null // 2) | .a)""#, r#"["2"]"#),
            (".n // .b = 2", "[8]"),
            ("(.x // .b) = 2 | .b", "[2]"),
            (".list[1.5], .list[0.5:1.5], .no[1:], .map[0]?", "[1,[0,1],null]"),
            ("[[1, 2], [3, 4]] | .[0, 1][0, 1]", "[1,3,2,4]"),
            (".no[1:] = [9] | .no", "[[9]]"),
            (".list | has(-1), has(1.5)", "[false,true]"),
            (r#".no | index("a"), has("a")"#, "[null,false]"),
            ("{a: 1, b: 2, c: 3} | del(.a) | .[]", "[2,3]"),
            ("reduce (1, 2, 3) as $x (0; select($x != 2) | . + $x)", "[3]"),
            ("reduce (1, 2) as $x (0; . + $x, 10)", "[10]"),
            ("foreach (1, 2) as $x (0; . + $x, 10)", "[1,10,12,10]"),
            ("foreach (1, 2, 3) as $x (0; select($x != 2) | . + $x; -.)", "[-1,-3]"),
            ("[] | flatten(1)", "[[]]"),
            ("[1] | map_values(., 2)", "[[1]]"),
            ("range(0; 3; 0), nth(0.5; 1, 2)", "[1]"),
            (r#"[{Key: "a", name: "b", Value: 1}] | from_entries"#, r#"[{"a":1}]"#),
            (r#""YQ" | @base64d"#, r#"["a"]"#),
            ("1.5 | todate | ., fromdate", r#"["1970-01-01T00:00:01Z",1]"#),
            (r#""abc" | scan("(x)?(b)"), capture("(?<x>x)?(?<b>b)")"#, r#"[[null,"b"],{"x":null,"b":"b"}]"#),
            (r#""ba" | test("((a)|(b))+")"#, "[true]"),
            (r#""é1É" | match("é"; "gi").offset"#, "[0,2]"),
            (r#""abc" | gsub("b*"; "-"), sub("b"; empty), gsub("[ac]"; "1", "2")"#, r#"["-a--c-","abc","1b1","2b2"]"#),
            (r#""a, b" | split(", *"; null)"#, r#"[["a","b"]]"#),
        ];
        for (code, expected) in cases {
            assert_eq!(run(&format!("[{code}]")), Ok(serde_json::from_str(expected).unwrap()), "{code}");
        }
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
            assert!(run(code).unwrap_err().contains(fault), "{code}: {:?}", run(code));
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
            assert!(run(code).unwrap_err().contains("limit"), "{code}: {:?}", run(code));
        }
    }
}
