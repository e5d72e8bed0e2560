//! The scale subresource: an object's replicas, read and changed as an `autoscaling/v1` Scale.

use std::sync::Arc;

use k8s_openapi::{
    api::autoscaling::v1::{Scale, ScaleSpec, ScaleStatus},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};

use super::{
    admission::Verb,
    convert,
    json::{Lenient, Value, json},
    patch::Patch,
    registry::ScalePaths,
    rules,
    schema::{self, Schema},
    selector::Labels,
    status::{Faults, Outcome, Status},
    write::{Part, Write},
};

/// What a patch finds in the Scale of a custom resource without replicas. It must put a count in its place.
const NO_REPLICAS: i32 = i32::MIN;

impl<'a> Write<'a> {
    pub fn read_scale(&self) -> Outcome<Value> {
        let paths = self.scale_paths()?;
        let object = convert::served(self.resource, &self.current()?.json)?;

        if object.at(&paths.wanted).is_null() {
            return Err(Status::internal(format!("the spec replicas field {:?} does not exist", paths.wanted)));
        }
        Ok(scale_of(paths, &object))
    }

    pub fn replace_scale(&mut self, scale: Value) -> Outcome<Value> {
        let scale = self.decode_scale(scale)?;
        self.update_scale(|_, _| Ok(scale.clone()))
    }

    pub fn patch_scale(&mut self, patch: &Patch) -> Outcome<Value> {
        let paths = self.scale_paths()?;
        let schema = scale_schema();

        self.update_scale(|write, object| {
            let mut scale = scale_of(paths, object);
            if object.at(&paths.wanted).is_null() {
                scale.set_at("spec.replicas", NO_REPLICAS);
            }

            let scale = write.decode_scale(patch.apply(&schema, scale)?)?;
            if scale["spec"]["replicas"] == i64::from(NO_REPLICAS) {
                return Err(Status::bad_request(format!("the spec replicas field {:?} cannot be empty", paths.wanted)));
            }
            Ok(scale)
        })
    }

    /// Applies a Scale as an object that has nothing but its replicas, so that the manager comes to own that field.
    pub fn apply_scale(&mut self, mut given: Value, force: bool) -> Outcome<Value> {
        let paths = self.scale_paths()?;
        self.is_apply = true;

        // Decoding drops a 0, so only the body tells it from no replicas at all.
        let mut config = json!({});
        if let Some(replicas) = given["spec"].get("replicas") {
            config.set_at(&paths.wanted, replicas.clone());
        }
        if given.is_object() {
            given.child("metadata").set_default("name", self.name);
        }
        let given = self.decode_scale(given)?;

        self.update_scale(|write, object| {
            *object = write.field_manager().apply(object, &config, force, Ok)?;

            let mut scale = scale_of(paths, object);
            scale.set("metadata", given["metadata"].clone());
            Ok(scale)
        })
    }

    /// Gives the object the replicas of the Scale that `make` makes. `make` may change the object's field owners.
    fn update_scale(&mut self, mut make: impl FnMut(&mut Self, &mut Value) -> Outcome<Value>) -> Outcome<Value> {
        let paths = self.scale_paths()?;

        let stored = self.update(Part::Scale, |write, old| {
            let mut new = old.clone();
            let mut scale = make(write, &mut new)?;

            // kube-apiserver ignores the uid in a patch to a custom resource's Scale.
            if !write.is_patch || write.resource.custom.is_none() {
                write.check_uid(&scale["metadata"]["uid"], old)?;
            }
            write.call_webhooks(Verb::Update, &mut scale, &scale_of(paths, old))?;
            write.validate_scale(&scale)?;

            write.set_replicas(old, &mut new, &scale["spec"]["replicas"])?;
            new.child("metadata").set("resourceVersion", scale["metadata"]["resourceVersion"].clone());
            Ok(new)
        })?;
        Ok(scale_of(paths, &convert::served(self.resource, &stored)?))
    }

    /// A Scale leaves out a count of 0, so an update to 0 takes the field from its owners and gives it to nobody.
    fn set_replicas(&self, old: &Value, new: &mut Value, replicas: &Value) -> Outcome<()> {
        let path = &self.scale_paths()?.wanted;
        let count = replicas.as_i64().unwrap_or(0);

        if *old.at(path) != count {
            new.set_at(path, replicas.clone());
            self.record_update(old, new);
        }
        new.set_at(path, count);
        Ok(())
    }

    fn scale_paths(&self) -> Outcome<&'a ScalePaths> {
        self.resource.scale.as_ref().ok_or_else(Status::no_such_path)
    }

    fn decode_scale(&mut self, scale: Value) -> Outcome<Value> {
        self.decode_as("autoscaling/v1", "Scale", &scale_schema(), scale)
    }

    fn validate_scale(&self, scale: &Value) -> Outcome<()> {
        let mut faults = Faults::default();
        // A custom resource's own validation finds a negative count, and names it by the resource's own path.
        if self.resource.custom.is_none() {
            faults.non_negative("spec.replicas", &scale["spec"]["replicas"]);
            rules::validate_metadata(&rules::PLAIN, &scale["metadata"], None, &mut faults);
        }
        faults.verdict("autoscaling", "Scale", self.name)
    }
}

fn scale_schema() -> Arc<Schema> {
    schema::builtin("autoscaling.v1.Scale")
}

fn scale_of(paths: &ScalePaths, object: &Value) -> Value {
    let text = |field: &str| object["metadata"][field].as_str().map(str::to_owned);
    let metadata = ObjectMeta {
        name: text("name"),
        namespace: text("namespace"),
        uid: text("uid"),
        resource_version: text("resourceVersion"),
        creation_timestamp: object["metadata"]["creationTimestamp"].to::<Time>().ok(),
        ..ObjectMeta::default()
    };

    let count = |path: &str| object.at(path).to::<i32>().unwrap_or(0);
    let wanted = count(&paths.wanted);
    let selector = selector_text(paths, object);

    // Go leaves out a wanted count of 0 and an empty selector.
    let spec = ScaleSpec { replicas: (wanted != 0).then_some(wanted) };
    let status = ScaleStatus { replicas: count(&paths.actual), selector: (!selector.is_empty()).then_some(selector) };
    json!(Scale { metadata, spec: Some(spec), status: Some(status) })
}

/// An object's selector, in the form that a `labelSelector` parameter has.
fn selector_text(paths: &ScalePaths, object: &Value) -> String {
    if paths.selector.is_empty() {
        return String::new();
    }

    let labels = match object.at(&paths.selector) {
        Value::String(text) => return text.to_string(),
        map if object["kind"] == "ReplicationController" => Labels::from_json(&json!({"matchLabels": map})),
        selector => Labels::from_json(selector),
    };
    labels.unwrap_or_default().to_string()
}
