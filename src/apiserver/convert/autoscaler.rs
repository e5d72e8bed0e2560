//! HorizontalPodAutoscalers of `autoscaling/v1`, which are stored as those of `autoscaling/v2`.
//!
//! The older version has fields only for the CPU. It carries all else in annotations, as JSON in older forms.

use crate::apiserver::{
    json::{Lenient, Path, Text, Value, json, push},
    rules::{AUTOSCALER, cpu_target},
    schema::{self, Decoding},
};

const TARGETS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const READINGS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";

pub(super) fn to_older(autoscaler: &mut Value) {
    let spec = autoscaler.child("spec");
    let behavior = spec.remove("behavior");
    let targets = spec.remove("metrics");
    spec.set("targetCPUUtilizationPercentage", targets.items().iter().find_map(|it| cpu_percent(it, "target")));

    let status = autoscaler.child("status");
    let conditions = status.remove("conditions");
    let readings = status.remove("currentMetrics");
    status.set("currentCPUUtilizationPercentage", readings.items().iter().find_map(|it| cpu_percent(it, "current")));
    status.set_default("currentReplicas", 0);

    let other_targets = targets.items().iter().filter(|metric| cpu_percent(metric, "target").is_none());
    let other_targets = other_targets.map(|metric| older_metric(metric, "target")).collect();
    let readings = readings.items().iter().map(|metric| older_metric(metric, "current")).collect();

    annotate(autoscaler, TARGETS, &other_targets);
    annotate(autoscaler, READINGS, &readings);
    annotate(autoscaler, BEHAVIOR, &with_initials(behavior, char::to_ascii_uppercase));
    annotate(autoscaler, CONDITIONS, &conditions);
}

pub(super) fn to_newer(autoscaler: &mut Value) {
    let annotations = autoscaler.child("metadata").child("annotations");
    let [targets, readings, behavior, conditions] = [TARGETS, READINGS, BEHAVIOR, CONDITIONS]
        .map(|key| serde_json::from_str::<Value>(annotations.remove(key).text()).unwrap_or_default());

    let spec = autoscaler.child("spec");
    let mut targets: Value = targets.items().iter().map(|metric| newer_metric(metric, "target")).collect();
    if let Some(percent) = spec.remove("targetCPUUtilizationPercentage").as_i64() {
        push(&mut targets, cpu_target(percent));
    }
    set_if_fit(spec, "Spec", "metrics", targets);
    set_if_fit(spec, "Spec", "behavior", with_initials(behavior, char::to_ascii_lowercase));

    let status = autoscaler.child("status");
    let mut readings: Value = readings.items().iter().map(|metric| newer_metric(metric, "current")).collect();
    if let Some(percent) = status.remove("currentCPUUtilizationPercentage").as_i64()
        && readings.items().is_empty()
    {
        let cpu = json!({"name": "cpu", "current": {"averageUtilization": percent}});
        push(&mut readings, json!({"type": "Resource", "resource": cpu}));
    }
    set_if_fit(status, "Status", "currentMetrics", readings);
    set_if_fit(status, "Status", "conditions", conditions);

    // Every field fits by now, so this only drops the empty ones.
    let schema = schema::builtin("autoscaling.v2.HorizontalPodAutoscaler");
    _ = schema::decode(&schema, autoscaler, Path::Root(""), &mut Decoding::default());
    (AUTOSCALER.default)(autoscaler);
}

/// As in kube-apiserver, an annotation that does not decode is dropped. `part` is `Spec` or `Status`.
fn set_if_fit(parent: &mut Value, part: &str, field: &str, mut value: Value) {
    let schema = schema::builtin(&format!("autoscaling.v2.HorizontalPodAutoscaler{part}"));
    let decoded = schema::decode(&schema.properties[field], &mut value, Path::Root(""), &mut Decoding::default());
    if decoded.is_ok() && value != json!([]) {
        parent.set(field, value);
    }
}

fn annotate(autoscaler: &mut Value, key: &str, value: &Value) {
    if !value.is_null() && *value != json!([]) {
        autoscaler.child("metadata").child("annotations").set(key, value.to_string());
    }
}

/// `side` is `target` for a metric in the spec, and `current` for one in the status.
fn cpu_percent(metric: &Value, side: &str) -> Option<i64> {
    let resource = metric.get("resource").filter(|resource| resource["name"] == "cpu")?;
    resource[side]["averageUtilization"].as_i64()
}

/// The dotted path of a metric's field in the newer version, and its name in the older.
struct Renamed {
    newer: String,
    older: String,
}

fn renamed_fields(source: &str, side: &str) -> [Renamed; 8] {
    let pair = |newer: &str, older: &str| Renamed { newer: newer.into(), older: older.into() };
    let average = if source == "object" { "averageValue".into() } else { format!("{side}AverageValue") };

    [
        pair("name", "name"),
        pair("container", "container"),
        pair("describedObject", "target"),
        pair("metric.name", "metricName"),
        pair("metric.selector", if source == "external" { "metricSelector" } else { "selector" }),
        pair(&format!("{side}.value"), &format!("{side}Value")),
        pair(&format!("{side}.averageValue"), &average),
        pair(&format!("{side}.averageUtilization"), &format!("{side}AverageUtilization")),
    ]
}

/// The entries of a metric beside its `type`. A valid one has one, such as `pods` or `external`.
fn sources(metric: &Value) -> impl Iterator<Item = (&Text, &Value)> {
    metric.entries().filter(|(_, fields)| fields.is_object())
}

fn older_metric(metric: &Value, side: &str) -> Value {
    let mut converted = json!({"type": metric["type"]});
    for (source, fields) in sources(metric) {
        for Renamed { newer, older } in renamed_fields(source, side) {
            converted.child(source).set(&older, fields.at(&newer).clone());
        }
    }
    converted
}

fn newer_metric(metric: &Value, side: &str) -> Value {
    let mut converted = json!({"type": metric["type"]});
    for (source, fields) in sources(metric) {
        let newer_fields = converted.child(source);
        for Renamed { newer, older } in renamed_fields(source, side) {
            if let Some(value) = fields.get(&older) {
                newer_fields.set_at(&newer, value.clone());
            }
        }

        if side == "target" {
            set_target_type(newer_fields.child("target"));
        }
    }
    converted
}

fn set_target_type(target: &mut Value) {
    if target["averageUtilization"].is_number() {
        target.set("type", "Utilization");
    } else if target["averageValue"].is_string() {
        target.set("type", "AverageValue");
    } else {
        target.set("type", "Value");
    }
}

/// Changes the first letter of every key. The annotation for the behavior has Go's own field names.
fn with_initials(value: Value, change: fn(&char) -> char) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| with_initials(item, change)).collect(),
        Value::Object(map) => {
            let mut changed = json!({});
            for (key, entry) in &map {
                let mut letters = key.chars();
                let key: String = letters.next().as_ref().map(change).into_iter().chain(letters).collect();
                changed.set(&key, with_initials(entry.clone(), change));
            }
            changed
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_metric_survives_the_older_version() {
        let queue = json!({"name": "queue", "selector": {"matchLabels": {"a": "b"}}});
        let average = json!({"type": "AverageValue", "averageValue": "5"});
        let service = json!({"kind": "Service", "name": "web"});
        let metrics = json!([
            {"type": "Pods", "pods": {"metric": queue, "target": average}},
            {"type": "External", "external": {"metric": queue, "target": {"type": "Value", "value": "1"}}},
            {"type": "Object", "object": {"describedObject": service, "metric": queue, "target": average}},
            {"type": "ContainerResource", "containerResource": {"name": "memory", "container": "a", "target": average}},
            cpu_target(60),
        ]);
        let mut autoscaler = json!({"apiVersion": "autoscaling/v2", "spec": {"metrics": metrics}});

        to_older(&mut autoscaler);
        assert_eq!(autoscaler["spec"], json!({"targetCPUUtilizationPercentage": 60}));

        to_newer(&mut autoscaler);
        assert_eq!(autoscaler["spec"]["metrics"], metrics);
    }
}
