//! Sets of fields, kept in the `FieldsV1` form that objects carry.
//!
//! A set is a tree of maps. The key `f:name` stands for a field, `k:{"name":"a"}` for the item of a list with those key
//! fields, and `v:"a"` for the item with that value. A node is a member if it is empty or has the key `.`.

use crate::apiserver::json::{Lenient, Map, Text, Value};

pub(super) type Set = Map;

/// The key that makes a node with children a member itself.
pub(super) const ITSELF: &str = ".";

pub(super) fn is_member(node: &Value) -> bool {
    node.as_object().is_some_and(|node| node.is_empty() || node.contains_key(ITSELF))
}

pub(super) fn has_children(node: &Value) -> bool {
    node.entries().any(|(key, _)| key != ITSELF)
}

fn children(set: &Set) -> impl Iterator<Item = (&Text, &Value)> {
    set.iter().filter(|(key, _)| *key != ITSELF)
}

/// One node of a set, while it is outside the tree.
#[derive(Default)]
pub(super) struct Node {
    pub is_member: bool,
    pub children: Set,
}

impl Node {
    /// Takes the node at `key` out of `set`. A missing node has no members.
    fn take_from(set: &mut Set, key: &str) -> Self {
        let Some(Value::Object(mut children)) = set.remove(key) else { return Self::default() };

        let marker = children.remove(ITSELF);
        Self { is_member: marker.is_some() || children.is_empty(), children }
    }

    /// Puts the node into `set`, unless neither it nor anything below it is a member.
    pub fn put_into(mut self, set: &mut Set, key: &str) {
        if !self.is_member && self.children.is_empty() {
            return;
        }

        if self.is_member && !self.children.is_empty() {
            self.children.insert(ITSELF.into(), Set::new().into());
        }
        set.insert(key.into(), self.children.into());
    }
}

/// Adds the members of `other` to `set`.
pub(super) fn add(set: &mut Set, other: &Set) {
    for (key, theirs) in children(other) {
        if !set.contains_key(key) {
            set.insert(key.clone(), theirs.clone());
            continue;
        }

        let mut node = Node::take_from(set, key);
        node.is_member |= is_member(theirs);
        if let Value::Object(theirs) = theirs {
            add(&mut node.children, theirs);
        }
        node.put_into(set, key);
    }
}

/// Removes the members of `other` from `set`. Members below a removed one stay, unless `other` has them too.
pub(super) fn subtract(set: &mut Set, other: &Set) {
    for (key, theirs) in children(other) {
        if !set.contains_key(key) {
            continue;
        }

        let mut node = Node::take_from(set, key);
        node.is_member &= !is_member(theirs);
        if let Value::Object(theirs) = theirs
            && !node.children.is_empty()
        {
            subtract(&mut node.children, theirs);
        }
        node.put_into(set, key);
    }
}

/// Whether the sets have a member in common.
pub(super) fn overlap(set: &Set, other: &Set) -> bool {
    children(other).any(|(key, theirs)| match (set.get(key), theirs) {
        (Some(ours), _) if is_member(theirs) && is_member(ours) => true,
        (Some(Value::Object(ours)), Value::Object(theirs)) => overlap(ours, theirs),
        _ => false,
    })
}

/// The members that both sets have.
pub(super) fn common(set: &Set, other: &Set) -> Set {
    let mut only_here = set.clone();
    subtract(&mut only_here, other);

    let mut both = set.clone();
    subtract(&mut both, &only_here);
    both
}

/// The path of each member after `prefix`, as a conflict names it: `.spec.containers[name="a"].image`.
pub(super) fn paths(set: &Set, prefix: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (key, node) in children(set) {
        let path = format!("{prefix}{}", path_step(key));
        if is_member(node) {
            found.push(path.clone());
        }
        if let Value::Object(below) = node {
            found.extend(paths(below, &path));
        }
    }
    found
}

fn path_step(key: &str) -> String {
    match key.split_at_checked(2).unwrap_or_default() {
        ("k:", fields) => {
            let fields: Value = serde_json::from_str(fields).unwrap_or_default();
            let fields: Vec<String> = fields.entries().map(|(name, value)| format!("{name}={value}")).collect();
            format!("[{}]", fields.join(","))
        }
        ("v:", value) => format!("[={value}]"),
        (_, name) => format!(".{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    fn set(tree: Value) -> Set {
        tree.to().unwrap()
    }

    #[test]
    fn a_member_that_gains_children_stays_a_member() {
        let mut fields = set(json!({"f:a": {}}));
        add(&mut fields, &set(json!({"f:a": {"f:b": {}}})));
        assert_eq!(fields, set(json!({"f:a": {".": {}, "f:b": {}}})));
    }

    #[test]
    fn subtracting_a_member_leaves_its_children() {
        let mut fields = set(json!({"f:a": {".": {}, "f:b": {}}}));
        subtract(&mut fields, &set(json!({"f:a": {}})));
        assert_eq!(fields, set(json!({"f:a": {"f:b": {}}})));
    }

    #[test]
    fn a_node_without_children_stays_only_if_it_is_a_member() {
        let mut fields = set(json!({"f:member": {".": {}, "f:b": {}}, "f:other": {"f:b": {}}}));
        subtract(&mut fields, &set(json!({"f:member": {"f:b": {}}, "f:other": {"f:b": {}}})));
        assert_eq!(fields, set(json!({"f:member": {}})));
    }

    #[test]
    fn common_has_only_the_members_of_both() {
        let left = set(json!({"f:a": {".": {}, "f:b": {}, "f:c": {}}}));
        let right = set(json!({"f:a": {"f:c": {}}, "f:d": {}}));
        assert_eq!(common(&left, &right), set(json!({"f:a": {"f:c": {}}})));
    }

    #[test]
    fn sets_overlap_only_in_a_member_of_both() {
        let fields = set(json!({"f:a": {"f:b": {}}}));
        assert!(overlap(&fields, &set(json!({"f:a": {".": {}, "f:b": {}}}))));
        assert!(!overlap(&fields, &set(json!({"f:a": {".": {}, "f:c": {}}, "f:b": {}}))));
    }

    #[test]
    fn paths_name_fields_keyed_items_and_values() {
        let fields = set(json!({"f:a": {r#"k:{"m":1,"n":"x"}"#: {".": {}, "f:b": {}}}, "f:c": {r#"v:"y""#: {}}}));
        assert_eq!(paths(&fields, ""), [r#".a[m=1,n="x"]"#, r#".a[m=1,n="x"].b"#, r#".c[="y"]"#]);
    }
}
