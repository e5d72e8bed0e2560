//! The variables, filters and functions that a minijinja template sees.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use minijinja::{
    Environment, Error, State, Value,
    value::{Enumerator, Object, Rest},
};

use super::convert::{from_json, invalid, size, to_json};
use crate::template::{
    Addresses, Member,
    address::{parse_cidr, parse_ip},
    go,
    parameters::merge,
};

const MEMBER: &str = "_member";
/// These make YAML, and not a value.
const MAKING_YAML: [&str; 6] = ["Quote", "YAML", "quote", "squote", "indent", "nindent"];
/// A helper is as much work as this many of minijinja's own steps.
const FUEL_A_CALL: u64 = 200;

/// The member, where a helper can find it.
struct Current {
    name: String,
    namespace: String,
    index: u64,
    seed: u64,
    addresses: Addresses,
    calls: AtomicU64,
}

impl std::fmt::Debug for Current {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Object for Current {}

/// A template's variables. It notes whether the template has read one that differs from member to member.
#[derive(Debug)]
pub(super) struct Variables {
    current: Arc<Current>,
    parameters: Value,
    was_member_read: AtomicBool,
}

impl Variables {
    pub fn of(&Member { name, namespace, index, seed, parameters, addresses }: &Member<'_>) -> Arc<Self> {
        let current = Current {
            name: name.into(),
            namespace: namespace.into(),
            index,
            seed,
            addresses: addresses.clone(),
            calls: 0.into(),
        };
        Arc::new(Self { current: Arc::new(current), parameters: from_json(parameters), was_member_read: false.into() })
    }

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
            // Every helper asks for this, those that read the clock or draw a random number too.
            MEMBER => Value::from_dyn_object(self.current.clone()),
            _ => return None,
        };

        self.was_member_read.store(true, Ordering::Relaxed);
        Some(of_member)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["name", "namespace", "index", "params"])
    }
}

fn current(state: &State) -> Result<Arc<Current>, Error> {
    state
        .lookup(MEMBER)
        .and_then(|value| value.downcast_object())
        .ok_or_else(|| invalid(format!("{MEMBER} was overwritten")))
}

fn call_helper(state: &State, helper: &str, arguments: &[Value]) -> Result<Value, Error> {
    let Current { name, namespace, index, seed, addresses, calls } = &*current(state)?;
    let member =
        Member { name, namespace, index: *index, seed: *seed, parameters: &serde_json::Value::Null, addresses };
    let arguments = arguments.iter().map(to_json).collect::<Result<Vec<_>, _>>()?;
    let result =
        go::call_with_json(&member, calls.fetch_add(1, Ordering::Relaxed), helper, &arguments).map_err(invalid)?;
    state.consume_fuel(FUEL_A_CALL + arguments.iter().chain([&result]).map(size).sum::<usize>() as u64 / 16)?;
    Ok(match result {
        serde_json::Value::String(yaml) if MAKING_YAML.contains(&helper) => Value::from_safe_string(yaml),
        value => from_json(&value),
    })
}

pub(super) fn add_to(environment: &mut Environment<'static>) {
    for helper in go::sprig_and_kwok_names().filter(|helper| *helper != "dict") {
        environment.add_function(helper, move |state: &mut State, arguments: Rest<Value>| {
            call_helper(state, helper, &arguments)
        });
    }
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
    current(state)?.addresses.allocate(base).map_err(invalid)
}
