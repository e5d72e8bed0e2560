//! The uids of the objects that the run has created, and the creates whose outcome it never learned.
//!
//! A label can be dropped or copied, and a uid cannot.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::api::{Failure, Key};

/// How one create has ended.
#[derive(Default)]
pub(crate) struct Creation {
    /// The object that it is known to have made.
    pub uid: Option<Arc<str>>,
    pub lost: LostAttempts,
}

impl Creation {
    /// Notes that one of the lost attempts has turned out to have made this object.
    pub fn found(&mut self, uid: &str) {
        self.uid = Some(uid.into());
        self.lost.count = self.lost.count.saturating_sub(1);
        self.lost.under_way = self.lost.under_way.min(self.lost.count);
    }
}

/// The attempts at a create that may have been stored though no answer said so.
#[derive(Clone, Copy, Default)]
pub(crate) struct LostAttempts {
    count: u32,
    /// How many of them the server may yet store.
    under_way: u32,
}

impl LostAttempts {
    pub fn note(&mut self, failure: &Failure) {
        self.count += u32::from(failure.may_have_acted());
        self.under_way += u32::from(failure.may_act_later());
    }
}

/// Each StatefulSet that a claim may be named after. Such a name is `TEMPLATE-SET-ORDINAL`, and both may have dashes.
pub(crate) fn possible_sets_of(claim: &Key) -> impl Iterator<Item = Key> {
    let numbered = claim.name().rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
    let stem = numbered.map_or("", |(stem, _)| stem);
    stem.match_indices('-').map(move |(dash, _)| Key::new(claim.namespace(), &stem[dash + 1..]))
}

/// An object's name, which is the same at every version of its resource.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    kind: Arc<str>,
    key: Key,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// A uid is dropped once a watch shows that its object is gone, so churn does not grow this.
    uids: HashSet<Arc<str>>,
    /// The names that have lost attempts, each with whether the server may yet store one.
    doubts: BTreeMap<Name, bool>,
    /// These names are kept for good, since a StatefulSet's claims outlive it and only its name leads to them.
    stateful_sets: HashSet<Key>,
}

impl Ledger {
    pub fn note(&mut self, kind: &Arc<str>, key: &Key, Creation { uid, lost }: Creation) {
        let is_settled = lost.count == 0 || (uid.is_some() && lost.under_way == 0);
        if uid.is_some() && &**kind == "StatefulSet" {
            self.stateful_sets.insert(key.clone());
        }

        self.uids.extend(uid);
        if is_settled {
            return;
        }

        let name = Name { kind: kind.clone(), key: key.clone() };
        *self.doubts.entry(name).or_default() |= lost.under_way > 0;
    }

    pub fn add(&mut self, uid: &Arc<str>) {
        self.uids.insert(uid.clone());
    }

    pub fn has(&self, uid: &str) -> bool {
        self.uids.contains(uid)
    }

    pub fn stateful_sets(&self) -> impl Iterator<Item = &Key> {
        self.stateful_sets.iter()
    }

    pub fn has_stateful_set(&self, key: &Key) -> bool {
        self.stateful_sets.contains(key)
    }

    /// Makes `uid` share the ledger's allocation, if the ledger has it.
    pub fn intern(&self, uid: &mut Arc<str>) {
        if let Some(known) = self.uids.get(uid) {
            *uid = known.clone();
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.uids.remove(uid);
    }

    pub fn is_in_doubt(&self, kind: &Arc<str>, key: &Key) -> bool {
        self.doubts.contains_key(&Name { kind: kind.clone(), key: key.clone() })
    }

    pub fn late_creates(&self) -> Vec<String> {
        let late = self.doubts.iter().filter(|(_, is_under_way)| **is_under_way);
        late.map(|(name, _)| format!("{} {}", name.kind, name.key)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Call, Resource};

    fn key() -> Key {
        Key::new("ns", "a")
    }

    fn after_refusals(codes: &[u16]) -> Creation {
        let call = Call::create(&Resource::pods(), &key(), "{}");
        let mut creation = Creation::default();
        for code in codes {
            creation.lost.note(&Failure::from_status(&call, *code, b""));
        }
        creation
    }

    fn ledger_of(creation: Creation) -> Ledger {
        let mut ledger = Ledger::default();
        ledger.note(&"Pod".into(), &key(), creation);
        ledger
    }

    #[test]
    fn an_attempt_that_timed_out_may_land_although_a_retry_succeeded() {
        let ledger = ledger_of(Creation { uid: Some("u".into()), ..after_refusals(&[504]) });
        assert_eq!(ledger.late_creates(), ["Pod ns/a"]);
    }

    #[test]
    fn a_found_object_accounts_for_one_lost_attempt() {
        for (codes, late) in [(&[504, 409][..], 0), (&[504, 504, 409], 1)] {
            let mut creation = after_refusals(codes);
            creation.found("u");
            assert_eq!(ledger_of(creation).late_creates().len(), late, "{codes:?}");
        }
    }

    #[test]
    fn only_a_create_that_may_have_acted_leaves_its_name_in_doubt() {
        for (code, expected) in [(503, true), (429, false), (403, false)] {
            assert_eq!(ledger_of(after_refusals(&[code])).is_in_doubt(&"Pod".into(), &key()), expected, "{code}");
        }
    }
}
