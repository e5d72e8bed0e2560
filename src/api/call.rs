//! One request, ready to be sent any number of times.

use std::{borrow::Cow, fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use http_body_util::Full;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde::Serialize;

use super::resource::{Key, Resource};

const JSON: &str = "application/json";
pub(super) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// As Go's clients ask, since custom resources have no protobuf.
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";
const DRY_RUN: &str = "?dryRun=All";
const USER_AGENT: &str = concat!("kwok-sim/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy)]
pub(crate) enum Patch {
    Merge,
    Strategic,
    Json,
    /// A server-side apply. It needs [`Call::forced_as`].
    Apply,
}

impl Patch {
    fn content_type(self) -> &'static str {
        match self {
            Self::Merge => "application/merge-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Json => "application/json-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }
}

/// How a measured get or list asks for its answer.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct ReadOptions {
    /// Any version will do, so the server may answer from its watch cache.
    pub is_cached: bool,
    pub wants_protobuf: bool,
}

impl ReadOptions {
    pub(super) fn accept(self) -> &'static str {
        if self.wants_protobuf { PROTOBUF_OR_JSON } else { JSON }
    }
}

/// What a call is about.
enum Subject {
    /// A path that is no resource's, such as `/version`.
    Path,
    Collection {
        plural: Arc<str>,
    },
    Object {
        plural: Arc<str>,
        key: Key,
    },
}

impl Subject {
    fn object(resource: &Resource, key: &Key) -> Self {
        Self::Object { plural: resource.plural.clone(), key: key.clone() }
    }
}

/// A request. `Display` words it for messages, as in `patch pods/status ns/a`.
pub(crate) struct Call {
    method: Method,
    /// The path with its query.
    path: String,
    content_type: &'static str,
    accept: &'static str,
    body: Bytes,
    /// The verb as RBAC names it, for messages.
    verb: &'static str,
    subject: Subject,
    subresource: Option<Cow<'static, str>>,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self {
            method: Method::GET,
            path,
            content_type: JSON,
            accept: JSON,
            body: Bytes::new(),
            verb: "get",
            subject: Subject::Path,
            subresource: None,
        }
    }

    /// A get of what is no Kubernetes object, such as metrics in Prometheus' text format.
    pub fn fetch(path: String) -> Self {
        Self { accept: "text/plain;version=0.0.4,*/*;q=0.1", ..Self::get(path) }
    }

    pub fn read(resource: &Resource, key: &Key) -> Self {
        Self { subject: Subject::object(resource, key), ..Self::get(resource.object_path(key)) }
    }

    pub fn read_with(resource: &Resource, key: &Key, options: ReadOptions) -> Self {
        let mut call = Self { accept: options.accept(), ..Self::read(resource, key) };
        if options.is_cached {
            call.path += "?resourceVersion=0";
        }
        call
    }

    /// `verb` is `list` or `watch`.
    pub(super) fn collection(verb: &'static str, resource: &Resource, path: String, accept: &'static str) -> Self {
        let subject = Subject::Collection { plural: resource.plural.clone() };
        Self { verb, accept, subject, ..Self::get(path) }
    }

    pub fn create(resource: &Resource, key: &Key, body: impl Into<Bytes>) -> Self {
        let subject = Subject::object(resource, key);
        let path = resource.collection_path(key.namespace());
        Self { method: Method::POST, verb: "create", body: body.into(), subject, ..Self::get(path) }
    }

    pub fn replace(resource: &Resource, key: &Key, body: &impl Serialize) -> Self {
        Self { method: Method::PUT, verb: "update", body: to_json(body), ..Self::read(resource, key) }
    }

    pub fn patch(resource: &Resource, key: &Key, patch: Patch, body: &impl Serialize) -> Self {
        let content_type = patch.content_type();
        Self { method: Method::PATCH, verb: "patch", content_type, body: to_json(body), ..Self::read(resource, key) }
    }

    /// The uid keeps this from deleting another object that has taken the name. `at_once` skips the grace period.
    pub fn delete(resource: &Resource, key: &Key, uid: &str, at_once: bool) -> Self {
        let options = DeleteOptions {
            preconditions: Some(Preconditions { uid: Some(uid.to_owned()), ..Default::default() }),
            // Without a policy, a Job's pods would be orphaned.
            propagation_policy: Some("Background".to_owned()),
            grace_period_seconds: at_once.then_some(0),
            ..Default::default()
        };
        Self { method: Method::DELETE, verb: "delete", body: to_json(&options), ..Self::read(resource, key) }
    }

    pub fn subresource(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        let name = name.into();
        self.path.extend(["/", &name]);
        self.subresource = Some(name);
        self
    }

    /// Makes a server-side apply take its fields over for `manager`, whoever has them.
    pub fn forced_as(mut self, manager: &'static str) -> Self {
        self.path.extend(["?force=true&fieldManager=", manager]);
        self
    }

    pub fn dry_run(mut self) -> Self {
        self.path += DRY_RUN;
        self
    }

    /// The name of the object that the answer must be, if it must be one.
    pub(super) fn name_in_answer(&self) -> Option<&str> {
        // A dry run stores nothing, and may be given any name.
        if self.path.ends_with(DRY_RUN) {
            return None;
        }

        match &self.subject {
            Subject::Object { key, .. } => Some(key.name()),
            Subject::Path | Subject::Collection { .. } => None,
        }
    }

    pub(super) fn method(&self) -> &Method {
        &self.method
    }

    /// The path with its query.
    pub(super) fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    /// Whether the call sends a Secret's content, or has the server combine it with a patch.
    pub(super) fn writes_secret(&self) -> bool {
        let is_secret = matches!(&self.subject, Subject::Object { plural, .. } if &**plural == "secrets");
        is_secret && self.is_write() && !self.is_delete()
    }

    pub(super) fn is_delete(&self) -> bool {
        self.method == Method::DELETE
    }

    pub fn body_len(&self) -> usize {
        self.body.len()
    }

    /// Builds the HTTP request of one attempt. The transport adds the server's address and the credentials.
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

fn to_json(body: &impl Serialize) -> Bytes {
    serde_json::to_vec(body).expect("JSON values and Kubernetes objects can be written as JSON").into()
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Subject::Collection { plural } | Subject::Object { plural, .. }) = &self.subject else {
            return write!(f, "{} {}", self.verb, self.path);
        };

        write!(f, "{} {plural}", self.verb)?;
        if let Some(subresource) = &self.subresource {
            write!(f, "/{subresource}")?;
        }
        if let Subject::Object { key, .. } = &self.subject {
            write!(f, " {key}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod() -> Key {
        Key::new("ns", "a")
    }

    fn status_patch() -> Call {
        Call::patch(&Resource::pods(), &pod(), Patch::Strategic, &json!({})).subresource("status")
    }

    fn delete_options(at_once: bool) -> Value {
        serde_json::from_slice(&Call::delete(&Resource::pods(), &pod(), "u", at_once).body).unwrap()
    }

    #[test]
    fn each_call_has_its_method_and_path() {
        let pods = Resource::pods();
        let cases = [
            (Call::read(&pods, &pod()), "GET /api/v1/namespaces/ns/pods/a"),
            (Call::create(&pods, &pod(), "{}"), "POST /api/v1/namespaces/ns/pods"),
            (Call::create(&pods, &pod(), "{}").dry_run(), "POST /api/v1/namespaces/ns/pods?dryRun=All"),
            (Call::replace(&pods, &pod(), &json!({})), "PUT /api/v1/namespaces/ns/pods/a"),
            (status_patch(), "PATCH /api/v1/namespaces/ns/pods/a/status"),
            (Call::delete(&pods, &pod(), "u", false), "DELETE /api/v1/namespaces/ns/pods/a"),
        ];
        for (call, expected) in cases {
            let request = call.request().unwrap();
            assert_eq!(format!("{} {}", request.method(), request.uri()), expected, "{call}");
        }
    }

    #[test]
    fn a_call_is_worded_as_rbac_would() {
        assert_eq!(status_patch().to_string(), "patch pods/status ns/a");
        assert_eq!(Call::collection("list", &Resource::pods(), String::new(), JSON).to_string(), "list pods");
        assert_eq!(Call::get("/version".into()).to_string(), "get /version");
    }

    #[test]
    fn a_patch_names_its_type() {
        let request = status_patch().request().unwrap();
        assert_eq!(request.headers()[header::CONTENT_TYPE], "application/strategic-merge-patch+json");
    }

    #[test]
    fn a_delete_names_the_uid_and_takes_dependents_along() {
        assert_eq!(delete_options(false), json!({"preconditions": {"uid": "u"}, "propagationPolicy": "Background"}));
    }

    #[test]
    fn a_delete_at_once_has_no_grace_period() {
        assert_eq!(delete_options(true)["gracePeriodSeconds"], 0);
    }
}
