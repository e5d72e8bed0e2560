//! Who owns which field: `metadata.managedFields`, and server-side apply.

mod set;

use bytes::Bytes;
use serde_json::{Value, json};
use set::Set;

use super::{
    json::{Lenient, timestamp},
    schema::{ListType, Schema, UNKNOWN},
    status::{Outcome, Status},
    write::{Part, Write},
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const UNOWNED_METADATA: [&str; 9] = [
    "f:name",
    "f:namespace",
    "f:uid",
    "f:resourceVersion",
    "f:creationTimestamp",
    "f:generation",
    "f:managedFields",
    "f:selfLink",
    ".",
];

fn fields_of(entry: &mut Value) -> &mut Set {
    entry.child("fieldsV1").as_object_mut().expect("a child is a map")
}

impl Write<'_> {
    /// Leaves out what nobody owns, and what this request cannot change.
    fn ownable(&self, mut fields: Set) -> Set {
        let is_held_back = |key: &str| match self.subresource {
            "status" => key == "f:spec",
            _ => key == "f:status" && self.resource.has_status,
        };
        fields.retain(|key, _| !matches!(key.as_str(), "f:apiVersion" | "f:kind") && !is_held_back(key));
        if let Some(Value::Object(mut metadata)) = fields.remove("f:metadata") {
            metadata.retain(|key, _| !UNOWNED_METADATA.contains(&key.as_str()));
            fields.extend((!metadata.is_empty()).then(|| ("f:metadata".to_owned(), metadata.into())));
        }
        fields
    }

    /// Takes this request's own entry out of `entries`, or makes one.
    fn own_entry(&self, entries: &mut Vec<Value>, operation: &str) -> Value {
        let is_own = |entry: &Value| {
            entry["manager"] == self.manager
                && entry["operation"] == operation
                && entry["subresource"].text() == self.subresource
        };
        entries.iter().position(is_own).map(|position| entries.remove(position)).unwrap_or_else(|| {
            let mut entry = json!({
                "manager": self.manager, "operation": operation, "apiVersion": self.resource.api_version,
                "fieldsType": "FieldsV1",
            });
            entry.set("subresource", Some(self.subresource).filter(|name| !name.is_empty()));
            entry
        })
    }

    /// Gives the fields that an update changes to its manager. `old` is null on a create.
    pub fn record_update(&self, old: &Value, new: &mut Value) {
        // An apply has done its own accounts.
        if self.is_apply || self.manager.is_empty() {
            return;
        }
        let given = new.child("metadata").remove("managedFields");
        let is_reset = given == json!([{}]);
        let mut entries = match given {
            Value::Array(given)
                if self.subresource.is_empty() && given.iter().all(|entry| entry["fieldsV1"].is_object()) =>
            {
                given
            }
            _ if is_reset => Vec::new(),
            _ => old["metadata"]["managedFields"].items().to_vec(),
        };
        let difference = set::difference(&self.resource.schema, old, new);
        let (changed, removed) = (self.ownable(difference.changed), self.ownable(difference.removed));
        for entry in &mut entries {
            set::subtract(fields_of(entry), &changed);
            set::subtract(fields_of(entry), &removed);
        }
        if !changed.is_empty() {
            let mut own = self.own_entry(&mut entries, "Update");
            set::add(fields_of(&mut own), &changed);
            own.set("time", timestamp());
            entries.push(own);
        }
        store(new, entries);
    }

    /// Server-side apply. Says whether it created the object.
    pub fn apply(&mut self, part: Part, mut config: Value, force: bool) -> Outcome<(Bytes, bool)> {
        if config["apiVersion"] != *self.resource.api_version || config["kind"] != *self.resource.kind {
            return Err(Status::bad_request(format!(
                "an apply must have the apiVersion {} and the kind {}",
                self.resource.api_version, self.resource.kind
            )));
        }
        if !config["metadata"]["managedFields"].is_null() {
            return Err(Status::bad_request("metadata.managedFields must be nil"));
        }
        config.child("metadata").set_default("name", self.name);
        (self.is_apply, self.on_unknown_field) = (true, super::write::OnUnknownField::Fail);
        if self.subresource.is_empty() && self.current().is_err() {
            let object = self.applied(&Value::Null, &config, force)?;
            match self.create(object) {
                Err(status) if status.code == 409 => {}
                created => return Ok((created?, true)),
            }
        }
        Ok((self.update(part, |write, old| write.applied(old, &config, force))?, false))
    }

    fn applied(&mut self, old: &Value, config: &Value, force: bool) -> Outcome<Value> {
        let schema = &self.resource.schema;
        let mut others = old["metadata"]["managedFields"].items().to_vec();
        let mut own = self.own_entry(&mut others, "Apply");
        let wanted = self.ownable(set::fields(schema, config, false));
        let mut owned = wanted.clone();
        others.iter_mut().for_each(|entry| set::add(&mut owned, fields_of(entry)));
        let mut new = old.clone();
        merge(schema, &mut new, config);
        set::prune(schema, &mut new, &fields_of(&mut own).clone().into(), &owned.into());
        let mut new = self.decode(new)?;
        let difference = set::difference(schema, old, &new);
        let (changed, removed) = (self.ownable(difference.changed), self.ownable(difference.removed));
        let contested = set::common(&changed, &wanted);
        let last_applied = old["metadata"]["annotations"][LAST_APPLIED].as_str().filter(|_| self.manager == "kubectl");
        if !force {
            let mut refused = contested.clone();
            set::subtract(&mut refused, &still_as_applied(schema, last_applied.unwrap_or_default(), old));
            refuse_conflicts(&mut others, &refused)?;
        }
        if last_applied.is_some() && new["metadata"]["annotations"][LAST_APPLIED].is_string() {
            let mut config = config.clone();
            config["metadata"].get_mut("annotations").map(|annotations| annotations.remove(LAST_APPLIED));
            new["metadata"]["annotations"][LAST_APPLIED] = format!("{config}\n").into();
        }
        for entry in &mut others {
            set::subtract(fields_of(entry), &contested);
            set::subtract(fields_of(entry), &removed);
        }
        if !changed.is_empty() || !removed.is_empty() {
            own.set("time", timestamp());
        }
        *fields_of(&mut own) = wanted;
        others.push(own);
        store(&mut new, others);
        Ok(new)
    }
}

/// What kubectl's client-side apply wrote and nobody has changed since. Its server-side apply may take that over.
fn still_as_applied(schema: &Schema, last_applied: &str, live: &Value) -> Set {
    let Ok(applied @ Value::Object(_)) = serde_json::from_str(last_applied) else { return Set::new() };
    let (mut fields, since) = (set::fields(schema, &applied, false), set::difference(schema, &applied, live));
    set::subtract(&mut fields, &since.changed);
    set::subtract(&mut fields, &since.removed);
    fields
}

fn store(object: &mut Value, mut entries: Vec<Value>) {
    entries.retain(|entry| entry["fieldsV1"].entries().next().is_some());
    entries.sort_by(|a, b| {
        ["operation", "time", "manager", "subresource"]
            .map(|field| a[field].text())
            .cmp(&["operation", "time", "manager", "subresource"].map(|field| b[field].text()))
    });
    object.child("metadata").set("managedFields", Some(entries).filter(|entries| !entries.is_empty()));
}

fn refuse_conflicts(others: &mut [Value], contested: &Set) -> Outcome<()> {
    let mut conflicts = Vec::new();
    for entry in others {
        let using = if entry["operation"] == "Update" {
            format!(" using {}", entry["apiVersion"].text())
        } else {
            String::new()
        };
        let owner = format!("conflict with {}{using}", entry["manager"]);
        conflicts.extend(
            set::paths(&set::common(fields_of(entry), contested), "").into_iter().map(|path| (owner.clone(), path)),
        );
    }
    let listed: Vec<String> = conflicts.iter().map(|(owner, path)| format!("{owner}: {path}")).collect();
    let message = match listed.len() {
        0 => return Ok(()),
        1 => format!("Apply failed with 1 conflict: {}", listed[0]),
        count => format!("Apply failed with {count} conflicts: {}", listed.join("\n")),
    };
    Err(conflicts.iter().fold(Status::new(409, "Conflict", message), |status, (owner, path)| {
        status.with_cause("FieldManagerConflict", path, owner)
    }))
}

fn merge(schema: &Schema, live: &mut Value, config: &Value) {
    match (live, config) {
        (live @ Value::Object(_), Value::Object(config)) if !schema.is_atomic => {
            config.iter().for_each(|(key, entry)| merge(schema.child(key).unwrap_or(&UNKNOWN), &mut live[key], entry));
        }
        (Value::Array(items), Value::Array(config)) if schema.list_type != ListType::Atomic => {
            let key = |item: &Value| set::item_key(schema, item);
            let mut applied = Vec::new();
            for given in config {
                let mut item = items.iter().find(|item| key(item) == key(given)).cloned().unwrap_or_default();
                merge(schema.item(), &mut item, given);
                applied.push(item);
            }
            // Applied items take the applied order, in the places of those that were there. The others stay put.
            let was_there: Vec<bool> =
                applied.iter().map(|given| items.iter().any(|item| key(item) == key(given))).collect();
            let mut applied = applied.into_iter().zip(was_there);
            for item in std::mem::take(items) {
                if config.iter().all(|given| key(given) != key(&item)) {
                    items.push(item);
                    continue;
                }
                for (given, was_there) in applied.by_ref() {
                    items.push(given);
                    if was_there {
                        break;
                    }
                }
            }
            items.extend(applied.map(|(given, _)| given));
        }
        (live, _) => *live = config.clone(),
    }
}
