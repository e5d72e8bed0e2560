//! What a request asks for: its path, its query and its body.

use std::{borrow::Cow, str::FromStr, sync::Arc};

use http::{Method, header};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    apiserver::{
        convert,
        registry::{Registry, ResourceType},
        selector::Selector,
        status::{Outcome, Status},
        view::View,
    },
    input::yaml,
};

pub(super) struct Request<'a> {
    head: &'a http::request::Parts,
    query: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(head: &'a http::request::Parts, body: &'a [u8]) -> Self {
        Self { head, query: form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect(), body }
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub fn header(&self, name: header::HeaderName) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Empty if it is not given.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.query.iter().any(|(key, value)| key == name && value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        match self.parameter(name) {
            "" => Ok(None),
            text => text
                .parse()
                .map(Some)
                .map_err(|_| Status::bad_request(format!("{name} must be a number, not {text:?}"))),
        }
    }

    pub fn view(&self) -> Outcome<View> {
        View::accepted(self.header(header::ACCEPT), self.parameter("includeObject"))
    }

    pub fn selector(&self, target: &Target) -> Outcome<Selector> {
        let mut fields = self.parameter("fieldSelector").to_owned();
        if !target.name.is_empty() {
            fields += &format!(",metadata.name={}", target.name);
        }
        Selector::parse(&target.namespace, self.parameter("labelSelector"), &fields, |field| {
            convert::selectable_path(&target.resource, field)
        })
    }

    pub fn content_type(&self) -> &str {
        self.header(header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim()
    }

    pub fn object(&self) -> Outcome<Value> {
        let unreadable =
            |cause: &dyn std::fmt::Display| Status::bad_request(format!("the body cannot be read: {cause}"));
        match self.content_type() {
            "" | "application/json" => serde_json::from_slice(self.body).map_err(|error| unreadable(&error)),
            // JSON is YAML, but YAML's rules for scalars must not touch it.
            "application/yaml" | "application/apply-patch+yaml" => serde_json::from_slice(self.body).or_else(|_| {
                let documents =
                    yaml::documents(&String::from_utf8_lossy(self.body)).map_err(|error| unreadable(&error))?;
                Ok(documents.into_iter().next().ok_or_else(|| unreadable(&"it is empty"))?.value)
            }),
            other => Err(Status::unsupported_media(format!(
                "the body must be application/json or application/yaml, not {other}"
            ))),
        }
    }
}

/// The collection, object or subresource that a path names. Parts that it does not have are empty.
pub(super) struct Target {
    pub resource: Arc<ResourceType>,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
}

impl Target {
    /// `None` for a path that is not about a resource.
    pub fn find(registry: &Registry, path: &str) -> Outcome<Option<Self>> {
        let steps: Vec<Cow<'_, str>> =
            path.trim_matches('/').split('/').map(|step| percent_decode_str(step).decode_utf8_lossy()).collect();
        let steps: Vec<&str> = steps.iter().map(AsRef::as_ref).collect();
        let (api_version, rest) = match steps.as_slice() {
            ["api", version, rest @ ..] if !rest.is_empty() => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (format!("{group}/{version}"), rest),
            _ => return Ok(None),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let step = |index: usize| rest.get(index).copied().unwrap_or_default();
        let resource = registry.find(&api_version, step(0)).ok_or_else(Status::no_such_path)?;
        let is_scope_right =
            if resource.namespaced { !namespace.is_empty() || rest.len() == 1 } else { namespace.is_empty() };
        let is_served = step(2).is_empty() || resource.subresources().any(|name| name == step(2));
        if !is_scope_right
            || !is_served
            || rest.len() > 3
            || steps.iter().any(|step| step.is_empty() || step.contains('/'))
        {
            return Err(Status::no_such_path());
        }
        Ok(Some(Self { resource, namespace: namespace.into(), name: step(1).into(), subresource: step(2).into() }))
    }
}
