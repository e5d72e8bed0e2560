//! The rules of dynamic resource allocation: devices, their classes and the claims on them.

use super::{PLAIN, Rules, metadata::keep_metadata};
use crate::apiserver::{
    json::{Lenient, Value, timestamp},
    status::Faults,
};

pub(in crate::apiserver) const DEVICE_CLASS: Rules =
    Rules { generation_fields: &["spec"], returns_deleted: true, ..PLAIN };

pub(in crate::apiserver) const RESOURCE_SLICE: Rules =
    Rules { fields: &["spec.nodeName", "spec.driver"], ..DEVICE_CLASS };

pub(in crate::apiserver) const DEVICE_TAINT_RULE: Rules =
    Rules { default: |rule| rule.child("spec").child("taint").set_default("timeAdded", timestamp()), ..DEVICE_CLASS };

pub(in crate::apiserver) const RESOURCE_CLAIM: Rules = Rules {
    default: default_claim,
    on_status_update: keep_metadata,
    validate: validate_fixed_spec,
    returns_deleted: true,
    ..PLAIN
};

pub(in crate::apiserver) const RESOURCE_CLAIM_TEMPLATE: Rules =
    Rules { default: |template| default_claim(template.child("spec")), ..RESOURCE_CLAIM };

fn default_claim(claim: &mut Value) {
    for request in claim.child("spec").child("devices").items_mut("requests") {
        if let Some(exact) = request.get_mut("exactly") {
            default_count(exact);
        }
        request.items_mut("firstAvailable").iter_mut().for_each(default_count);
    }
}

/// A scheduler cannot allocate a request without these.
fn default_count(request: &mut Value) {
    request.set_default("allocationMode", "ExactCount");
    if request["allocationMode"] == "ExactCount" {
        request.set_default("count", 1);
    }
}

fn validate_fixed_spec(object: &Value, old: Option<&Value>, faults: &mut Faults) {
    if let Some(old) = old {
        faults.immutable("spec", &object["spec"], &old["spec"]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{json::json, rules::fixtures::defaulted};

    #[test]
    fn a_request_is_for_one_device_unless_it_is_for_all() {
        let requests = json!([{"exactly": {}}, {"firstAvailable": [{"allocationMode": "All"}]}]);
        let claim = defaulted(&RESOURCE_CLAIM, json!({"spec": {"devices": {"requests": requests}}}));

        let expected = json!([
            {"exactly": {"allocationMode": "ExactCount", "count": 1}},
            {"firstAvailable": [{"allocationMode": "All"}]},
        ]);
        assert_eq!(claim["spec"]["devices"]["requests"], expected);
    }
}
