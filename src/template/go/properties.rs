//! Seeded property tests of the evaluator and of sprig's functions.

use proptest::{prelude::*, sample::select};
use serde_json::json;

use super::{Template, functions, tests::render};
use crate::template::{
    Addresses, Member,
    generate::{awkward_text, json, seeded},
};

/// Operands of every type, with the extremes of each.
const OPERANDS: [&str; 18] = [
    "0",
    "1",
    "-1",
    "7",
    "9223372036854775807",
    "-9223372036854775808",
    "1e308",
    "-0.5",
    "nil",
    "true",
    r#""""#,
    r#""é é,a""#,
    r#""%[2]*d""#,
    r#""10.0.0.1/24""#,
    ".n",
    ".map",
    ".list",
    "(list)",
];

/// The value of `action`, with `value` as `.v`.
fn evaluate(action: &str, value: &serde_json::Value) -> serde_json::Value {
    let parameters = json!({"v": value});
    let addresses = Addresses::default();
    let member = Member { name: "a", namespace: "", index: 0, seed: 1, parameters: &parameters, addresses: &addresses };

    let template = Template::new("r.yaml", 1, &["{{ toJson (list (", action, ")) }}"].concat()).unwrap();
    template.render(&member).unwrap()[0].take()
}

/// A part of a template, with the text that it prints.
#[derive(Clone, Debug)]
struct Block {
    source: String,
    printed: String,
}

fn block() -> impl Strategy<Value = Block> {
    let text = "[a-z]{1,2}".prop_map(|text| Block { source: text.clone(), printed: text });

    text.prop_recursive(4, 16, 2, |inner| {
        (0..5, 0..3usize, inner.clone(), inner).prop_map(|(form, count, first, second)| {
            let (opening, middle, times) = match form {
                0 => (format!("if {count}"), "{{ else }}", count.min(1)),
                1 => (format!("with {count}"), "{{ else }}", count.min(1)),
                2 => (format!("range until {count}"), "{{ else }}", count),
                3 => (format!("range {count}"), "{{ break }}x{{ else }}", count.min(1)),
                _ => (format!("range {count}"), "{{ continue }}x{{ else }}", count),
            };
            let source = ["{{ ", &opening, " }}", &first.source, middle, &second.source, "{{ end }}."].concat();
            let printed = if times == 0 { second.printed } else { first.printed.repeat(times) };
            Block { source, printed: printed + "." }
        })
    })
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn any_text_gives_an_object_or_an_error_with_its_place(
        source in r#"(é: |\n|\{\{-? ?((if|range|with|else|end|define|template|block|printf|slice|wrap|abbrevboth|substr|seq|\$x|\$|:=|=|,|\.|\.n|\.list|-1|7|0x|'é'|"%\[|"é é"|\(|\)|\||/\*|\*/) ?){0,5}-?\}\}){0,4}"#
    ) {
        prop_assert!(render(&source).err().is_none_or(|error| error.starts_with("r.yaml:")));
    }

    #[test]
    fn any_call_gives_a_value_or_an_error_with_its_place(
        name in select(functions::Dialect::Stage.names().collect::<Vec<_>>()),
        operands in prop::collection::vec(select(OPERANDS.as_slice()), 1..4),
    ) {
        let source = ["{{ $_ := ", name, " ", &operands.join(" "), " }}a: 1"].concat();
        prop_assert!(render(&source).err().is_none_or(|error| error.starts_with("r.yaml:11: ")));
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn blocks_print_what_their_conditions_and_counts_say(block in block()) {
        prop_assert_eq!(render(&format!("v: '{}'", block.source)), Ok(json!({"v": block.printed})));
    }

    #[test]
    fn a_value_survives_json_and_a_deep_copy(value in json()) {
        prop_assert_eq!(evaluate(".v | toJson | fromJson | deepCopy", &value), value);
    }

    #[test]
    fn a_text_survives_each_function_with_its_inverse(text in awkward_text().prop_map(serde_json::Value::from)) {
        let round_trips = [
            ".v | b64enc | b64dec",
            r#".v | splitList " " | join " ""#,
            r#".v | splitList "" | reverse | reverse | join """#,
            r#"print "x" .v | trimPrefix "x""#,
            "regexFind (regexQuoteMeta .v) .v",
        ];
        for action in round_trips {
            prop_assert_eq!(&evaluate(action, &text), &text, "{}", action);
        }
    }
}
