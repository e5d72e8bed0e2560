//! The field of an object that its `/scale` subresource reads and writes.

use serde_json::{Value, json};

use crate::api::{Api, Call, Failure, Key, Resource};

/// The names that lead to the field. It is `.spec.replicas` unless a CRD says otherwise.
#[derive(Clone)]
pub(super) struct SizeField(Vec<String>);

impl Default for SizeField {
    fn default() -> Self {
        Self::at(".spec.replicas")
    }
}

impl SizeField {
    fn at(path: &str) -> Self {
        Self(path.split('.').skip(1).map(str::to_owned).collect())
    }

    /// Reads the resource's CRD, if it has one that the user may read.
    pub async fn of(api: &Api, resource: &Resource) -> Result<Self, Failure> {
        // The group of a CRD must have a dot.
        if !resource.group().contains('.') {
            return Ok(Self::default());
        }

        let call = Call::read(&Resource::definitions(), &Key::new("", &resource.qualified_name()));
        let definition: Value = match api.read(&call).await {
            Ok(definition) => definition,
            Err(failure) if failure.is(403) || failure.is(404) => return Ok(Self::default()),
            Err(failure) => return Err(failure),
        };

        let name = resource.api_version.rsplit('/').next();
        let mut versions = definition["spec"]["versions"].as_array().into_iter().flatten();
        let version = versions.find(|version| version["name"].as_str() == name);
        let path = version.and_then(|version| version["subresources"]["scale"]["specReplicasPath"].as_str());
        Ok(path.map_or_else(Self::default, Self::at))
    }

    pub fn read(&self, object: &Value) -> Option<u64> {
        self.0.iter().fold(object, |parent, name| &parent[name]).as_u64()
    }

    /// The merge patch that gives the field this value.
    pub fn patch(&self, value: Value) -> Value {
        self.0.iter().rev().fold(value, |inner, name| json!({name: inner}))
    }
}
