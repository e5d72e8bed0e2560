//! Evicting a pod: a delete that its disruption budget may refuse.

use serde_json::{Value, json};

use super::{
    json::{Lenient, timestamp},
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
        self.update(Part::Internal, |_, old| {
            let mut pod = old.clone();
            let condition = json!({
                "type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI",
                "message": "Eviction API: evicting",
            });
            set_condition(&mut pod, condition);
            Ok(pod)
        })?;
        let mut options = options.clone();
        options.child("preconditions").remove("resourceVersion");
        self.delete(&options).map(drop)
    }

    fn draw_on_budget(&self, pod: &Value) -> Outcome<()> {
        let resource = self.registry.builtin("policy/v1", "poddisruptionbudgets");
        let (mut budgets, _) = resource.collection.all(&key_of(self.namespace, ""), |budget| {
            let selector = budget.value()["spec"].get("selector").and_then(Labels::from_json);
            selector.is_some_and(|selector| selector.matches(|key| pod["metadata"]["labels"][key].as_str()))
        });
        let Some(budget) = budgets.pop() else { return Ok(()) };
        if !budgets.is_empty() {
            return Err(Status::new(
                500,
                "",
                "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
            ));
        }
        let is_ready =
            pod["status"]["conditions"].items().iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
        let mut write = Write::new(self.registry, &resource, self.namespace, budget.namespace_and_name().1);
        write.is_dry_run = self.is_dry_run;
        let drawn = write.update(Part::Internal, |write, old| {
            let (mut budget, count) = (old.clone(), |field: &str| old["status"][field].as_i64().unwrap_or(0));
            let is_healthy = count("desiredHealthy") > 0 && count("currentHealthy") >= count("desiredHealthy");
            if !is_ready && (is_healthy || old["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
                return Ok(budget);
            }
            if count("disruptionsAllowed") <= 0
                || Some(count("observedGeneration")) < old["metadata"]["generation"].as_i64()
            {
                let refusal = Status::new(
                    429,
                    "TooManyRequests",
                    "Cannot evict pod as it would violate the pod's disruption budget.",
                );
                return Err(refusal.with_cause(
                    "DisruptionBudget",
                    "",
                    &format!("The disruption budget {} allows none now", write.name),
                ));
            }
            budget.child("status").set("disruptionsAllowed", count("disruptionsAllowed") - 1);
            budget.child("status").child("disruptedPods").set(self.name, timestamp());
            Ok(budget)
        });
        drawn.map(drop)
    }
}
