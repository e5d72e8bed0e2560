//! minijinja templates that make YAML.
//!
//! A printed string, list or map never passes through the YAML parser. The output holds a marker
//! for it, which is filled in after parsing. So "yes" and "0644" stay strings, no value can break
//! the document, and `{{ name }}-svc` works in plain, quoted and block scalars alike.

mod convert;
mod helpers;

use std::io;

use minijinja::{
    AutoEscape, Environment, ErrorKind, Output, State, UndefinedBehavior, syntax::SyntaxConfig, value::ValueKind,
};
use serde_json::Value;

use super::{Member, Rendering};
use crate::{
    error::{Error, Result},
    input::MAX_OBJECT_BYTES,
};

/// Private-use characters, around the index of a printed value.
const MARKER: [char; 2] = ['\u{E000}', '\u{E001}'];
const FUEL: u64 = 2_000_000;
const TOO_LARGE: &str = "the output is larger than the limit of 3 MiB";

pub(super) struct Template {
    environment: Environment<'static>,
    place: String,
}

#[derive(Default)]
struct Printed {
    values: Vec<Value>,
    bytes: usize,
}

impl Template {
    /// `place` names the template in errors.
    pub fn new(place: &str, source: &str) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(100);
        environment.set_syntax(
            SyntaxConfig::builder().keep_trailing_newline(true).build().map_err(|error| explain(place, &error))?,
        );
        // Any escaping makes a macro's output count as printed already.
        environment.set_auto_escape_callback(|_| AutoEscape::Custom("yaml".into()));
        environment.set_formatter(print);
        helpers::add_to(&mut environment);
        environment.add_template_owned(place.to_owned(), source.to_owned()).map_err(|error| explain(place, &error))?;
        Ok(Self { environment, place: place.to_owned() })
    }

    pub fn render(&self, member: &Member<'_>) -> Result<Rendering> {
        let explain = |error| explain(&self.place, &error);
        let mut output = Bounded(Vec::new());
        let template = self.environment.get_template(&self.place).map_err(explain)?;
        let variables = helpers::Variables::of(member);
        let context = minijinja::Value::from_dyn_object(variables.clone());
        let captured = template.render_captured_to(context, &mut output).map_err(explain)?;

        let printed = captured.state().get_extension::<Printed>().map_or(&[][..], |printed| &printed.values);
        let mut filler = Filler { printed, room: 2 * MAX_OBJECT_BYTES };
        let readable = |line: &str| Filler { printed, room: MAX_OBJECT_BYTES }.text(line).unwrap_or_default();
        let value = super::output::parse(&String::from_utf8_lossy(&output.0), readable)
            .map_err(|(error, _)| error)
            .and_then(|skeleton| filler.value(skeleton))
            .map_err(|error| error.at(&self.place))?;
        Ok(Rendering { value, may_vary: variables.was_member_read() })
    }
}

fn explain(place: &str, error: &minijinja::Error) -> Error {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "the template takes more steps than the limit allows".to_owned(),
        (ErrorKind::WriteFailure, _) => TOO_LARGE.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let (Some(line), Some(source)) = (error.line(), error.template_source()) else {
        return Error::input(cause).at(place);
    };
    let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    Error::input(cause)
        .at(format!("{place}:{line}"))
        .detail(format!("> {line:3} | {}", crate::input::excerpt(text, 160)))
}

fn print(output: &mut Output, state: &mut State, value: &minijinja::Value) -> Result<(), minijinja::Error> {
    if value.is_safe() {
        return Ok(write!(output, "{value}")?);
    }
    let printed = state.get_or_insert_extension_with(Printed::default);
    let json = convert::to_json_counting(value, &mut printed.bytes)?;
    if matches!(value.kind(), ValueKind::None | ValueKind::Undefined | ValueKind::Bool | ValueKind::Number) {
        return Ok(write!(output, "{json}")?);
    }
    printed.values.push(json);
    Ok(write!(output, "{}{}{}", MARKER[0], printed.values.len() - 1, MARKER[1])?)
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OBJECT_BYTES {
            return Err(io::Error::other(TOO_LARGE));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Puts printed values where their markers are.
struct Filler<'a> {
    printed: &'a [Value],
    /// Bytes left. A captured block or a YAML alias can repeat a marker.
    room: usize,
}

impl<'a> Filler<'a> {
    /// The value of the marker that `text` starts with, and the text after it.
    fn leading<'t>(&mut self, text: &'t str) -> Result<Option<(&'a Value, &'t str)>> {
        let found = text.strip_prefix(MARKER[0]).and_then(|text| {
            let (index, rest) = text.split_once(MARKER[1])?;
            Some((self.printed.get(index.parse::<usize>().ok()?)?, rest))
        });
        if let Some((value, _)) = found {
            self.room = self.room.checked_sub(convert::size(value)).ok_or_else(|| Error::input(TOO_LARGE))?;
        }
        Ok(found)
    }

    fn text(&mut self, mut text: &str) -> Result<String> {
        let mut filled = String::new();
        while let Some(at) = text.find(MARKER[0]) {
            filled += &text[..at];
            let (value, rest) = match self.leading(&text[at..])? {
                Some((Value::String(string), rest)) => (string.clone(), rest),
                Some((other, rest)) => (other.to_string(), rest),
                None => (MARKER[0].to_string(), &text[at + MARKER[0].len_utf8()..]),
            };
            filled += &value;
            text = rest;
        }
        Ok(filled + text)
    }

    fn value(&mut self, skeleton: Value) -> Result<Value> {
        Ok(match skeleton {
            Value::String(text) => match self.leading(&text)? {
                Some((whole, "")) => whole.clone(),
                _ => self.text(&text)?.into(),
            },
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect::<Result<_>>()?,
            Value::Object(map) => {
                let entries = map.into_iter().map(|(key, value)| Ok((self.text(&key)?, self.value(value)?)));
                Value::Object(entries.collect::<Result<_>>()?)
            }
            scalar => scalar,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::template::Addresses;

    fn render(source: &str, parameters: &Value) -> Result<Value, String> {
        let member = Member {
            name: "web-000007",
            namespace: "ns",
            index: 7,
            seed: 1,
            parameters,
            addresses: &Addresses::default(),
        };
        let rendering = Template::new("t.j2", source).and_then(|template| template.render(&member));
        rendering.map(|rendering| rendering.value).map_err(|error| error.to_string())
    }

    #[test]
    fn a_value_stays_the_value_it_was() {
        let source = "{% macro m(x) %}{{ x }}{% endmacro %}\nplain: {{ params.v }}\nquoted: \"<{{ params.v }}>\"\n\
                      block: |\n  {{ params.v }}\nmacro: {{ m(params.v) }}\n{{ params.v }}: key\n";
        for text in ["yes", "0644", "", "a: b\n- c #\"'\\", "\u{E000}0\u{E001}", "{{ x }}"] {
            let expected = json!({
                "plain": text, "quoted": format!("<{text}>"), "block": format!("{text}\n"), "macro": text, text: "key",
            });
            assert_eq!(render(source, &json!({"v": text})), Ok(expected));
        }
        for value in [json!(true), json!(null), json!(1.5), json!(u64::MAX), json!([1, "2"]), json!({"on": "off"})] {
            assert_eq!(render("v: {{ params.v }}", &json!({"v": value})), Ok(json!({"v": value})));
        }
    }

    #[test]
    fn has_the_helpers_of_go_templates() {
        let source = "a: {{ AddCIDR(params.base, index) }}\nb: {{ Quote(index) }}\nc: {{ YAML(params, 1) }}\n\
                      d: {{ trunc(3, Name()) }}\ne: {{ randAlpha(8) != randAlpha(8) }}";
        let expected = json!({"a": "10.0.7.1/24", "b": "7", "c": {"base": "10.0.0.1/24"}, "d": "web", "e": true});
        assert_eq!(render(source, &json!({"base": "10.0.0.1/24"})), Ok(expected));
    }

    #[test]
    fn errors_name_their_line() {
        assert!(render("a: 1\nb: {{ params.missing }}", &json!({})).unwrap_err().starts_with("t.j2:2: undefined"));
        assert!(render("a: 1\n{% if %}", &json!({})).unwrap_err().starts_with("t.j2:2: syntax"));
        assert!(render("a: {{ name }}\n b: c: d", &json!({})).unwrap_err().contains("1 | a: web-000007"));
        assert!(render("a: 1\n---\nb: 2", &json!({})).unwrap_err().contains("second YAML document"));
    }

    #[test]
    fn work_and_output_are_bounded() {
        let cases = [
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "a: {% for a in range(99999) %}{{ 'x' * 1000 }}{% endfor %}",
            "{% set n = scratch(v='x') %}{% for a in range(99) %}{% set n.v = n.v ~ n.v %}{% endfor %}",
            "{% set n = scratch(v=1) %}{% for a in range(99) %}{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v }}",
            "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        ];
        for source in cases {
            let error = render(source, &json!({})).unwrap_err();
            assert!(error.contains("limit"), "{source}: {error}");
        }
    }
}
