//! Claims the creates and deletes that a group needs, in each of its namespaces, and puts them in the order of sending.

use super::{Group, Scaler, Scaling, delete::Removal};
use crate::{
    error::Result,
    load::target::in_turn,
    schedule::Speed,
    state::{Change, Claim, GroupKey, NewMember, OldMember, Size, State},
};

/// A member that is to be created.
pub(super) struct Addition {
    pub claim: Claim,
    /// The number in its name.
    pub serial: u64,
    /// What its parameters go by. It is the serial, or else the place of its offset in a list of them.
    pub index: u64,
}

/// Dropping a plan gives up its claims.
pub(super) struct Plan {
    pub additions: Vec<Addition>,
    pub removals: Vec<Removal>,
}

impl Scaler {
    pub(super) async fn plan(&self, scaling: &Scaling, group: &Group) -> Result<Plan> {
        let Group { blueprint, target } = group;
        let parts: Vec<GroupKey> = match &scaling.namespaces {
            Some(namespaces) => namespaces.iter().map(|namespace| GroupKey::new(namespace, target.name())).collect(),
            None => vec![target.group.clone()],
        };

        let mut additions = Vec::new();
        let mut removals = Vec::new();
        for (position, part) in parts.iter().enumerate() {
            let size = scaling.size_of_part(position, parts.len());
            let claim =
                |state: &mut State| state.plan(target.table, part, size, |serial| blueprint.group.member(serial));
            let change = self.cache.caught_up(target, claim).await??;

            // No `await` may come before each claimed key has its guard.
            let guard = |key| Claim::new(&self.tracker, target.table, key);
            let addition = |NewMember { key, serial }| Addition { claim: guard(key), serial, index: serial };
            let removal = |OldMember { key, uid }| Removal { claim: guard(key), uid };
            match change {
                Change::Create(members) => additions.push(members.into_iter().map(addition).collect()),
                Change::Delete(members) => removals.push(members.into_iter().map(removal).collect()),
            }
        }

        let mut additions = in_turn(additions);
        if let Speed::At(offsets) = &scaling.pace.speed {
            for (index, addition) in (0..).zip(&mut additions) {
                addition.index = index;
            }
            additions.sort_by_key(|addition| offsets[addition.index as usize]);
        }
        Ok(Plan { additions, removals: in_turn(removals) })
    }
}

impl Scaling {
    /// The size for the group in one of its `parts` namespaces. Offsets are dealt out to them in turn.
    fn size_of_part(&self, position: usize, parts: usize) -> Size {
        match &self.pace.speed {
            Speed::At(offsets) => Size::LargerBy(offsets.len().saturating_sub(position).div_ceil(parts)),
            _ => Size::Exactly(self.replicas),
        }
    }
}
