//! The ways in which a kubeconfig leads to a cluster.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use kwok_sim::Cluster;
use serde_json::{Value, json};

use crate::support::{Finished, Folder, read_json};

const SCRIPT: &str = "scale('configmap', 'c', 2)";

pub fn write(folder: &Folder, cluster: Value, user: Value) -> String {
    let mut config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "here",
        "clusters": [{"name": "c"}], "users": [{"name": "u"}],
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
    });
    (config["clusters"][0]["cluster"], config["users"][0]["user"]) = (cluster, user);
    folder.write("config/kubeconfig", config.to_string())
}

/// The embedded cluster as another program would reach it.
struct Served {
    cluster: Value,
    token: String,
    folder: Folder,
    _running: Cluster,
}

impl Served {
    fn new() -> Self {
        let running = Cluster::embedded().unwrap();
        let config = read_json(running.kubeconfig_path());
        let token = config["users"][0]["user"]["token"].as_str().unwrap().to_owned();
        Self { cluster: config["clusters"][0]["cluster"].clone(), token, folder: Folder::new(), _running: running }
    }

    fn run_as(&self, user: Value) -> Finished {
        let done =
            self.folder.start(SCRIPT, &["--kubeconfig", &write(&self.folder, self.cluster.clone(), user)]).finish();
        assert!(!format!("{}{}{}", done.stdout, done.stderr, done.report).contains(&self.token));
        done
    }
}

#[test]
fn tokens_come_inline_from_a_file_or_from_a_plugin() {
    let served = Served::new();
    served.folder.write("config/token", format!("{}\n", served.token));
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": served.token},
    });
    let plugin = |then: &str| {
        let arguments = ["-c".to_owned(), format!("echo '{credential}'; {then}")];
        json!({
            "exec": {
                "apiVersion": credential["apiVersion"], "command": "sh", "args": arguments,
                "interactiveMode": "Never",
            },
        })
    };
    for user in [json!({"token": served.token}), json!({"tokenFile": "token"}), plugin("true")] {
        assert_eq!(served.run_as(user).exits(0).report["cluster"]["kind"], "kubeconfig");
    }
    served
        .run_as(plugin("echo log in first >&2; exit 1"))
        .exits(3)
        .says("credential plugin failed")
        .says("log in first");
    served.run_as(plugin("echo '}{'")).exits(3).says("did not print an ExecCredential");
    served.run_as(json!({"token": "wrong"})).exits(3).says("401");
    served.run_as(json!({"token": [served.token]})).exits(2).says("not valid in a kubeconfig");
}

#[test]
fn empty_fields_and_a_missing_scheme_are_taken_as_kubectl_takes_them() {
    let mut served = Served::new();
    served.cluster["server"] = json!(served.cluster["server"].as_str().unwrap().trim_start_matches("https://"));
    (served.cluster["tls-server-name"], served.cluster["certificate-authority"]) = (json!(""), json!(""));
    served
        .run_as(json!({
            "token": served.token, "tokenFile": "", "client-certificate": "", "client-key": "", "client-key-data": "",
        }))
        .exits(0);
}

#[test]
fn the_servers_certificate_is_checked() {
    let mut served = Served::new();
    let user = json!({"token": served.token});
    served.cluster["tls-server-name"] = json!("localhost");
    served.run_as(user.clone()).exits(0);
    served.cluster["tls-server-name"] = json!("other.example");
    served.run_as(user.clone()).exits(3).says("certificate");
    served.cluster = json!({"server": served.cluster["server"], "insecure-skip-tls-verify": true});
    served.run_as(user).exits(0);
}

/// Runs through a proxy that greets each client with `handshake`, and gives what that made of the first.
fn through_proxy(scheme: &str, handshake: fn(&mut TcpStream) -> String) -> String {
    let mut served = Served::new();
    let server = served.cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    let (proxy, (heard, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    // Only the proxy can find the server by this name.
    served.cluster["server"] = json!("https://cluster.invalid:6443");
    served.cluster["tls-server-name"] = json!("localhost");
    served.cluster["proxy-url"] = json!(format!("{scheme}://me:p%40ss@{}", proxy.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            heard.send(handshake(&mut client)).unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    served.run_as(json!({"token": served.token})).exits(0);
    requests.recv().unwrap()
}

#[test]
fn a_proxy_carries_every_connection() {
    let request = through_proxy("http", |client| {
        let head: Vec<String> =
            BufReader::new(&*client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        head.join("\n")
    });
    assert!(request.starts_with("CONNECT cluster.invalid:6443") && request.contains("Basic bWU6cEBzcw=="), "{request}");

    let request = through_proxy("socks5", |client| {
        // To the offer of methods, the log-in and the request.
        let replies: [&[u8]; 3] = [&[5, 2], &[1, 0], &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]];
        let heard = replies.map(|reply| {
            let mut message = [0; 99];
            let length = client.read(&mut message).unwrap();
            client.write_all(reply).unwrap();
            String::from_utf8_lossy(&message[..length]).into_owned()
        });
        heard.concat()
    });
    assert!(request.contains("\x02me\x04p@ss") && request.contains("cluster.invalid"), "{request:?}");
}

#[test]
fn run_uses_the_current_context_only_when_told_to() {
    let served = Served::new();
    let kubeconfig = write(&served.folder, served.cluster.clone(), json!({"token": served.token}));
    served.folder.write("test.lua", SCRIPT);
    let run = |flags: &[&str]| {
        let mut command = served.folder.command(&[&["run", "test.lua", "--out", "out"], flags].concat());
        command.env("KUBECONFIG", &kubeconfig);
        served.folder.spawn(command).finish()
    };
    run(&[]).exits(0).says("on the embedded cluster");
    run(&["--cluster", "kubeconfig"]).exits(0).says("on the cluster at https://127.0.0.1:");
    run(&["--context", "here"]).exits(0).says("on the cluster at https://127.0.0.1:");
    run(&["--context", "her"]).exits(2).says("did you mean \"here\"");
}
