//! The eviction subresource: a delete that the pod's disruption budget may refuse.

use super::{
    json::{Lenient, Value, json, timestamp},
    rules::set_condition,
    selector::Labels,
    status::{Outcome, Status},
    store::key_of,
    write::{Part, Write},
};

impl Write<'_> {
    /// `options` is a `DeleteOptions`.
    pub fn evict(&mut self, options: &Value) -> Outcome<()> {
        let pod = self.current()?.value();
        self.check_preconditions(&options["preconditions"], &pod)?;

        let is_running = !matches!(pod["status"]["phase"].text(), "Pending" | "Succeeded" | "Failed");
        if is_running && pod["metadata"]["deletionTimestamp"].is_null() {
            self.draw_on_budget(&pod)?;
        }
        self.update(Part::Internal, |_, old| Ok(marked_as_disrupted(old)))?;

        // The version was checked above, and the condition has changed it since.
        let mut options = options.clone();
        options.child("preconditions").remove("resourceVersion");
        self.delete(&options)?;
        Ok(())
    }

    /// Counts the eviction against the pod's budget, if it has one. Fails if the budget allows no disruption.
    fn draw_on_budget(&self, pod: &Value) -> Outcome<()> {
        let resource = self.registry.builtin("policy/v1", "poddisruptionbudgets");
        let budgets = resource.collection.select(&key_of(self.namespace, ""), |budget| covers(&budget.value(), pod));
        let budget = match budgets.objects.as_slice() {
            [] => return Ok(()),
            [only] => only,
            _ => {
                let message =
                    "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
                return Err(Status::new(500, "", message));
            }
        };

        let mut write = Write::new(self.registry, &resource, self.namespace, budget.name());
        write.is_dry_run = self.is_dry_run;
        write.update(Part::Internal, |_, old| budget_after_evicting(old, pod))?;
        Ok(())
    }
}

fn marked_as_disrupted(old: &Value) -> Value {
    let condition = json!({
        "type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI",
        "message": "Eviction API: evicting",
    });

    let mut pod = old.clone();
    set_condition(&mut pod, condition);
    pod
}

/// A budget without a selector covers no pod, and one with an empty selector covers all.
fn covers(budget: &Value, pod: &Value) -> bool {
    let Some(selector) = budget["spec"].get("selector").and_then(Labels::from_json) else { return false };
    selector.matches(|key| pod["metadata"]["labels"][key].as_str())
}

fn budget_after_evicting(old: &Value, pod: &Value) -> Outcome<Value> {
    let count = |field: &str| old["status"][field].as_i64().unwrap_or(0);

    // A pod that is not ready costs the budget nothing, if enough others are ready or the budget's policy says so.
    let is_healthy = count("desiredHealthy") > 0 && count("currentHealthy") >= count("desiredHealthy");
    let allows_unready = is_healthy || old["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow";
    if allows_unready && !is_ready(pod) {
        return Ok(old.clone());
    }

    let generation = old["metadata"]["generation"].as_i64();
    let is_status_stale = generation.is_some_and(|generation| count("observedGeneration") < generation);
    if is_status_stale || count("disruptionsAllowed") <= 0 {
        let message = "Cannot evict pod as it would violate the pod's disruption budget.";
        let cause = format!("The disruption budget {} allows none now", old["metadata"]["name"].text());
        return Err(Status::new(429, "TooManyRequests", message).with_cause("DisruptionBudget", "", &cause));
    }

    let mut budget = old.clone();
    let status = budget.child("status");
    status.set("disruptionsAllowed", count("disruptionsAllowed") - 1);
    status.child("disruptedPods").set(pod["metadata"]["name"].text(), timestamp());
    Ok(budget)
}

fn is_ready(pod: &Value) -> bool {
    let conditions = pod["status"]["conditions"].items();
    conditions.iter().any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
