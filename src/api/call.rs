//! One request, ready to be sent any number of times.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use http_body_util::Full;
use serde_json::{Value, json};

use super::{Key, Resource};

const JSON: &str = "application/json";
const DRY_RUN: &str = "?dryRun=All";
const USER_AGENT: &str = concat!("kwok-sim/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy)]
pub(crate) enum Patch {
    Merge,
    Strategic,
    Json,
}

pub(crate) struct Call {
    method: Method,
    path: String,
    content_type: &'static str,
    accept: &'static str,
    body: Bytes,
    /// For messages, in the words of RBAC.
    verb: &'static str,
    subject: Option<(Arc<str>, Option<Key>)>,
    subresource: &'static str,
}

impl Call {
    pub fn get(path: String) -> Self {
        let (method, body) = (Method::GET, Bytes::new());
        Self { method, path, content_type: JSON, accept: JSON, body, verb: "get", subject: None, subresource: "" }
    }

    pub fn read(resource: &Resource, key: &Key) -> Self {
        Self { subject: Some((resource.plural.clone(), Some(key.clone()))), ..Self::get(resource.object_path(key)) }
    }

    /// `verb` is `list` or `watch`.
    pub(super) fn collection(verb: &'static str, resource: &Resource, path: String, accept: &'static str) -> Self {
        Self { verb, accept, subject: Some((resource.plural.clone(), None)), ..Self::get(path) }
    }

    pub fn create(resource: &Resource, key: &Key, body: impl Into<Bytes>) -> Self {
        let subject = Some((resource.plural.clone(), Some(key.clone())));
        let path = resource.collection_path(key.namespace());
        Self { method: Method::POST, verb: "create", body: body.into(), subject, ..Self::get(path) }
    }

    pub fn replace(resource: &Resource, key: &Key, body: &Value) -> Self {
        Self { method: Method::PUT, verb: "update", body: body.to_string().into(), ..Self::read(resource, key) }
    }

    pub fn patch(resource: &Resource, key: &Key, patch: Patch, body: &Value) -> Self {
        let content_type = match patch {
            Patch::Merge => "application/merge-patch+json",
            Patch::Strategic => "application/strategic-merge-patch+json",
            Patch::Json => "application/json-patch+json",
        };
        Self { method: Method::PATCH, verb: "patch", content_type, ..Self::replace(resource, key, body) }
    }

    /// The uid keeps this from deleting another object that has taken the name.
    pub fn delete(resource: &Resource, key: &Key, uid: &str, at_once: bool) -> Self {
        // Without a policy, a Job's pods would be orphaned.
        let mut options = json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background"});
        if at_once {
            options["gracePeriodSeconds"] = 0.into();
        }
        Self { method: Method::DELETE, verb: "delete", ..Self::replace(resource, key, &options) }
    }

    pub fn subresource(mut self, name: &'static str) -> Self {
        self.path.extend(["/", name]);
        Self { subresource: name, ..self }
    }

    pub fn dry_run(mut self) -> Self {
        self.path += DRY_RUN;
        self
    }

    /// The name of the object that the answer must be. A dry run stores nothing, and may be given any name.
    pub(super) fn name_in_answer(&self) -> Option<&str> {
        let (_, key) = self.subject.as_ref().filter(|_| !self.path.ends_with(DRY_RUN))?;
        key.as_ref().map(Key::name)
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub(super) fn is_delete(&self) -> bool {
        self.method == Method::DELETE
    }

    pub fn body_len(&self) -> usize {
        self.body.len()
    }

    pub(super) fn request(&self) -> http::Result<Request<Full<Bytes>>> {
        let mut request = Request::builder()
            .method(self.method.clone())
            .uri(&self.path)
            .header(header::ACCEPT, HeaderValue::from_static(self.accept))
            .header(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        if !self.body.is_empty() {
            request = request.header(header::CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        }
        request.body(Full::new(self.body.clone()))
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((plural, key)) = &self.subject else { return write!(f, "{} {}", self.verb, self.path) };
        write!(f, "{} {plural}", self.verb)?;
        if !self.subresource.is_empty() {
            write!(f, "/{}", self.subresource)?;
        }
        key.iter().try_for_each(|key| write!(f, " {key}"))
    }
}
