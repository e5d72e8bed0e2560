//! The types of a kubeconfig's fields, and bringing a file into one plain form.
//!
//! To kubectl, a null or an empty string is the same as a missing field. After [`normalize`] such fields are missing.

use serde_json::{Map, Value, json};

use crate::{
    error::{Error, Result},
    input::{excerpt, type_of},
};

enum Shape {
    /// A string that is left out if it is empty.
    Text,
    /// A string that is always there, even if it is empty.
    Required,
    /// Like `Text`, but line breaks in it mean nothing.
    Base64,
    Flag,
    /// Any value. It is always there, even if it is null.
    Any,
    ListOf(&'static Shape),
    MapOf(&'static Shape),
    /// A map with these known fields. Others are left as they are.
    Fields(&'static [(&'static str, Shape)]),
}

use Shape::{Any, Base64, Fields, Flag, ListOf, MapOf, Required, Text};

const KUBECONFIG: Shape = Fields(&[
    ("apiVersion", Text),
    ("kind", Text),
    ("current-context", Text),
    ("clusters", ListOf(&Fields(&[("name", Required), ("cluster", CLUSTER)]))),
    ("users", ListOf(&Fields(&[("name", Required), ("user", USER)]))),
    ("contexts", ListOf(&Fields(&[("name", Required), ("context", CONTEXT)]))),
]);

const CLUSTER: Shape = Fields(&[
    ("server", Text),
    ("tls-server-name", Text),
    ("insecure-skip-tls-verify", Flag),
    ("certificate-authority", Text),
    ("certificate-authority-data", Base64),
    ("proxy-url", Text),
    ("disable-compression", Flag),
    ("extensions", EXTENSIONS),
]);

const USER: Shape = Fields(&[
    ("client-certificate", Text),
    ("client-certificate-data", Base64),
    ("client-key", Text),
    ("client-key-data", Base64),
    ("token", Text),
    ("tokenFile", Text),
    ("username", Text),
    ("password", Text),
    ("as", Text),
    ("as-uid", Text),
    ("as-groups", ListOf(&Required)),
    ("as-user-extra", MapOf(&ListOf(&Required))),
    ("auth-provider", Fields(&[("name", Required), ("config", MapOf(&Required))])),
    ("exec", EXEC),
    ("extensions", EXTENSIONS),
]);

const EXEC: Shape = Fields(&[
    ("apiVersion", Text),
    ("command", Text),
    ("args", ListOf(&Required)),
    ("env", ListOf(&Fields(&[("name", Required), ("value", Required)]))),
    ("installHint", Text),
    ("interactiveMode", Text),
    ("provideClusterInfo", Flag),
]);

const CONTEXT: Shape =
    Fields(&[("cluster", Required), ("user", Required), ("namespace", Text), ("extensions", EXTENSIONS)]);

const EXTENSIONS: Shape = ListOf(&Fields(&[("name", Required), ("extension", Any)]));

/// Checks the type of every known field, and removes those that are empty.
pub(super) fn normalize(kubeconfig: &mut Value) -> Result<()> {
    if !kubeconfig.is_object() && !kubeconfig.is_null() {
        return Err(Error::input(format!("it is not a kubeconfig, but {}", type_of(kubeconfig))));
    }
    KUBECONFIG.apply(kubeconfig, "")
}

impl Shape {
    /// `path` leads to `value`, as in `.users[0].name`.
    fn apply(&self, value: &mut Value, path: &str) -> Result<()> {
        if value.is_null() {
            *value = self.zero();
        }

        match (self, value) {
            (Any, _) | (Text | Required, Value::String(_)) | (Flag, Value::Bool(_)) => {}
            (Base64, Value::String(text)) => text.retain(|character| !matches!(character, '\r' | '\n')),
            (ListOf(shape), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    shape.apply(item, &format!("{path}[{index}]"))?;
                }
            }
            (MapOf(shape), Value::Object(entries)) => {
                for (key, item) in entries {
                    shape.apply(item, &format!("{path}[{:?}]", excerpt(key, 100)))?;
                }
            }
            (Fields(fields), Value::Object(entries)) => {
                for (name, shape) in *fields {
                    shape.apply_to_field(entries, name, path)?;
                }
            }
            (_, value) => {
                let path = path.trim_start_matches('.');
                let cause = format!("it must be {}, not {}", type_of(&self.zero()), type_of(value));
                return Err(Error::input(format!("{path} is not valid in a kubeconfig: {cause}")));
            }
        }
        Ok(())
    }

    fn apply_to_field(&self, parent: &mut Map<String, Value>, name: &str, parent_path: &str) -> Result<()> {
        let is_required = matches!(self, Required | Any);
        let mut value = parent.remove(name).unwrap_or_default();
        if value.is_null() && !is_required {
            return Ok(());
        }
        self.apply(&mut value, &format!("{parent_path}.{name}"))?;

        // An empty `exec` still asks for a plugin, so a map of fields is kept.
        let is_kept = is_required || matches!(self, Fields(_)) || value != self.zero();
        if is_kept {
            parent.insert(name.to_owned(), value);
        }
        Ok(())
    }

    /// What Go makes of a null.
    fn zero(&self) -> Value {
        match self {
            Text | Required | Base64 => json!(""),
            Flag => json!(false),
            Any => Value::Null,
            ListOf(_) => json!([]),
            MapOf(_) | Fields(_) => json!({}),
        }
    }
}
