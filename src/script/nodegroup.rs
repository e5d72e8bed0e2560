//! `nodegroup`, and a node group's methods.

use std::rc::Rc;

use mlua::{Lua, MetaMethod, UserData, UserDataMethods, Value};
use serde_json::json;

use super::{
    Session, Values,
    group::{Group, method, receiver},
    options::delay,
    scale::ScriptParameters,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    load::Parameters,
    nodegroup::{NodeChoice, NodeGroup, NodeGroupSpec},
    template::{GroupName, MAX_REPLICAS},
};

const METHODS: &str = "node group methods";
/// A function for `node` is called up front, for at most this many serials.
const MOST_DISTINCT_NODES: u64 = 10_000;

impl UserData for NodeGroup {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::ToString, |_, group, ()| Ok(group.to_string()));
        methods.add_meta_method(MetaMethod::Index, |lua, _, name: Value| {
            method(lua, METHODS, "method of a node group", &name)
        });
    }
}

fn size(what: &str, given: &Value) -> Result<u64> {
    value::count(what, given, MAX_REPLICAS).map(|count| count as u64)
}

fn alone(given: Values, name: &str) -> Result<NodeGroup> {
    let [this] = given.at_most(name)?;
    receiver(&this, name)
}

impl Session {
    pub(super) fn add_node_group_api(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let methods = [
            ("bounds", self.waiting(lua, async |_, _, given| alone(given, "bounds")?.bounds().await)?),
            ("size", self.waiting(lua, async |_, _, given| alone(given, "size")?.size().await)?),
            (
                "provider_ids",
                self.waiting(lua, async |_, _, given| alone(given, "provider_ids")?.provider_ids().await)?,
            ),
            ("nodes", self.waiting(lua, Self::nodes_of_group)?),
            ("resize", self.waiting(lua, Self::resize_group)?),
            ("wait", self.waiting(lua, Self::wait_for_group)?),
            ("mark", self.waiting(lua, |this, _, given| this.act_on_nodes("mark", given))?),
            ("unmark", self.waiting(lua, |this, _, given| this.act_on_nodes("unmark", given))?),
            ("remove", self.waiting(lua, |this, _, given| this.act_on_nodes("remove", given))?),
        ];
        lua.set_named_registry_value(METHODS, lua.create_table_from(methods)?)?;
        lua.globals().set("nodegroup", self.waiting(lua, Self::nodegroup)?)
    }

    async fn nodegroup(self: Rc<Self>, _: Lua, given: Values) -> Result<NodeGroup> {
        let [kind, name, spec] = given.at_most("nodegroup")?;
        let kind = value::choice(
            "kind of node group",
            &kind,
            &[("machineset", "MachineSet"), ("machinedeployment", "MachineDeployment")],
        )?;
        let name = value::text("a node group's name", &name)?;
        let spec = (!spec.is_nil()).then(|| self.node_group_spec(&name, &spec)).transpose()?;
        let node_groups = &self.connect().await?.node_groups;
        self.note_call(&json!([
            "nodegroup",
            kind,
            name,
            spec.as_ref().map(|it| (it.min, it.max, it.replicas, it.boot.least, it.boot.most, &it.parameters))
        ]));
        node_groups.open(kind, GroupName::parse(&name), spec, self.scope()).await
    }

    fn node_group_spec(&self, name: &str, given: &Value) -> Result<NodeGroupSpec> {
        let fields = Fields::of("a node group's spec", given, &["min", "max", "replicas", "boot", "node"])?;
        let (min, max) = (fields.optional("min", size)?.unwrap_or(0), fields.required("max", size)?);
        let replicas = fields.optional("replicas", size)?.unwrap_or(min);
        if !(min..=max).contains(&replicas) {
            return Err(Error::input(format!(
                "a node group needs min <= replicas <= max, not {min}, {replicas} and {max}"
            )));
        }
        let node = self.catalog.borrow().kind("node")?;
        let mut source = fields.required("node", |_, params| ScriptParameters::new(self, &node, name, params))?;
        let serials = 0..if source.constant.is_some() { 1 } else { max.clamp(1, MOST_DISTINCT_NODES) };
        let parameters = serials.map(|serial| source.of(serial)).collect::<Result<_>>()?;
        Ok(NodeGroupSpec {
            min,
            max,
            replicas,
            boot: fields.optional("boot", delay)?.unwrap_or_default(),
            node: node.clone(),
            parameters,
        })
    }

    async fn nodes_of_group(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        Ok(Group::selection(self.load().await?, vec![alone(given, "nodes")?.nodes().await?]))
    }

    async fn resize_group(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, wanted] = given.at_most("resize")?;
        let (group, wanted) = (receiver::<NodeGroup>(&this, "resize")?, size("a node group's size", &wanted)?);
        self.note_call(&json!(["resize node group", wanted]));
        group.resize(wanted, self.scope()).await.map(|()| this)
    }

    async fn wait_for_group(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, state, timeout] = given.at_most("wait")?;
        let timeout = (!timeout.is_nil()).then(|| value::duration("a wait's timeout", &timeout)).transpose()?;
        receiver::<NodeGroup>(&this, "wait")?.wait(&value::text("a state", &state)?, timeout).await.map(|()| this)
    }

    async fn act_on_nodes(self: Rc<Self>, action: &'static str, given: Values) -> Result<Value> {
        let [this, nodes] = given.at_most(action)?;
        let (group, wrong) = (receiver::<NodeGroup>(&this, action)?, || {
            value::wrong("the nodes", "a group of nodes or a list of provider IDs", &nodes)
        });
        let choice = match &nodes {
            Value::UserData(_) => NodeChoice::Nodes(receiver::<Group>(&nodes, action).map_err(|_| wrong())?.targets),
            Value::Table(list) if list.is_empty() => NodeChoice::ProviderIds(Vec::new()),
            _ => NodeChoice::ProviderIds(
                serde_json::from_value(value::to_json("the provider IDs", &nodes)?).map_err(|_| wrong())?,
            ),
        };
        self.note_call(&json!([action]));
        match action {
            "remove" => group.remove(choice, self.scope()).await?,
            _ => group.mark(&choice, action == "mark", self.scope()).await?,
        }
        Ok(this)
    }
}
