//! One row of a table: files, variables and flags, and where they lead.
//!
//! Texts may hold the placeholders of `Servers::fill`, and `<folder>` for the working directory. No output may show
//! the word `hunter2`, so cases use it as a credential.

use serde_json::{Value, json};

/// The visit of [`config`]`("a")`.
pub const AT_A: &str = "a, default, Bearer for-a";
pub const AT_B: &str = "b, default, Bearer for-b";

#[derive(Clone, Copy)]
pub enum Outcome {
    /// Both programs make this visit, in the words of `Servers::take_visit`.
    Reaches(&'static str),
    /// kwok-sim exits 2 and gives this cause. kubectl fails too, unless it guesses a server that nobody named.
    Refused { cause: &'static str, kubectl_guesses: Option<&'static str> },
    /// Neither program gets through. kwok-sim exits 3 and gives this cause.
    Fails(&'static str),
}

pub struct Case {
    pub name: &'static str,
    pub outcome: Outcome,
    /// The text for each path. A text that starts with `#!` is a program.
    pub files: Vec<(&'static str, String)>,
    pub encode: fn(&str) -> Vec<u8>,
    pub variables: Vec<(&'static str, &'static str)>,
    pub flags: Vec<&'static str>,
    pub is_in_pod: bool,
}

impl Case {
    pub fn reaches(name: &'static str, visit: &'static str) -> Self {
        Self::new(name, Outcome::Reaches(visit))
    }

    pub fn refused(name: &'static str, cause: &'static str) -> Self {
        Self::new(name, Outcome::Refused { cause, kubectl_guesses: None })
    }

    pub fn fails(name: &'static str, cause: &'static str) -> Self {
        Self::new(name, Outcome::Fails(cause))
    }

    /// kubectl makes this visit, but kwok-sim sends no load on a guess.
    pub fn guessed(name: &'static str, visit: &'static str, cause: &'static str) -> Self {
        Self::new(name, Outcome::Refused { cause, kubectl_guesses: Some(visit) })
    }

    fn new(name: &'static str, outcome: Outcome) -> Self {
        let encode = |text: &str| text.as_bytes().to_vec();
        Self { name, outcome, files: Vec::new(), encode, variables: Vec::new(), flags: Vec::new(), is_in_pod: false }
    }

    pub fn file(mut self, path: &'static str, text: impl ToString) -> Self {
        self.files.push((path, text.to_string()));
        self
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    pub fn flag(mut self, flag: &'static str) -> Self {
        self.flags.push(flag);
        self
    }

    /// Makes `text` the only kubeconfig.
    pub fn kubeconfig(self, text: impl ToString) -> Self {
        self.file("conf/config", text).flag("--kubeconfig=conf/config")
    }

    /// The only kubeconfig is [`config`]`("a")`, with this merge patch on its cluster.
    pub fn cluster(self, patch: Value) -> Self {
        self.kubeconfig(patched("/clusters/0/cluster", patch))
    }

    /// The only kubeconfig is [`config`]`("a")`, with this user in place of its own.
    pub fn user(self, user: Value) -> Self {
        let mut file = config("a");
        file["users"][0]["user"] = user;
        self.kubeconfig(file)
    }
}

/// A kubeconfig for the server `a` or `b`. Its context, cluster and user are all named after the server.
pub fn config(server: &str) -> Value {
    let cluster = json!({"server": format!("https://<{server}>"), "certificate-authority-data": "<authority-data>"});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": server,
        "clusters": [{"name": server, "cluster": cluster}],
        "users": [{"name": server, "user": {"token": format!("for-{server}")}}],
        "contexts": [{"name": server, "context": {"cluster": server, "user": server}}],
    })
}

/// [`config`]`("a")` with a merge patch on the value at a JSON pointer.
pub fn patched(pointer: &str, patch: Value) -> Value {
    let mut file = config("a");
    json_patch::merge(file.pointer_mut(pointer).unwrap(), &patch);
    file
}

/// A credential plugin that prints the token `plugged`.
pub const PLUGIN: &str = r#"#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "plugged"}}'
"#;

/// A user's `exec` field.
pub fn exec(command: &str) -> Value {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": command})
}
