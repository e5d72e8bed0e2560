//! Which classes of watchers select each object.
//!
//! The answer to a delete or a resize is often a Status or a Scale, which does not show the object's labels and fields.
//! Its event is then expected at the watchers that had the object when the write was sent.

use std::collections::HashMap;

use crate::api::Key;

#[derive(Default)]
pub(super) struct Selection(HashMap<Key, Selected>);

#[derive(Default)]
struct Selected {
    /// Events before this version are out of date.
    version: u64,
    classes: Vec<usize>,
}

impl Selection {
    pub fn of(&self, key: &Key) -> &[usize] {
        self.0.get(key).map_or(&[], |selected| &selected.classes)
    }

    /// Takes an object as a list or an answer has shown it.
    pub fn set(&mut self, key: &Key, version: u64, classes: Vec<usize>) {
        match classes.is_empty() {
            true => self.0.remove(key),
            false => self.0.insert(key.clone(), Selected { version, classes }),
        };
    }

    /// Takes an event, which may come of someone else's change.
    pub fn follow(&mut self, key: &Key, version: u64, class: usize, is_selected: bool) {
        let selected = self.0.entry(key.clone()).or_default();
        if version < selected.version {
            return;
        }

        selected.classes.retain(|other| *other != class);
        selected.classes.extend(is_selected.then_some(class));
        if selected.classes.is_empty() {
            self.0.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_changes_the_selection_unless_an_answer_is_newer() {
        let mut selection = Selection::default();
        let key = Key::new("ns", "a");
        selection.set(&key, 7, vec![0]);

        selection.follow(&key, 6, 0, false);
        selection.follow(&key, 8, 1, true);
        assert_eq!(selection.of(&key), [0, 1]);

        selection.follow(&key, 9, 0, false);
        selection.follow(&key, 9, 1, false);
        assert!(selection.0.is_empty());
    }
}
