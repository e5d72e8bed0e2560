//! The ways to write one file, its cluster and its user.

use serde_json::{Value, json};

use super::case::{AT_A, Case, PLUGIN, config, exec, patched};

const YAML: &str = "\
# A comment.
---
base: &base {server: 'https://<a>', insecure-skip-tls-verify: yes}
current-context: other
current-context: a
preferences: {}
clusters:
- {name: a, cluster: {<<: *base}}
users:
- name: a
  user:
    token: for-a
contexts:
- {name: a, context: {cluster: a, user: a, namespace: ~}}
";

pub fn all() -> Vec<Case> {
    [syntax(), unused_entries(), clusters(), users()].into_iter().flatten().collect()
}

fn syntax() -> Vec<Case> {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let nameless = "{current-context: a, contexts: [{name: a}], users: [{user: {token: for-a}}],
        clusters: [{cluster: {server: 'https://<a>', insecure-skip-tls-verify: true}}]}";

    vec![
        Case::reaches("anchors, repeated keys and YAML 1.1", AT_A).kubeconfig(YAML),
        Case::reaches("a byte-order mark and CRLF", AT_A).kubeconfig(format!("\u{FEFF}{}", YAML.replace('\n', "\r\n"))),
        Case { encode: utf16, ..Case::reaches("UTF-16", AT_A).kubeconfig(format!("\u{FEFF}{YAML}")) },
        Case::reaches("a broken second document", AT_A).kubeconfig(format!("{YAML}---\nusers: [")),
        Case::reaches("JSON with tabs", AT_A).kubeconfig(format!("{:#}", config("a")).replace("  ", "\t")),
        Case::reaches("entries without names", AT_A).kubeconfig(nameless),
        Case::reaches("a namespace", "a, team, Bearer for-a")
            .kubeconfig(patched("/contexts/0/context", json!({"namespace": "team"}))),
        Case::reaches("null lists", "plain, default").kubeconfig(
            "{current-context: a, users: null, extensions: null, contexts: [{name: a, context: {cluster: a}}],
            clusters: [{name: a, cluster: {server: 'http://<plain>', extensions: null}}]}",
        ),
        Case::refused("another version", "apiVersion is not v1").kubeconfig(patched("", json!({"apiVersion": "v2"}))),
        Case::refused("a lone word", "not a kubeconfig").kubeconfig("hunter2"),
    ]
}

fn unused_entries() -> Vec<Case> {
    let with = |section: &str, entry: Value| {
        let mut file = config("a");
        file[section].as_array_mut().unwrap().push(entry);
        file
    };
    let with_user = |user: Value| with("users", json!({"name": "x", "user": user}));

    vec![
        Case::reaches("a null entry", AT_A).kubeconfig(with("contexts", Value::Null)),
        Case::reaches("a context without a cluster", AT_A)
            .kubeconfig(with("contexts", json!({"name": "x", "context": {"namespace": "x"}}))),
        Case::reaches("a cluster that leads nowhere", AT_A).kubeconfig(with(
            "clusters",
            json!({"name": "x", "cluster": {"certificate-authority": "absent", "proxy-url": "::", "extensions": [{}]}}),
        )),
        Case::reaches("a provider without a config", AT_A)
            .kubeconfig(with_user(json!({"auth-provider": {"name": "gcp", "config": null}}))),
        Case::reaches("a plugin that could not run", AT_A)
            .kubeconfig(with_user(json!({"exec": {"interactiveMode": "Odd", "args": null, "env": [{"name": "A"}]}}))),
        Case::refused("a wrong type", "users[1].user.token").kubeconfig(with_user(json!({"token": ["hunter2"]}))),
        Case::refused("a name that is there twice", "cluster \"a\" is there twice")
            .kubeconfig(with("clusters", json!({"name": "a", "cluster": {"server": "https://<b>"}}))),
    ]
}

fn clusters() -> Vec<Case> {
    let server = |url: &str| json!({"server": url});
    let damaged = "junk\n-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n<key><authority>";

    vec![
        Case::reaches("a path prefix", "a/k8s/c-1, default, Bearer for-a").cluster(server("https://<a>/k8s/c-1/")),
        Case::reaches("a query", "a/k8s, default, Bearer for-a").cluster(server("https://<a>/k8s?x=1#y")),
        Case::reaches("an upper-case scheme", AT_A).cluster(server("HTTPS://<a>")),
        Case::reaches("a password in the URL", "a, default, Basic bWU6cEBzcw==")
            .cluster(server("https://me:p%40ss@<a>")),
        Case::reaches("no credential without TLS", "plain, default").cluster(server("http://<plain>")),
        Case::reaches("no scheme", "plain, default")
            .cluster(json!({"server": "<plain>", "certificate-authority-data": null})),
        Case::reaches("wrapped base64", AT_A)
            .cluster(json!({"certificate-authority-data": "<wrapped-authority-data>"})),
        Case::reaches("a bundle with other blocks", AT_A)
            .cluster(json!({"certificate-authority-data": "", "certificate-authority": "ca"}))
            .file("conf/ca", damaged),
        Case::refused("a wrong port", "its port is not a number").cluster(server("https://me:hunter2@<a>000")),
        Case::refused("two authorities", "it has both").cluster(json!({"certificate-authority": "config"})),
        Case::refused("an authority that is not checked", "it has both")
            .cluster(json!({"insecure-skip-tls-verify": true})),
        Case::refused("an authority that is not base64", "is not base64")
            .cluster(json!({"certificate-authority-data": "hunter2!"})),
        Case::refused("an authority without a certificate", "holds no certificate")
            .cluster(json!({"certificate-authority-data": "<key-data>"})),
    ]
}

fn users() -> Vec<Case> {
    let certificate_and = |field: &str, value: Value| json!({"client-certificate-data": "<certificate-data>", "client-key-data": "<key-data>", field: value});
    let both_tokens = json!({"token": "inline", "tokenFile": "token"});
    let impersonation = json!({
        "token": "t", "as": "jo", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": {"a.io/b": ["1", "2"]},
    });
    let impersonated = "a, default, Bearer t, impersonate-extra-a.io%2fb: 1, impersonate-extra-a.io%2fb: 2, \
        impersonate-group: x, impersonate-group: y, impersonate-uid: 7, impersonate-user: jo";

    vec![
        Case::reaches("basic", "a, default, Basic bWU6cA==").user(json!({"username": "me", "password": "p"})),
        Case::reaches("basic without a password", "a, default, Basic bWU6").user(json!({"username": "me"})),
        Case::reaches("the token file wins", "a, default, Bearer filed")
            .user(both_tokens.clone())
            .file("conf/token", " filed\n"),
        Case::reaches("a missing token file", "a, default, Bearer inline").user(both_tokens.clone()),
        Case::reaches("an empty token file", "a, default, Bearer inline").user(both_tokens).file("conf/token", "\n"),
        Case::reaches("a certificate and a token", "a, default, Bearer t, certificate")
            .user(certificate_and("token", json!("t"))),
        Case::reaches("a key alone", AT_A).user(json!({"token": "for-a", "client-key": "absent"})),
        Case::reaches("a token wins over a plugin", AT_A)
            .user(json!({"token": "for-a", "exec": exec("./login")}))
            .file("conf/login", PLUGIN),
        Case::reaches("a certificate wins over a plugin", "a, default, certificate")
            .user(certificate_and("exec", exec("./login")))
            .file("conf/login", PLUGIN),
        Case::reaches("empty fields", "a, default, Bearer plugged")
            .user(json!({"token": "", "password": "", "client-key-data": "", "as-groups": [], "exec": exec("./login")}))
            .file("conf/login", PLUGIN),
        Case::reaches("impersonation", impersonated).user(impersonation),
        Case::refused("groups without a user", "need a user").user(json!({"token": "t", "as-groups": ["x"]})),
        Case::refused("a token and basic", "it has both").user(json!({"token": "hunter2", "username": "me"})),
        Case::refused("a certificate alone", "no client-key").user(certificate_and("client-key-data", json!(""))),
        Case::refused("two keys", "it has both").user(certificate_and("client-key", json!("config"))),
        Case::refused("a plugin without a command", "no command").user(json!({"exec": {}})),
    ]
}
