//! Custom resources: serving what CustomResourceDefinitions describe.

mod definition;
mod prune;
mod validate;

use std::{collections::HashMap, sync::Arc};

pub(super) use definition::{CLEANUP_FINALIZER, DEFINITION, warning};
use parking_lot::Mutex;
pub(super) use prune::decode;
use serde_json::{Value, json};

use super::{
    json::Lenient,
    registry::{Registry, ResourceType},
    rules::{PLAIN, Rules},
    scale::ScalePaths,
    schema::{self, Schema},
    store::Collection,
    write::{Part, Write},
};

const RULES: Rules = Rules { generation_fields: &["*"], needs_version_on_put: true, ..PLAIN };

/// What only a custom resource's type has.
pub(super) struct Custom {
    pub definition_uid: String,
    pub is_terminating: bool,
    pub list_kind: String,
    pub columns: Value,
    /// The OpenAPI schema, for validation.
    source: Value,
    patterns: Mutex<HashMap<String, Option<regex::Regex>>>,
}

impl Registry {
    /// Makes the served types agree with the definitions, and lets go of deleted ones once they are empty.
    pub(super) fn reconcile_definitions(&self) {
        let mut collections = self.custom_collections.lock();
        let definitions = self.builtin("apiextensions.k8s.io/v1", "customresourcedefinitions");
        let mut types = Vec::new();
        for stored in definitions.collection.all("", |_| true).0 {
            let definition = stored.value();
            let fields =
                definition["spec"]["versions"].items().iter().flat_map(|version| version["selectableFields"].items());
            let fields = fields.map(|field| field["jsonPath"].text().trim_start_matches('.').to_owned()).collect();
            let uid = definition["metadata"]["uid"].text();
            let collection = collections
                .entry(uid.to_owned())
                .or_insert_with(|| Arc::new(Collection::new(self.revision.clone(), fields)));
            let served = served_types(&definition, collection);
            if stored.is_terminating && served.first().is_none_or(|resource| self.empty(resource)) {
                // This fails only if the definition has gone meanwhile.
                _ = Write::new(self, &definitions, "", stored.namespace_and_name().1).update(
                    Part::Internal,
                    |_, old| {
                        let others: Vec<_> = old["metadata"]["finalizers"]
                            .items()
                            .iter()
                            .filter(|name| *name != CLEANUP_FINALIZER)
                            .cloned()
                            .collect();
                        let mut new = old.clone();
                        new.child("metadata").set("finalizers", Some(others).filter(|others| !others.is_empty()));
                        Ok(new)
                    },
                );
            } else if definition::is_established(&definition) {
                types.extend(served);
            }
        }
        let is_served = |uid: &String| {
            types.iter().any(|it| it.custom.as_ref().is_some_and(|custom| custom.definition_uid == *uid))
        };
        let is_defined =
            |uid: &String| definitions.collection.all("", |it| it.value()["metadata"]["uid"] == **uid).0.len() == 1;
        collections
            .extract_if(|uid, _| !is_served(uid) && !is_defined(uid))
            .for_each(|(_, collection)| collection.close());
        self.replace_custom(types);
    }

    /// Deletes every object, and says whether none is left.
    fn empty(&self, resource: &ResourceType) -> bool {
        for object in resource.collection.all("", |object| !object.is_terminating).0 {
            let (namespace, name) = object.namespace_and_name();
            _ = Write::new(self, resource, namespace, name).delete(&Value::Null);
        }
        resource.collection.all("", |_| true).0.is_empty()
    }
}

/// The most stable and newest version first, since that is the preferred one.
fn served_types(definition: &Value, collection: &Arc<Collection>) -> Vec<ResourceType> {
    let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
    let texts = |list: &Value| list.items().iter().map(|item| item.text().to_owned()).collect();
    let mut versions: Vec<&Value> =
        spec["versions"].items().iter().filter(|version| version["served"] == true).collect();
    versions.sort_by_key(|version| std::cmp::Reverse(version_rank(version["name"].text())));
    let resource = |version: &Value| {
        let (source, subresources) = (&version["schema"]["openAPIV3Schema"], &version["subresources"]);
        let path = |name: &str| subresources["scale"][name].text().to_owned();
        ResourceType {
            api_version: format!("{}/{}", spec["group"].text(), version["name"].text()),
            group: spec["group"].text().into(),
            kind: names["kind"].text().into(),
            plural: names["plural"].text().into(),
            singular: names["singular"].text().into(),
            short_names: texts(&names["shortNames"]),
            categories: texts(&names["categories"]),
            namespaced: spec["scope"] == "Namespaced",
            has_status: subresources["status"].is_object(),
            scale: subresources.get("scale").map(|_| ScalePaths {
                wanted: path("specReplicasPath"),
                actual: path("statusReplicasPath"),
                selector: path("labelSelectorPath"),
            }),
            schema: Arc::new(root_schema(source)),
            rules: &RULES,
            collection: collection.clone(),
            custom: Some(Custom {
                definition_uid: definition["metadata"]["uid"].text().into(),
                is_terminating: definition["metadata"]["deletionTimestamp"].is_string(),
                list_kind: names["listKind"].text().into(),
                columns: version["additionalPrinterColumns"].clone(),
                source: source.clone(),
                patterns: Mutex::default(),
            }),
        }
    };
    versions.into_iter().map(resource).collect()
}

fn version_rank(name: &str) -> Option<(u8, u32, u32)> {
    let numbers = name.strip_prefix('v')?;
    let staged =
        [("alpha", 0), ("beta", 1)].into_iter().find_map(|(word, stage)| Some((stage, numbers.split_once(word)?)));
    let (stage, (major, minor)) = staged.unwrap_or((2, (numbers, "0")));
    Some((stage, major.parse().ok()?, minor.parse().ok()?))
}

fn root_schema(source: &Value) -> Schema {
    let mut source = source.clone();
    for (name, field) in [
        ("apiVersion", json!({"type": "string"})),
        ("kind", json!({"type": "string"})),
        ("metadata", json!({"$ref": "", "default": {}, "always-written": true})),
    ] {
        source.child("properties").set(name, field);
    }
    Schema::parse(&source, &mut |_| Schema::clone(&schema::builtin("meta.v1.ObjectMeta")))
}
