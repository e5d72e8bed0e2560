//! Who a bearer token stands for: the administrator, or a ServiceAccount to which the server has issued it.

use std::sync::OnceLock;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::hmac;
use subtle::ConstantTimeEq;

use super::{
    json::{Lenient, Value, json},
    registry::Registry,
    store::key_of,
};

/// The issuer of tokens, and the audience of those that are for the server itself.
pub(super) const SERVER: &str = "https://kubernetes.default.svc";

/// The kinds to whose objects a token can be bound.
pub(super) const BINDABLE: [Bindable; 3] = [
    Bindable { kind: "Pod", claim: "pod", plural: "pods" },
    Bindable { kind: "Secret", claim: "secret", plural: "secrets" },
    Bindable { kind: "Node", claim: "node", plural: "nodes" },
];

pub(super) struct Bindable {
    pub kind: &'static str,
    pub claim: &'static str,
    pub plural: &'static str,
}

/// The administrator's `UserInfo`. The local cluster's has the same name.
pub(super) fn administrator() -> Value {
    json!({"username": "admin", "uid": "admin", "groups": ["system:masters", "system:authenticated"]})
}

pub(super) struct Tokens {
    /// Only this server checks its tokens, so a secret key will do. It lasts as long as the server.
    key: hmac::Key,
    administrator: OnceLock<String>,
}

/// The holder of a valid token.
pub(super) struct Holder {
    /// A `UserInfo`.
    pub user: Value,
    /// Those of the wanted audiences that the token is for.
    pub audiences: Vec<Value>,
}

impl Tokens {
    pub fn new() -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()), administrator: OnceLock::new() }
    }

    pub fn set_administrator(&self, token: &str) {
        self.administrator.get_or_init(|| token.to_owned());
    }

    /// Compares in constant time, so that timing tells nothing about the token.
    pub fn is_administrator(&self, token: &str) -> bool {
        self.administrator.get().is_some_and(|known| known.as_bytes().ct_eq(token.as_bytes()).into())
    }

    /// A JSON Web Token with these claims.
    pub fn sign(&self, claims: &Value) -> String {
        let [header, claims] =
            [&json!({"alg": "HS256"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = format!("{header}.{claims}");

        let signature = hmac::sign(&self.key, signed.as_bytes());
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    /// The claims of a token that this server has signed.
    fn claims(&self, token: &str) -> Option<Value> {
        let (signed, signature) = token.rsplit_once('.')?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        hmac::verify(&self.key, signed.as_bytes(), &signature).ok()?;

        let (_, claims) = signed.split_once('.')?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }

    /// With no `wanted` audience, the token must be for the server itself. An error never quotes the token.
    pub fn authenticate(&self, registry: &Registry, token: &str, wanted: &[Value]) -> Result<Holder, &'static str> {
        let for_server = [Value::from(SERVER)];
        let wanted = if wanted.is_empty() { &for_server } else { wanted };

        let mut holder = if self.is_administrator(token) {
            Holder { user: administrator(), audiences: for_server.to_vec() }
        } else {
            let claims = self.claims(token).ok_or("invalid bearer token")?;
            Holder { user: account_user(&claims, registry)?, audiences: claims["aud"].items().to_vec() }
        };

        holder.audiences.retain(|audience| wanted.contains(audience));
        if holder.audiences.is_empty() {
            return Err("invalid bearer token, token audiences is invalid for the target audiences");
        }
        Ok(holder)
    }
}

/// A token ends with its time, its account or the object that it is bound to.
fn account_user(claims: &Value, registry: &Registry) -> Result<Value, &'static str> {
    if claims["exp"].as_i64() < Some(Timestamp::now().as_second()) {
        return Err("invalid bearer token, service account token has expired");
    }

    let subject = &claims["kubernetes.io"];
    let namespace = subject["namespace"].text();
    let is_gone = |plural: &str, reference: &Value| {
        !reference.is_null() && uid_of(registry, plural, namespace, reference["name"].text()) != reference["uid"]
    };
    if is_gone("serviceaccounts", &subject["serviceaccount"])
        || BINDABLE.iter().any(|it| is_gone(it.plural, &subject[it.claim]))
    {
        return Err("invalid bearer token, service account token has been invalidated");
    }

    let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}"), "system:authenticated"];
    Ok(json!({"username": claims["sub"], "uid": subject["serviceaccount"]["uid"], "groups": groups}))
}

/// The uid of an object of the core group, or null if there is none.
pub(super) fn uid_of(registry: &Registry, plural: &str, namespace: &str, name: &str) -> Value {
    let resource = registry.builtin("v1", plural);
    let key = key_of(if resource.namespaced { namespace } else { "" }, name);
    resource.collection.get(&key).map_or(Value::Null, |object| object.value()["metadata"]["uid"].take())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(lifetime: i64) -> Value {
        json!({"sub": "someone", "aud": [SERVER], "exp": Timestamp::now().as_second() + lifetime})
    }

    #[test]
    fn only_a_current_token_of_this_server_is_taken() {
        let tokens = Tokens::new();
        let user = |token: &str| tokens.authenticate(&Registry::new(), token, &[]).map(|holder| holder.user);

        assert_eq!(user(&tokens.sign(&claims(60))).unwrap()["username"], "someone");
        assert!(user(&tokens.sign(&claims(-60))).unwrap_err().contains("expired"));
        assert_eq!(user(&Tokens::new().sign(&claims(60))).unwrap_err(), "invalid bearer token");
        assert_eq!(user("").unwrap_err(), "invalid bearer token");
    }

    #[test]
    fn a_token_ends_with_its_account() {
        let tokens = Tokens::new();
        let mut claims = claims(60);
        claims["kubernetes.io"] = json!({"namespace": "default", "serviceaccount": {"name": "gone", "uid": "1"}});

        let refusal = tokens.authenticate(&Registry::new(), &tokens.sign(&claims), &[]).err();
        assert!(refusal.unwrap().contains("invalidated"));
    }
}
