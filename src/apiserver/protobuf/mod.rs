//! Turns a protobuf body into the JSON that Go would have sent for the same object.
//!
//! Nothing here is particular to a kind: the recorded `table` says what each field number means. The module only
//! computes, and the server never writes protobuf.

mod table;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt::Display;

use base64::{Engine, prelude::BASE64_STANDARD};
use table::{Count, Field, Type};
use wire::{Raw, Reader};

use super::{
    json::{Lenient, Map, Value, is_zero, push},
    schema,
    status::{Outcome, Status},
};

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

const MAGIC: &[u8] = b"k8s\0";
const MAX_DEPTH: usize = 100;
/// Two bytes make a message, which then takes hundreds in memory. No object that can be stored has this many.
const MAX_MESSAGES: usize = 300_000;
/// The one message that holds itself.
const JSON_SCHEMA: &str = "apiextensions.v1.JSONSchemaProps";

enum Problem {
    Malformed(String),
    TooLarge,
}

impl Problem {
    fn malformed(why: impl Display) -> Self {
        Self::Malformed(why.to_string())
    }
}

pub(super) fn decode(body: &[u8]) -> Outcome<Value> {
    decode_envelope(body).map_err(|problem| match problem {
        Problem::Malformed(why) => Status::bad_request(format!("the protobuf body cannot be read: {why}")),
        Problem::TooLarge => Status::too_large(format!("the protobuf body has more than {MAX_MESSAGES} messages")),
    })
}

/// After the magic comes a `runtime.Unknown`, which holds the object's type and its message.
fn decode_envelope(body: &[u8]) -> Result<Value, Problem> {
    let envelope = body.strip_prefix(MAGIC).ok_or_else(|| Problem::malformed("it does not start with k8s"))?;
    let envelope = Reader(envelope);
    let type_meta = Reader(envelope.bytes(1)?);
    let api_version = type_meta.text(1)?;
    let kind = type_meta.text(2)?;

    // Every group has DeleteOptions, and they are the same in all.
    let is_options = kind == "DeleteOptions";
    let name = schema::type_name(if is_options { "meta/v1" } else { &api_version }, &kind);

    let mut object = Decoder::default().message(&name, envelope.bytes(2)?)?;
    object.set("apiVersion", api_version);
    object.set("kind", kind);
    Ok(object)
}

#[derive(Default)]
struct Decoder {
    depth: usize,
    messages: usize,
}

impl Decoder {
    fn message(&mut self, name: &str, bytes: &[u8]) -> Result<Value, Problem> {
        let fields = table::message(name).ok_or_else(|| Problem::malformed(format!("{name} is no built-in kind")))?;
        self.messages += 1;
        if self.messages > MAX_MESSAGES {
            return Err(Problem::TooLarge);
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Problem::malformed(format!("it nests deeper than {MAX_DEPTH} messages")));
        }

        let mut object = Map::new();
        let mut reader = Reader(bytes);
        while let Some((number, raw)) = reader.next_field()? {
            // A newer client may send fields that this release lacks. kube-apiserver skips them too.
            if let Some(field) = fields.get(&number) {
                self.add_field(&mut object, field, raw)?;
            }
        }

        self.depth -= 1;
        Ok(object.into())
    }

    fn add_field(&mut self, object: &mut Map, field: &Field, raw: Raw<'_>) -> Result<(), Problem> {
        match field.count {
            Count::One => match self.value(&field.of, raw)? {
                Value::Null => {}
                Value::Object(mut inlined) if field.name.is_empty() => object.append(&mut inlined),
                // Go's `omitempty` has no effect on a struct.
                zero if field.omits_zero && !zero.is_object() && is_zero(&zero) => {}
                value => _ = object.insert(field.name.clone(), value),
            },
            Count::List => {
                let list = object.entry(field.name.clone()).or_insert_with(|| Value::Array(Vec::new()));
                self.add_items(list, &field.of, raw)?;
            }
            Count::Map => {
                let entry = Reader(raw.bytes()?);
                let value = self.value(&field.of, Raw::Bytes(entry.bytes(2)?))?;
                object.entry(field.name.clone()).or_insert(Value::Null).set(&entry.text(1)?, value);
            }
        }
        Ok(())
    }

    /// Adds one item, or all the numbers of a packed list.
    fn add_items(&mut self, list: &mut Value, of: &Type, raw: Raw<'_>) -> Result<(), Problem> {
        let (Type::Int32 | Type::Int64, Raw::Bytes(packed)) = (of, raw) else {
            push(list, self.value(of, raw)?);
            return Ok(());
        };

        let mut packed = Reader(packed);
        while !packed.0.is_empty() {
            push(list, self.value(of, Raw::Varint(packed.varint()?))?);
        }
        Ok(())
    }

    fn value(&mut self, of: &Type, raw: Raw<'_>) -> Result<Value, Problem> {
        let message = || raw.bytes().map(Reader);

        Ok(match of {
            Type::String => text(raw)?,
            Type::Bytes => BASE64_STANDARD.encode(raw.bytes()?).into(),
            Type::Bool => (raw.integer()? != 0).into(),
            Type::Int32 => (raw.integer()? as i32).into(),
            Type::Int64 => raw.integer()?.into(),
            Type::Double => number(raw.double()?),
            Type::Time => time(message()?, 0)?,
            Type::MicroTime => time(message()?, 6)?,
            Type::Quantity => message()?.text(1)?.into(),
            Type::IntOrString => int_or_string(message()?)?,
            Type::Json => embedded_json(message()?.bytes(1)?)?,
            Type::Strings => texts(message()?, 1)?,
            Type::SchemaOrBool => match self.schemas(message()?, 2)?.pop() {
                Some(schema) => schema,
                None => (message()?.integer(1)? != 0).into(),
            },
            Type::SchemaOrSchemas => match self.schemas(message()?, 1)?.pop() {
                Some(schema) => schema,
                None => self.schemas(message()?, 2)?.into(),
            },
            Type::SchemaOrStrings => match self.schemas(message()?, 1)?.pop() {
                Some(schema) => schema,
                None => texts(message()?, 2)?,
            },
            Type::Message(name) => self.message(name, raw.bytes()?)?,
        })
    }

    /// The JSON schemas in the field with this number.
    fn schemas(&mut self, message: Reader<'_>, number: u32) -> Result<Vec<Value>, Problem> {
        message.all(number)?.into_iter().map(|raw| self.message(JSON_SCHEMA, raw.bytes()?)).collect()
    }
}

fn text(raw: Raw<'_>) -> Result<Value, Problem> {
    Ok(String::from_utf8_lossy(raw.bytes()?).into())
}

fn texts(message: Reader<'_>, number: u32) -> Result<Value, Problem> {
    message.all(number)?.into_iter().map(text).collect()
}

/// Go writes a whole number without decimals.
fn number(double: f64) -> Value {
    let whole = double as i64;
    if whole as f64 == double { whole.into() } else { double.into() }
}

/// An empty message is Go's zero time, which is null in JSON.
fn time(message: Reader<'_>, decimals: usize) -> Result<Value, Problem> {
    if message.0.is_empty() {
        return Ok(Value::Null);
    }

    let nanos = message.integer(2)? as i32;
    let time = jiff::Timestamp::new(message.integer(1)?, nanos).map_err(Problem::malformed)?;
    Ok(format!("{time:.decimals$}").into())
}

fn int_or_string(message: Reader<'_>) -> Result<Value, Problem> {
    let is_string = message.integer(1)? == 1;
    Ok(if is_string { message.text(3)?.into() } else { (message.integer(2)? as i32).into() })
}

fn embedded_json(bytes: &[u8]) -> Result<Value, Problem> {
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(bytes)
        .map_err(|error| Problem::malformed(format!("a field that holds JSON has none: {error}")))
}
