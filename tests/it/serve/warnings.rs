//! What the embedded cluster stores and does not do must reach the report, whoever has asked for it.

use crate::support::{Finished, Folder};

const WEBHOOK: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: elsewhere}
webhooks:
- name: pods.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: default, name: checker}}
  rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
";

#[track_caller]
fn assert_reported_once(done: &Finished, text: &str) {
    let warnings = done.report["health"]["warnings"].to_string();
    assert_eq!(warnings.matches(text).count(), 1, "{warnings}");
}

#[test]
fn a_webhook_that_is_not_on_loopback_is_skipped_with_one_warning() {
    let folder = Folder::new();
    folder.write("webhook.yaml", WEBHOOK);

    let done = folder.start("apply 'webhook.yaml' scale('pod', 'p', 3)", &[]).finish().exits(0);
    assert_reported_once(&done, "skips the webhook pods.example.com, since it has no url on loopback");
}

#[test]
#[ignore = "needs kubectl"]
fn the_report_has_the_warnings_that_another_program_draws() {
    let folder = Folder::new();
    let program = r#"kubectl --kubeconfig "$KUBECONFIG" create quota small --hard pods=1 && touch done.lua; sleep 999"#;

    let script = "repeat sleep '20ms' until pcall(require, 'done')";
    let done = folder.start(script, &["--exec", program]).finish().exits(0);
    assert_reported_once(&done, "stores ResourceQuotas, but they have no effect");
}
