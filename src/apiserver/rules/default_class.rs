//! The StorageClass or IngressClass that an object gets if it names none.

use crate::apiserver::{
    json::{Lenient, Value},
    registry::ResourceType,
};

/// The name of the newest class that is marked as the default. Of equally new ones, it is the first by name.
pub(super) fn default_class(classes: &ResourceType) -> Option<String> {
    let mark = format!("{}.kubernetes.io/is-default-class", classes.singular);

    let stored = classes.collection.select("", |_| true).objects;
    let all: Vec<Value> = stored.iter().rev().map(|class| class.value().remove("metadata")).collect();
    let defaults = all.iter().filter(|metadata| metadata["annotations"][&mark] == "true");

    let newest = defaults.max_by_key(|metadata| metadata["creationTimestamp"].text())?;
    Some(newest["name"].text().to_owned())
}
