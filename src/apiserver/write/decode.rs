//! The decode step: from a request's JSON to an object that fits its schema and its URL.

use super::{OnUnknownField, Write};
use crate::apiserver::{
    custom,
    json::{Lenient, Path, Value},
    schema::{self, Decoding, Schema},
    status::{Outcome, Status},
};

impl Write<'_> {
    /// Decodes an object of the request's resource.
    ///
    /// As in kube-apiserver, decoding includes the defaults that need nothing but the object itself.
    pub fn decode(&mut self, object: Value) -> Outcome<Value> {
        let resource = self.resource;
        let mut object = self.decode_as(&resource.api_version, &resource.kind, &resource.schema, object)?;
        (self.rules.default)(&mut object);
        Ok(object)
    }

    /// Checks a body's type and fields against `schema`, and that it is about the object in the URL.
    pub fn decode_as(&mut self, api_version: &str, kind: &str, schema: &Schema, mut object: Value) -> Outcome<Value> {
        let is_patched = self.is_patch;
        let refuse = |why: String| {
            if is_patched {
                return unfit_patch(&why);
            }
            Status::bad_request(format!("{kind} in version {api_version:?} cannot be handled as a {kind}: {why}"))
        };
        expect_type_field(&mut object, "apiVersion", api_version).map_err(refuse)?;
        expect_type_field(&mut object, "kind", kind).map_err(refuse)?;

        // A custom resource's Scale is a built-in kind.
        let is_custom = self.resource.custom.is_some() && kind == self.resource.kind;
        let decode = if is_custom { custom::decode } else { schema::decode };
        let mut decoding = Decoding::keeping_nulls(self.is_apply);
        decode(schema, &mut object, Path::Root(""), &mut decoding).map_err(refuse)?;
        if decoding.is_too_large() {
            return Err(Status::too_large(format!("the {kind} is too large once its defaults are filled in")));
        }

        let unknown: Vec<String> = decoding.unknown.iter().map(|path| format!("unknown field {path:?}")).collect();
        match self.on_unknown_field {
            OnUnknownField::Refuse if !unknown.is_empty() => {
                return Err(refuse(format!("strict decoding error: {}", unknown.join(", "))));
            }
            OnUnknownField::Fail if !unknown.is_empty() => {
                let undeclared = decoding.unknown.iter().map(|path| format!(".{path}: field not declared in schema"));
                let message = format!("failed to create typed patch object: {}", Vec::from_iter(undeclared).join(", "));
                return Err(Status::new(500, "", message));
            }
            OnUnknownField::Warn => self.warnings.extend(unknown),
            _ => {}
        }

        self.match_url(&mut object)?;
        Ok(object)
    }

    /// Gives an object the URL's namespace, and refuses one that has another namespace or name.
    pub(super) fn match_url(&self, object: &mut Value) -> Outcome<()> {
        let metadata = object.child("metadata");
        let namespace = metadata["namespace"].text();
        if self.resource.namespaced && !namespace.is_empty() && namespace != self.namespace {
            let message = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(Status::bad_request(message));
        }
        metadata.set("namespace", self.resource.namespaced.then_some(self.namespace));

        if !self.name.is_empty() && metadata["name"] != self.name {
            let name = metadata["name"].text();
            let message = format!("the name of the object ({name}) does not match the name on the URL ({})", self.name);
            return Err(Status::bad_request(message));
        }
        Ok(())
    }
}

/// The body was a sound patch, so what it leads to is invalid, and not a bad request.
fn unfit_patch(why: &str) -> Status {
    let message = format!("Invalid value: the patched object: {why}");
    Status::new(422, "Invalid", format!(" \"\" is invalid: patch: {message}")).with_cause(
        "FieldValueInvalid",
        "patch",
        &message,
    )
}

/// Fills in `apiVersion` or `kind` if it is missing or empty, and refuses any other value than `expected`.
fn expect_type_field(object: &mut Value, field: &str, expected: &str) -> Result<(), String> {
    let found = &object[field];
    let is_given = !found.is_null() && *found != "";
    if is_given && found != expected {
        return Err(format!("its {field} is {found}"));
    }

    // A body that is no map stays as it is, for the schema to refuse.
    if !is_given && object.is_object() {
        object.set(field, expected);
    }
    Ok(())
}
