//! `nodegroup`, and a node group's methods.

use std::rc::Rc;

use mlua::{Lua, MetaMethod, UserData, UserDataMethods, Value, Variadic};
use serde_json::json;

use super::{
    Session,
    binding::Values,
    group::{Group, Recipe, find_method, receiver},
    json, options,
    params::ScriptParameters,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    load::Parameters,
    nodegroup::{Bounds, NodeChoice, NodeGroup, NodeGroupSpec},
    template::{GroupName, MAX_REPLICAS},
};

/// The key of the table of methods in Lua's registry.
pub(super) const METHODS: &str = "node group methods";
/// A params function for `node` is called up front, for at most this many serials.
const MAX_DISTINCT_NODES: u64 = 10_000;

impl UserData for NodeGroup {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::ToString, |_, group, ()| Ok(group.to_string()));
        methods.add_meta_method(MetaMethod::Index, |lua, _, name: Value| {
            find_method(lua, METHODS, "method of a node group", &name)
        });
    }
}

/// What a method does to chosen nodes.
#[derive(Clone, Copy)]
enum NodeAction {
    Mark,
    Unmark,
    Remove,
}

impl NodeAction {
    fn method(self) -> &'static str {
        match self {
            Self::Mark => "mark",
            Self::Unmark => "unmark",
            Self::Remove => "remove",
        }
    }
}

impl Session {
    pub(super) async fn nodegroup(self: Rc<Self>, _: Lua, given: Values) -> Result<NodeGroup> {
        let [kind, name, spec] = given.at_most("nodegroup")?;
        let kinds = [("machineset", "MachineSet"), ("machinedeployment", "MachineDeployment")];
        let kind = value::choice("kind of node group", &kind, &kinds)?;
        let name = value::text("a node group's name", &name)?;
        let spec = value::optional("a node group's spec", &spec, |what, given| self.spec(&name, what, given))?;

        let node_groups = &self.connect().await?.node_groups;
        let described = spec
            .as_ref()
            .map(|spec| json!([spec.min, spec.max, spec.replicas, spec.boot.least, spec.boot.most, spec.parameters]));
        self.note_call(&json!(["nodegroup", kind, name, described]));

        node_groups.open(kind, GroupName::parse(&name), spec, self.scope()).await
    }

    fn spec(&self, name: &str, what: &str, given: &Value) -> Result<NodeGroupSpec> {
        let fields = Fields::of(what, given, &["min", "max", "replicas", "boot", "node"])?;
        let min = fields.optional("min", size)?.unwrap_or(0);
        let max = fields.required("max", size)?;
        let replicas = fields.optional("replicas", size)?.unwrap_or(min);
        if !(min..=max).contains(&replicas) {
            let message = format!("a node group needs min <= replicas <= max, not {min}, {replicas} and {max}");
            return Err(Error::input(message));
        }

        let node = self.catalog.borrow().kind("node")?;
        let params = fields.get("node").clone();
        let recipe = Recipe { kind: node.clone(), name: name.to_owned(), namespaces: None, params };
        let mut source = ScriptParameters::new(self, &recipe)?;
        let distinct_nodes = if source.constant.is_some() { 1 } else { max.clamp(1, MAX_DISTINCT_NODES) };
        let parameters = (0..distinct_nodes).map(|serial| source.of(serial, "")).collect::<Result<_>>()?;

        let boot = fields.optional("boot", options::delay)?.unwrap_or_default();
        Ok(NodeGroupSpec { min, max, replicas, boot, node: node.clone(), parameters })
    }

    pub(super) async fn node_group_bounds(self: Rc<Self>, _: Lua, given: Values) -> Result<Variadic<u64>> {
        let group = only_receiver(given, "bounds")?;
        let Bounds { min, max } = group.bounds().await?;
        Ok(Variadic::from_iter([min, max]))
    }

    pub(super) async fn node_group_size(self: Rc<Self>, _: Lua, given: Values) -> Result<u64> {
        only_receiver(given, "size")?.size().await
    }

    pub(super) async fn provider_ids(self: Rc<Self>, _: Lua, given: Values) -> Result<Vec<String>> {
        only_receiver(given, "provider_ids")?.provider_ids().await
    }

    pub(super) async fn nodes(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let load = self.load().await?;
        let nodes = only_receiver(given, "nodes")?.nodes().await?;
        Ok(Group::selection(load, vec![nodes]))
    }

    pub(super) async fn resize_node_group(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, wanted] = given.at_most("resize")?;
        let group: NodeGroup = receiver(&this, "resize")?;
        let wanted = size("a node group's size", &wanted)?;

        self.note_call(&json!(["resize node group", wanted]));
        group.resize(wanted, self.scope()).await?;
        Ok(this)
    }

    pub(super) async fn wait_for_node_group(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, state, timeout] = given.at_most("wait")?;
        let timeout = value::optional("a wait's timeout", &timeout, value::duration)?;
        let group: NodeGroup = receiver(&this, "wait")?;
        let state = value::text("a state", &state)?;

        group.wait(&state, timeout).await?;
        Ok(this)
    }

    pub(super) async fn mark(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        self.act_on_nodes(NodeAction::Mark, given).await
    }

    pub(super) async fn unmark(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        self.act_on_nodes(NodeAction::Unmark, given).await
    }

    pub(super) async fn remove(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        self.act_on_nodes(NodeAction::Remove, given).await
    }

    async fn act_on_nodes(&self, action: NodeAction, given: Values) -> Result<Value> {
        let method = action.method();
        let [this, nodes] = given.at_most(method)?;
        let group: NodeGroup = receiver(&this, method)?;
        let choice = node_choice(&nodes)?;

        self.note_call(&json!([method]));
        match action {
            NodeAction::Mark => group.mark(&choice, self.scope()).await?,
            NodeAction::Unmark => group.unmark(&choice, self.scope()).await?,
            NodeAction::Remove => group.remove(choice, self.scope()).await?,
        }
        Ok(this)
    }
}

fn size(what: &str, given: &Value) -> Result<u64> {
    let count = value::count(what, given, MAX_REPLICAS)?;
    Ok(count as u64)
}

/// Reads the arguments of a method that takes nothing but its node group.
fn only_receiver(given: Values, method: &str) -> Result<NodeGroup> {
    let [this] = given.at_most(method)?;
    receiver(&this, method)
}

fn node_choice(nodes: &Value) -> Result<NodeChoice> {
    let wrong = || value::wrong("the nodes", "a group of nodes or a list of provider IDs", nodes);

    match nodes {
        Value::UserData(data) => match data.borrow::<Group>() {
            Ok(group) => Ok(NodeChoice::Nodes(group.targets.clone())),
            Err(_) => Err(wrong()),
        },
        // An empty table would become a JSON object.
        Value::Table(list) if list.is_empty() => Ok(NodeChoice::ProviderIds(Vec::new())),
        _ => {
            let list = json::from_lua("the provider IDs", nodes)?;
            let ids = serde_json::from_value(list).map_err(|cause| wrong().with_source(cause))?;
            Ok(NodeChoice::ProviderIds(ids))
        }
    }
}
