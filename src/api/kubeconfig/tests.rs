//! What only the inside shows. tests/it/kubeconfig compares the rest with kubectl.

use std::{error::Error as _, fs, io};

use serde_json::{Value, json};

use super::*;

/// A kubeconfig with the contexts `main` and `other`, and one cluster with these fields.
fn with_cluster(cluster: &Value) -> Value {
    json!({
        "current-context": "main",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": ""}}],
        "contexts": [
            {"name": "main", "context": {"cluster": "c", "user": "u", "namespace": ""}},
            {"name": "other", "context": {"cluster": "c", "user": "u"}},
        ],
    })
}

fn with_server(server: &str) -> Value {
    with_cluster(&json!({"server": server}))
}

fn load(text: impl ToString, context: Option<&str>) -> Result<Access> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text.to_string()).unwrap();
    Access::load_in(&Environment::default(), Some(file.path()), context)
}

fn complaint(text: impl ToString, context: Option<&str>) -> String {
    load(text, context).err().unwrap().to_string()
}

#[test]
fn a_syntax_error_gives_its_line_and_quotes_nothing() {
    let error = load("current-context: main\nusers: *hunter2\n", None).err().unwrap();
    assert!(error.to_string().ends_with("line 2 is not valid in a kubeconfig"), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
}

#[test]
fn a_missing_file_keeps_the_io_error_as_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let error = Access::load(Some(&folder.path().join("missing")), None).err().unwrap();

    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(source.kind(), io::ErrorKind::NotFound);
}

#[test]
fn a_misspelt_context_gets_a_suggestion() {
    let complaint = complaint(with_server("https://localhost"), Some("othr"));
    assert!(complaint.contains("other"), "{complaint}");
}

#[test]
fn a_file_without_a_current_context_points_at_the_flag() {
    let mut file = with_server("https://localhost");
    file.as_object_mut().unwrap().remove("current-context");

    let complaint = complaint(file, None);
    assert!(complaint.ends_with("choose one with --context"), "{complaint}");
}

#[test]
fn a_server_with_another_scheme_is_refused() {
    let complaint = complaint(with_server("ftp://localhost"), None);
    assert!(complaint.ends_with("must be an http:// or https:// URL"), "{complaint}");
}

#[test]
fn a_server_without_a_scheme_gets_https_only_if_tls_is_configured() {
    for (skips_verification, expected) in [(true, "https://localhost:1"), (false, "http://localhost:1")] {
        let file = with_cluster(&json!({"server": "localhost:1", "insecure-skip-tls-verify": skips_verification}));
        assert_eq!(load(&file, None).unwrap().address(), expected, "{file}");
    }
}

#[test]
fn empty_fields_are_unset() {
    let file = with_cluster(&json!({"server": "https://localhost", "certificate-authority": ""}));
    let access = load(file, None).unwrap();

    assert!(access.config.auth_info.token.is_none());
    assert_eq!(access.default_namespace(), "default");
}

#[test]
fn the_address_leaves_out_a_password() {
    let access = load(with_server("https://me:hunter2@localhost:1/prefix/"), None).unwrap();
    assert_eq!(access.address(), "https://localhost:1/prefix");
}

#[test]
fn a_copy_has_the_chosen_context_as_its_current_one() {
    let access = load(with_server("https://localhost"), Some("other")).unwrap();
    let copy: Value = serde_json::from_str(&access.to_kubeconfig().unwrap()).unwrap();
    assert_eq!(copy["current-context"], "other");
}

#[test]
fn a_field_of_the_wrong_type_is_named_and_not_quoted() {
    let error = load("users: [{name: u, user: {exec: {args: hunter2}}}]", None).err().unwrap();

    let expected = "users[0].user.exec.args is not valid in a kubeconfig: it must be a list, not a string";
    assert!(error.to_string().ends_with(expected), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
}

#[test]
fn an_endless_file_is_refused() {
    let error = Access::load(Some(Path::new("/dev/zero")), None).err().unwrap();
    assert!(error.to_string().contains("16 MiB"), "{error}");

    let complaint =
        complaint(with_cluster(&json!({"server": "https://k", "certificate-authority": "/dev/zero"})), None);
    assert!(complaint.contains("certificate-authority") && complaint.contains("16 MiB"), "{complaint}");
}

#[test]
fn an_authority_may_have_comments_in_any_encoding() {
    let certificate = rcgen::generate_simple_self_signed(["k".to_owned()]).unwrap().cert;
    let bundle = tempfile::NamedTempFile::new().unwrap();
    fs::write(&bundle, [b"# Autorit\xE9\n", certificate.pem().as_bytes()].concat()).unwrap();

    let access = load(with_cluster(&json!({"server": "https://k", "certificate-authority": bundle.path()})), None);
    assert_eq!(access.unwrap().config.root_cert.unwrap(), [certificate.der().to_vec()]);
}

#[test]
fn a_plugin_that_asks_is_told_about_the_cluster() {
    let extension = json!({"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}});
    let mut file = with_cluster(&json!({"server": "https://k", "tls-server-name": "n", "extensions": [extension]}));
    file["users"][0]["user"] = json!({"exec": {"command": "login", "provideClusterInfo": true}});

    let cluster = load(file, None).unwrap().config.auth_info.exec.unwrap().cluster;
    assert_eq!(json!(cluster), json!({"server": "https://k", "tls-server-name": "n", "config": {"audience": "a"}}));
}

#[test]
fn credentials_that_are_not_sent_get_a_warning() {
    let mut file = with_server("http://k");
    file["users"][0]["user"] = json!({"token": "t"});

    let access = load(file, None).unwrap();
    assert_eq!(access.warnings(), ["the server's URL is not https://, so the kubeconfig's credentials are not sent"]);
}

/// The environment of a pod in the namespace `team`, whose home and service account are in `folder`.
fn pod(folder: &Path) -> Environment {
    fs::write(folder.join("token"), "t").unwrap();
    fs::write(folder.join("namespace"), "team\n").unwrap();

    let home = folder.to_str().unwrap();
    let variables = [("KUBERNETES_SERVICE_HOST", "::1"), ("KUBERNETES_SERVICE_PORT", "1"), ("HOME", home)];
    Environment { service_account: folder.to_owned(), ..Environment::with(&variables) }
}

#[test]
fn a_pod_without_a_kubeconfig_passes_its_service_account_on() {
    let folder = tempfile::tempdir().unwrap();
    let access = Access::load_in(&pod(folder.path()), None, None).unwrap();
    assert!(access.is_in_cluster());

    let copy = load(access.to_kubeconfig().unwrap(), None).unwrap();
    assert_eq!(copy.address(), "https://[::1]:1");
    assert_eq!(copy.default_namespace(), "team");
    assert_eq!(copy.config.auth_info.token_file.unwrap(), folder.path().join("token").to_str().unwrap());
}

#[test]
fn a_pod_warns_if_it_falls_back_although_the_variable_is_set() {
    let folder = tempfile::tempdir().unwrap();
    let mut environment = pod(folder.path());
    environment.variables.insert("KUBECONFIG".into(), "/no/such".into());

    let access = Access::load_in(&environment, None, None).unwrap();
    assert_eq!(access.warnings(), ["there is no kubeconfig at /no/such, so the pod's own cluster is used"]);
}

#[test]
fn a_pod_never_falls_back_from_a_named_context_or_a_file_that_exists() {
    let folder = tempfile::tempdir().unwrap();
    let environment = pod(folder.path());

    let error = Access::load_in(&environment, None, Some("staging")).err().unwrap();
    assert!(error.to_string().starts_with("there is no kubeconfig at"), "{error}");

    fs::create_dir(folder.path().join(".kube")).unwrap();
    fs::write(folder.path().join(".kube/config"), "").unwrap();
    let error = Access::load_in(&environment, None, None).err().unwrap();
    assert!(error.to_string().contains("no current context"), "{error}");
}
