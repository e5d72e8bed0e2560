//! The methods that write to a group's members: `resize`, `patch` and `delete`.

use std::rc::Rc;

use mlua::{Function, Lua, Value};
use serde_json::json;

use super::{
    Session,
    allowance::Allowance,
    binding::Values,
    group::{Group, receiver},
    pace::{self, Resizing},
    value,
};
use crate::{
    error::Result,
    load::{Member, PerMember, Target},
    template::Edit,
};

/// What a function has given each member of one target.
struct Computed<T> {
    /// The members that it was called for. Another branch may have changed the group since.
    members: Target,
    results: PerMember<T>,
}

impl Session {
    pub(super) async fn resize(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, replicas] = given.at_most("resize")?;
        let group: Group = receiver(&this, "resize")?;
        let Resizing { what, size, pace } = pace::resizing(&replicas)?;

        let computed = if let Value::Function(function) = &size {
            let computed = self.compute(&group, function, "the replicas", pace::replicas).await?;
            let counts: Vec<_> = computed.iter().map(|computed| computed.results.all()).collect();
            self.note_call(&json!(["resize", group.to_string(), counts, pace]));
            computed
        } else {
            let replicas = pace::replicas(what, &size)?;
            self.note_call(&json!(["resize", group.to_string(), replicas, pace]));
            same_for_all(&group, &replicas)
        };

        for Computed { members, results } in computed {
            group.load.updater.resize(&members, &results, pace.clone(), self.scope()).await?;
        }
        Ok(this)
    }

    pub(super) async fn patch(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, change, pace] = given.at_most("patch")?;
        let group: Group = receiver(&this, "patch")?;
        let pace = value::optional("a pace", &pace, pace::without_size)?.unwrap_or_default();

        let computed = if let Value::Function(function) = &change {
            self.note_call(&json!(["patch", group.to_string(), pace]));
            self.compute_edits(&group, function).await?
        } else {
            let edit = self.edit("a patch", &change)?;
            self.note_call(&json!(["patch", group.to_string(), describe(&edit), pace]));
            same_for_all(&group, &edit)
        };

        for Computed { members, results } in computed {
            group.load.updater.patch(&members, &results, pace.clone(), self.scope()).await?;
        }
        Ok(this)
    }

    pub(super) async fn delete(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, pace] = given.at_most("delete")?;
        let group: Group = receiver(&this, "delete")?;
        let pace = value::optional("a pace", &pace, pace::without_size)?.unwrap_or_default();

        self.note_call(&json!(["delete", group.to_string(), pace]));
        // A manifest names a namespace or a CRD before what is in it.
        for target in group.targets.iter().rev() {
            group.load.scaler.delete_members(target, pace.clone(), self.scope()).await?;
        }
        Ok(this)
    }

    async fn compute_edits(&self, group: &Group, function: &Function) -> Result<Vec<Computed<Edit>>> {
        let allowance = Allowance::new("the patches of one call");
        let read = |what: &str, result: &Value| {
            let edit = self.edit(what, result)?;
            allowance.spend_on_edit(&edit)?;
            self.note_plan(&json!([what, describe(&edit)]));
            Ok(edit)
        };
        self.compute(group, function, "the patch", read).await
    }

    /// Calls `function` for every member before anything is sent, so that a mistake in it changes nothing.
    async fn compute<T>(
        &self,
        group: &Group,
        function: &Function,
        what: &str,
        read: impl Fn(&str, &Value) -> Result<T>,
    ) -> Result<Vec<Computed<T>>> {
        let mut computed = Vec::new();
        let mut earlier = 0;
        for target in &group.targets {
            let members = group.load.finder.snapshot(target).await?;

            let mut results = Vec::new();
            for Member { index, key } in group.load.finder.indexed(&members, earlier) {
                let namespace = Some(key.namespace()).filter(|namespace| !namespace.is_empty());
                let result = self.without_waiting(|| function.call((index, namespace)))?;
                results.push(read(&format!("{what} for index {index}"), &result)?);

                // Other branches go on meanwhile.
                tokio::task::consume_budget().await;
            }

            earlier += results.len() as u64;
            computed.push(Computed { members, results: PerMember::Each(results) });
        }
        Ok(computed)
    }
}

fn same_for_all<T: Clone>(group: &Group, result: &T) -> Vec<Computed<T>> {
    let same = |target: &Target| Computed { members: target.clone(), results: PerMember::Same(result.clone()) };
    group.targets.iter().map(same).collect()
}

/// An edit as the plan's hash takes it.
pub(super) fn describe(edit: &Edit) -> serde_json::Value {
    match edit {
        Edit::Merge(patch) => patch.clone(),
        Edit::Jq(expression) => expression.source().into(),
    }
}
