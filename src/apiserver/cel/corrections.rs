//! The functions in which `cel` and `kube-cel` differ from Kubernetes: those on text, on time, and equality.

use std::sync::Arc;

use jiff::{
    Timestamp, ZonedDateTime,
    tz::{Offset, TimeZone},
};
use kube_cel::cel::{Context, ExecutionError, FunctionContext, ResolveResult, Value, extractors::This};
use regex::Regex;

use crate::apiserver::re2;

// `rewrite` puts calls of these into expressions. No expression can spell their names.
pub(super) const EQUALS: &str = "@==";
pub(super) const NOT_EQUALS: &str = "@!=";
pub(super) const BEFORE_STRING: &str = "@before_string";
pub(super) const BEFORE_INT: &str = "@before_int";

/// A method of timestamps, which some durations have too.
struct Getter {
    name: &'static str,
    of_time: fn(&ZonedDateTime) -> i64,
    /// The milliseconds in the unit that it counts of a duration.
    unit: Option<i64>,
}

const GETTERS: [Getter; 10] = [
    Getter { name: "getFullYear", of_time: |time| time.year().into(), unit: None },
    Getter { name: "getMonth", of_time: |time| (time.month() - 1).into(), unit: None },
    Getter { name: "getDayOfYear", of_time: |time| (time.day_of_year() - 1).into(), unit: None },
    Getter { name: "getDayOfMonth", of_time: |time| (time.day() - 1).into(), unit: None },
    Getter { name: "getDate", of_time: |time| time.day().into(), unit: None },
    Getter { name: "getDayOfWeek", of_time: |time| time.weekday().to_sunday_zero_offset().into(), unit: None },
    Getter { name: "getHours", of_time: |time| time.hour().into(), unit: Some(3_600_000) },
    Getter { name: "getMinutes", of_time: |time| time.minute().into(), unit: Some(60_000) },
    Getter { name: "getSeconds", of_time: |time| time.second().into(), unit: Some(1000) },
    Getter { name: "getMilliseconds", of_time: |time| time.millisecond().into(), unit: Some(1) },
];

pub(super) fn add_to(library: &mut Context<'_>) {
    // The evaluator's own operators find no two optionals equal.
    library.add_function(EQUALS, |left: Value, right: Value| left == right);
    library.add_function(NOT_EQUALS, |left: Value, right: Value| left != right);

    library.add_function(BEFORE_STRING, before_string);
    library.add_function(BEFORE_INT, before_int);
    library.add_function("size", size);
    library.add_function("split", split);
    library.add_function("matches", matches);
    library.add_function("find", find);
    library.add_function("findAll", find_all);

    for getter in &GETTERS {
        library.add_function(getter.name, move |call: &FunctionContext| getter.get(call));
    }
}

/// Turns into text what the library's `string` cannot, or spells otherwise.
fn before_string(value: Value) -> ResolveResult {
    Ok(match value {
        Value::Bool(flag) => flag.to_string().into(),
        Value::Duration(length) => format!("{}s", length.as_seconds_f64()).into(),
        Value::Timestamp(time) => time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true).into(),
        other => other,
    })
}

fn before_int(value: Value) -> ResolveResult {
    Ok(if let Value::Timestamp(time) = value { time.timestamp().into() } else { value })
}

/// The library counts a string's bytes, where Kubernetes counts its characters.
fn size(call: &FunctionContext, This(value): This<Value>) -> Result<i64, ExecutionError> {
    match value {
        Value::String(text) => Ok(text.chars().count() as i64),
        other => kube_cel::cel::functions::size(call, This(other)),
    }
}

fn second_argument(call: &FunctionContext) -> Result<Option<Value>, ExecutionError> {
    call.args.get(1).map(|argument| call.ptx.resolve(argument)).transpose()
}

/// How many parts or matches a call asks for. A negative number asks for all.
fn limit(call: &FunctionContext) -> Result<usize, ExecutionError> {
    match second_argument(call)? {
        None => Ok(usize::MAX),
        Some(Value::Int(limit)) => Ok(usize::try_from(limit).unwrap_or(usize::MAX)),
        Some(_) => Err(ExecutionError::NoSuchOverload),
    }
}

fn split(call: &FunctionContext, This(text): This<Arc<String>>, separator: Arc<String>) -> ResolveResult {
    let limit = limit(call)?;
    if !separator.is_empty() {
        return Ok(text.splitn(limit, separator.as_str()).collect::<Vec<_>>().into());
    }

    let starts: Vec<usize> = text.char_indices().map(|(start, _)| start).take(limit).chain([text.len()]).collect();
    Ok(starts.windows(2).map(|part| &text[part[0]..part[1]]).collect::<Vec<_>>().into())
}

fn regex(call: &FunctionContext, pattern: &str) -> Result<Arc<Regex>, ExecutionError> {
    re2::compile(pattern).ok_or_else(|| call.error(format!("invalid regular expression {pattern}")))
}

fn matches(call: &FunctionContext, This(text): This<Arc<String>>, pattern: Arc<String>) -> ResolveResult {
    Ok(regex(call, &pattern)?.is_match(&text).into())
}

fn find(call: &FunctionContext, This(text): This<Arc<String>>, pattern: Arc<String>) -> ResolveResult {
    Ok(regex(call, &pattern)?.find(&text).map_or("", |found| found.as_str()).into())
}

fn find_all(call: &FunctionContext, This(text): This<Arc<String>>, pattern: Arc<String>) -> ResolveResult {
    let regex = regex(call, &pattern)?;
    let all: Vec<&str> = regex.find_iter(&text).take(limit(call)?).map(|found| found.as_str()).collect();
    Ok(all.into())
}

impl Getter {
    fn get(&self, call: &FunctionContext) -> Result<i64, ExecutionError> {
        match (&call.this, self.unit) {
            (Some(Value::Duration(length)), Some(unit)) => Ok(length.num_milliseconds() / unit),
            (Some(Value::Timestamp(time)), _) => {
                let time = Timestamp::from_millisecond(time.timestamp_millis()).map_err(|error| call.error(error))?;
                Ok((self.of_time)(&time.to_zoned_datetime(time_zone(call)?)))
            }
            _ => Err(ExecutionError::NoSuchOverload),
        }
    }
}

/// The zone that a call names, such as `Europe/Paris` or `+02:00`. Without one it is UTC.
fn time_zone(call: &FunctionContext) -> Result<TimeZone, ExecutionError> {
    let Some(argument) = call.args.first() else { return Ok(TimeZone::UTC) };
    let Value::String(name) = call.ptx.resolve(argument)? else { return Err(ExecutionError::NoSuchOverload) };

    if let Ok(offset) = name.parse::<chrono::FixedOffset>() {
        let offset = Offset::from_seconds(offset.local_minus_utc()).map_err(|error| call.error(error))?;
        return Ok(TimeZone::fixed(offset));
    }
    TimeZone::get(&name).map_err(|error| call.error(error))
}
