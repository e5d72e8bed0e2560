//! Gives a built-in object the form that decoding it into Go's types and encoding it again would.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Schema, Type};
use crate::{
    apiserver::json::{Map, Path, Value, is_zero, measure},
    input::{MAX_OBJECT_BYTES, excerpt, type_of},
};

/// What decoding one object has dropped and added.
#[derive(Default)]
pub(in crate::apiserver) struct Decoding {
    /// The paths of the fields that the schema does not have.
    pub unknown: Vec<String>,
    pub keeps_nulls: bool,
    default_bytes: usize,
    skips_defaults: bool,
}

impl Decoding {
    /// An apply keeps a custom resource's nulls, for validation to refuse. Any other write drops them.
    pub fn keeping_nulls(keeps_nulls: bool) -> Self {
        Self { keeps_nulls, ..Self::default() }
    }

    pub fn without_defaults() -> Self {
        Self { skips_defaults: true, ..Self::default() }
    }

    /// Gives `map` each default of `schema` that it lacks.
    ///
    /// A long list of empty items could grow to gigabytes, so defaults stop once the object is too large to store.
    pub fn add_defaults(&mut self, schema: &Schema, map: &mut Map) {
        for name in &schema.defaulted {
            if self.skips_defaults || self.is_too_large() || map.contains_key(name) {
                continue;
            }

            let default = schema.properties[name].default.clone().unwrap_or_default();
            self.default_bytes += name.len() + measure(&default, usize::MAX).unwrap_or_default();
            map.insert(name.clone(), default);
        }
    }

    /// Whether the defaults alone exceed the limit of a request's body.
    pub fn is_too_large(&self) -> bool {
        self.default_bytes > MAX_OBJECT_BYTES
    }
}

/// Fills in defaults, and drops unknown fields. A value of the wrong type is an error.
pub(in crate::apiserver) fn decode(
    schema: &Schema,
    value: &mut Value,
    path: Path<'_>,
    decoding: &mut Decoding,
) -> Result<(), String> {
    if !schema.of.admits(value) {
        let wanted = format!("{:?}", schema.of).to_lowercase();
        return Err(format!("{path} must be of type {wanted}, not {}", type_of(&value.to_serde())));
    }

    // A stored map was decoded in this same place when it was written.
    if value.is_stored() {
        return Ok(());
    }

    match value {
        Value::Object(_) | Value::Array(_) if schema.keeps_unknown => {}
        Value::Object(map) if schema.of == Type::Object => {
            let Some(element) = &schema.element else { return decode_fields(schema, map, path, decoding) };
            for (key, entry) in map {
                decode_element(element, entry, Path::Key(&path, key), decoding)?;
            }
        }
        Value::Array(items) if schema.of == Type::Array => {
            for (index, item) in items.iter_mut().enumerate() {
                decode_element(schema.item(), item, path.index(index), decoding)?;
            }
        }
        _ if schema.format.is_empty() => {}
        _ => {
            if let Err(wanted) = canonicalize(&schema.format, value) {
                return Err(format!("{path} is {}, not {wanted}", excerpt(&value.to_string(), 80)));
            }
        }
    }
    Ok(())
}

/// Go reads a null in a list or map as the type's zero value.
fn decode_element(schema: &Schema, value: &mut Value, path: Path<'_>, decoding: &mut Decoding) -> Result<(), String> {
    if value.is_null() {
        *value = match schema.of {
            Type::Object => Map::new().into(),
            Type::String => "".into(),
            _ => 0.into(),
        };
    }
    decode(schema, value, path, decoding)
}

fn decode_fields(schema: &Schema, map: &mut Map, path: Path<'_>, decoding: &mut Decoding) -> Result<(), String> {
    map.retain(|name, value| match schema.properties.get(name) {
        Some(field) => !is_omitted(field, value),
        None => {
            decoding.unknown.push(path.field(name).to_string());
            false
        }
    });

    decoding.add_defaults(schema, map);

    for (name, value) in map {
        decode(&schema.properties[name], value, path.field(name), decoding)?;
    }
    Ok(())
}

/// Whether Go leaves this value out. A zero of the wrong type stays, so that it is reported.
fn is_omitted(field: &Schema, value: &Value) -> bool {
    value.is_null() || (field.omits_zero && field.of.admits(value) && is_zero(value))
}

/// Checks a value against its format, and rewrites it as Go would. The error describes the format, for a message.
fn canonicalize(format: &str, value: &mut Value) -> Result<(), &'static str> {
    let text = value.as_str().unwrap_or_default();

    match format {
        "quantity" => {
            let quantity = value.as_quantity().ok_or("a quantity such as 100m or 1Gi")?;
            *value = quantity.rounded_up_to_millis().to_string().into();
        }
        "date-time" => {
            let time = parse_time(text).ok_or("an RFC 3339 time")?;
            let is_canonical = text.len() == "2000-01-01T00:00:00Z".len();
            if !is_canonical {
                *value = format!("{time:.0}").into();
            }
        }
        "micro-time" => match parse_time(text) {
            Some(time) if count_decimals(text) == 6 => *value = format!("{time:.6}").into(),
            _ => return Err("an RFC 3339 time with six decimals"),
        },
        "byte" if !is_base64(text) => return Err("base64"),
        "int32" if !is_int32(value) => return Err("a 32-bit integer"),
        _ => {}
    }
    Ok(())
}

/// Reads an RFC 3339 time. Go insists on the `T` after the date, where jiff also takes a space.
fn parse_time(text: &str) -> Option<jiff::Timestamp> {
    if text.as_bytes().get("2000-01-01".len()) != Some(&b'T') {
        return None;
    }
    text.parse().ok()
}

fn count_decimals(time: &str) -> usize {
    let Some((_, fraction)) = time.split_once('.') else { return 0 };
    fraction.bytes().take_while(u8::is_ascii_digit).count()
}

/// Go's decoder skips line breaks.
fn is_base64(text: &str) -> bool {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok()
}

fn is_int32(value: &Value) -> bool {
    value.as_i64().is_some_and(|number| i32::try_from(number).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{json::json, schema::builtin};

    fn decoded(type_name: &str, mut value: Value) -> Result<Value, String> {
        decode(&builtin(type_name), &mut value, Path::Root(""), &mut Decoding::default())?;
        Ok(value)
    }

    #[test]
    fn unknown_fields_are_dropped_and_listed() {
        let mut spec = json!({"containers": [{"name": "a", "imgae": "x"}]});
        let mut decoding = Decoding::default();
        decode(&builtin("core.v1.PodSpec"), &mut spec, Path::Root("spec"), &mut decoding).unwrap();

        assert_eq!(decoding.unknown, ["spec.containers[0].imgae"]);
        assert_eq!(spec["containers"][0].get("imgae"), None);
    }

    #[test]
    fn defaults_fill_only_what_is_missing_or_null() {
        let spec = decoded("core.v1.PodSpec", json!({"restartPolicy": "Never", "dnsPolicy": null})).unwrap();
        assert_eq!(spec["restartPolicy"], "Never");
        assert_eq!(spec["dnsPolicy"], "ClusterFirst");
        assert_eq!(spec["schedulerName"], "default-scheduler");
    }

    #[test]
    fn a_plain_zero_is_left_out() {
        let spec = decoded("core.v1.PodSpec", json!({"hostNetwork": false, "nodeName": "", "volumes": []})).unwrap();
        for field in ["hostNetwork", "nodeName", "volumes"] {
            assert_eq!(spec.get(field), None, "{field}");
        }
    }

    #[test]
    fn a_zero_behind_a_pointer_is_kept() {
        assert_eq!(decoded("apps.v1.DeploymentSpec", json!({"replicas": 0})).unwrap()["replicas"], 0);
        assert_eq!(decoded("batch.v1.JobSpec", json!({"managedBy": ""})).unwrap()["managedBy"], "");
    }

    #[test]
    fn a_null_in_a_map_becomes_a_zero_value() {
        let metadata = decoded("meta.v1.ObjectMeta", json!({"labels": {"a": null}})).unwrap();
        assert_eq!(metadata["labels"], json!({"a": ""}));
    }

    #[test]
    fn a_wrong_type_is_refused_with_its_path() {
        let error = decoded("meta.v1.ObjectMeta", json!({"labels": {"a": 1}})).unwrap_err();
        assert_eq!(error, "labels[a] must be of type string, not a number");
    }

    #[test]
    fn a_zero_of_the_wrong_type_is_refused_and_not_left_out() {
        let error = decoded("core.v1.PodSpec", json!({"hostNetwork": ""})).unwrap_err();
        assert_eq!(error, "hostNetwork must be of type boolean, not a string");
    }

    #[test]
    fn formats_take_their_canonical_form() {
        let cases = [
            ("quantity", json!(0.5), "500m"),
            ("quantity", json!("1u"), "1m"),
            ("date-time", json!("2030-01-01T02:00:00.25+02:00"), "2030-01-01T00:00:00Z"),
            ("micro-time", json!("2030-01-01T02:00:00.250000+02:00"), "2030-01-01T00:00:00.250000Z"),
            ("byte", json!("YW\nJj"), "YW\nJj"),
        ];
        for (format, mut value, canonical) in cases {
            assert_eq!(canonicalize(format, &mut value), Ok(()), "{format} {value}");
            assert_eq!(value, canonical, "{format}");
        }
    }

    #[test]
    fn values_outside_their_format_are_refused() {
        let cases = [
            ("quantity", json!("1GB")),
            ("date-time", json!("2030-01-01 00:00:00Z")),
            ("micro-time", json!("2030-01-01T00:00:00.25Z")),
            ("byte", json!("not base64")),
            ("int32", json!(1u64 << 31)),
        ];
        for (format, mut value) in cases {
            assert!(canonicalize(format, &mut value).is_err(), "{format} {value}");
        }
    }

    #[test]
    fn defaults_stop_once_the_object_is_too_large() {
        let mut spec = json!({"containers": vec![json!({}); 100_000]});
        let mut decoding = Decoding::default();
        decode(&builtin("core.v1.PodSpec"), &mut spec, Path::Root(""), &mut decoding).unwrap();

        assert!(decoding.is_too_large());
        assert_eq!(spec["containers"][99_999], json!({}));
    }
}
