//! The requests that ask a question and store nothing: access reviews, token reviews and token requests.
//!
//! The server has no RBAC, so every access is allowed.

use jiff::{SignedDuration, Timestamp};

use super::{
    admission::Verb,
    json::{Lenient, Value, json, random_uid},
    schema,
    status::{Faults, Outcome, Status},
    tokens::{self, BINDABLE, Holder, Tokens},
    write::Write,
};

pub(super) const NO_RBAC: &str = "the embedded cluster has no RBAC, so every user may do everything";

const SHORTEST_TOKEN_SECONDS: i64 = 600;
const LONGEST_TOKEN_SECONDS: i64 = 1 << 32;

impl Write<'_> {
    /// Gives the review with its status. `user` is the sender's `UserInfo`.
    pub fn review(&mut self, review: Value, user: &Value, tokens: &Tokens) -> Outcome<Value> {
        let mut review = self.decode(review)?;
        self.call_webhooks(Verb::Create, &mut review, &Value::Null)?;

        let spec = &review["spec"];
        let status = match self.resource.kind.as_str() {
            "SelfSubjectReview" => json!({"userInfo": user}),
            "SelfSubjectRulesReview" => all_rules(spec)?,
            "TokenReview" => self.review_token(spec, tokens)?,
            _ => self.review_access(spec)?,
        };
        review.set("status", status);
        Ok(review)
    }

    fn review_access(&self, spec: &Value) -> Outcome<Value> {
        let mut faults = Faults::default();
        let on_resource = &spec["resourceAttributes"];
        if on_resource.is_null() == spec["nonResourceAttributes"].is_null() {
            let why = "exactly one of nonResourceAttributes or resourceAttributes must be specified";
            faults.invalid("spec.resourceAttributes", on_resource.clone(), why);
        }

        let is_about_sender = self.resource.kind == "SelfSubjectAccessReview";
        if !is_about_sender && spec["user"].is_null() && spec["groups"].is_null() {
            faults.invalid("spec.user", "", "at least one of user or group must be specified");
        }

        let namespace = on_resource["namespace"].text();
        if self.resource.namespaced && namespace != self.namespace {
            faults.invalid("spec.resourceAttributes.namespace", namespace, "must match metadata.namespace");
        }

        faults.verdict(&self.resource.group, &self.resource.kind, "")?;
        Ok(json!({"allowed": true, "reason": NO_RBAC}))
    }

    fn review_token(&self, spec: &Value, tokens: &Tokens) -> Outcome<Value> {
        let Some(token) = spec["token"].as_str() else {
            return Err(Status::bad_request("token is required for TokenReview in authentication"));
        };

        Ok(match tokens.authenticate(self.registry, token, spec["audiences"].items()) {
            Ok(Holder { user, audiences }) => json!({"authenticated": true, "user": user, "audiences": audiences}),
            Err(why) => json!({"user": {}, "error": why}),
        })
    }

    /// Answers a TokenRequest for the ServiceAccount that the request names.
    pub fn issue_token(&mut self, mut request: Value, tokens: &Tokens) -> Outcome<Value> {
        if request.is_object() {
            request.child("metadata").set_default("name", self.name);
        }
        let schema = schema::builtin("authentication.v1.TokenRequest");
        let mut request = self.decode_as("authentication.k8s.io/v1", "TokenRequest", &schema, request)?;
        self.call_webhooks(Verb::Create, &mut request, &Value::Null)?;

        let spec = request.child("spec");
        if spec["audiences"].items().is_empty() {
            spec.set("audiences", vec![tokens::SERVER]);
        }

        let subject = self.token_subject(spec)?;
        let now = Timestamp::now();
        let expiry = now + self.token_lifetime(spec)?;
        let claims = json!({
            "iss": tokens::SERVER, "aud": spec["audiences"], "jti": random_uid(),
            "sub": format!("system:serviceaccount:{}:{}", self.namespace, self.name), "kubernetes.io": subject,
            "iat": now.as_second(), "nbf": now.as_second(), "exp": expiry.as_second(),
        });

        let token = if self.is_dry_run { String::new() } else { tokens.sign(&claims) };
        request.set("status", json!({"token": token, "expirationTimestamp": format!("{expiry:.0}")}));
        Ok(request)
    }

    fn token_lifetime(&self, spec: &Value) -> Outcome<SignedDuration> {
        let seconds = spec["expirationSeconds"].as_i64().unwrap_or(0);

        let mut faults = Faults::default();
        if !(SHORTEST_TOKEN_SECONDS..=LONGEST_TOKEN_SECONDS).contains(&seconds) {
            let why = "may not specify a duration less than 10 minutes, or larger than 2^32 seconds";
            faults.invalid("spec.expirationSeconds", seconds, why);
        }
        faults.verdict("authentication.k8s.io", "TokenRequest", self.name)?;
        Ok(SignedDuration::from_secs(seconds))
    }

    /// The claims that name the account, and the object to which the token is bound.
    fn token_subject(&self, spec: &Value) -> Outcome<Value> {
        let account = self.current()?.value();
        let mut subject = json!({"namespace": self.namespace, "serviceaccount": {"name": self.name, "uid": account["metadata"]["uid"]}});

        let Some(bound) = spec.get("boundObjectRef") else { return Ok(subject) };
        let Some(kind) = BINDABLE.iter().find(|kind| bound["kind"] == kind.kind) else {
            return Err(Status::bad_request(format!("cannot bind token to object of type {}", bound["kind"].text())));
        };

        let name = bound["name"].text();
        let resource = self.registry.builtin("v1", kind.plural);
        let uid = tokens::uid_of(self.registry, kind.plural, self.namespace, name);
        if uid.is_null() {
            return Err(Status::not_found(&resource, name));
        }
        if bound.get("uid").is_some_and(|wanted| *wanted != uid) {
            return Err(Status::conflict(&resource, name, "the UID in the bound object reference does not match"));
        }

        subject.set(kind.claim, json!({"name": name, "uid": uid}));
        Ok(subject)
    }
}

fn all_rules(spec: &Value) -> Outcome<Value> {
    if spec["namespace"].is_null() {
        return Err(Status::bad_request("no namespace on request"));
    }

    Ok(json!({
        "resourceRules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
        "nonResourceRules": [{"nonResourceURLs": ["*"], "verbs": ["*"]}],
        "incomplete": false,
    }))
}
