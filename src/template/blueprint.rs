//! From a kind and a group's name to the bytes of each member.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value};

use super::{Addresses, Kind, Member, Rendering, Stamp, stamp::map_at};
use crate::{
    error::{Error, Result},
    input::{MAX_DEPTH, MAX_OBJECT_BYTES, type_of},
    names::{self, GROUP_LABEL},
};

pub(crate) const MAX_REPLICAS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct GroupName {
    pub name: String,
    /// Wins over the template's own.
    pub namespace: Option<String>,
    /// Digits in a member's serial. With none, the one member has the group's name.
    pub serial_length: usize,
}

impl GroupName {
    /// Reads `name` or `namespace/name`.
    pub fn parse(text: &str) -> Self {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        Self { name: name.to_owned(), namespace: namespace.map(str::to_owned), serial_length: 6 }
    }

    pub fn member(&self, serial: u64) -> String {
        match self.serial_length {
            0 => self.name.clone(),
            width => format!("{}-{serial:0width$}", self.name),
        }
    }

    pub fn check_size(&self, replicas: usize) -> Result<()> {
        if replicas > MAX_REPLICAS {
            return Err(Error::input(format!("{replicas} replicas are more than the limit of 1,000,000 a group")));
        }
        if self.serial_length == 0 && replicas > 1 {
            return Err(Error::input(format!(
                "with a serial length of 0, {replicas} members would have the same name"
            )));
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        if !names::is_dns_subdomain(&self.name) || self.name.len() > 63 {
            return Err(Error::input(format!("{:?} cannot name a group", self.name))
                .hint("use up to 63 lower-case letters, digits and inner - or ."));
        }
        match &self.namespace {
            Some(namespace) if !names::is_dns_label(namespace) => {
                Err(Error::input(format!("{namespace:?} cannot name a namespace"))
                    .hint("use up to 63 lower-case letters, digits and inner -"))
            }
            _ => Ok(()),
        }
    }
}

/// One member, ready to be sent.
pub(crate) struct Rendered {
    pub body: Bytes,
    /// If it is a pod, its containers start again whenever they end.
    pub restarts: bool,
}

pub(crate) struct Blueprint {
    pub kind: Arc<Kind>,
    pub group: GroupName,
    pub api_version: String,
    pub object_kind: String,
    pub stamp: Stamp,
    pub addresses: Addresses,
    /// Says which of the template's own fields are replaced, if any.
    pub warning: Option<String>,
    /// What the template gave the first member.
    first_namespace: String,
    /// The last object, kept while only the name differs from one member to the next.
    reusable: Option<(Arc<Value>, Map<String, Value>)>,
}

impl Blueprint {
    /// Renders once, to learn the type of the objects and the template's own namespace.
    pub fn new(kind: Arc<Kind>, mut group: GroupName, parameters: &Value) -> Result<Self> {
        group.check()?;
        let namespace = group.namespace.as_deref().unwrap_or_default();
        let name = group.member(0);
        let member = Member { name: &name, namespace, index: 0, seed: 0, parameters, addresses: &Addresses::default() };
        let (sample, _) = render_object(&kind, &member)?;

        let text_at = |field: &str| match sample.get(field).and_then(Value::as_str) {
            Some(text) if !text.is_empty() => Ok(text.to_owned()),
            _ => Err(Error::input(format!("the template of {} makes an object without {field}", kind.name))),
        };
        let (api_version, object_kind) = (text_at("apiVersion")?, text_at("kind")?);

        let first_namespace = namespace_of(&sample).to_owned();
        if group.namespace.is_none() && !first_namespace.is_empty() {
            group.namespace = Some(first_namespace.clone());
            group.check()?;
        }

        Ok(Self {
            warning: warn_of_replaced_fields(&kind, &group, &name, &sample),
            first_namespace,
            kind,
            group,
            api_version,
            object_kind,
            stamp: Stamp::default(),
            addresses: Addresses::default(),
            reusable: None,
        })
    }

    /// Fails if any of these members would, so that a template's error leaves nothing half done.
    pub fn rehearse(&mut self, mut serials: impl Iterator<Item = u64>, parameters: &Arc<Value>) -> Result<()> {
        let addresses = std::mem::take(&mut self.addresses);

        // A rendering that can be reused stands for all the others.
        let mut outcome = Ok(());
        while outcome.is_ok() && self.reusable.is_none() {
            let Some(serial) = serials.next() else { break };
            outcome = self.render(serial, parameters).map(drop);
        }

        self.addresses = addresses;
        outcome
    }

    /// The JSON of one member.
    pub fn render(&mut self, serial: u64, parameters: &Arc<Value>) -> Result<Bytes> {
        Ok(self.render_member(serial, parameters)?.body)
    }

    pub fn render_member(&mut self, serial: u64, parameters: &Arc<Value>) -> Result<Rendered> {
        let name = self.group.member(serial);
        let (mut object, may_vary) = match self.reusable.take() {
            Some((used, object)) if Arc::ptr_eq(&used, parameters) => (object, false),
            _ => self.render_fresh(&name, serial, parameters)?,
        };
        map_at(&mut object, "metadata")?.insert("name".into(), name.into());
        let bytes = serde_json::to_vec(&object).map_err(|error| Error::input(error.to_string()))?;
        if bytes.len() > MAX_OBJECT_BYTES {
            return Err(Error::input(format!(
                "{} at index {serial} is larger than the limit of 3 MiB",
                self.kind.name
            )));
        }

        let restart_policy = object.get("spec").and_then(|spec| spec["restartPolicy"].as_str());
        let restarts = !matches!(restart_policy, Some("Never" | "OnFailure"));
        if !may_vary {
            self.reusable = Some((parameters.clone(), object));
        }
        Ok(Rendered { body: bytes.into(), restarts })
    }

    fn render_fresh(&mut self, name: &str, index: u64, parameters: &Value) -> Result<(Map<String, Value>, bool)> {
        let namespace = self.group.namespace.as_deref().unwrap_or_default();
        let member = Member { name, namespace, index, seed: self.stamp.seed, parameters, addresses: &self.addresses };
        let (mut object, may_vary) = render_object(&self.kind, &member)?;
        self.warning = self.warning.take().or_else(|| warn_of_replaced_fields(&self.kind, &self.group, name, &object));
        self.finish(&mut object).map_err(|error| error.at(place(&self.kind, index)))?;
        Ok((object, may_vary))
    }

    fn finish(&self, object: &mut Map<String, Value>) -> Result<()> {
        let is = |field: &str, expected: &str| object.get(field).is_some_and(|found| found == expected);
        if !is("apiVersion", &self.api_version) || !is("kind", &self.object_kind) {
            return Err(Error::input(format!("every member must be a {} {}", self.api_version, self.object_kind)));
        }
        if object.values().any(|value| nests_deeper(value, MAX_DEPTH - 2)) {
            return Err(Error::input(format!("the object nests as deep as the limit of {MAX_DEPTH}")));
        }
        self.check_namespace(namespace_of(object))?;

        let metadata = map_at(object, "metadata")?;
        match &self.group.namespace {
            Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
            None => metadata.remove("namespace"),
        };
        map_at(metadata, "labels")?.insert(GROUP_LABEL.into(), self.group.name.as_str().into());
        self.stamp.apply(object)
    }

    /// A group is in one namespace, so a member that asks for another cannot have its way.
    fn check_namespace(&self, asked: &str) -> Result<()> {
        if asked == self.first_namespace || self.group.namespace.as_ref().is_none_or(|actual| actual == asked) {
            return Ok(());
        }

        let error = Error::input(format!(
            "its namespace is {asked:?} and the first member's is {:?}, but a group is in one namespace",
            self.first_namespace
        ));
        Err(error.hint(r#"scale one group for each, as in scale(kind, "team-" .. i .. "/name", n)"#))
    }
}

fn namespace_of(object: &Map<String, Value>) -> &str {
    object.get("metadata").and_then(|metadata| metadata["namespace"].as_str()).unwrap_or_default()
}

/// A member's name and group label are the group's to give.
fn warn_of_replaced_fields(kind: &Kind, group: &GroupName, name: &str, member: &Map<String, Value>) -> Option<String> {
    let metadata = member.get("metadata")?;
    let fields = [
        ("metadata.name", &metadata["name"], name),
        ("metadata.generateName", &metadata["generateName"], ""),
        (GROUP_LABEL, &metadata["labels"][GROUP_LABEL], group.name.as_str()),
    ];

    let replaced = fields.into_iter().filter(|(_, given, actual)| !given.is_null() && *given != actual);
    let replaced: Vec<&str> = replaced.map(|(field, ..)| field).collect();
    (!replaced.is_empty()).then(|| {
        format!(
            "{} sets {}, which has no effect: members are named and labelled after their group",
            kind.name,
            replaced.join(" and ")
        )
    })
}

fn nests_deeper(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth == 0 || items.iter().any(|item| nests_deeper(item, depth - 1)),
        Value::Object(map) => depth == 0 || map.values().any(|entry| nests_deeper(entry, depth - 1)),
        _ => false,
    }
}

fn place(kind: &Kind, index: u64) -> String {
    format!("{} at index {index}", kind.name)
}

/// The object, and whether another member might get a different one.
fn render_object(kind: &Kind, member: &Member<'_>) -> Result<(Map<String, Value>, bool)> {
    match kind.render(member) {
        Ok(Rendering { value: Value::Object(object), may_vary }) => Ok((object, may_vary)),
        Ok(other) => Err(Error::input(format!("the template makes {}, not an object", type_of(&other.value)))),
        Err(error) => Err(error),
    }
    .map_err(|error| error.at(place(kind, member.index)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::template::{Catalog, Edit};

    fn render(kind: &str, stamp: Stamp, parameters: Value) -> Result<Vec<Value>, String> {
        let render = || -> Result<Vec<Value>> {
            let kind = Catalog::builtin().kind(kind)?;
            let parameters = kind.parameters(&[Edit::Merge(parameters)])?;
            let mut blueprint = Blueprint::new(kind, GroupName::parse("web"), &parameters)?;
            blueprint.stamp = stamp;
            (0..2).map(|serial| Ok(serde_json::from_slice(&blueprint.render(serial, &parameters)?).unwrap())).collect()
        };
        render().map_err(|error| error.to_string())
    }

    fn custom(source: &str, group: &str) -> (Blueprint, Arc<Value>) {
        let source = format!("apiVersion: v1\nkind: ConfigMap\n{source}");
        let kind = Arc::new(Kind::from_jinja("note", "note", &source).unwrap());
        let parameters = Arc::new(json!({}));
        (Blueprint::new(kind, GroupName::parse(group), &parameters).unwrap(), parameters)
    }

    #[test]
    fn a_rendering_is_reused_only_if_it_read_nothing_of_its_member() {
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
        for source in sources {
            let (mut blueprint, parameters) = custom(source, "a");
            let [first, second] = [0, 1].map(|serial| {
                serde_json::from_slice::<Value>(&blueprint.render(serial, &parameters).unwrap()).unwrap()["v"].take()
            });
            assert_ne!(first, second, "{source}");
        }

        let (mut blueprint, parameters) = custom("v: {{ namespace }}", "a");
        blueprint.render(0, &parameters).unwrap();
        assert!(blueprint.reusable.is_some());
    }

    #[test]
    fn a_namespace_that_varies_by_member_is_refused() {
        let varying = ["ns-{{ index }}", "{{ name }}", "{{ 'first' if index == 0 else '' }}"];
        for (namespace, group) in varying.into_iter().flat_map(|it| [(it, "a"), (it, "team/a")]) {
            let (mut blueprint, parameters) = custom(&format!("metadata:\n  namespace: {namespace}"), group);
            let error = blueprint.rehearse(0..2, &parameters).unwrap_err().to_string();
            assert!(error.contains("a group is in one namespace"), "{namespace}: {error}");
        }

        let (mut blueprint, parameters) = custom("metadata:\n  namespace: {{ namespace }}\n  name: {{ name }}", "a");
        blueprint.group.namespace = Some("default".into());
        assert!(blueprint.rehearse(0..2, &parameters).is_ok() && blueprint.warning.is_none());
    }

    #[test]
    fn a_name_of_the_templates_own_is_warned_of() {
        let (mut blueprint, parameters) = custom("metadata:\n  name: {{ 'special' if index == 1 else name }}", "a");
        blueprint.rehearse(0..3, &parameters).unwrap();
        assert!(blueprint.warning.unwrap().starts_with("note sets metadata.name, which has no effect"));
    }

    #[test]
    fn a_workloads_pods_keep_a_label_that_the_selector_uses_too() {
        let labels = json!({"app.kubernetes.io/instance": "shop"});
        let spec = render("deployment", Stamp::default(), json!({"labels": labels})).unwrap().remove(0)["spec"].take();
        let expected = json!({"app.kubernetes.io/instance": "shop", "app.kubernetes.io/component": "deployment"});
        assert_eq!([&spec["selector"]["matchLabels"], &spec["template"]["metadata"]["labels"]], [&expected; 2]);
    }

    #[test]
    fn a_pod_gets_its_name_labels_and_resources() {
        let parameters = json!({
            "labels": {"a": "yes", "b": "0644"}, "requests": {"cpu": "100m"}, "spec": {"priorityClassName": "x"},
        });
        let pods = render("pod", Stamp { run_id: Some("r1".into()), ..Stamp::default() }, parameters).unwrap();
        let labels = json!({"a": "yes", "b": "0644", GROUP_LABEL: "web", names::RUN_LABEL: "r1"});
        let container = json!({"name": "container-0", "image": "busybox", "resources": {"requests": {"cpu": "100m"}}});
        let expected = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-000001", "labels": labels},
            "spec": {"containers": [container], "priorityClassName": "x"},
        });
        assert_eq!(pods[1], expected);
    }

    #[test]
    fn nodes_get_addresses_of_their_own() {
        let parameters =
            json!({"podCIDRs": ["10.0.0.1/24", "fd00::/64"], "nodeIPs": ["192.0.2.1"], "capacity": {"cpu": 64}});
        let node = render("node", Stamp::default(), parameters).unwrap().remove(1);
        assert_eq!(node["spec"], json!({"podCIDR": "10.0.1.0/24", "podCIDRs": ["10.0.1.0/24", "fd00:0:0:1::/64"]}));
        assert_eq!(node["status"]["addresses"], json!([{"type": "InternalIP", "address": "192.0.2.2"}]));
        assert_eq!(node["status"]["capacity"], json!({"cpu": 64, "memory": "256Gi", "pods": 110}));
        assert_eq!(node["metadata"]["labels"]["kubernetes.io/hostname"], "web-000001");
    }

    #[test]
    fn beside_real_nodes_fake_ones_are_tainted_and_pods_select_them() {
        let stamp = Stamp { real_nodes: Some(Arc::new(["metal".to_owned()].into())), ..Stamp::default() };
        let node = render("node", stamp.clone(), json!({})).unwrap().remove(0);
        let pod = render("pod", stamp.clone(), json!({})).unwrap().remove(0);
        assert_eq!(node["spec"]["taints"][0]["key"], pod["spec"]["tolerations"][0]["key"]);
        assert_eq!(node["metadata"]["labels"][names::FAKE_NODE_KEY], pod["spec"]["nodeSelector"][names::FAKE_NODE_KEY]);
        assert_eq!(pod["spec"]["nodeSelector"][names::FAKE_NODE_KEY], "fake");
        assert!(render("pod", stamp, json!({"nodeName": "metal"})).unwrap_err().contains("is a real node"));
    }

    #[test]
    fn wrong_parameters_are_named() {
        let cases = [
            ("pod", json!({"request": {}}), "did you mean \"requests\""),
            ("pod", json!({"hostNetwork": "yes"}), "\"hostNetwork\": must be a boolean"),
            ("pod", json!({"requests": {"memory": "1GB"}}), "not a quantity"),
            ("pod", json!({"labels": {"tier": 1}}), "label \"tier\" must be a string"),
            ("pod", json!({"labels": {"tier": "a b"}}), "label \"tier\" is \"a b\""),
            ("node", json!({"podCIDR": "10.0.0.0"}), "not a CIDR"),
            ("configmap", json!({"data": {"port": 80}}), "\"port\" must be a string"),
        ];
        for (kind, parameters, fault) in cases {
            let error = render(kind, Stamp::default(), parameters).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }
}
