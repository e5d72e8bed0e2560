//! The scale subresource.

use serde_json::{Value, json};

use super::{
    json::Lenient,
    patch::Patch,
    schema,
    selector::Labels,
    status::{Faults, Outcome, Status},
    write::{Part, Write},
};

/// Where an object keeps what its Scale shows, as dotted paths.
pub(super) struct ScalePaths {
    pub wanted: String,
    pub actual: String,
    pub selector: String,
}

impl ScalePaths {
    pub fn builtin() -> Self {
        Self { wanted: ".spec.replicas".into(), actual: ".status.replicas".into(), selector: ".spec.selector".into() }
    }

    fn set_wanted(&self, object: &mut Value, replicas: i64) {
        let (parents, last) = self.wanted.rsplit_once('.').unwrap_or_default();
        parents.split('.').filter(|step| !step.is_empty()).fold(object, Lenient::child).set(last, replicas);
    }

    fn scale_of(&self, object: &Value) -> Value {
        let copied = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
        let metadata: Value =
            copied.into_iter().filter_map(|field| Some((field, object["metadata"].get(field)?.clone()))).collect();
        let selector = match object.at(&self.selector) {
            _ if self.selector.is_empty() => String::new(),
            Value::String(text) => text.clone(),
            plain if object["kind"] == "ReplicationController" => {
                Labels::from_json(&json!({"matchLabels": plain})).unwrap_or_default().to_string()
            }
            structured => Labels::from_json(structured).unwrap_or_default().to_string(),
        };
        let actual = object.at(&self.actual).as_i64().unwrap_or(0);
        let mut scale = json!({
            "apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": {},
            "status": {"replicas": actual},
        });
        scale["spec"].set("replicas", object.at(&self.wanted).as_i64().filter(|replicas| *replicas != 0));
        scale["status"].set("selector", Some(selector).filter(|selector| !selector.is_empty()));
        scale
    }
}

impl<'a> Write<'a> {
    fn paths(&self) -> Outcome<&'a ScalePaths> {
        self.resource.scale.as_ref().ok_or_else(Status::no_such_path)
    }

    pub fn read_scale(&self) -> Outcome<Value> {
        let (paths, object) = (self.paths()?, self.current()?.value());
        if object.at(&paths.wanted).is_null() {
            return Err(Status::internal(format!("the spec replicas field {:?} does not exist", paths.wanted)));
        }
        Ok(paths.scale_of(&object))
    }

    fn decode_scale(&mut self, scale: Value) -> Outcome<Value> {
        self.decode_as("autoscaling/v1", "Scale", &schema::builtin("autoscaling.v1.Scale"), scale)
    }

    pub fn replace_scale(&mut self, scale: Value) -> Outcome<Value> {
        let scale = self.decode_scale(scale)?;
        self.update_scale(|_, _| Ok(scale.clone()))
    }

    pub fn patch_scale(&mut self, patch: &Patch) -> Outcome<Value> {
        let schema = schema::builtin("autoscaling.v1.Scale");
        self.update_scale(|write, current| write.decode_scale(patch.apply(&schema, current)?))
    }

    pub fn apply_scale(&mut self, scale: Value, force: bool) -> Outcome<Value> {
        let (paths, scale) = (self.paths()?, self.decode_scale(scale)?);
        let mut config = json!({"apiVersion": self.resource.api_version, "kind": self.resource.kind});
        paths.set_wanted(&mut config, scale["spec"]["replicas"].as_i64().unwrap_or(0));
        let (stored, _) = self.apply(Part::Main, config, force)?;
        Ok(paths.scale_of(&serde_json::from_slice(&stored).unwrap_or_default()))
    }

    fn update_scale(&mut self, mut make: impl FnMut(&mut Self, Value) -> Outcome<Value>) -> Outcome<Value> {
        let paths = self.paths()?;
        let stored = self.update(Part::Main, |write, old| {
            let scale = make(write, paths.scale_of(old))?;
            write.check_uid(&scale["metadata"]["uid"], old)?;
            let (replicas, mut faults) = (&scale["spec"]["replicas"], Faults::default());
            // A custom resource finds this in its own validation, under its own path.
            if write.resource.custom.is_none() {
                faults.non_negative("spec.replicas", replicas);
            }
            faults.verdict("autoscaling", "Scale", write.name)?;
            let mut new = old.clone();
            paths.set_wanted(&mut new, replicas.as_i64().unwrap_or(0));
            new.child("metadata").set("resourceVersion", scale["metadata"]["resourceVersion"].clone());
            Ok(new)
        })?;
        Ok(paths.scale_of(&serde_json::from_slice(&stored).unwrap_or_default()))
    }
}
