//! The rules of the networking kinds other than Services.

use super::{PLAIN, Rules, WITH_GENERATION, default_class::default_class};
use crate::apiserver::{
    json::{Lenient, Value, json},
    registry::Registry,
    status::Outcome,
};

pub(in crate::apiserver) const ENDPOINTS: Rules = Rules { is_created_by_put: true, ..PLAIN };

pub(in crate::apiserver) const ENDPOINT_SLICE: Rules = Rules { generation_fields: &["*", "metadata.labels"], ..PLAIN };

pub(in crate::apiserver) const INGRESS: Rules = Rules { admit: give_default_class, ..WITH_GENERATION };

pub(in crate::apiserver) const NETWORK_POLICY: Rules = Rules { default: default_policy_types, ..WITH_GENERATION };

/// Does what the DefaultIngressClass admission plugin does.
fn give_default_class(ingress: &mut Value, old: Option<&Value>, registry: &Registry) -> Outcome<()> {
    let has_older_form = ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"].is_string();
    if old.is_none() && !has_older_form {
        let classes = registry.builtin("networking.k8s.io/v1", "ingressclasses");
        ingress.child("spec").set_default("ingressClassName", default_class(&classes));
    }
    Ok(())
}

fn default_policy_types(policy: &mut Value) {
    let spec = policy.child("spec");
    let types = if spec["egress"].is_null() { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) };
    spec.set_default("policyTypes", types);
}
