//! The rules of kinds that make pods.

use super::{
    PLAIN, Rules,
    metadata::validate_labels,
    pod_spec::{default_pod_spec, validate_pod_spec},
};
use crate::{
    apiserver::{
        json::{Lenient, Path, Value, json, push},
        registry::Registry,
        selector::Labels,
        status::{Faults, Outcome},
    },
    names,
};

const WORKLOAD: Rules =
    Rules { default: default_template, validate, generation_fields: &["spec"], is_in_all: true, ..PLAIN };

pub(in crate::apiserver) const REPLICA_SET: Rules =
    Rules { fields: &["status.replicas"], is_scalable: true, ..WORKLOAD };

pub(in crate::apiserver) const REPLICATION_CONTROLLER: Rules =
    Rules { default: default_replication_controller, ..REPLICA_SET };

pub(in crate::apiserver) const DEPLOYMENT: Rules = Rules {
    default: default_deployment,
    on_status_update: |deployment, old| deployment.child("metadata").set("labels", old["metadata"]["labels"].clone()),
    validate: validate_deployment,
    // A Deployment's annotations count, because its controller copies them to its ReplicaSets.
    generation_fields: &["spec", "metadata.annotations"],
    is_scalable: true,
    ..WORKLOAD
};

pub(in crate::apiserver) const STATEFUL_SET: Rules = Rules {
    is_valid_name: names::is_dns_label,
    default: default_stateful_set,
    validate: validate_stateful_set,
    is_scalable: true,
    ..WORKLOAD
};

pub(in crate::apiserver) const DAEMON_SET: Rules = Rules {
    default: default_daemon_set,
    on_create: |set, _| count_templates(set, &Value::Null),
    on_update: |set, old, _| count_templates(set, old),
    ..WORKLOAD
};

/// The annotation in which the server numbers a DaemonSet's templates.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(in crate::apiserver) const JOB: Rules = Rules {
    // A Job's name becomes the value of a label.
    is_valid_name: |name| name.len() <= 63 && names::is_dns_subdomain(name),
    default: default_job,
    on_create: generate_job_selector,
    validate: validate_job,
    ..WORKLOAD
};

pub(in crate::apiserver) const CRON_JOB: Rules =
    Rules { default: default_cron_job, validate: validate_cron_job, ..WORKLOAD };

pub(in crate::apiserver) const POD_TEMPLATE: Rules = Rules {
    default: |template| default_pod_spec(template.child("template").child("spec")),
    generation_fields: &["template"],
    returns_deleted: true,
    ..PLAIN
};

fn default_template(workload: &mut Value) {
    default_pod_spec(workload.child("spec").child("template").child("spec"));
}

fn default_rolling_update(strategy: &mut Value, defaults: Value) {
    if strategy["type"] == "RollingUpdate" {
        strategy.set_default("rollingUpdate", defaults);
    }
}

/// A workload without labels takes those of its template.
fn inherit_labels(workload: &mut Value) {
    let labels = workload["spec"]["template"]["metadata"]["labels"].clone();
    workload.child("metadata").set_default("labels", labels);
}

fn default_replication_controller(controller: &mut Value) {
    default_template(controller);
    inherit_labels(controller);

    let labels = controller["spec"]["template"]["metadata"]["labels"].clone();
    controller.child("spec").set_default("selector", labels);
}

fn default_deployment(deployment: &mut Value) {
    default_template(deployment);

    let strategy = deployment.child("spec").child("strategy");
    default_rolling_update(strategy, json!({"maxSurge": "25%", "maxUnavailable": "25%"}));
}

fn default_stateful_set(set: &mut Value) {
    default_template(set);

    for claim in set.child("spec").items_mut("volumeClaimTemplates") {
        claim.set("apiVersion", "v1");
        claim.set("kind", "PersistentVolumeClaim");
    }

    // Unlike other kinds, a StatefulSet that names the type itself gets no `rollingUpdate`.
    let strategy = set.child("spec").child("updateStrategy");
    if strategy["type"].is_null() {
        strategy.set("type", "RollingUpdate");
        default_rolling_update(strategy, json!({"partition": 0}));
    }
}

fn default_daemon_set(set: &mut Value) {
    default_template(set);

    let strategy = set.child("spec").child("updateStrategy");
    default_rolling_update(strategy, json!({"maxSurge": 0, "maxUnavailable": 1}));
}

/// `old` is null on a create.
fn count_templates(set: &mut Value, old: &Value) -> Outcome<()> {
    let before: u64 = old["metadata"]["annotations"][TEMPLATE_GENERATION].text().parse().unwrap_or(0);
    let has_changed = set["spec"]["template"] != old["spec"]["template"];

    let generation = before.saturating_add(has_changed.into());
    set.child("metadata").child("annotations").set(TEMPLATE_GENERATION, generation.to_string());
    Ok(())
}

fn default_job(job: &mut Value) {
    default_template(job);
    inherit_labels(job);

    // A Job with parallelism and no completions is a work queue, and stays one.
    let spec = job.child("spec");
    if spec["parallelism"].is_null() {
        spec.set_default("completions", 1);
    }
    spec.set_default("parallelism", 1);

    let backoff_limit = if spec["backoffLimitPerIndex"].is_null() { 6 } else { i32::MAX };
    spec.set_default("backoffLimit", backoff_limit);

    let replacement_policy = if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" };
    spec.set_default("podReplacementPolicy", replacement_policy);

    spec.set_default("completionMode", "NonIndexed");
    spec.set_default("suspend", false);
    spec.set_default("manualSelector", false);

    let Some(policy) = spec.get_mut("podFailurePolicy") else { return };
    for pattern in policy.items_mut("rules").iter_mut().flat_map(|rule| rule.items_mut("onPodConditions")) {
        if pattern["status"] == "" {
            pattern.set("status", "True");
        }
    }
}

fn default_cron_job(cron_job: &mut Value) {
    default_template(cron_job.child("spec").child("jobTemplate"));
}

/// Labels a new Job's template with its name and uid, and selects pods by that uid.
fn generate_job_selector(job: &mut Value, _: &Registry) -> Outcome<()> {
    if job["spec"]["manualSelector"] == true {
        return Ok(());
    }
    let name = job["metadata"]["name"].clone();
    let uid = job["metadata"]["uid"].clone();

    let labels = job.child("spec").child("template").child("metadata").child("labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        labels.set_default(&format!("{prefix}job-name"), name.clone());
        labels.set_default(&format!("{prefix}controller-uid"), uid.clone());
    }

    let selector = job.child("spec").child("selector").child("matchLabels");
    selector.set_default("batch.kubernetes.io/controller-uid", uid);

    inherit_labels(job);
    Ok(())
}

/// Checks what all workloads with a selector and a template have in common.
fn validate(workload: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &workload["spec"];
    if old.is_some_and(|old| old["spec"] == *spec) {
        return;
    }

    for field in ["replicas", "minReadySeconds", "revisionHistoryLimit", "parallelism", "completions", "backoffLimit"] {
        faults.non_negative(format_args!("spec.{field}"), &spec[field]);
    }

    // A ReplicationController's selector is a plain map of labels, and may change.
    let has_plain_selector = workload["kind"] == "ReplicationController";
    validate_selector(spec, has_plain_selector, faults);
    validate_template(workload, faults);

    if let Some(old) = old
        && !has_plain_selector
    {
        faults.immutable("spec.selector", &spec["selector"], &old["spec"]["selector"]);
    }
}

fn validate_selector(spec: &Value, is_plain: bool, faults: &mut Faults) {
    let labels = &spec["template"]["metadata"]["labels"];
    let add_mismatch = |faults: &mut Faults| {
        faults.invalid("spec.template.metadata.labels", labels.clone(), "`selector` does not match template `labels`");
    };

    // A missing selector matches nothing, so it is reported twice.
    if spec["selector"].is_null() {
        faults.required("spec.selector");
        add_mismatch(faults);
        return;
    }

    let source = if is_plain { json!({"matchLabels": spec["selector"]}) } else { spec["selector"].clone() };
    let Some(selector) = Labels::from_json(&source).filter(|selector| !selector.is_empty()) else {
        faults.invalid("spec.selector", source, "the selector is empty or not valid");
        return;
    };

    if !selector.matches(|key| labels[key].as_str()) {
        add_mismatch(faults);
    }
}

fn validate_template(workload: &Value, faults: &mut Faults) {
    let template = &workload["spec"]["template"];
    validate_labels(&template["metadata"]["labels"], "spec.template.labels", faults);
    validate_pod_spec(&with_claim_volumes(&workload["spec"]), Path::Root("spec.template.spec"), faults);

    let policy = &template["spec"]["restartPolicy"];
    let is_job = workload["kind"] == "Job";
    let allowed = if is_job { vec![json!("OnFailure"), json!("Never")] } else { vec![json!("Always")] };
    if !allowed.contains(policy) {
        faults.unsupported("spec.template.spec.restartPolicy", policy, &allowed);
    }
}

/// The template's pod spec, with the volumes that a StatefulSet's pods get from its claim templates.
fn with_claim_volumes(spec: &Value) -> Value {
    let mut pod_spec = spec["template"]["spec"].clone();

    for claim in spec["volumeClaimTemplates"].items() {
        let name = &claim["metadata"]["name"];
        if !pod_spec["volumes"].items().iter().any(|volume| volume["name"] == *name) {
            push(&mut pod_spec["volumes"], json!({"name": name}));
        }
    }
    pod_spec
}

fn validate_deployment(deployment: &Value, old: Option<&Value>, faults: &mut Faults) {
    validate(deployment, old, faults);

    let strategy = &deployment["spec"]["strategy"];
    let types = ["Recreate", "RollingUpdate"].map(Value::from);
    if !types.contains(&strategy["type"]) {
        faults.unsupported("spec.strategy", strategy, &types);
    }
    if strategy["type"] == "Recreate" && strategy["rollingUpdate"].is_object() {
        faults.forbidden("spec.strategy.rollingUpdate", "may not be specified when strategy `type` is 'Recreate'");
    }
}

fn validate_stateful_set(set: &Value, old: Option<&Value>, faults: &mut Faults) {
    validate(set, old, faults);

    let Some(old) = old else { return };
    let immutable = ["serviceName", "podManagementPolicy", "volumeClaimTemplates"];
    if immutable.iter().any(|field| old["spec"][field] != set["spec"][field]) {
        let why = "updates to a StatefulSet's serviceName, podManagementPolicy and volumeClaimTemplates are forbidden";
        faults.forbidden("spec", why);
    }
}

fn validate_job(job: &Value, old: Option<&Value>, faults: &mut Faults) {
    validate(job, old, faults);

    let Some(old) = old else { return };
    let spec = &job["spec"];
    let old_spec = &old["spec"];

    if old_spec["suspend"] != true {
        faults.immutable("spec.template", &spec["template"], &old_spec["template"]);
    }
    faults.immutable("spec.completionMode", &spec["completionMode"], &old_spec["completionMode"]);
    if spec["completionMode"] != "Indexed" {
        faults.immutable("spec.completions", &spec["completions"], &old_spec["completions"]);
    }
}

fn validate_cron_job(cron_job: &Value, _: Option<&Value>, faults: &mut Faults) {
    let schedule = cron_job["spec"]["schedule"].text();
    let fields = schedule.split_whitespace().count();
    if schedule.is_empty() {
        faults.required("spec.schedule");
    } else if fields != 5 && !schedule.contains(['@', '=']) {
        faults.invalid("spec.schedule", schedule, format!("expected exactly 5 fields, found {fields}: [{schedule}]"));
    }

    let path = "spec.jobTemplate.spec.template.spec";
    validate_pod_spec(cron_job.at(path), Path::Root(path), faults);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::rules::fixtures::{
        assert_creates, assert_updates, created, defaulted, faulty_fields, patched,
    };

    /// A valid workload of `kind`, with `spec` merged into its own.
    fn workload(kind: &str, spec: Value) -> Value {
        let policy = if kind == "Job" { "Never" } else { "Always" };
        let template = json!({
            "metadata": {"labels": {"app": "a", "tier": "t"}},
            "spec": {"restartPolicy": policy, "containers": [{"name": "a", "image": "x"}]},
        });
        let own = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
        json!({"kind": kind, "spec": patched(&own, &spec)})
    }

    #[test]
    fn each_broken_rule_names_its_field() {
        let cases = json!([
            {"patch": {"spec": {"replicas": 0}}},
            {"patch": {"spec": {"replicas": -1}}, "fault": "spec.replicas"},
            {"patch": {"spec": {"selector": {"matchLabels": null}}}, "fault": "spec.selector"},
            {"patch": {"spec": {"selector": {"matchLabels": {"app": "b"}}}}, "fault": "spec.template.metadata.labels"},
            {"patch": {"spec": {"template": {"spec": {"containers": null}}}}, "fault": "spec.template.spec.containers"},
            {
                "patch": {"spec": {"template": {"spec": {"restartPolicy": "Never"}}}},
                "fault": "spec.template.spec.restartPolicy",
            },
        ]);
        assert_creates(&REPLICA_SET, &workload("ReplicaSet", json!({})), cases);
    }

    #[test]
    fn a_missing_selector_also_matches_nothing() {
        let set = workload("ReplicaSet", json!({"selector": null}));
        let fields = faulty_fields(|faults| validate(&set, None, faults));
        assert_eq!(fields, ["spec.selector", "spec.template.metadata.labels"]);
    }

    #[test]
    fn a_replica_set_keeps_its_selector() {
        let cases =
            json!([{"patch": {"spec": {"selector": {"matchLabels": {"tier": "t"}}}}, "fault": "spec.selector"}]);
        assert_updates(&REPLICA_SET, &workload("ReplicaSet", json!({})), cases);
    }

    fn replication_controller() -> Value {
        defaulted(&REPLICATION_CONTROLLER, workload("ReplicationController", json!({"selector": null})))
    }

    #[test]
    fn a_replication_controller_takes_its_templates_labels() {
        let controller = replication_controller();
        assert_eq!(controller["spec"]["selector"], json!({"app": "a", "tier": "t"}));
        assert_eq!(controller["metadata"]["labels"], controller["spec"]["selector"]);
    }

    #[test]
    fn a_replication_controller_may_change_its_selector() {
        let cases = json!([{"patch": {"spec": {"selector": {"tier": null}}}}]);
        assert_updates(&REPLICATION_CONTROLLER, &replication_controller(), cases);
    }

    #[test]
    fn a_deployments_strategy_must_fit_its_type() {
        let deployment = defaulted(&DEPLOYMENT, workload("Deployment", json!({"strategy": {"type": "RollingUpdate"}})));
        let cases = json!([
            {"patch": {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}},
            {"patch": {"spec": {"strategy": {"type": "Recreate"}}}, "fault": "spec.strategy.rollingUpdate"},
            {"patch": {"spec": {"strategy": {"type": "Other"}}}, "fault": "spec.strategy"},
        ]);
        assert_creates(&DEPLOYMENT, &deployment, cases);
    }

    #[test]
    fn a_daemon_set_gets_update_limits_only_if_it_rolls() {
        let cases = [("RollingUpdate", json!({"maxSurge": 0, "maxUnavailable": 1})), ("OnDelete", Value::Null)];
        for (strategy, limits) in cases {
            let set = defaulted(&DAEMON_SET, json!({"spec": {"updateStrategy": {"type": strategy}}}));
            assert_eq!(set["spec"]["updateStrategy"]["rollingUpdate"], limits, "{strategy}");
        }
    }

    #[test]
    fn a_stateful_set_gets_a_partition_only_with_the_default_strategy() {
        for (strategy, partition) in [(json!({}), json!(0)), (json!({"type": "RollingUpdate"}), Value::Null)] {
            let set = defaulted(&STATEFUL_SET, json!({"spec": {"updateStrategy": strategy}}));
            assert_eq!(set["spec"]["updateStrategy"]["rollingUpdate"]["partition"], partition, "{strategy}");
        }
    }

    #[test]
    fn a_stateful_set_keeps_its_service() {
        let cases =
            json!([{"patch": {"spec": {"replicas": 3}}}, {"patch": {"spec": {"serviceName": "b"}}, "fault": "spec"}]);
        assert_updates(&STATEFUL_SET, &workload("StatefulSet", json!({"serviceName": "a"})), cases);
    }

    #[test]
    fn a_jobs_defaults_depend_on_its_other_fields() {
        let cases = [
            (json!({}), "completions", json!(1)),
            (json!({"parallelism": 2}), "completions", Value::Null),
            (json!({}), "backoffLimit", json!(6)),
            (json!({"backoffLimitPerIndex": 1}), "backoffLimit", json!(i32::MAX)),
            (json!({"podFailurePolicy": {}}), "podReplacementPolicy", json!("Failed")),
        ];
        for (spec, field, expected) in cases {
            assert_eq!(defaulted(&JOB, json!({"spec": spec}))["spec"][field], expected, "{field} of {spec}");
        }
    }

    #[test]
    fn a_new_job_selects_its_own_pods() {
        let job = created(&JOB, json!({"metadata": {"name": "j", "uid": "u"}}));
        assert_eq!(job["spec"]["selector"], json!({"matchLabels": {"batch.kubernetes.io/controller-uid": "u"}}));
        assert_eq!(job["spec"]["template"]["metadata"]["labels"]["batch.kubernetes.io/controller-uid"], "u");
    }

    #[test]
    fn a_running_job_keeps_its_template_and_completions() {
        let cases = json!([
            {"patch": {"spec": {"parallelism": 5}}},
            {"patch": {"spec": {"template": {"spec": {"nodeName": "n"}}}}, "fault": "spec.template"},
            {"patch": {"spec": {"completionMode": "Indexed"}}, "fault": "spec.completionMode"},
            {"patch": {"spec": {"completions": 2}}, "fault": "spec.completions"},
        ]);
        assert_updates(&JOB, &defaulted(&JOB, workload("Job", json!({}))), cases);
    }

    #[test]
    fn a_suspended_job_may_change_its_template() {
        let cases = json!([{"patch": {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}}]);
        assert_updates(&JOB, &workload("Job", json!({"suspend": true})), cases);
    }

    #[test]
    fn a_cron_job_needs_a_schedule_and_containers() {
        let fields = faulty_fields(|faults| validate_cron_job(&json!({}), None, faults));
        assert_eq!(fields, ["spec.schedule", "spec.jobTemplate.spec.template.spec.containers"]);
    }
}
