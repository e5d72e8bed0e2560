//! The functions that expressions can call: those of `cel` and `kube-cel`, and the ones that both lack.

use std::{
    cell::Cell,
    cmp::Ordering,
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use chrono::{DateTime, FixedOffset};
use kube_cel::{
    KubeCelExt,
    cel::{
        Context, ExecutionError, FunctionContext, IdedExpr, ResolveResult, Value,
        common::ast::{CallExpr, Expr},
        extractors::This,
        objects::{Key, OptionalValue},
    },
};

use super::{corrections, values::optional};

/// This stands in for Kubernetes' limit on the cost of one expression.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const LONGEST_RANGE: i64 = 1_000_000;
/// The function that `rewrite` puts into the evaluator's own loops. No expression can spell its name.
pub(super) const HAS_TIME_LEFT: &str = "@has_time_left";
/// The functions that only kwok's Stages have. No expression can spell these names either.
pub(super) const NOW: &str = "@now";
pub(super) const UNIX_SECOND: &str = "@unix_second";
pub(super) const SINCE_SECOND: &str = "@since_second";
/// A type is held as its name.
pub(super) const TYPES: [&str; 9] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];

thread_local! {
    static STARTED: Cell<Instant> = Cell::new(Instant::now());
}

pub(super) static LIBRARY: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut library = Context::default().with_all();
    corrections::add_to(&mut library);
    for name in TYPES {
        library.add_variable_from_value(name, name);
    }

    library.add_function(HAS_TIME_LEFT, has_time_left);
    library.add_function("type", type_name);
    library.add_function("dyn", |value: Value| -> ResolveResult { Ok(value) });
    library.add_function("bool", to_bool);
    library.add_function("lists.range", range);

    library.add_function(NOW, || -> ResolveResult { Ok(Value::Timestamp(now())) });
    library.add_function(UNIX_SECOND, |This(time): This<DateTime<FixedOffset>>| time.timestamp_micros() as f64 / 1e6);
    library.add_function(SINCE_SECOND, age_in_seconds);

    library.add_function("all", |call: &FunctionContext| decide(call, false));
    library.add_function("exists", |call: &FunctionContext| decide(call, true));
    library.add_function("existsOne", exists_one);
    library.add_function("exists_one", exists_one);
    library.add_function("transformList", transform_list);
    library.add_function("transformMap", transform_map);
    library.add_function("sortBy", sort_by);
    library.add_function("optMap", |call: &FunctionContext| map_optional(call, |value| optional(Some(value))));
    library.add_function("optFlatMap", |call: &FunctionContext| map_optional(call, |value| value));
    library
});

/// The library has no list of its functions. It does look for a method before it evaluates the method's target.
pub(super) fn exists(name: &str) -> bool {
    let target = Some(Box::new(IdedExpr { id: 0, expr: Expr::Ident("@".into()) }));
    let call = IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.into(), target, args: Vec::new() }) };
    LIBRARY.resolve(&call) == Err(ExecutionError::undeclared_reference("@"))
}

pub(super) fn start_clock() {
    STARTED.set(Instant::now());
}

fn has_time_left(call: &FunctionContext) -> Result<bool, ExecutionError> {
    if STARTED.get().elapsed() > TIME_LIMIT {
        return Err(call.error("call cost exceeds limit"));
    }
    Ok(true)
}

fn now() -> DateTime<FixedOffset> {
    DateTime::from_timestamp_nanos(jiff::Timestamp::now().as_nanosecond() as i64).fixed_offset()
}

fn age_in_seconds(This(object): This<Value>) -> Result<f64, ExecutionError> {
    let field =
        |of: &Value, name: &str| if let Value::Map(map) = of { map.map.get(&Key::from(name)).cloned() } else { None };

    match field(&object, "metadata").and_then(|metadata| field(&metadata, "creationTimestamp")) {
        Some(Value::Timestamp(created)) => Ok((now() - created).as_seconds_f64()),
        _ => Err(ExecutionError::NoSuchOverload),
    }
}

fn type_name(value: Value) -> ResolveResult {
    let name = match value {
        Value::Float(_) => "double".to_owned(),
        Value::Null => "null_type".to_owned(),
        other => other.type_of().to_string(),
    };
    Ok(name.into())
}

fn to_bool(value: Value) -> Result<bool, ExecutionError> {
    match value {
        Value::Bool(flag) => Ok(flag),
        Value::String(text) if ["1", "t", "true", "TRUE", "True"].contains(&text.as_str()) => Ok(true),
        Value::String(text) if ["0", "f", "false", "FALSE", "False"].contains(&text.as_str()) => Ok(false),
        _ => Err(ExecutionError::NoSuchOverload),
    }
}

fn range(call: &FunctionContext, length: i64) -> ResolveResult {
    if length > LONGEST_RANGE {
        return Err(call.error("call cost exceeds limit"));
    }
    Ok((0..length).collect::<Vec<_>>().into())
}

/// One turn of a loop: an index with its item, or a key with its value.
struct Turn {
    key: Value,
    value: Value,
}

/// A call such as `list.all(item, body)` or `map.transformMap(key, value, filter, body)`.
struct Loop<'a> {
    call: &'a FunctionContext<'a, 'a>,
    variables: Vec<&'a str>,
    filter: Option<&'a IdedExpr>,
    body: &'a IdedExpr,
}

impl<'a> Loop<'a> {
    fn of(call: &'a FunctionContext<'a, 'a>) -> Result<Self, ExecutionError> {
        let name = |argument: &'a IdedExpr| match &argument.expr {
            Expr::Ident(name) => Ok(name.as_str()),
            _ => Err(call.error("argument must be a simple name")),
        };

        match call.args {
            [only, body] => Ok(Self { call, variables: vec![name(only)?], filter: None, body }),
            [key, value, rest @ .., body] => {
                Ok(Self { call, variables: vec![name(key)?, name(value)?], filter: rest.first(), body })
            }
            _ => Err(ExecutionError::NoSuchOverload),
        }
    }

    fn turns(&self) -> Result<Vec<Turn>, ExecutionError> {
        match &self.call.this {
            Some(Value::List(items)) => Ok((0..)
                .zip(items.iter())
                .map(|(index, item)| Turn { key: Value::Int(index), value: item.clone() })
                .collect()),
            Some(Value::Map(map)) => {
                Ok(map.map.iter().map(|(key, value)| Turn { key: key.into(), value: value.clone() }).collect())
            }
            _ => Err(ExecutionError::NoSuchOverload),
        }
    }

    /// The value of the body, or `None` if the filter leaves this turn out.
    fn run(&self, turn: &Turn) -> Result<Option<Value>, ExecutionError> {
        let mut scope = self.call.ptx.new_inner_scope();

        // A single variable is a list's item, but a map's key.
        let is_of_map = matches!(self.call.this, Some(Value::Map(_)));
        let skipped = usize::from(self.variables.len() == 1 && !is_of_map);
        for (name, value) in self.variables.iter().zip(&[&turn.key, &turn.value][skipped..]) {
            scope.add_variable_from_value(*name, *value);
        }

        match self.filter {
            Some(filter) if scope.resolve(filter)? != Value::Bool(true) => Ok(None),
            _ => scope.resolve(self.body).map(Some),
        }
    }

    /// The value of the body for each turn that the filter takes.
    fn results(&self) -> Result<Vec<(Turn, Value)>, ExecutionError> {
        let mut results = Vec::new();
        for turn in self.turns()? {
            has_time_left(self.call)?;
            if let Some(result) = self.run(&turn)? {
                results.push((turn, result));
            }
        }
        Ok(results)
    }
}

/// Looks for a turn whose body gives `deciding`. Such a turn outweighs the errors of all others.
fn decide(call: &FunctionContext, deciding: bool) -> Result<bool, ExecutionError> {
    let each = Loop::of(call)?;

    let mut outcome = Ok(!deciding);
    for turn in each.turns()? {
        has_time_left(call)?;
        match each.run(&turn) {
            Ok(Some(Value::Bool(found))) if found == deciding => return Ok(deciding),
            Ok(Some(Value::Bool(_))) => {}
            Ok(_) => outcome = Err(ExecutionError::NoSuchOverload),
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

fn exists_one(call: &FunctionContext) -> Result<bool, ExecutionError> {
    let results = Loop::of(call)?.results()?;
    Ok(results.iter().filter(|(_, result)| *result == Value::Bool(true)).count() == 1)
}

fn transform_list(call: &FunctionContext) -> ResolveResult {
    let results = Loop::of(call)?.results()?;
    Ok(Value::List(Arc::new(results.into_iter().map(|(_, result)| result).collect())))
}

fn transform_map(call: &FunctionContext) -> ResolveResult {
    let mut map: HashMap<Key, Value> = HashMap::new();
    for (turn, result) in Loop::of(call)?.results()? {
        map.insert(turn.key.try_into().map_err(ExecutionError::unsupported_key_type)?, result);
    }
    Ok(map.into())
}

fn sort_by(call: &FunctionContext) -> ResolveResult {
    let mut results = Loop::of(call)?.results()?;
    results.sort_by(|(_, a), (_, b)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    Ok(Value::List(Arc::new(results.into_iter().map(|(turn, _)| turn.value).collect())))
}

fn map_optional(call: &FunctionContext, wrap: fn(Value) -> Value) -> ResolveResult {
    let target = call.this.as_ref().ok_or(ExecutionError::NoSuchOverload)?;
    let Some(value) = <&OptionalValue>::try_from(target)?.value() else { return Ok(optional(None)) };

    let result = Loop::of(call)?.run(&Turn { key: Value::Null, value: value.clone() })?;
    result.map(wrap).ok_or(ExecutionError::NoSuchOverload)
}
