//! Whether a webhook is called for a request: its rules, its selectors and its match conditions.

use std::sync::Arc;

use super::{Admission, Verb, hooks::Hook};
use crate::apiserver::{
    cel::{self, Scope},
    json::{Lenient, Value},
    registry::ResourceType,
    rules::name_in_messages,
    selector::Labels,
    status::{Outcome, Status},
    store::key_of,
};

/// A call that is to be made.
pub(super) struct Invocation<'h> {
    pub hook: &'h Hook,
    /// The version of the resource that the webhook's rules name, if that is not the request's.
    pub resource: Option<Arc<ResourceType>>,
    pub review: Value,
}

impl Admission<'_> {
    pub(super) fn invocation<'h>(&self, hook: &'h Hook, object: &Value) -> Outcome<Option<Invocation<'h>>> {
        let mut resource = None;
        if !self.matches_rules(hook, self.resource) {
            resource = self.equivalent_resource(hook);
            if resource.is_none() {
                return Ok(None);
            }
        }

        let is_selected = [object, self.old].iter().any(|one| !one.is_null() && has_labels(one, &hook.object_selector));
        if !is_selected || !self.matches_namespace(hook, object) {
            return Ok(None);
        }

        let review = self.review(hook, resource.as_deref().unwrap_or(self.resource), object)?;
        if !self.meets_conditions(hook, &review["request"])? {
            return Ok(None);
        }
        Ok(Some(Invocation { hook, resource, review }))
    }

    fn matches_rules(&self, hook: &Hook, resource: &ResourceType) -> bool {
        let scope = if resource.namespaced { "Namespaced" } else { "Cluster" };

        hook.spec["rules"].items().iter().any(|rule| {
            let names = |field: &str, value: &str| rule[field].items().iter().any(|entry| covers(entry.text(), value));

            names("operations", self.verb.operation())
                && names("apiGroups", &resource.group)
                && names("apiVersions", resource.version())
                && covers(rule["scope"].text(), scope)
                && rule["resources"].items().iter().any(|entry| self.is_named_by(entry.text()))
        })
    }

    /// `pods` names no subresource, whereas `pods/*` names them all and the pods themselves.
    fn is_named_by(&self, entry: &str) -> bool {
        let (plural, subresource) = entry.split_once('/').unwrap_or((entry, ""));
        covers(plural, &self.resource.plural) && covers(subresource, self.subresource)
    }

    /// Another version of the request's resource that the webhook's rules name, if it takes converted objects.
    fn equivalent_resource(&self, hook: &Hook) -> Option<Arc<ResourceType>> {
        if hook.spec["matchPolicy"] != "Equivalent" {
            return None;
        }

        let mut versions = self.registry.versions_of(self.resource).into_iter();
        versions.find(|version| version.serves(self.subresource) && self.matches_rules(hook, version))
    }

    fn matches_namespace(&self, hook: &Hook, object: &Value) -> bool {
        let selector = &hook.namespace_selector;

        // A namespace is matched by its own labels, and any other cluster-scoped object always.
        if self.resource.is_core("namespaces") {
            let is_new_state = self.verb != Verb::Delete && self.subresource.is_empty();
            return has_labels(if is_new_state { object } else { self.old }, selector);
        }
        if !self.resource.namespaced || selector.is_empty() {
            return true;
        }

        let stored = self.registry.builtin("v1", "namespaces").collection.get(&key_of("", self.namespace));
        selector.matches(|key| stored.as_ref()?.label(key))
    }

    /// A condition that is false outweighs another's error.
    fn meets_conditions(&self, hook: &Hook, request: &Value) -> Outcome<bool> {
        if hook.conditions.is_empty() {
            return Ok(true);
        }

        let mut request = request.clone();
        let object = request.remove("object");
        let mut scope = Scope::new();
        scope.set("object", cel::untyped(&object));
        scope.set("oldObject", cel::untyped(&request.remove("oldObject")));
        scope.set("request", cel::untyped(&request));

        let mut failure = None;
        for condition in &hook.conditions {
            match scope.test(&condition.program) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => failure = Some(format!("expression '{}' resulted in error: {error}", condition.text)),
            }
        }

        let name = if self.name.is_empty() { name_in_messages(&object) } else { self.name };
        match failure {
            None => Ok(true),
            Some(_) if hook.ignores_failures() => Ok(false),
            Some(why) => Err(Status::forbidden(self.resource, name, why)),
        }
    }
}

fn covers(entry: &str, value: &str) -> bool {
    entry == "*" || entry == value
}

fn has_labels(object: &Value, selector: &Labels) -> bool {
    selector.matches(|key| object["metadata"]["labels"][key].as_str())
}
