//! In a pod of the cluster `b`: when its service account is used, and when its namespace.

use serde_json::json;

use super::case::{AT_A, Case, config, patched};

const OWN: &str = "b, team, Bearer account";
const NAMED: &str = "a, team, Bearer for-a";

pub fn all() -> Vec<Case> {
    let in_default = patched("/contexts/0/context", json!({"namespace": "default"}));
    let no_current_context = patched("", json!({"current-context": null}));

    let cases = [
        Case::reaches("no file", OWN),
        Case::reaches("POD_NAMESPACE", "b, other, Bearer account").env("POD_NAMESPACE", "other"),
        Case::reaches("an empty namespace file", "b, default, Bearer account").file("account/namespace", ""),
        Case::reaches("only missing files", OWN).env("KUBECONFIG", "absent"),
        Case::reaches("a file at home", NAMED).file("home/.kube/config", config("a")),
        Case::reaches("one file of two", NAMED).file("a", config("a")).env("KUBECONFIG", "absent:a"),
        Case::reaches("a context with a namespace", AT_A).kubeconfig(in_default),
        Case::reaches("no port, so no pod", AT_A).kubeconfig(config("a")).env("KUBERNETES_SERVICE_PORT", ""),
        Case::refused("a missing --kubeconfig", "cannot read absent").flag("--kubeconfig=absent"),
        Case::refused("a context without a file", "there is no kubeconfig").flag("--context=a"),
        Case::refused("a file that cannot be read", "cannot read account").env("KUBECONFIG", "account"),
        Case::guessed("an empty file", OWN, "no current context").kubeconfig(""),
        Case::guessed("no current context", OWN, "no current context").kubeconfig(no_current_context),
    ];
    cases.into_iter().map(in_pod).collect()
}

/// The case's own files and variables win over the pod's.
fn in_pod(mut case: Case) -> Case {
    let account = [("account/token", "account"), ("account/namespace", "team\n"), ("account/ca.crt", "<authority>")];
    case.files.splice(0..0, account.map(|(path, text)| (path, text.to_owned())));

    let address = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "<b-port>")];
    case.variables.splice(0..0, address);

    Case { is_in_pod: true, ..case }
}
