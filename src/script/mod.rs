//! Runs a scenario: Lua values in, typed commands out. All timing is left to `load`.

mod arguments;
mod branch;
mod define;
mod failure;
mod flow;
mod group;
mod nodegroup;
mod objects;
mod options;
mod sandbox;
mod scale;
mod scenario;
mod tail_call;
mod ticks;
mod traceback;
mod transcript;
mod value;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use branch::Branch;
use failure::{Caught, Place};
use futures_util::future::LocalBoxFuture;
use mlua::{Function, IntoLuaMulti, Lua, Value, Variadic};
pub(crate) use options::Options;
use parking_lot::{Mutex, MutexGuard};
pub use scenario::Scenario;
pub(crate) use transcript::Transcript;

use crate::{
    context::{Context, Listener},
    error::{Error, Result},
    load::{Load, Surroundings},
    metrics::Scope,
    nodegroup::NodeGroups,
    template::{Catalog, Jq},
};

const MAX_COMPILED_EXPRESSIONS: usize = 1000;

/// Connects to the cluster, once the script's options are known.
pub(crate) type Starter = Box<dyn Fn(Options) -> LocalBoxFuture<'static, Result<Connected>> + Send>;

/// What a script's commands go to.
pub(crate) struct Connected {
    pub load: Arc<Load>,
    pub node_groups: Arc<NodeGroups>,
}

pub(crate) type HostFunction = Arc<dyn Fn(serde_json::Value) -> Result<serde_json::Value, String> + Send + Sync>;

pub(crate) struct Setup {
    pub scenario: Scenario,
    /// From `--set`.
    pub arguments: BTreeMap<String, String>,
    pub seed: u64,
    pub catalog: Catalog,
    pub functions: BTreeMap<String, HostFunction>,
    pub surroundings: Surroundings,
    pub context: Context,
    pub print: Listener,
    pub transcript: Arc<Mutex<Transcript>>,
    pub start: Starter,
}

/// One script's run.
struct Session {
    setup: Setup,
    catalog: RefCell<Catalog>,
    connected: tokio::sync::OnceCell<Connected>,
    compiled: RefCell<HashMap<String, Jq>>,
    caught: RefCell<Caught>,
    may_wait: Cell<bool>,
}

/// The arguments of a call from Lua.
struct Values(Vec<Value>);

impl Values {
    /// Missing ones are nil. One too many is a mistake that Lua itself would pass over.
    fn at_most<const N: usize>(mut self, function: &str) -> Result<[Value; N]> {
        if let Some(extra) = self.0.iter().skip(N).find(|extra| !extra.is_nil()) {
            return Err(Error::input(format!(
                "{function} has no use for its last argument, {}",
                value::describe(extra)
            )));
        }
        self.0.resize(N, Value::Nil);
        Ok(std::array::from_fn(|index| self.0[index].clone()))
    }
}

/// Runs the script to its end on this thread. `report` gets the outcome before Lua runs any finalizer.
pub(crate) async fn run(setup: Setup, report: impl FnOnce(Result<()>)) {
    let session = Rc::new(Session {
        catalog: RefCell::new(setup.catalog.clone()),
        setup,
        connected: Default::default(),
        compiled: Default::default(),
        caught: Default::default(),
        may_wait: Cell::new(true),
    });
    let lua = match session.new_lua() {
        Ok(lua) => lua,
        Err(error) => return report(Err(error.into())),
    };
    let Setup { scenario, context, seed, .. } = &session.setup;
    let script = Branch::root().fork(*seed, "", 0).run_with_tickers(async {
        Ok(sandbox::compile(&lua, &scenario.file_name, &scenario.source)?.call_async::<()>(()).await?)
    });
    let main = async {
        script.await.map_err(|error| {
            let error = session.caught.borrow().restore_kind(error);
            let error = traceback::finish(error);
            if error.has_line() { error } else { error.at_line(&scenario.file_name) }
        })?;
        // A script that sent nothing has still not passed on a cluster that cannot be reached.
        session.load().await.map(drop)
    };
    report(context.halt.guard(main).await);
}

impl Session {
    fn add_api(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let globals = lua.globals();
        globals
            .set("args", self.immediate(lua, |this, lua, given| this.args(lua, &given.at_most::<1>("args")?[0]))?)?;
        globals.set("options", self.immediate(lua, Self::options)?)?;
        globals.set("expect", self.immediate(lua, Self::expect)?)?;
        globals.set("define", self.immediate(lua, Self::define)?)?;
        globals.set("scale", self.waiting(lua, Self::scale)?)?;
        globals.set("phase", self.waiting(lua, Self::phase)?)?;
        globals.set("parallel", self.waiting(lua, Self::parallel)?)?;
        globals.set("sleep", self.waiting(lua, Self::sleep)?)?;
        globals.set("every", self.waiting(lua, Self::every)?)?;
        globals.set("apply", self.waiting(lua, Self::apply)?)?;
        globals.set("find", self.waiting(lua, Self::find)?)?;
        globals.set("needs", self.immediate(lua, Self::needs)?)?;
        globals.set("null", Value::NULL)?;
        self.add_node_group_api(lua)?;
        for (name, body) in self.setup.functions.clone() {
            let global = name.clone();
            let call = move |_: &Self, lua: &Lua, given: Values| {
                let [argument] = given.at_most(&name)?;
                let argument = if argument.is_nil() {
                    serde_json::Value::Null
                } else {
                    value::to_json("the argument", &argument)?
                };
                Ok(value::from_json(lua, &body(argument).map_err(|cause| Error::input(cause).at(&name))?)?)
            };
            globals.set(global, self.immediate(lua, call)?)?;
        }
        self.add_group_methods(lua)
    }

    /// A Lua function whose errors name the caller's line.
    fn immediate<R: IntoLuaMulti>(
        self: &Rc<Self>,
        lua: &Lua,
        body: impl Fn(&Self, &Lua, Values) -> Result<R> + 'static,
    ) -> mlua::Result<Function> {
        let session = self.clone();
        lua.create_function(move |lua, given: Variadic<Value>| {
            // A panic is a bug, and halts the run so that `pcall` cannot pass over it.
            let outcome = session.setup.context.halt.call(|| body(&session, lua, Values(given.into())));
            outcome.flatten().map_err(|error| Place::here(lua).mark(error))
        })
    }

    /// The same, for one that lets other branches run until it returns.
    fn waiting<R, F>(
        self: &Rc<Self>,
        lua: &Lua,
        body: impl Fn(Rc<Self>, Lua, Values) -> F + 'static,
    ) -> mlua::Result<Function>
    where
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + 'static,
    {
        let session = self.clone();
        let function = lua.create_async_function(move |lua, given: Variadic<Value>| {
            let (place, may_wait) = (Place::here(&lua), session.may_wait.get());
            let work = session.setup.context.halt.on_panic(body(session.clone(), lua, Values(given.into())));
            async move {
                let refusal = Error::input("a params function only computes values: it cannot wait or send requests");
                if may_wait { work.await.flatten() } else { Err(refusal) }.map_err(|error| place.mark(error))
            }
        })?;
        tail_call::keep_caller(lua, function)
    }

    /// Calls back into Lua from code that cannot be suspended.
    fn without_waiting<T>(&self, call: impl FnOnce() -> mlua::Result<T>) -> Result<T> {
        let before = self.may_wait.replace(false);
        let result = call();
        self.may_wait.set(before);
        Ok(result?)
    }

    fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.setup.transcript.lock()
    }

    fn options(&self, _: &Lua, given: Values) -> Result<()> {
        let [table] = given.at_most("options")?;
        let options = Options::from_lua(&table)?;
        if self.connected.initialized() {
            return Err(Error::input("options must come before the first phase, scale or sleep"));
        }
        let transcript = &mut self.transcript();
        transcript.options = options.or(transcript.options);
        Ok(())
    }

    async fn load(&self) -> Result<&Arc<Load>> {
        Ok(&self.connect().await?.load)
    }

    /// The first call that needs the cluster connects to it. A failure to do so is not the script's to catch.
    async fn connect(&self) -> Result<&Connected> {
        let start = async || {
            self.check_all_arguments_are_declared()?;
            let options = self.transcript().options;
            (self.setup.start)(options).await
        };
        self.connected.get_or_try_init(start).await.inspect_err(|error| self.setup.context.halt.raise(error.clone()))
    }

    /// Where the samples of a call that starts now belong.
    fn scope(&self) -> Scope {
        Branch::current().scope()
    }

    /// Adds a call to the plan's hash, under its place in its own branch.
    fn note_call(&self, call: &serde_json::Value) {
        self.note_plan(&serde_json::json!([Branch::current().next_step(), call]));
    }

    fn note_plan(&self, part: &serde_json::Value) {
        if Branch::current().is_in_plan {
            self.transcript().plan.add(part);
        }
    }

    fn jq(&self, code: &str) -> Result<Jq> {
        let mut compiled = self.compiled.borrow_mut();
        if compiled.len() == MAX_COMPILED_EXPRESSIONS {
            compiled.clear();
        }
        if !compiled.contains_key(code) {
            compiled.insert(code.to_owned(), Jq::compile(code)?);
        }
        Ok(compiled[code].clone())
    }
}
