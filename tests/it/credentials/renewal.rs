//! Credentials that change during a run.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    front::{Front, Visit},
    issuing::{Pair, issue},
    plugins::{exec_credential, shell_plugin},
};
use crate::support::{Finished, Folder, assert_lacks};

const TEN_OBJECTS: &str = "scale('configmap', 'c', { to = 10, rate = 50 })";
/// It lasts five seconds.
const SLOW_LOAD: &str = "scale('configmap', 'c', { to = 100, rate = 20 })";

/// A plugin that gives one answer at its first run, and another at every later one.
struct Plugin {
    folder: Folder,
    user: Value,
}

impl Plugin {
    /// `before_renewal` is a shell command that starts each later run.
    fn new(first: Value, before_renewal: &str, later: Value) -> Self {
        let folder = Folder::new();
        folder.write("first", exec_credential(first).to_string());
        folder.write("later", exec_credential(later).to_string());

        // The plugin runs in kwok-sim's working directory, which is this folder.
        let script =
            format!("if [ -e runs ]; then echo >>runs; {before_renewal}; cat later; else echo >runs; cat first; fi");
        Self { folder, user: shell_plugin(&script) }
    }

    fn run(&self, front: &Front, script: &str) -> Finished {
        self.folder.start(script, &["--kubeconfig", &front.kubeconfig(&self.folder, self.user.clone())]).finish()
    }

    fn runs(&self) -> usize {
        self.folder.read("runs").lines().count()
    }
}

fn token(name: &str) -> Value {
    json!({"token": name})
}

fn certificate(pair: &Pair) -> Value {
    json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key})
}

fn lasting(mut status: Value, seconds: u64) -> Value {
    status["expirationTimestamp"] = json!((Timestamp::now() + Duration::from_secs(seconds)).to_string());
    status
}

/// A front that refuses whatever `is_revoked` from the fifth create on.
fn revoking(is_revoked: impl Fn(&Visit) -> bool + Send + 'static) -> Front {
    let mut creates = 0;
    Front::admitting(move |visit| {
        creates += usize::from(visit.is_create());
        creates < 5 || !is_revoked(visit)
    })
}

#[test]
fn a_plugin_runs_once_for_all_connections_even_in_a_tokens_last_minute() {
    let front = Front::admitting(|visit| visit.token == "old");
    let plugin = Plugin::new(lasting(token("old"), 59), "true", token("old"));

    plugin.run(&front, TEN_OBJECTS).exits(0);
    assert_eq!(plugin.runs(), 1);
}

#[test]
fn requests_that_get_a_401_share_one_renewal_and_are_retried() {
    let front = revoking(|visit| visit.token == "old");
    let plugin = Plugin::new(token("old"), "true", token("new"));

    let done = plugin.run(&front, "scale('configmap', 'c', 50)").exits(0);
    done.assert_complete("api.create.configmaps", 50);
    assert_eq!(plugin.runs(), 2);

    let refused = front.creates().len() - 50;
    done.assert_figure("service.create.configmaps", "errors", refused as f64);
}

#[test]
fn a_401_that_no_renewal_cures_fails_after_one_retry() {
    let front = revoking(|_| true);
    let plugin = Plugin::new(token("old"), "true", token("new"));

    let script = format!("options {{ concurrency = 1 }} {TEN_OBJECTS}");
    plugin.run(&front, &script).exits(3).says("401");

    let tokens: Vec<_> = front.creates().into_iter().skip(4).map(|visit| visit.token).collect();
    assert_eq!(tokens, ["old", "new"]);
    assert!(plugin.runs() <= 3, "the plugin ran {} times", plugin.runs());
}

#[test]
fn a_plugin_that_fails_after_a_401_is_named_as_the_cause() {
    let front = revoking(|_| true);
    let plugin = Plugin::new(token("swordfish"), "exit 7", token("new"));

    let done = plugin.run(&front, TEN_OBJECTS).exits(3).says("credential plugin failed (exit status: 7)");
    assert_lacks(&done.report.to_string(), "swordfish");
}

#[test]
fn a_slow_renewal_after_a_401_is_in_no_service_time_and_puts_the_run_in_doubt() {
    let front = revoking(|visit| visit.token == "old");
    let plugin = Plugin::new(token("old"), "sleep 3", token("new"));

    // Of ten successes and one refusal, p90 is the slowest success.
    let script = format!("options {{ concurrency = 1 }} {TEN_OBJECTS}");
    let done = plugin.run(&front, &script).exits(0).says("is not the cluster's");
    done.assert_figure_in("service.create.configmaps", "p90_ms", ..3000.0);
    assert_eq!(done.report["health"]["trusted"], false);
}

#[test]
fn the_wait_after_an_expiry_is_lag_and_not_latency() {
    let front = Front::admitting(|_| true);
    let plugin = Plugin::new(lasting(token("old"), 3), "sleep 6", token("new"));

    let done = plugin.run(&front, SLOW_LOAD).exits(0);
    done.assert_complete("api.create.configmaps", 100);
    done.assert_figure_in("api.create.configmaps", "max_ms", ..3000.0);
    assert_eq!(front.creates().last().unwrap().token, "new");
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let front = Front::admitting(|_| true);
    let plugin = Plugin::new(lasting(token("old"), 8), "true", token("new"));

    plugin.run(&front, SLOW_LOAD).exits(0);
    assert_eq!(front.creates().last().unwrap().token, "new");
    assert_eq!(plugin.runs(), 2);
}

#[test]
fn a_plugin_with_a_cache_is_asked_only_a_few_times_as_its_token_expires() {
    let front = Front::admitting(|_| true);
    let cached = lasting(token("old"), 4);
    let plugin = Plugin::new(cached.clone(), "true", cached);

    plugin.run(&front, SLOW_LOAD).exits(0);
    assert!(plugin.runs() <= 5, "the plugin ran {} times", plugin.runs());
}

#[test]
fn a_renewed_certificate_has_its_connections_open_before_the_load_uses_them() {
    let old = issue("old", &[], None).pair;
    let new = issue("new", &[], None).pair;
    let front = Front::admitting(|visit| visit.certificate.is_some());
    let plugin = Plugin::new(lasting(certificate(&old), 8), "true", certificate(&new));

    let done = plugin.run(&front, SLOW_LOAD).exits(0);
    assert!(front.creates().last().unwrap().shows(&new));
    assert_eq!(done.report["health"]["retries"], 0);

    let mut connections = HashSet::new();
    for visit in front.visits() {
        let is_first = connections.insert(visit.connection);
        assert!(!(is_first && visit.is_create()), "a create had to open a connection");
    }
}

#[test]
fn a_certificate_that_gets_a_401_is_replaced() {
    let old = issue("old", &[], None).pair;
    let plugin = Plugin::new(certificate(&old), "true", certificate(&issue("new", &[], None).pair));
    let front = revoking(move |visit| visit.shows(&old));

    plugin.run(&front, TEN_OBJECTS).exits(0).assert_complete("api.create.configmaps", 10);
    assert_eq!(plugin.runs(), 2);
}

#[test]
fn a_token_file_is_read_again_after_a_401() {
    let folder = Folder::new();
    let file = folder.write("token", "old\n");
    let user = json!({"tokenFile": file});

    let front = revoking(move |visit| {
        let is_old = visit.token == "old";
        if is_old && std::fs::read(&file).unwrap() != b"new\n" {
            std::fs::write(&file, "new\n").unwrap();
        }
        is_old
    });

    let done = folder.start(TEN_OBJECTS, &["--kubeconfig", &front.kubeconfig(&folder, user)]).finish();
    done.exits(0).assert_complete("api.create.configmaps", 10);
}
