//! Values as a Go template sees them.

use std::{cell::RefCell, cmp::Ordering, collections::BTreeMap, fmt, rc::Rc};

use serde_json::{Number, Value};

use crate::input::json_number;

pub(super) type Entries = BTreeMap<Rc<str>, Val>;
pub(super) type Outcome<T = Val> = Result<T, String>;

#[derive(Clone, Default)]
pub(super) enum Val {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A number from the parameters. kwokctl keeps these as text, so 0 counts as set. Here they are numbers too.
    Param(Number),
    Str(Rc<str>),
    List(Rc<[Val]>),
    /// Shared, since sprig's `set` and `merge` change a map in place.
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
    pub fn from_json(value: &Value, number: fn(&Number) -> Self) -> Self {
        match value {
            Value::Null => Self::Nil,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(it) => number(it),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => items.iter().map(|item| Self::from_json(item, number)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, entry)| (key.as_str().into(), Self::from_json(entry, number)))
                .collect::<Entries>()
                .into(),
        }
    }

    pub fn plain_number(number: &Number) -> Self {
        number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Int)
    }

    pub fn to_json(&self) -> Outcome<Value> {
        Ok(match self {
            Self::Nil => Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::Float(number) => json_number(*number).ok_or_else(|| format!("{number} cannot be written as JSON"))?,
            Self::Param(number) => number.clone().into(),
            Self::Str(text) => (**text).into(),
            Self::List(items) => items.iter().map(Self::to_json).collect::<Outcome<_>>()?,
            Self::Map(map) => Value::Object(
                map.borrow()
                    .iter()
                    .map(|(key, entry)| Ok((key.to_string(), entry.to_json()?)))
                    .collect::<Outcome<_>>()?,
            ),
        })
    }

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

    fn not(&self, wanted: &str) -> String {
        match self {
            Self::Nil => format!("expected {wanted}, but the value is missing"),
            _ => format!("expected {wanted}, not the {} {}", self.kind(), crate::input::excerpt(&self.to_string(), 40)),
        }
    }

    pub fn text(&self) -> Outcome<Rc<str>> {
        match self {
            Self::Str(text) => Ok(text.clone()),
            Self::Param(_) => Ok(self.to_string().into()),
            _ => Err(self.not("a string")),
        }
    }

    pub fn int(&self) -> Outcome<i64> {
        match self {
            Self::Int(number) => Some(*number),
            Self::Float(number) => json_number(*number).and_then(|number| number.as_i64()),
            Self::Param(number) => number.as_i64(),
            _ => None,
        }
        .ok_or_else(|| self.not("a whole number"))
    }

    pub fn list(&self) -> Outcome<&[Self]> {
        match self {
            Self::List(items) => Ok(items),
            _ => Err(self.not("a list")),
        }
    }

    pub fn map(&self) -> Outcome<&RefCell<Entries>> {
        match self {
            Self::Map(map) => Ok(map),
            _ => Err(self.not("a map")),
        }
    }

    /// As sprig converts: whatever is no number is 0.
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

    pub fn cast_int(&self) -> i64 {
        match self {
            Self::Str(text) => {
                let number = crate::input::yaml::documents(text).ok().and_then(|mut read| read.pop()?.value.as_i64());
                number.unwrap_or_default()
            }
            _ => self.int().unwrap_or(self.cast_float() as i64),
        }
    }

    /// `None` for values that Go would refuse to order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        let is_number = |value: &Self| matches!(value, Self::Int(_) | Self::Float(_) | Self::Param(_));
        match (self, other) {
            _ if is_number(self) && is_number(other) => match (self.int(), other.int()) {
                (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                _ => self.cast_float().partial_cmp(&other.cast_float()),
            },
            _ => Some(self.text().ok()?.cmp(&other.text().ok()?)),
        }
    }

    pub fn deep_equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::List(left), Self::List(right)) => {
                left.len() == right.len() && left.iter().zip(right.iter()).all(|(a, b)| a.deep_equals(b))
            }
            (Self::Map(left), Self::Map(right)) => {
                let (left, right) = (left.borrow(), right.borrow());
                left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(a, b)| a.deep_equals(b))
            }
            _ => {
                (self.kind() == "string") == (other.kind() == "string") && self.compare(other) == Some(Ordering::Equal)
            }
        }
    }
}

/// Go's `%v`.
impl fmt::Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = |position: usize| if position == 0 { "" } else { " " };
        match self {
            Self::Nil => f.write_str("<nil>"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => gotmpl::Value::Float(*number).fmt(f),
            Self::Param(number) => {
                match number.as_f64().filter(|float| number.is_f64() && (1e-6..1e21).contains(&float.abs())) {
                    Some(without_exponent) => without_exponent.fmt(f),
                    None => number.fmt(f),
                }
            }
            Self::Str(text) => f.write_str(text),
            Self::List(items) => {
                f.write_str("[")?;
                items.iter().enumerate().try_for_each(|(position, item)| write!(f, "{}{item}", space(position)))?;
                f.write_str("]")
            }
            Self::Map(map) => {
                f.write_str("map[")?;
                map.borrow()
                    .iter()
                    .enumerate()
                    .try_for_each(|(position, (key, entry))| write!(f, "{}{key}:{entry}", space(position)))?;
                f.write_str("]")
            }
        }
    }
}
