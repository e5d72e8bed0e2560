//! From a kind and a group's name to the bytes of each member.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value};

use super::{Addresses, Kind, Member, Stamp, stamp::map_at};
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
    /// The last object, kept while only the name differs from one member to the next.
    reusable: Option<(Arc<Value>, Map<String, Value>)>,
}

impl Blueprint {
    /// Renders once, to learn the type of the objects and the template's own namespace.
    pub fn new(kind: Arc<Kind>, mut group: GroupName, parameters: &Value) -> Result<Self> {
        group.check()?;
        let namespace = group.namespace.as_deref().unwrap_or_default();
        let member =
            Member { name: &group.name, namespace, index: 0, seed: 0, parameters, addresses: &Addresses::default() };
        let sample = render_object(&kind, &member)?;
        let text_at = |field: &str| match sample.get(field).and_then(Value::as_str) {
            Some(text) if !text.is_empty() => Ok(text.to_owned()),
            _ => Err(Error::input(format!("the template of {} makes an object without {field}", kind.name))),
        };
        let (api_version, object_kind) = (text_at("apiVersion")?, text_at("kind")?);
        if group.namespace.is_none() {
            let own = sample.get("metadata").and_then(|metadata| metadata["namespace"].as_str());
            group.namespace = own.filter(|own| !own.is_empty()).map(str::to_owned);
            group.check()?;
        }
        Ok(Self {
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
    pub fn rehearse(&mut self, serials: impl Iterator<Item = u64>, parameters: &Arc<Value>) -> Result<()> {
        let (addresses, count) =
            (std::mem::take(&mut self.addresses), if self.kind.varies_by_member() { usize::MAX } else { 1 });
        let outcome = serials.take(count).try_for_each(|serial| self.render(serial, parameters).map(drop));
        self.addresses = addresses;
        outcome
    }

    /// The JSON of one member.
    pub fn render(&mut self, serial: u64, parameters: &Arc<Value>) -> Result<Bytes> {
        Ok(self.render_member(serial, parameters)?.body)
    }

    pub fn render_member(&mut self, serial: u64, parameters: &Arc<Value>) -> Result<Rendered> {
        let name = self.group.member(serial);
        let mut object = match self.reusable.take() {
            Some((used, object)) if Arc::ptr_eq(&used, parameters) => object,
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
        if !self.kind.varies_by_member() {
            self.reusable = Some((parameters.clone(), object));
        }
        Ok(Rendered { body: bytes.into(), restarts })
    }

    fn render_fresh(&self, name: &str, index: u64, parameters: &Value) -> Result<Map<String, Value>> {
        let namespace = self.group.namespace.as_deref().unwrap_or_default();
        let member = Member { name, namespace, index, seed: self.stamp.seed, parameters, addresses: &self.addresses };
        let mut object = render_object(&self.kind, &member)?;
        self.finish(&mut object).map_err(|error| error.at(place(&self.kind, index)))?;
        Ok(object)
    }

    fn finish(&self, object: &mut Map<String, Value>) -> Result<()> {
        let is = |field: &str, expected: &str| object.get(field).is_some_and(|found| found == expected);
        if !is("apiVersion", &self.api_version) || !is("kind", &self.object_kind) {
            return Err(Error::input(format!("every member must be a {} {}", self.api_version, self.object_kind)));
        }
        if object.values().any(|value| nests_deeper(value, MAX_DEPTH - 2)) {
            return Err(Error::input(format!("the object nests as deep as the limit of {MAX_DEPTH}")));
        }
        let metadata = map_at(object, "metadata")?;
        match &self.group.namespace {
            Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
            None => metadata.remove("namespace"),
        };
        map_at(metadata, "labels")?.insert(GROUP_LABEL.into(), self.group.name.as_str().into());
        self.stamp.apply(object)
    }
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

fn render_object(kind: &Kind, member: &Member<'_>) -> Result<Map<String, Value>> {
    match kind.render(member) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(other) => Err(Error::input(format!("the template makes {}, not an object", type_of(&other)))),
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
