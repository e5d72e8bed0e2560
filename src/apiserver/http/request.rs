//! What a request asks for: its path, its query and its body.

use std::{borrow::Cow, fmt::Display, str::FromStr, sync::Arc};

use http::{Method, header};
use percent_encoding::percent_decode_str;

use crate::{
    apiserver::{
        convert,
        json::{Value, json},
        protobuf,
        registry::{Registry, ResourceType},
        selector::Selector,
        status::{Outcome, Status},
        tokens,
        view::View,
    },
    input::yaml,
};

const APPLY: &str = "application/apply-patch+yaml";
const IMPERSONATE_USER: header::HeaderName = header::HeaderName::from_static("impersonate-user");

/// The `UserInfo` of the ServiceAccount whose token a request has. The listener puts it among the request's extensions.
#[derive(Clone)]
pub(super) struct Account(pub Value);

pub(super) struct Request<'a> {
    head: &'a http::request::Parts,
    /// The decoded names and values of the query.
    query: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(head: &'a http::request::Parts, body: &'a [u8]) -> Self {
        let query = head.uri.query().unwrap_or_default();
        Self { head, query: form_urlencoded::parse(query.as_bytes()).collect(), body }
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// A header's value, which is empty if the header is missing or is not text.
    pub fn header(&self, name: header::HeaderName) -> &str {
        let Some(value) = self.head.headers.get(name) else { return "" };
        value.to_str().unwrap_or_default()
    }

    /// The body's media type, without its parameters.
    pub fn content_type(&self) -> &str {
        let media_type = self.header(header::CONTENT_TYPE).split(';').next();
        media_type.unwrap_or_default().trim()
    }

    /// Whether the body is that of a server-side apply.
    pub fn is_apply(&self) -> bool {
        self.content_type() == APPLY
    }

    /// A query parameter's value, which is empty if it is not given.
    pub fn parameter(&self, name: &str) -> &str {
        let found = self.query.iter().find(|(key, _)| key == name);
        found.map_or("", |(_, value)| value)
    }

    /// Whether a query parameter is given and not empty.
    pub fn has(&self, name: &str) -> bool {
        !self.parameter(name).is_empty()
    }

    /// Whether a query parameter is true. As in kube-apiserver, every value but `0` and `false` is, even an empty one.
    pub fn flag(&self, name: &str) -> bool {
        self.query.iter().any(|(key, value)| key == name && value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        let text = self.parameter(name);
        if text.is_empty() {
            return Ok(None);
        }

        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(Status::bad_request(format!("{name} must be a number, not {text:?}"))),
        }
    }

    /// Whether the request is sent or made in the name of anyone but the administrator.
    pub fn is_from_other_user(&self) -> bool {
        self.head.extensions.get::<Account>().is_some() || self.head.headers.contains_key(IMPERSONATE_USER)
    }

    /// The `UserInfo` of the sender, or of the user that the sender impersonates.
    pub fn user(&self) -> Value {
        let name = self.header(IMPERSONATE_USER);
        if name.is_empty() {
            let account = self.head.extensions.get::<Account>();
            return account.map_or_else(tokens::administrator, |Account(user)| user.clone());
        }

        let given = self.head.headers.get_all("impersonate-group").iter();
        let groups: Vec<&str> = given.filter_map(|group| group.to_str().ok()).chain(["system:authenticated"]).collect();
        json!({"username": name, "groups": groups})
    }

    pub fn view(&self) -> Outcome<View> {
        View::accepted(self.header(header::ACCEPT), self.parameter("includeObject"))
    }

    /// What the query's selectors pick, within the path's namespace and name.
    pub fn selector(&self, target: &Target) -> Outcome<Selector> {
        let mut fields = self.parameter("fieldSelector").to_owned();
        if !target.name.is_empty() {
            fields += &format!(",metadata.name={}", target.name);
        }

        let path_of = |field: &str| convert::selectable_path(&target.resource, field);
        let mut selector = Selector::parse(&target.namespace, self.parameter("labelSelector"), &fields, path_of)?;

        let is_across_namespaces = target.resource.namespaced && target.namespace.is_empty();
        if !is_across_namespaces {
            selector.narrow_to_name(&target.namespace);
        }
        Ok(selector)
    }

    /// The body, parsed as JSON, YAML or protobuf.
    pub fn object(&self) -> Outcome<Value> {
        match self.content_type() {
            "" | "application/json" => serde_json::from_slice(self.body).map_err(unreadable),
            "application/yaml" | APPLY => parse_yaml(self.body),
            protobuf::MEDIA_TYPE => protobuf::decode(self.body),
            other => {
                let message = format!("the body must be JSON, YAML or protobuf, not {other}");
                Err(Status::unsupported_media(message))
            }
        }
    }
}

fn parse_yaml(body: &[u8]) -> Outcome<Value> {
    // JSON is YAML, but YAML's rules for scalars must not touch it.
    if let Ok(object) = serde_json::from_slice(body) {
        return Ok(object);
    }

    let text = str::from_utf8(body).map_err(unreadable)?;
    let documents = yaml::documents(text).map_err(unreadable)?;
    let first = documents.into_iter().next().ok_or_else(|| unreadable("it is empty"))?;
    Ok(Value::from(&first.value))
}

fn unreadable(cause: impl Display) -> Status {
    Status::bad_request(format!("the body cannot be read: {cause}"))
}

/// The collection, object or subresource that a path names. Parts that it does not have are empty.
pub(super) struct Target {
    pub resource: Arc<ResourceType>,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
}

impl Target {
    /// Gives `None` for a path that is not about a resource.
    pub fn find(registry: &Registry, path: &str) -> Outcome<Option<Self>> {
        let encoded = path.trim_matches('/').split('/');
        let decoded: Vec<Cow<'_, str>> = encoded.map(|step| percent_decode_str(step).decode_utf8_lossy()).collect();
        let steps: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();

        let target = match steps.as_slice() {
            ["api", version, rest @ ..] if !rest.is_empty() => Self::within(registry, version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => {
                Self::within(registry, &format!("{group}/{version}"), rest)
            }
            _ => return Ok(None),
        };

        // An encoded slash would let a name reach into another namespace's keys.
        let is_malformed = steps.iter().any(|step| step.is_empty() || step.contains('/'));
        if let ["api", "v1", "namespaces", _, "pods", _, "log" | "exec" | "attach" | "portforward"] = steps.as_slice() {
            return Err(Status::bad_request(
                "the embedded cluster's pods run nothing, so they have no logs and no shell",
            ));
        }
        if is_malformed || target.is_none() {
            return Err(Status::no_such_path());
        }
        Ok(target)
    }

    /// Reads the steps that follow the API version: `[namespaces/NAMESPACE/]PLURAL[/NAME[/SUBRESOURCE]]`.
    fn within(registry: &Registry, api_version: &str, steps: &[&str]) -> Option<Self> {
        let (namespace, rest) = match steps {
            // These are a namespace's own subresources, and not resources inside it.
            ["namespaces", _, "status" | "finalize"] => ("", steps),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", steps),
        };
        if rest.len() > 3 {
            return None;
        }

        let step = |index: usize| rest.get(index).copied().unwrap_or_default();
        let resource = registry.find(api_version, step(0))?;
        let name = step(1);
        let subresource = step(2);

        // A namespaced resource needs a namespace unless the path is that of the whole collection.
        let is_scope_right =
            if resource.namespaced { !namespace.is_empty() || name.is_empty() } else { namespace.is_empty() };
        if !is_scope_right || !resource.serves(subresource) {
            return None;
        }

        Some(Self { resource, namespace: namespace.into(), name: name.into(), subresource: subresource.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path's target as `plural|namespace|name|subresource`.
    fn target_of(path: &str) -> String {
        let target = Target::find(&Registry::new(), path).unwrap().unwrap();
        [target.resource.plural.clone(), target.namespace, target.name, target.subresource].join("|")
    }

    #[test]
    fn a_path_is_split_into_its_parts() {
        assert_eq!(target_of("/apis/apps/v1/namespaces/team/deployments/web/scale"), "deployments|team|web|scale");
    }

    #[test]
    fn a_namespaces_subresource_is_no_resource_inside_it() {
        assert_eq!(target_of("/api/v1/namespaces/team/finalize"), "namespaces||team|finalize");
    }

    #[test]
    fn a_collection_needs_no_namespace() {
        assert_eq!(target_of("/api/v1/pods"), "pods|||");
    }

    #[test]
    fn a_path_that_is_not_served_is_not_found() {
        let paths = [
            "/api/v1/widgets",
            "/api/v1/pods/web",
            "/api/v1/namespaces/team/nodes",
            "/api/v1/namespaces/team/pods/web/scale",
            "/api/v1/namespaces/team/pods/web/status/more",
            "/api/v1/namespaces/team/pods/a%2Fb",
            "/api/v1/namespaces//pods",
        ];
        let registry = Registry::new();
        for path in paths {
            assert_eq!(Target::find(&registry, path).err().map(|refusal| refusal.code), Some(404), "{path}");
        }
    }
}
