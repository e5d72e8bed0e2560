//! No error, log or report quotes a Secret, not even when a request or an expression fails on one.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{ControlPlane, Finished, Folder};

const CONTENT: &str = "content-of-secret";

/// Runs `action` on a Secret `s`, and checks that nothing which the run shows or stores has its content.
fn fails_without_content(action: &str, flags: &[&str]) -> Finished {
    let script = format!(
        r#"local s = apply {{
            apiVersion = "v1", kind = "Secret", metadata = {{ name = "s" }}, stringData = {{ p = "{CONTENT}" }},
        }}
        {action}"#
    );
    let folder = Folder::new();
    let done = folder.start(&script, &[&["-vv"], flags].concat()).finish();

    let mut outputs = vec![done.stdout.clone(), done.stderr.clone()];
    for file in ["report.json", "report.md", "report.html", "junit.xml"] {
        outputs.push(folder.read(&format!("out/{file}")));
    }
    for output in outputs {
        assert!(!output.contains(CONTENT), "{output}");
        assert!(!output.contains(&BASE64_STANDARD.encode(CONTENT)), "{output}");
    }
    done
}

const PATCH_WITHOUT_BASE64: &str = "s:patch { data = { z = 'content-of-secret' } }";

#[test]
fn a_refused_patch_gives_the_cause_without_the_content() {
    fails_without_content(PATCH_WITHOUT_BASE64, &[]).exits(3).says("a value under data is not base64");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_refusal_in_which_kube_apiserver_quotes_the_whole_secret_is_left_out() {
    let cluster = ControlPlane::start(&[]);

    fails_without_content(PATCH_WITHOUT_BASE64, &cluster.flags(&[])).exits(3).says("a value under data is not base64");
}

#[test]
fn a_refused_write_is_in_the_log() {
    fails_without_content(PATCH_WITHOUT_BASE64, &[]).says("patch secrets default/s has failed for good (4");
}

#[test]
fn a_patch_whose_jq_fails_does_not_quote_the_content() {
    fails_without_content("s:patch '.data.p += 1'", &[]).exits(2).says("a jq expression failed on a Secret");
}

#[test]
fn a_state_whose_jq_fails_does_not_quote_the_content() {
    let action = r#"
        define("vault", { template = "{apiVersion: v1, kind: Secret}", states = { open = ".data.p + 1 > 0" } })
        find("vault", "s"):wait("open", "100ms")
    "#;

    fails_without_content(action, &[]).exits(3).says("a jq expression failed on a Secret");
}
