//! `get`: the members of a group, or a part of each, as Lua values.

use std::rc::Rc;

use mlua::{Lua, Table, Value};

use super::{
    Session,
    binding::Values,
    group::{Group, receiver},
    json, value,
};
use crate::{error::Result, template::Jq};

impl Session {
    pub(super) async fn get(self: Rc<Self>, lua: Lua, given: Values) -> Result<Table> {
        let [this, code] = given.at_most("get")?;
        let Group { targets, load, .. } = receiver(&this, "get")?;
        let code = value::optional("what to get", &code, value::text)?;
        let projection = code.map(|code| self.jq(&code)).transpose()?;

        let members: Vec<_> = targets.iter().map(|target| load.reader.members(target)).collect();
        let names: Vec<&str> = members.iter().flatten().map(|member| member.name()).collect();
        let places = places_by_name(&names);

        // A member that does not exist keeps its place, so that the list lines up with `names`.
        let results = lua.create_sequence_from(std::iter::repeat_n(Value::NULL, places.len()))?;
        let mut earlier = 0;
        for (target, members) in targets.iter().zip(&members) {
            let take = |position: usize, object: &serde_json::Value| {
                let result = match &projection {
                    Some(projection) => json::to_list_item(&lua, &project(projection, object)?)?,
                    None => json::to_list_item(&lua, object)?,
                };
                Ok(results.raw_set(places[earlier + position], result)?)
            };
            load.reader.read(target, members, take).await?;
            earlier += members.len();
        }
        Ok(results)
    }
}

/// The place that each name gets by sorting, counted from 1.
fn places_by_name(names: &[&str]) -> Vec<usize> {
    let mut sorted = Vec::from_iter(0..names.len());
    sorted.sort_by_key(|position| names[*position]);

    let mut places = vec![0; names.len()];
    for (place, position) in (1..).zip(sorted) {
        places[position] = place;
    }
    places
}

fn project(projection: &Jq, object: &serde_json::Value) -> Result<serde_json::Value> {
    projection.project(object).map_err(|error| {
        let error = if object["kind"] == "Secret" { Jq::failure_on_secret() } else { error };
        error.at(object["metadata"]["name"].as_str().unwrap_or_default())
    })
}
