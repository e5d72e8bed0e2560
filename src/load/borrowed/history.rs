//! The run's writes to some fields of someone else's object, oldest first.
//!
//! A write is noted before it is sent, since its answer may be lost. Answered writes merge into one change, so a loop
//! of patches takes no more memory than one.

use serde_json::Value;

use super::change::{Change, Reverted};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct WriteId(u64);

#[derive(Clone)]
struct Noted {
    id: WriteId,
    change: Change,
    is_answered: bool,
}

#[derive(Clone, Default)]
pub(super) struct History {
    writes: Vec<Noted>,
    next_id: u64,
}

impl History {
    /// Notes a write that is about to be sent, and that should turn `before` into `expected`.
    pub fn begin(&mut self, before: &Value, expected: &Value) -> WriteId {
        let id = WriteId(self.next_id);
        self.next_id += 1;

        self.writes.push(Noted { id, change: Change::between(before, expected), is_answered: false });
        id
    }

    /// Forgets a write that the server refused.
    pub fn refused(&mut self, id: WriteId) {
        self.writes.retain(|write| write.id != id);
    }

    /// Notes what the server stored. Defaults and webhooks can make that differ from what was sent.
    pub fn stored(&mut self, id: WriteId, before: &Value, after: &Value) {
        let Some(position) = self.writes.iter().position(|write| write.id == id) else { return };
        let earlier = position.checked_sub(1).filter(|earlier| self.writes[*earlier].is_answered);

        // This is the object as it would be without the run, with what others have written between our writes.
        let original = match earlier {
            Some(earlier) => self.writes[earlier].change.revert(before).object,
            None => before.clone(),
        };
        self.writes[position] = Noted { id, change: Change::between(&original, after), is_answered: true };

        if let Some(earlier) = earlier {
            self.writes.remove(earlier);
        }
    }

    /// What the field at a JSON pointer held before the run changed it.
    pub fn original(&self, pointer: &str) -> Option<&Value> {
        self.writes.iter().find_map(|write| write.change.original(pointer))
    }

    /// Takes back every write, newest first.
    pub fn revert(&self, current: &Value) -> Reverted {
        let mut reverted = Reverted { object: current.clone(), contested: Vec::new() };
        for write in self.writes.iter().rev() {
            let Reverted { object, contested } = write.change.revert(&reverted.object);
            reverted.object = object;
            reverted.contested.extend(contested);
        }

        reverted.contested.sort();
        reverted.contested.dedup();
        reverted
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sized(size: u64) -> Value {
        json!({"size": size})
    }

    fn resize(history: &mut History, from: u64, to: u64) {
        let id = history.begin(&sized(from), &sized(to));
        history.stored(id, &sized(from), &sized(to));
    }

    #[test]
    fn a_loop_of_writes_is_one_change_back_to_the_first_value() {
        let mut history = History::default();
        for size in 2..100 {
            resize(&mut history, size, size + 1);
        }

        assert_eq!(history.writes.len(), 1);
        assert_eq!(history.revert(&sized(100)).object, sized(2));
    }

    #[test]
    fn what_the_owner_wrote_between_two_writes_is_what_goes_back() {
        let mut history = History::default();
        resize(&mut history, 2, 3);
        resize(&mut history, 9, 5);
        assert_eq!(history.revert(&sized(5)).object, sized(9));
    }

    #[test]
    fn the_owner_may_choose_a_value_that_the_run_once_wrote() {
        let mut history = History::default();
        resize(&mut history, 2, 3);
        resize(&mut history, 3, 5);
        assert_eq!(history.revert(&sized(3)).object, sized(3));
    }

    #[test]
    fn the_owner_may_choose_a_value_that_the_run_was_refused() {
        let mut history = History::default();
        let id = history.begin(&sized(2), &sized(3));
        history.refused(id);
        assert_eq!(history.revert(&sized(3)).object, sized(3));
    }

    #[test]
    fn a_write_without_an_answer_goes_back_whether_or_not_it_was_stored() {
        let mut history = History::default();
        resize(&mut history, 2, 3);
        history.begin(&sized(3), &sized(5));

        assert_eq!(history.revert(&sized(5)).object, sized(2));
        assert_eq!(history.revert(&sized(3)).object, sized(2));
    }

    #[test]
    fn what_the_server_made_of_a_write_goes_back() {
        let mut history = History::default();
        let before = json!({"cpu": "1"});
        let stored = json!({"cpu": "500m", "defaulted": true});

        let id = history.begin(&before, &json!({"cpu": 0.5}));
        history.stored(id, &before, &stored);
        assert_eq!(history.revert(&stored).object, before);
    }
}
