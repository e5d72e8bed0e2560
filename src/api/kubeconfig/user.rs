//! The chosen `user` entry: which of its credentials kubectl would send.

use std::path::Path;

use kube::config::AuthInfo;
use serde_json::{Map, Value, json};

use super::server::{Server, conflict};
use crate::{
    error::{Error, Result},
    input::text,
};

const CERTIFICATE: &[&str] = &["client-certificate", "client-certificate-data"];
const KEY: &[&str] = &["client-key", "client-key-data"];
const TOKEN: &[&str] = &["token", "tokenFile"];
const BASIC: &[&str] = &["username", "password"];
const PLUGIN: &[&str] = &["exec", "auth-provider"];

/// Leaves at most one source of the `Authorization` header, so that nothing later has to choose.
pub(super) fn read(fields: Value, server: &Server<'_>, warnings: &mut Vec<String>) -> Result<AuthInfo> {
    let Value::Object(fields) = fields else { return Ok(AuthInfo::default()) };
    let mut user = User(fields);
    user.check()?;

    let credentials = [CERTIFICATE, KEY, TOKEN, BASIC, PLUGIN].concat();
    if !server.has_tls() && user.has_any(&credentials) {
        warnings.push("the server's URL is not https://, so the kubeconfig's credentials are not sent".to_owned());
        user.remove(&credentials);
    }
    if let Some(login) = &server.login {
        user.remove(TOKEN);
        user.0.insert("username".into(), json!(login.user));
        user.0.insert("password".into(), json!(login.password));
    }
    user.choose_token(warnings);
    user.drop_unused();

    // serde's error would quote the value.
    let Ok(mut auth_info) = serde_json::from_value::<AuthInfo>(user.0.into()) else {
        return Err(Error::input("its exec has an interactiveMode or an env that is not valid"));
    };
    if let Some(exec) = &mut auth_info.exec
        && exec.provide_cluster_info
    {
        exec.cluster = Some(server.for_plugin());
    }
    Ok(auth_info)
}

struct User(Map<String, Value>);

impl User {
    fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    fn has_any(&self, fields: &[&str]) -> bool {
        fields.iter().any(|field| self.has(field))
    }

    fn remove(&mut self, fields: &[&str]) {
        self.0.retain(|field, _| !fields.contains(&field.as_str()));
    }

    /// Refuses what leaves the identity in doubt, as kubectl does.
    fn check(&self) -> Result<()> {
        self.check_not_both("token", "username")?;
        self.check_not_both("token", "password")?;
        self.check_not_both("tokenFile", "username")?;
        self.check_not_both("exec", "auth-provider")?;

        if self.has_any(CERTIFICATE) {
            self.check_not_both("client-certificate", "client-certificate-data")?;
            self.check_not_both("client-key", "client-key-data")?;
            if !self.has_any(KEY) {
                return Err(Error::input("it has a client certificate, but no client-key or client-key-data"));
            }
        }

        if self.has_any(&["as-uid", "as-groups", "as-user-extra"]) && !self.has("as") {
            return Err(Error::input("as-uid, as-groups and as-user-extra need a user to impersonate in `as`"));
        }
        if self.0.get("exec").is_some_and(|exec| exec.get("command").is_none()) {
            return Err(Error::input("its exec has no command"));
        }
        Ok(())
    }

    fn check_not_both(&self, one: &str, other: &str) -> Result<()> {
        if self.has(one) && self.has(other) { Err(conflict(one, other)) } else { Ok(()) }
    }

    /// A token file wins over an inline token, unless it gives none.
    fn choose_token(&mut self, warnings: &mut Vec<String>) {
        let Some(Value::String(path)) = self.0.get("tokenFile") else { return };
        if !self.has("token") {
            return;
        }

        if text::read(Path::new(path)).is_ok_and(|token| !token.trim().is_empty()) {
            self.remove(&["token"]);
        } else {
            warnings.push(format!("no token can be read from {path:?}, so the kubeconfig's own token is sent"));
            self.remove(&["tokenFile"]);
        }
    }

    fn drop_unused(&mut self) {
        if !self.has_any(CERTIFICATE) {
            self.remove(KEY);
        }

        if self.has("username") {
            self.0.entry("password").or_insert(json!(""));
        } else {
            self.remove(BASIC);
        }

        // A plugin is asked only for what the kubeconfig does not give.
        if self.has_any(TOKEN) || self.has_any(BASIC) {
            self.remove(PLUGIN);
        }
        if self.has_any(CERTIFICATE) {
            self.remove(&["exec"]);
        }
    }
}
