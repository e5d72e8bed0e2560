//! Values as a Go template sees them.

use std::{cell::RefCell, cmp::Ordering, collections::BTreeMap, fmt, rc::Rc};

use serde_json::{Number, Value};

use crate::input::{excerpt, json_number, yaml};

pub(super) type Entries = BTreeMap<Rc<str>, Val>;
/// An error is only a message here. `Template::render` adds its place.
pub(super) type Outcome<T = Val> = Result<T, String>;

/// A value in a template. A clone shares its text, list or map.
#[derive(Clone, Default)]
pub(super) enum Val {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A number from the parameters. kwokctl keeps these as text, so 0 counts as true and each works as a string.
    /// Here each works as a number too.
    Param(Number),
    Str(Rc<str>),
    List(Rc<[Val]>),
    /// A map is mutable and shared, since sprig's `set` and `merge` change a map in place.
    Map(Rc<RefCell<Entries>>),
}

macro_rules! from {
    ($($source:ty => $variant:ident),*) => {
        $(impl From<$source> for Val {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}
from!(bool => Bool, i64 => Int, f64 => Float, &str => Str, String => Str, Rc<str> => Str, Vec<Val> => List);

impl From<Entries> for Val {
    fn from(entries: Entries) -> Self {
        Self::Map(Rc::new(entries.into()))
    }
}

impl<T: Into<Val>> FromIterator<T> for Val {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Val {
    /// Converts a kind's parameters, whose numbers become [`Val::Param`].
    pub fn from_parameters(parameters: &Value) -> Self {
        Self::from_json_with(parameters, |number| Self::Param(number.clone()))
    }

    pub fn from_json(value: &Value) -> Self {
        Self::from_json_with(value, Self::plain_number)
    }

    fn from_json_with(value: &Value, convert_number: fn(&Number) -> Self) -> Self {
        let convert = |inner| Self::from_json_with(inner, convert_number);
        match value {
            Value::Null => Self::Nil,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => convert_number(number),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => items.iter().map(convert).collect(),
            Value::Object(map) => {
                let entries: Entries = map.iter().map(|(key, entry)| (key.as_str().into(), convert(entry))).collect();
                entries.into()
            }
        }
    }

    /// An `Int` if the number is one, and a `Float` otherwise.
    pub fn plain_number(number: &Number) -> Self {
        match number.as_i64() {
            Some(whole) => Self::Int(whole),
            None => Self::Float(number.as_f64().unwrap_or(f64::NAN)),
        }
    }

    pub fn to_json(&self) -> Outcome<Value> {
        match self {
            Self::Nil => Ok(Value::Null),
            Self::Bool(flag) => Ok((*flag).into()),
            Self::Int(number) => Ok((*number).into()),
            Self::Float(number) => json_number(*number).ok_or_else(|| format!("{number} cannot be written as JSON")),
            Self::Param(number) => Ok(number.clone().into()),
            Self::Str(text) => Ok((**text).into()),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => {
                let map = map.borrow();
                let entries = map.iter().map(|(key, entry)| Ok((key.to_string(), entry.to_json()?)));
                entries.collect::<Outcome<_>>().map(Value::Object)
            }
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Float(_) | Self::Param(_))
    }

    /// Whether `if` takes its first branch for this value.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Param(_) => true,
            Self::Str(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.borrow().is_empty(),
        }
    }

    /// Go's name for the kind of value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::Param(number) => Self::plain_number(number).kind(),
            Self::Str(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
        }
    }

    fn type_error(&self, expected: &str) -> String {
        match self {
            Self::Nil => format!("expected {expected}, but the value is missing"),
            _ => format!("expected {expected}, not the {} {}", self.kind(), excerpt(&self.to_string(), 40)),
        }
    }

    /// The value as a string argument. This and the next four methods fail on a value of another type.
    pub fn text(&self) -> Outcome<Rc<str>> {
        match self {
            Self::Str(text) => Ok(text.clone()),
            Self::Param(_) => Ok(self.to_string().into()),
            _ => Err(self.type_error("a string")),
        }
    }

    pub fn int(&self) -> Outcome<i64> {
        let whole = match self {
            Self::Int(number) => Some(*number),
            Self::Float(number) => json_number(*number).and_then(|number| number.as_i64()),
            Self::Param(number) => number.as_i64(),
            _ => None,
        };
        whole.ok_or_else(|| self.type_error("a whole number"))
    }

    pub fn count(&self) -> Outcome<usize> {
        usize::try_from(self.int()?).map_err(|_| format!("the count {self} is negative"))
    }

    pub fn list(&self) -> Outcome<&[Self]> {
        match self {
            Self::List(items) => Ok(items),
            _ => Err(self.type_error("a list")),
        }
    }

    pub fn map(&self) -> Outcome<&RefCell<Entries>> {
        match self {
            Self::Map(map) => Ok(map),
            _ => Err(self.type_error("a map")),
        }
    }

    /// Converts as sprig does: a value that cannot be read as a number is 0.
    pub fn cast_float(&self) -> f64 {
        match self {
            Self::Bool(flag) => f64::from(*flag),
            Self::Int(number) => *number as f64,
            Self::Float(number) => *number,
            Self::Param(number) => number.as_f64().unwrap_or_default(),
            Self::Str(text) => text.parse().unwrap_or_default(),
            _ => 0.0,
        }
    }

    /// Converts as sprig does: a float loses its fraction, and a value that cannot be read as a number is 0.
    pub fn cast_int(&self) -> i64 {
        match self {
            Self::Str(text) => parse_int(text).unwrap_or_default(),
            _ => self.int().unwrap_or(self.cast_float() as i64),
        }
    }

    /// Orders two numbers or two strings. The result is `None` for values that Go would refuse to order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        if self.is_number() && other.is_number() {
            return match (self.int(), other.int()) {
                (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                _ => self.cast_float().partial_cmp(&other.cast_float()),
            };
        }

        let left = self.text().ok()?;
        let right = other.text().ok()?;
        Some(left.cmp(&right))
    }

    pub fn deep_equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Str(left), Self::Str(right)) => left == right,
            (Self::List(left), Self::List(right)) => {
                left.len() == right.len() && left.iter().zip(right.iter()).all(|(a, b)| a.deep_equals(b))
            }
            (Self::Map(left), Self::Map(right)) => {
                let left = left.borrow();
                let right = right.borrow();
                left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(a, b)| a.deep_equals(b))
            }
            _ if self.is_number() && other.is_number() => self.compare(other) == Some(Ordering::Equal),
            _ => false,
        }
    }
}

/// Reads an integer with the YAML reader, which knows Go's forms such as `0x1f` and `0644`.
fn parse_int(text: &str) -> Option<i64> {
    // A longer text could be a large document.
    if text.len() > 80 {
        return None;
    }

    let documents = yaml::documents(text).ok()?;
    documents.last()?.value.as_i64()
}

/// Prints a value as Go's `%v` does.
impl fmt::Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |position: usize| if position == 0 { "" } else { " " };

        match self {
            Self::Nil => f.write_str("<nil>"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => gotmpl::Value::Float(*number).fmt(f),
            Self::Param(number) => match number.as_f64() {
                // Go's JSON encoder writes a float of this size without an exponent.
                Some(float) if number.is_f64() && (1e-6..1e21).contains(&float.abs()) => float.fmt(f),
                _ => number.fmt(f),
            },
            Self::Str(text) => f.write_str(text),

            Self::List(items) => {
                f.write_str("[")?;
                for (position, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", separator(position))?;
                }
                f.write_str("]")
            }
            Self::Map(map) => {
                f.write_str("map[")?;
                for (position, (key, entry)) in map.borrow().iter().enumerate() {
                    write!(f, "{}{key}:{entry}", separator(position))?;
                }
                f.write_str("]")
            }
        }
    }
}
