//! Which files count, which of them wins, and where their relative paths lead.

use serde_json::json;

use super::case::{AT_A, AT_B, Case, PLUGIN, config, exec, patched};

const HOME: &str = "home/.kube/config";
/// kubectl's default server.
const GUESS: &str = "plain, default";

/// Adds the files `a` and `b`, each for the server of that name, and sets `KUBECONFIG` to `list`.
fn listing(list: &'static str, case: Case) -> Case {
    case.file("a", config("a")).file("b", config("b")).env("KUBECONFIG", list)
}

pub fn merging() -> Vec<Case> {
    let a_without_current_context = patched("", json!({"current-context": ""}));
    let cluster_a_at_b = json!({"clusters": [{"name": "a", "cluster": config("b")["clusters"][0]["cluster"]}]});
    let other_user_a = json!({"users": [{"name": "a", "user": {"token": "other", "as": "jo"}}]});
    let other_context_a = json!({"contexts": [{"name": "a", "context": {"cluster": "b", "user": "a"}}]});

    vec![
        Case::reaches("the file at home", AT_A).file(HOME, config("a")),
        Case::reaches("its former name", AT_A).file("home/.kube/.kubeconfig", config("a")),
        Case::reaches("no home", AT_A).file(".kube/config", config("a")).env("HOME", ""),
        listing("", Case::reaches("an empty variable", AT_A).file(HOME, config("a"))),
        listing("b", Case::reaches("the variable wins over home", AT_B).file(HOME, config("a"))),
        listing("a", Case::reaches("the flag wins over the variable", AT_B).flag("--kubeconfig=b")),
        listing("a", Case::refused("the flag's file is missing", "cannot read absent").flag("--kubeconfig=absent")),
        listing("a", Case::refused("the flag is not merged", "unknown context"))
            .flag("--kubeconfig=b")
            .flag("--context=a"),
        listing("b:a", Case::reaches("the first current context wins", AT_B)),
        listing("absent:a:gone/too", Case::reaches("missing files", AT_A)),
        listing(":b::a:b:", Case::reaches("empty and repeated items", AT_B)),
        listing("1:2:3:a", Case::reaches("empty files", AT_A)).file("1", "").file("2", "# no\n").file("3", "{}"),
        listing("x:b", Case::reaches("an empty current context", AT_B)).file("x", &a_without_current_context),
        listing("x:a:b", Case::reaches("a file that only chooses", AT_B)).file("x", "current-context: b"),
        listing("a:b", Case::reaches("a context from a later file", AT_B)).flag("--context=b"),
        listing("a:b", Case::reaches("an empty --context", AT_A)).flag("--context="),
        listing("x:a", Case::reaches("the first cluster wins", "b, default, Bearer for-a")).file("x", cluster_a_at_b),
        listing("a:x", Case::reaches("users are not mixed", AT_A)).file("x", other_user_a),
        listing("x:a:b", Case::reaches("the first context wins", "b, default, Bearer for-a"))
            .file("x", other_context_a),
        listing("x:a", Case::guessed("an empty entry wins too", GUESS, "it has no server"))
            .file("x", "clusters: [{name: a}]"),
        listing("x:b", Case::reaches("only the first document counts", AT_B))
            .file("x", format!("---\n---\n{}", config("a"))),
        listing("a:x", Case::refused("a broken later file", "kubeconfig x: line 1")).file("x", "users: [hunter2"),
        listing("x:a", Case::refused("a folder", "cannot read x")).file("x/inside", ""),
        listing("b/x:a", Case::refused("a path through a file", "cannot read b/x")),
        listing("x:a", Case::refused("a manifest", "its kind is not Config")).file("x", "{apiVersion: v1, kind: Pod}"),
        listing("x:a", Case::refused("an unknown current context", "unknown context")).file("x", "current-context: c"),
        listing("absent", Case::guessed("only missing files", GUESS, "no kubeconfig at absent"))
            .file(HOME, config("a")),
        listing(":", Case::guessed("only empty items", GUESS, "names no file")).file(HOME, config("a")),
        Case::guessed("no current context", GUESS, "no current context").kubeconfig(a_without_current_context),
        Case::guessed("an unknown cluster", GUESS, "unknown cluster \"c\"")
            .kubeconfig(patched("/contexts/0/context", json!({"cluster": "c"}))),
    ]
}

pub fn relative_paths() -> Vec<Case> {
    let authority_at = |path: &str| json!({"certificate-authority-data": null, "certificate-authority": path});
    let users = json!({"users": [{"name": "a", "user": {"tokenFile": "token"}}]});

    vec![
        Case::reaches("an authority", AT_A).cluster(authority_at("ca.crt")).file("conf/ca.crt", "<authority>"),
        Case::reaches("a path that is shortened as text", AT_A)
            .cluster(authority_at("./absent/../../ca.crt"))
            .file("ca.crt", "<authority>"),
        Case::reaches("an absolute path", AT_A).cluster(authority_at("<folder>/ca.crt")).file("ca.crt", "<authority>"),
        Case::refused("not the working directory", "conf/ca.crt")
            .cluster(authority_at("ca.crt"))
            .file("ca.crt", "<authority>"),
        Case::reaches("a certificate and its key", "a, default, certificate")
            .user(json!({"client-certificate": "me.crt", "client-key": "keys/me.key"}))
            .file("conf/me.crt", "<certificate>")
            .file("conf/keys/me.key", "<key>"),
        listing("x/users:a", Case::reaches("each file has its own folder", "a, default, Bearer near"))
            .file("x/users", users)
            .file("x/token", "near\n")
            .file("token", "far"),
        Case::reaches("a plugin", "a, default, Bearer plugged")
            .user(json!({"exec": exec("bin/login")}))
            .file("conf/bin/login", PLUGIN),
        Case::reaches("a plugin beside a file in the working directory", "a, default, Bearer plugged")
            .file("here", patched("/users/0/user", json!({"token": null, "exec": exec("./login")})))
            .file("login", PLUGIN)
            .flag("--kubeconfig=here"),
        listing("a:b", Case::reaches("a named context", AT_B)).flag("--context=b"),
    ]
}
