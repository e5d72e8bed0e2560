//! The variables that a minijinja template sees, and the record of whether it read one that differs by member.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use minijinja::{
    Error, State, Value,
    value::{Enumerator, Object},
};

use super::convert::{from_json, invalid};
use crate::template::{Addresses, Member};

/// The hidden variable through which helpers find the member.
const MEMBER_VARIABLE: &str = "_member";

/// An owned copy of the member that is being rendered, since minijinja's values cannot borrow.
pub(super) struct CurrentMember {
    name: String,
    namespace: String,
    index: u64,
    seed: u64,
    pub addresses: Addresses,
    helper_calls: AtomicU64,
}

impl CurrentMember {
    /// Finds the member. The look-up marks the rendering as one that may vary.
    pub fn of(state: &State) -> Result<Arc<Self>, Error> {
        let member = state.lookup(MEMBER_VARIABLE).and_then(|value| value.downcast_object());
        member.ok_or_else(|| invalid(format!("{MEMBER_VARIABLE} was overwritten")))
    }

    /// The member as Go's functions take it. None of them reads the parameters, so those are null.
    pub fn as_member(&self) -> Member<'_> {
        Member {
            name: &self.name,
            namespace: &self.namespace,
            index: self.index,
            seed: self.seed,
            parameters: &serde_json::Value::Null,
            addresses: &self.addresses,
        }
    }

    /// Counts a call of a helper, and returns the number of earlier ones.
    pub fn next_call_number(&self) -> u64 {
        self.helper_calls.fetch_add(1, Ordering::Relaxed)
    }
}

impl fmt::Debug for CurrentMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Object for CurrentMember {}

/// A template's variables.
#[derive(Debug)]
pub(super) struct Variables {
    current: Arc<CurrentMember>,
    parameters: Value,
    was_member_read: AtomicBool,
}

impl Variables {
    pub fn of(member: &Member<'_>) -> Arc<Self> {
        let current = Arc::new(CurrentMember {
            name: member.name.into(),
            namespace: member.namespace.into(),
            index: member.index,
            seed: member.seed,
            addresses: member.addresses.clone(),
            helper_calls: 0.into(),
        });
        Arc::new(Self { current, parameters: from_json(member.parameters), was_member_read: false.into() })
    }

    /// Whether the template has read a variable that differs from member to member.
    pub fn was_member_read(&self) -> bool {
        self.was_member_read.load(Ordering::Relaxed)
    }
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let of_member = match key.as_str()? {
            "params" => return Some(self.parameters.clone()),
            "namespace" => return Some(self.current.namespace.as_str().into()),
            "name" => self.current.name.as_str().into(),
            "index" => self.current.index.into(),
            // Every Go function asks for this variable, so a clock reading or a random number is never reused.
            MEMBER_VARIABLE => Value::from_dyn_object(self.current.clone()),
            _ => return None,
        };

        self.was_member_read.store(true, Ordering::Relaxed);
        Some(of_member)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["name", "namespace", "index", "params"])
    }
}
