//! Says what clean-up has left, and why.

use serde_json::Value;

use super::{Sweeper, pass::Left, places::Stage};
use crate::{
    api::{Call, Key, Resource},
    error::Error,
    input::{duration, excerpt},
};

/// A warning names at most this many objects.
const MOST_NAMES: usize = 10;
const MAX_CONDITION_CHARACTERS: usize = 400;

impl Sweeper {
    /// Warns of each object that stays on purpose, or that may yet appear.
    pub(super) fn warn_of_leftovers(&self) {
        let mut warnings = Vec::new();

        let late = self.late_creates();
        if !late.is_empty() {
            warnings.push(format!(
                "a create that got no answer may still be stored after clean-up: {}; `kwok-sim clean --run {}` \
                 removes what appears",
                some_of(&late),
                self.run_id
            ));
        }

        let notes = self.notes.lock();
        for (resource, copies) in notes.copies.iter().filter(|(_, copies)| !copies.is_empty()) {
            let names = some_of(copies);
            warnings
                .push(format!("these {resource} have the run's label, but stay since it did not make them: {names}"));
        }

        let mut spared = notes.spared.iter().filter(|spared| !spared.follows_namespace);
        for spared in spared.by_ref().take(MOST_NAMES) {
            warnings.push(format!("the {} {} stays: {}", spared.kind.to_lowercase(), spared.key, spared.reason));
        }
        let more: Vec<String> = spared.map(|spared| format!("{} {}", spared.kind, spared.key)).collect();
        if !more.is_empty() {
            warnings.push(format!("these stay for the sake of others too: {}", some_of(&more)));
        }
        drop(notes);

        for warning in warnings {
            self.context.audit.conclude(warning);
        }
    }

    /// The error for objects that did not go.
    pub(super) async fn explain(&self, Left { place, count, example }: &Left<'_>) -> Error {
        let holder = match &*example.finalizers {
            [] => String::new(),
            finalizers => format!(", held by the finalizer {}", finalizers.join(", ")),
        };
        let error = Error::cluster(format!(
            "{count} {} were still there after {}, such as {}{holder}",
            place.resource.plural,
            duration::show(self.patience),
            example.key
        ));

        if Stage::of(&place.resource) != Stage::Namespaces {
            return error;
        }
        self.obstacles(&example.key).await.into_iter().fold(error, Error::detail)
    }

    /// What keeps a namespace from going, as its conditions and its spec say.
    async fn obstacles(&self, namespace: &Key) -> Vec<String> {
        let call = Call::read(&Resource::namespaces(), namespace);
        match self.api.without_retries().read::<Value>(&call).await {
            Ok(object) => obstacles_in(&object),
            Err(failure) => vec![failure.to_string()],
        }
    }
}

fn obstacles_in(namespace: &Value) -> Vec<String> {
    let mut obstacles = Vec::new();
    for condition in namespace["status"]["conditions"].as_array().into_iter().flatten() {
        if condition["status"] == "True" {
            let name = condition["type"].as_str().unwrap_or_default();
            let message = condition["message"].as_str().unwrap_or_default();
            obstacles.push(excerpt(&format!("{name}: {message}"), MAX_CONDITION_CHARACTERS));
        }
    }

    let finalizers = namespace["spec"]["finalizers"].as_array().into_iter().flatten();
    let finalizers: Vec<&str> = finalizers.filter_map(Value::as_str).collect();
    if obstacles.is_empty() && !finalizers.is_empty() {
        obstacles.push(format!("its spec still has the finalizer {}", finalizers.join(", ")));
    }
    obstacles
}

/// Such as `a, b and 7 more`.
fn some_of(names: &[impl ToString]) -> String {
    let shown: Vec<String> = names.iter().take(MOST_NAMES).map(ToString::to_string).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_namespace_is_held_by_its_true_conditions() {
        let conditions = json!([
            {"type": "NamespaceDeletionDiscoveryFailure", "status": "True", "message": "a.io/v1 is stale"},
            {"type": "NamespaceContentRemaining", "status": "False", "message": "All content successfully removed"},
        ]);
        let namespace = json!({"spec": {"finalizers": ["kubernetes"]}, "status": {"conditions": conditions}});
        assert_eq!(obstacles_in(&namespace), ["NamespaceDeletionDiscoveryFailure: a.io/v1 is stale"]);
    }

    #[test]
    fn a_namespace_without_conditions_is_held_by_its_finalizers() {
        let namespace = json!({"spec": {"finalizers": ["example.com/hold"]}});
        assert_eq!(obstacles_in(&namespace), ["its spec still has the finalizer example.com/hold"]);
    }
}
