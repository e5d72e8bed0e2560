//! One run of an exec plugin: what it is given, and which answers are taken.

use std::fs::File;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ONE_OBJECT, front::Front, kubectl_connects, run_once};
use crate::support::{Folder, assert_lacks, eventually, processes_mentioning, read_json};

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
const TOKEN: &str = "swordfish";

/// The `user` entry of a plugin that is a shell script.
pub fn shell_plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": V1, "interactiveMode": "Never", "command": "sh", "args": ["-c", script]}})
}

pub fn exec_credential(status: Value) -> Value {
    json!({"apiVersion": V1, "kind": "ExecCredential", "status": status})
}

fn print_token() -> String {
    format!("echo '{}'", exec_credential(json!({"token": TOKEN})))
}

fn front() -> Front {
    Front::admitting(|visit| visit.token == TOKEN)
}

struct Case {
    user: Value,
    /// A part of the error. `None` means that the user gets in.
    refusal: Option<&'static str>,
}

impl Case {
    fn running(script: &str) -> Self {
        Self { user: shell_plugin(script), refusal: None }
    }

    fn answering(status: Value) -> Self {
        Self::running(&format!("echo '{}'", exec_credential(status)))
    }

    fn with(mut self, field: &str, value: &str) -> Self {
        self.user["exec"][field] = json!(value);
        self
    }

    fn refused(self, cause: &'static str) -> Self {
        Self { refusal: Some(cause), ..self }
    }
}

fn cases() -> Vec<Case> {
    let good = print_token();
    let mut beside_token = Case::running("exit 1");
    beside_token.user["token"] = json!(TOKEN);

    vec![
        beside_token,
        Case::running(&good).with("interactiveMode", "IfAvailable"),
        Case::running(&good.replace(V1, V1BETA1)).with("apiVersion", V1BETA1),
        Case::running(&format!("cat; {good}")),
        Case::running(&format!("printf 'apiVersion: {V1}\\nkind: ExecCredential\\nstatus:\\n  token: {TOKEN}\\n'")),
        Case::answering(json!({"token": TOKEN, "expirationTimestamp": "2001-01-01T00:00:00Z"})),
        Case::answering(json!({"token": TOKEN, "expirationTimestamp": null, "clientKeyData": "", "more": 1})),
        Case::running(&good).with("interactiveMode", "Always").refused("not a terminal"),
        Case::running(&good).with("apiVersion", V1BETA1).refused("did not answer with the apiVersion"),
        Case::running(&good).with("apiVersion", "client.authentication.k8s.io/v1alpha1").refused("v1alpha1"),
        Case::running(&good).with("command", "no-such-plugin").with("installHint", "ask Ann").refused("hint: ask Ann"),
        Case::running(&format!("{good}; exit 7")).refused("exit status: 7"),
        Case::running(&format!("echo {TOKEN}")).refused("did not print an ExecCredential"),
        Case::running(&good.replace("ExecCredential", "Other")).refused("did not print an ExecCredential"),
        Case::answering(Value::Null).refused("gave no status"),
        Case::answering(json!({"token": ""})).refused("neither a token nor a certificate"),
        Case::answering(json!({"token": TOKEN, "clientKeyData": TOKEN})).refused("only one of"),
        Case::answering(json!({"clientCertificateData": TOKEN, "clientKeyData": TOKEN})).refused("PEM form"),
        Case::answering(json!({"token": TOKEN, "expirationTimestamp": "soon"})).refused("RFC 3339"),
    ]
}

#[test]
fn a_plugin_is_taken_or_refused_with_the_cause() {
    let front = front();
    for Case { user, refusal } in cases() {
        let folder = Folder::new();
        let done = run_once(&folder, &front.kubeconfig(&folder, user.clone())).in_case(user).never_says(TOKEN);
        assert_lacks(&done.report.to_string(), TOKEN);

        assert_eq!(done.code == Some(0), refusal.is_none(), "{done}");
        done.says(refusal.unwrap_or_default());
    }
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_takes_the_same_plugins() {
    let front = front();
    for Case { user, refusal } in cases() {
        let folder = Folder::new();
        assert_eq!(kubectl_connects(&front.kubeconfig(&folder, user.clone())), refusal.is_none(), "{user}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_plugin_is_told_what_kubectl_tells_it() {
    let front = front();
    let folder = Folder::new();

    let mut user = shell_plugin(&format!("echo \"$KUBERNETES_EXEC_INFO\" >\"$NOTES\"; {}", print_token()));
    user["exec"]["env"] = json!([{"name": "NOTES", "value": folder.path("notes")}]);
    user["exec"]["interactiveMode"] = json!("IfAvailable");
    user["exec"]["provideClusterInfo"] = json!(true);
    let kubeconfig = front.kubeconfig(&folder, user);

    run_once(&folder, &kubeconfig).exits(0);
    let ours = read_json(&folder.path("notes"));
    assert!(kubectl_connects(&kubeconfig));
    let mut theirs = read_json(&folder.path("notes"));

    // Go writes a null for the cluster's extension where there is none.
    theirs["spec"]["cluster"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    assert_eq!(ours, theirs);
}

#[test]
fn what_a_plugin_says_is_shown_without_control_characters_and_is_not_stored() {
    let front = front();
    let folder = Folder::new();
    let kubeconfig = front.kubeconfig(&folder, shell_plugin(r"printf 'code \033[2J ABCD-EFGH\n' >&2; exit 1"));

    let done = run_once(&folder, &kubeconfig).exits(3).says("ABCD-EFGH").never_says("\x1b");
    assert_lacks(&done.report.to_string(), "ABCD-EFGH");
}

#[test]
fn a_plugin_that_prints_without_end_is_stopped() {
    let front = front();
    let folder = Folder::new();

    run_once(&folder, &front.kubeconfig(&folder, shell_plugin("yes"))).exits(3).says("limit of 1 MiB");
}

#[test]
fn a_signal_ends_the_run_and_a_plugin_that_hangs() {
    let front = front();
    let folder = Folder::new();
    let marker = folder.write("marker", "");

    // On a terminal, a signal that is sent to kwok-sim alone ends the plugin but not the plugin's children.
    let start = if File::open("/dev/tty").is_ok() { "exec" } else { "" };
    let user = shell_plugin(&format!("echo waiting >&2; {start} tail -f {marker}; true"));

    let mut running = folder.start(ONE_OBJECT, &["--kubeconfig", &front.kubeconfig(&folder, user)]);
    running.until_it_says("waiting").signal(Signal::TERM).finish().exits(130);
    eventually("the plugin has ended", || processes_mentioning(&marker).is_empty());
}
