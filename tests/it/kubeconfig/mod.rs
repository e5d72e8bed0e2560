//! The ways in which a kubeconfig leads to a cluster.

mod differential;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use kwok_sim::Cluster;
use serde_json::{Value, json};

use crate::support::{Finished, Folder, assert_contains, assert_lacks, read_json, write_kubeconfig};

const SCRIPT: &str = "scale('configmap', 'c', 2)";
const EXEC_VERSION: &str = "client.authentication.k8s.io/v1";

/// The embedded cluster as another program would reach it.
struct Target {
    /// The `cluster` entry of the kubeconfig that the runs get. A test may change it.
    cluster: Value,
    token: String,
    folder: Folder,
    _running: Cluster,
}

impl Target {
    fn new() -> Self {
        let running = Cluster::embedded().unwrap();
        let config = read_json(running.kubeconfig_path());

        let cluster = config["clusters"][0]["cluster"].clone();
        let token = config["users"][0]["user"]["token"].as_str().unwrap().to_owned();
        Self { cluster, token, folder: Folder::new(), _running: running }
    }

    /// The server's host and port.
    fn address(&self) -> String {
        let url = self.cluster["server"].as_str().unwrap();
        url.trim_start_matches("https://").to_owned()
    }

    /// Runs with this `user` entry, and checks that no output has the token.
    fn run_as(&self, user: Value) -> Finished {
        let kubeconfig = write_kubeconfig(&self.folder, self.cluster.clone(), user);
        let done = self.folder.start(SCRIPT, &["--kubeconfig", &kubeconfig]).finish();

        assert_lacks(&done.stdout, &self.token);
        assert_lacks(&done.stderr, &self.token);
        assert_lacks(&done.report.to_string(), &self.token);
        done
    }

    fn run_with_token(&self) -> Finished {
        self.run_as(json!({"token": self.token}))
    }

    /// Runs with an exec plugin that prints a valid credential and then runs the shell command `afterwards`.
    fn run_with_plugin(&self, afterwards: &str) -> Finished {
        let credential = json!({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": {"token": self.token}});
        let script = format!("echo '{credential}'; {afterwards}");

        self.run_as(json!({
            "exec": {"apiVersion": EXEC_VERSION, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"},
        }))
    }
}

#[track_caller]
fn assert_reached_the_cluster(done: Finished) {
    assert_eq!(done.exits(0).report["cluster"]["kind"], "kubeconfig");
}

#[test]
fn a_token_is_read_inline() {
    assert_reached_the_cluster(Target::new().run_with_token());
}

#[test]
fn a_token_is_read_from_a_file_beside_the_kubeconfig() {
    let target = Target::new();
    target.folder.write("config/token", format!("{}\n", target.token));

    assert_reached_the_cluster(target.run_as(json!({"tokenFile": "token"})));
}

#[test]
fn a_token_is_read_from_a_plugin() {
    assert_reached_the_cluster(Target::new().run_with_plugin("true"));
}

#[test]
fn a_plugin_that_fails_has_its_message_shown() {
    let done = Target::new().run_with_plugin("echo log in first >&2; exit 1");
    done.exits(3).says("credential plugin failed").says("log in first");
}

#[test]
fn a_plugin_that_prints_something_else_exits_3() {
    Target::new().run_with_plugin("echo '}{'").exits(3).says("did not print an ExecCredential");
}

#[test]
fn a_wrong_token_exits_3() {
    Target::new().run_as(json!({"token": "wrong"})).exits(3).says("401");
}

#[test]
fn a_token_of_the_wrong_type_exits_2_and_is_not_shown() {
    let target = Target::new();
    target.run_as(json!({"token": [target.token]})).exits(2).says("not valid in a kubeconfig");
}

#[test]
fn a_server_without_a_scheme_is_reached_over_https() {
    let mut target = Target::new();
    target.cluster["server"] = json!(target.address());

    target.run_with_token().exits(0);
}

#[test]
fn empty_fields_count_as_missing_as_they_do_for_kubectl() {
    let mut target = Target::new();
    target.cluster["tls-server-name"] = json!("");
    target.cluster["certificate-authority"] = json!("");
    let user = json!({
        "token": target.token, "tokenFile": "", "client-certificate": "", "client-key": "", "client-key-data": "",
    });

    target.run_as(user).exits(0);
}

#[test]
fn a_tls_server_name_that_the_certificate_has_is_accepted() {
    let mut target = Target::new();
    target.cluster["tls-server-name"] = json!("localhost");

    target.run_with_token().exits(0);
}

#[test]
fn a_tls_server_name_that_the_certificate_lacks_is_refused() {
    let mut target = Target::new();
    target.cluster["tls-server-name"] = json!("other.example");

    target.run_with_token().exits(3).says("certificate");
}

#[test]
fn insecure_skip_tls_verify_needs_no_certificate_authority() {
    let mut target = Target::new();
    target.cluster = json!({"server": target.cluster["server"], "insecure-skip-tls-verify": true});

    target.run_with_token().exits(0);
}

/// A proxy's side of the opening of a tunnel. It returns what the client sent.
type Handshake = fn(&mut TcpStream) -> String;

/// Runs through a proxy as the user `me` with the password `p@ss`, and returns what the first handshake received.
fn run_through_proxy(scheme: &str, handshake: Handshake) -> String {
    let mut target = Target::new();
    let server = target.address();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();

    // Only the proxy can find the server by this name.
    target.cluster["server"] = json!("https://cluster.invalid:6443");
    target.cluster["tls-server-name"] = json!("localhost");
    target.cluster["proxy-url"] = json!(format!("{scheme}://me:p%40ss@{}", proxy.local_addr().unwrap()));

    let (sender, handshakes) = mpsc::channel();
    thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            sender.send(handshake(&mut client)).unwrap();

            let upstream = TcpStream::connect(&server).unwrap();
            copy_in_background(&client, &upstream);
            copy_in_background(&upstream, &client);
        }
    });

    target.run_with_token().exits(0);
    handshakes.recv().unwrap()
}

fn copy_in_background(from: &TcpStream, to: &TcpStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    thread::spawn(move || std::io::copy(&mut from, &mut to));
}

fn http_handshake(client: &mut TcpStream) -> String {
    let lines = BufReader::new(&*client).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();

    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    head.join("\n")
}

fn socks5_handshake(client: &mut TcpStream) -> String {
    const USE_A_PASSWORD: &[u8] = &[5, 2];
    const LOGGED_IN: &[u8] = &[1, 0];
    const CONNECTED: &[u8] = &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0];

    let mut received = String::new();
    for reply in [USE_A_PASSWORD, LOGGED_IN, CONNECTED] {
        let mut message = [0; 99];
        let length = client.read(&mut message).unwrap();
        received += &String::from_utf8_lossy(&message[..length]);

        client.write_all(reply).unwrap();
    }
    received
}

#[test]
fn an_http_proxy_carries_every_connection() {
    let request = run_through_proxy("http", http_handshake);

    assert!(request.starts_with("CONNECT cluster.invalid:6443"), "{request}");
    assert_contains(&request, "Basic bWU6cEBzcw==");
}

#[test]
fn a_socks5_proxy_carries_every_connection() {
    let request = run_through_proxy("socks5", socks5_handshake);

    assert_contains(&request, "\x02me\x04p@ss");
    assert_contains(&request, "cluster.invalid");
}

/// Runs with `KUBECONFIG` set to a file whose current context, `here`, leads to a cluster.
fn run_with_kubeconfig_variable(flags: &[&str]) -> Finished {
    let target = Target::new();
    let kubeconfig = write_kubeconfig(&target.folder, target.cluster.clone(), json!({"token": target.token}));

    let mut command = target.folder.run_command(SCRIPT, flags);
    command.env("KUBECONFIG", &kubeconfig);
    target.folder.spawn(command).finish()
}

#[test]
fn run_ignores_the_current_context_by_default() {
    run_with_kubeconfig_variable(&[]).exits(0).says("on the embedded cluster");
}

#[test]
fn run_uses_the_current_context_when_told_to() {
    run_with_kubeconfig_variable(&["--cluster", "kubeconfig"]).exits(0).says("on the cluster at https://127.0.0.1:");
}

#[test]
fn run_uses_a_named_context() {
    run_with_kubeconfig_variable(&["--context", "here"]).exits(0).says("on the cluster at https://127.0.0.1:");
}

#[test]
fn a_mistyped_context_gets_a_suggestion() {
    run_with_kubeconfig_variable(&["--context", "her"]).exits(2).says("did you mean \"here\"");
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap();
    thread::spawn(move || proxy.incoming().for_each(drop));

    let mut target = Target::new();
    target.cluster["proxy-url"] = json!(format!("http://me:hunter2@{address}"));

    target.run_with_token().exits(3).says(&format!("through the proxy at http://{address}")).never_says("hunter2");
}

#[test]
fn the_embedded_cluster_and_its_programs_get_past_a_proxy_and_a_pod() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = elsewhere.local_addr().unwrap();

    let folder = Folder::new();
    let probe = r#"echo "$NO_PROXY $no_proxy ${KUBERNETES_SERVICE_HOST-unset}" > seen; exit 7"#;
    let mut command = folder.run_command("sleep(100)", &["--exec", probe]);
    command.env("HTTPS_PROXY", address.to_string()).env("NO_PROXY", "a.example,").env_remove("no_proxy");
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", address.port().to_string());
    folder.spawn(command).finish().says("exec-1 has died");

    assert_eq!(folder.read("seen"), "a.example,127.0.0.1 a.example,127.0.0.1 unset\n");
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err(), "something connected to the proxy");
}
