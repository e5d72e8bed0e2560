//! The variables, filters and functions that a minijinja template sees.

use minijinja::{Environment, Error, State, Value, value::Object};

use super::convert::{from_json, invalid, to_json};
use crate::template::{
    Addresses, Member,
    address::{parse_cidr, parse_ip},
    parameters::merge,
};

const ALLOCATOR: &str = "_addresses";

struct Allocator(Addresses);

impl std::fmt::Debug for Allocator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("addresses")
    }
}

impl Object for Allocator {}

pub(super) fn context(member: &Member<'_>) -> Value {
    Value::from_pairs([
        ("name", Value::from(member.name)),
        ("namespace", member.namespace.into()),
        ("index", member.index.into()),
        ("params", from_json(member.parameters)),
        (ALLOCATOR, Value::from_object(Allocator(member.addresses.clone()))),
    ])
}

pub(super) fn add_to(environment: &mut Environment<'static>) {
    // The member's `namespace` hides Jinja's function of that name.
    environment.add_function("scratch", minijinja::functions::namespace);
    environment.add_filter("over", |overlay: &Value, base: &Value| -> Result<Value, Error> {
        let mut merged = to_json(base)?;
        merge(&mut merged, to_json(overlay)?);
        Ok(from_json(&merged))
    });
    environment.add_filter("compact", |map: &Value| -> Result<Value, Error> {
        let entries =
            map.try_iter()?.filter_map(|key| Some((key.clone(), map.get_item(&key).ok().filter(Value::is_true)?)));
        Ok(Value::from_pairs(entries))
    });
    environment.add_filter("allocate_cidr", |state: &mut State, base: String| -> Result<String, Error> {
        Ok(allocate(state, parse_cidr(&base).map_err(invalid)?)?.to_string())
    });
    environment.add_filter("allocate_ip", |state: &mut State, base: String| -> Result<String, Error> {
        Ok(allocate(state, parse_ip(&base).map_err(invalid)?.into())?.addr().to_string())
    });
}

fn allocate(state: &State, base: ipnet::IpNet) -> Result<ipnet::IpNet, Error> {
    let allocator = state.lookup(ALLOCATOR).and_then(|value| value.downcast_object::<Allocator>());
    allocator.ok_or_else(|| invalid(format!("{ALLOCATOR} was overwritten")))?.0.allocate(base).map_err(invalid)
}
