//! Renders a kind for each member of a group, down to the bytes that are sent.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::{
    Addresses, GroupName, Kind, Member, Rendering, Stamp,
    object::{Object, check_depth, has_type, map_at, namespace_of, set_label},
};
use crate::{
    error::{Error, Result},
    input::{MAX_OBJECT_BYTES, type_of},
    names::GROUP_LABEL,
};

/// One member, ready to be sent.
pub(crate) struct Rendered {
    pub body: Bytes,
    /// Whether the member's containers restart whenever they end. It has a meaning only for a pod.
    pub restarts: bool,
    /// Its value of the label [`Blueprint::split_by`].
    pub split: Option<Arc<str>>,
}

/// Everything that the members of one group have in common.
pub(crate) struct Blueprint {
    pub kind: Arc<Kind>,
    pub group: GroupName,
    pub api_version: String,
    pub object_kind: String,
    pub stamp: Stamp,
    pub addresses: Addresses,
    /// The label that the run splits its metrics by.
    pub split_by: Option<Arc<str>>,
    /// A warning that names the fields which the template sets and the group replaces, if there are any.
    pub warning: Option<String>,
    /// The `spec.selector` of the first member.
    pub first_selector: Value,
    /// The namespace that the template gave the first member. It is empty if the template gave none.
    first_namespace: String,
    cached: Option<CachedObject>,
}

/// The last member's object, which is kept while only the name differs from one member to the next.
struct CachedObject {
    /// The object is reused only for this very `Arc`, which spares a comparison of the values.
    parameters: Arc<Value>,
    object: Object,
}

impl Blueprint {
    /// Renders once, to learn the type of the objects and the template's own namespace.
    pub fn new(kind: Arc<Kind>, mut group: GroupName, parameters: &Value) -> Result<Self> {
        group.check()?;

        let name = group.member(0);
        let namespace = group.namespace.as_deref().unwrap_or_default();
        let member = Member { name: &name, namespace, index: 0, seed: 0, parameters, addresses: &Addresses::default() };
        let sample = render_object(&kind, &member)?.value;

        let api_version = required_text(&kind, &sample, "apiVersion")?;
        let object_kind = required_text(&kind, &sample, "kind")?;

        let first_namespace = namespace_of(&sample).to_owned();
        if group.namespace.is_none() && !first_namespace.is_empty() {
            group.namespace = Some(first_namespace.clone());
            group.check()?;
        }

        Ok(Self {
            warning: replaced_fields_warning(&kind, &group, &name, &sample),
            first_selector: sample.get("spec").map_or(Value::Null, |spec| spec["selector"].clone()),
            first_namespace,
            kind,
            group,
            api_version,
            object_kind,
            stamp: Stamp::default(),
            addresses: Addresses::default(),
            split_by: None,
            cached: None,
        })
    }

    /// Renders these members as a dry run, so that a template's error comes before anything is created.
    pub fn rehearse(&mut self, serials: impl Iterator<Item = u64>, parameters: &Arc<Value>) -> Result<()> {
        // A dry run must not use up the run's addresses.
        let addresses = std::mem::take(&mut self.addresses);
        let outcome = self.render_until_cached(serials, parameters);
        self.addresses = addresses;
        outcome
    }

    /// Stops at the first object that can be reused, since it stands for all the other members.
    fn render_until_cached(&mut self, mut serials: impl Iterator<Item = u64>, parameters: &Arc<Value>) -> Result<()> {
        while self.cached.is_none() {
            let Some(serial) = serials.next() else { break };
            self.render(serial, parameters)?;
        }
        Ok(())
    }

    /// Puts the next members into this namespace, for a group that is in several.
    pub fn move_to(&mut self, namespace: &str) {
        if self.group.namespace.as_deref().is_some_and(|current| current != namespace) {
            self.group.namespace = Some(namespace.to_owned());
            self.cached = None;
        }
    }

    /// The JSON of one member.
    pub fn render(&mut self, serial: u64, parameters: &Arc<Value>) -> Result<Bytes> {
        Ok(self.render_member(serial, parameters)?.body)
    }

    pub fn render_member(&mut self, serial: u64, parameters: &Arc<Value>) -> Result<Rendered> {
        let name = self.group.member(serial);
        let Rendering { value: mut object, may_vary } = match self.cached.take() {
            Some(cached) if Arc::ptr_eq(&cached.parameters, parameters) => {
                Rendering { value: cached.object, may_vary: false }
            }
            _ => self.render_fresh(&name, serial, parameters)?,
        };
        map_at(&mut object, "metadata")?.insert("name".into(), name.into());

        let body = serde_json::to_vec(&object).map_err(|error| Error::input(error.to_string()).with_source(error))?;
        if body.len() > MAX_OBJECT_BYTES {
            return Err(Error::input(format!("{} is larger than the limit of 3 MiB", place(&self.kind, serial))));
        }

        let restart_policy = object.get("spec").and_then(|spec| spec["restartPolicy"].as_str());
        let restarts = !matches!(restart_policy, Some("Never" | "OnFailure"));
        let split = self.split_by.as_deref().and_then(|label| object["metadata"]["labels"][label].as_str());
        let split = split.map(Arc::from);

        if !may_vary {
            self.cached = Some(CachedObject { parameters: parameters.clone(), object });
        }
        Ok(Rendered { body: body.into(), restarts, split })
    }

    fn render_fresh(&mut self, name: &str, index: u64, parameters: &Value) -> Result<Rendering<Object>> {
        let namespace = self.group.namespace.as_deref().unwrap_or_default();
        let member = Member { name, namespace, index, seed: self.stamp.seed, parameters, addresses: &self.addresses };
        let mut rendering = render_object(&self.kind, &member)?;

        if self.warning.is_none() {
            self.warning = replaced_fields_warning(&self.kind, &self.group, name, &rendering.value);
        }

        self.finish(&mut rendering.value).map_err(|error| error.at(place(&self.kind, index)))?;
        Ok(rendering)
    }

    /// Checks that the object fits the group, and gives it the group's namespace, label and stamp.
    fn finish(&self, object: &mut Object) -> Result<()> {
        if !has_type(object, &self.api_version, &self.object_kind) {
            return Err(Error::input(format!("every member must be a {} {}", self.api_version, self.object_kind)));
        }
        check_depth(object)?;
        self.check_namespace(namespace_of(object))?;

        let metadata = map_at(object, "metadata")?;
        match &self.group.namespace {
            Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
            None => metadata.remove("namespace"),
        };
        set_label(object, GROUP_LABEL, &self.group.name)?;

        self.stamp.apply(object)
    }

    /// Fails if the template gives this member a namespace of its own, since a group is in one namespace.
    fn check_namespace(&self, asked: &str) -> Result<()> {
        let Some(group_namespace) = &self.group.namespace else { return Ok(()) };
        if asked == group_namespace || asked == self.first_namespace {
            return Ok(());
        }

        let error = Error::input(format!(
            "its namespace is {asked:?} and the first member's is {:?}, but a group is in one namespace",
            self.first_namespace
        ));
        Err(error.hint("spread the group, as in scale(kind, name, { to = n, per = namespaces })"))
    }
}

/// Runs the kind's template, which must make a map.
fn render_object(kind: &Kind, member: &Member<'_>) -> Result<Rendering<Object>> {
    let at_member = |error: Error| error.at(place(kind, member.index));

    let Rendering { value, may_vary } = kind.render(member).map_err(at_member)?;
    match value {
        Value::Object(object) => Ok(Rendering { value: object, may_vary }),
        other => Err(at_member(Error::input(format!("the template makes {}, not an object", type_of(&other))))),
    }
}

/// Names a member in errors.
fn place(kind: &Kind, index: u64) -> String {
    format!("{} at index {index}", kind.name)
}

fn required_text(kind: &Kind, object: &Object, field: &str) -> Result<String> {
    match object.get(field) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
        _ => Err(Error::input(format!("the template of {} makes an object without {field}", kind.name))),
    }
}

/// A warning if the template sets a name or a group label other than the one that the group gives.
fn replaced_fields_warning(kind: &Kind, group: &GroupName, name: &str, object: &Object) -> Option<String> {
    let metadata = object.get("metadata")?;
    let differs = |given: &Value, actual: &str| !given.is_null() && given != actual;

    let mut replaced = Vec::new();
    if differs(&metadata["name"], name) {
        replaced.push("metadata.name");
    }
    if differs(&metadata["generateName"], "") {
        replaced.push("metadata.generateName");
    }
    if differs(&metadata["labels"][GROUP_LABEL], &group.name) {
        replaced.push(GROUP_LABEL);
    }
    if replaced.is_empty() {
        return None;
    }

    let fields = replaced.join(" and ");
    Some(format!("{} sets {fields}, which has no effect: members are named and labelled after their group", kind.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A blueprint of ConfigMaps whose template goes on with `source`.
    fn config_maps(source: &str, group: &str) -> Blueprint {
        let source = format!("apiVersion: v1\nkind: ConfigMap\n{source}");
        let kind = Arc::new(Kind::from_jinja("note", "note", &source).unwrap());
        Blueprint::new(kind, GroupName::parse(group), &json!({})).unwrap()
    }

    fn no_parameters() -> Arc<Value> {
        Arc::new(json!({}))
    }

    #[test]
    fn a_rendering_that_read_its_member_is_not_reused() {
        let sources = [
            "v: {{ name[-3:] }}",
            "v: {{ 'abc'[index:] }}",
            "{% macro m() %}{{ name[1:] }}{% endmacro %}v: {{ m() }}",
            "{% set name = name ~ '!' %}v: {{ name }}",
            "{% for index in [index] %}v: {{ index }}{% endfor %}",
            "{% if false %}{% set index = 7 %}{% endif %}v: {{ index }}",
            "v: {{ Name()[-1:] }}",
            "v: {{ randAlpha(9)[:8] }}",
        ];
        let parameters = no_parameters();

        for source in sources {
            let mut blueprint = config_maps(source, "a");
            let first: Value = serde_json::from_slice(&blueprint.render(0, &parameters).unwrap()).unwrap();
            let second: Value = serde_json::from_slice(&blueprint.render(1, &parameters).unwrap()).unwrap();
            assert_ne!(first["v"], second["v"], "{source}");
        }
    }

    #[test]
    fn a_rendering_that_read_only_the_namespace_is_kept_for_reuse() {
        let mut blueprint = config_maps("v: {{ namespace }}", "a");
        blueprint.render(0, &no_parameters()).unwrap();
        assert!(blueprint.cached.is_some());
    }

    #[test]
    fn a_namespace_that_varies_by_member_is_refused() {
        for namespace in ["ns-{{ index }}", "{{ name }}", "{{ 'first' if index == 0 else '' }}"] {
            for group in ["a", "team/a"] {
                let mut blueprint = config_maps(&format!("metadata:\n  namespace: {namespace}"), group);
                let error = blueprint.rehearse(0..2, &no_parameters()).unwrap_err().to_string();
                assert!(error.contains("a group is in one namespace"), "{namespace} in {group}: {error}");
            }
        }
    }

    #[test]
    fn a_template_may_repeat_the_namespace_and_name_that_it_is_given() {
        let mut blueprint = config_maps("metadata:\n  namespace: {{ namespace }}\n  name: {{ name }}", "a");
        blueprint.group.namespace = Some("default".into());

        blueprint.rehearse(0..2, &no_parameters()).unwrap();
        assert_eq!(blueprint.warning, None);
    }

    #[test]
    fn a_name_of_the_templates_own_is_warned_of() {
        let mut blueprint = config_maps("metadata:\n  name: {{ 'special' if index == 1 else name }}", "a");
        blueprint.rehearse(0..3, &no_parameters()).unwrap();

        let warning = blueprint.warning.unwrap();
        assert!(warning.starts_with("note sets metadata.name, which has no effect"), "{warning}");
    }
}
