//! The validate step: all faults of an object, gathered into one answer.

use super::{Operation, Part, Write};
use crate::apiserver::{
    json::{Lenient, Value},
    rules,
    status::{Faults, Outcome},
};

impl Write<'_> {
    pub(super) fn validate(&mut self, operation: Operation<'_>, object: &Value) -> Outcome<()> {
        let old = operation.old();
        let old_metadata = old.map(|old| &old["metadata"]);

        let mut faults = Faults::default();
        rules::validate_metadata(self.rules, &object["metadata"], old_metadata, &mut faults);
        match operation {
            Operation::Update { part: Part::Spec(change), old, .. } => (change.validate)(object, old, &mut faults),
            _ => (self.rules.validate)(object, old, &mut faults),
        }
        if let Some(custom) = &self.resource.custom {
            custom.validate(object, old, self.resource.scale.as_ref(), &mut faults);
        }

        self.warnings.append(&mut faults.warnings);
        faults.verdict(&self.resource.group, &self.resource.kind, object["metadata"]["name"].text())
    }

    /// Notes what a valid object asks for in vain. The status asks for nothing.
    pub(super) fn note_limitations(&mut self, operation: Operation<'_>, object: &Value) {
        if operation.is_whole() {
            self.limitations = (self.rules.limitations)(object);
        }
    }
}
