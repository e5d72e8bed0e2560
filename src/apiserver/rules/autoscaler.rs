//! The rules of HorizontalPodAutoscalers, in both of their versions.

use super::{PLAIN, Rules};
use crate::apiserver::{
    json::{Lenient, Value, json},
    status::Faults,
};

pub(in crate::apiserver) const AUTOSCALER: Rules = Rules { default, validate, is_in_all: true, ..PLAIN };

const DEFAULT_CPU_UTILIZATION: i64 = 80;

/// The metric that `targetCPUUtilizationPercentage` of `autoscaling/v1` stands for.
pub(in crate::apiserver) fn cpu_target(percent: i64) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

/// An object of `autoscaling/v1` gets these as it is converted for the store.
fn default(autoscaler: &mut Value) {
    if autoscaler["apiVersion"] != "autoscaling/v2" {
        return;
    }

    let spec = autoscaler.child("spec");
    spec.set_default("metrics", json!([cpu_target(DEFAULT_CPU_UTILIZATION)]));

    let Some(behavior) = spec.get_mut("behavior") else { return };
    let four_pods = json!({"type": "Pods", "value": 4, "periodSeconds": 15});
    let all_pods = json!({"type": "Percent", "value": 100, "periodSeconds": 15});

    let up = behavior.child("scaleUp");
    up.set_default("stabilizationWindowSeconds", 0);
    up.set_default("selectPolicy", "Max");
    up.set_default("policies", json!([four_pods, all_pods]));

    let down = behavior.child("scaleDown");
    down.set_default("selectPolicy", "Max");
    down.set_default("policies", json!([all_pods]));
}

fn validate(autoscaler: &Value, _: Option<&Value>, faults: &mut Faults) {
    let spec = &autoscaler["spec"];
    for field in ["kind", "name"] {
        if spec["scaleTargetRef"][field].text().is_empty() {
            faults.required(format_args!("spec.scaleTargetRef.{field}"));
        }
    }

    let least = spec["minReplicas"].as_i64().unwrap_or(0);
    let most = spec["maxReplicas"].as_i64().unwrap_or(0);
    if least < 1 {
        faults.invalid("spec.minReplicas", least, "must be greater than or equal to 1");
    }
    if most < least {
        faults.invalid("spec.maxReplicas", most, "must be greater than or equal to `minReplicas`");
    }
}
