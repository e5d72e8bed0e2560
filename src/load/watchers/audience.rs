//! Which watchers must get the event of a write. Those with the same selectors form one class.

use std::collections::HashMap;

use serde_json::Value;

use crate::apiserver::JsonSelector;

pub(super) struct Audience {
    /// A selector that cannot be read here is left to the server. Its watchers are timed, but never missed.
    selectors: Vec<Option<JsonSelector>>,
    /// The classes that want one value of a field, by its path and that value. With a class for each node, a write
    /// is then held against one selector, and not against thousands.
    by_field: HashMap<String, HashMap<String, Vec<usize>>>,
    others: Vec<usize>,
}

impl Audience {
    /// `fields` has the field selector of each class.
    pub fn new(labels: &str, fields: &[&str]) -> Self {
        let selectors: Vec<_> = fields.iter().map(|fields| JsonSelector::parse(labels, fields)).collect();
        let mut by_field: HashMap<String, HashMap<String, Vec<usize>>> = HashMap::new();
        let mut others = Vec::new();

        for (class, selector) in selectors.iter().enumerate() {
            match selector.as_ref().and_then(JsonSelector::required_field) {
                Some((path, value)) => by_field.entry(path.into()).or_default().entry(value.into()).or_default(),
                None => &mut others,
            }
            .push(class);
        }
        Self { selectors, by_field, others }
    }

    /// The classes that select this object. Of an object that is not known, only those that select everything.
    pub fn of(&self, object: Option<&Value>) -> Vec<usize> {
        let mut classes = self.others.clone();
        for (path, by_value) in &self.by_field {
            let found = object.and_then(|object| by_value.get(&JsonSelector::field(object, path)));
            classes.extend(found.into_iter().flatten());
        }

        classes.retain(|class| match (&self.selectors[*class], object) {
            (Some(selector), Some(object)) => selector.matches(object),
            (Some(selector), None) => selector.takes_all(),
            (None, _) => false,
        });
        classes
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_reaches_the_classes_that_select_it() {
        let fields = ["", "spec.nodeName=a", "spec.nodeName=b", "spec.nodeName!=a", "spec.hostNetwork=false"];
        let audience = Audience::new("app in (web)", &fields);
        let pod = |app| json!({"metadata": {"labels": {"app": app}}, "spec": {"nodeName": "a"}});

        assert_eq!(audience.of(Some(&pod("web"))), [0, 4, 1]);
        assert!(audience.of(Some(&pod("other"))).is_empty());
    }

    #[test]
    fn an_unknown_object_reaches_only_those_who_select_everything() {
        assert_eq!(Audience::new("", &["metadata.name=a", ""]).of(None), [1]);
    }
}
