//! Runs a scenario: Lua values in, typed commands out.
//!
//! This module owns the Lua state and all that a script declares. It sends no requests itself: commands go to `load`,
//! `nodegroup` and `stage`, which also do their pacing. Its only I/O is reading the files that a scenario names.
//!
//! Everything here runs on the script's thread, so cells are enough. Only its stopwatch has a thread besides. The one
//! lock is the transcript's, which the report reads from another thread. It is never held across an `await`.

mod allowance;
mod api;
mod arguments;
mod binding;
mod branch;
mod change;
mod data;
mod define;
mod every;
mod failure;
mod flow;
mod get;
mod group;
mod json;
mod nodegroup;
mod objects;
mod options;
mod pace;
mod params;
mod random;
mod read;
mod record;
mod runaway;
mod sandbox;
mod scale;
mod scenario;
mod scrape;
mod stage;
mod tail_call;
mod tickers;
mod traceback;
mod transcript;
mod value;
mod watchers;
mod yielding;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use allowance::Allowance;
use branch::Branch;
use failure::Caught;
use futures_util::future::LocalBoxFuture;
use mlua::{Function, IntoLuaMulti, Lua};
pub(crate) use options::Options;
use parking_lot::{Mutex, MutexGuard};
use runaway::Stopwatch;
pub use scenario::Scenario;
pub(crate) use transcript::Transcript;

use crate::{
    context::{Context, Listener},
    error::{Error, Result},
    load::{Load, Surroundings},
    metrics::Scope,
    nodegroup::NodeGroups,
    scrape::Servers,
    stage::Stages,
    template::{Catalog, Jq},
};

const MAX_COMPILED_EXPRESSIONS: usize = 1000;
const MAX_COMPILED_BYTES: usize = 16 << 20;
/// Each branch takes some kilobytes outside Lua's memory.
const MAX_BRANCHES: usize = 50_000;

/// Connects to the cluster, once the script's options are known.
pub(crate) type Starter = Box<dyn Fn(Options) -> LocalBoxFuture<'static, Result<Connected>> + Send>;

/// What a script's commands go to.
pub(crate) struct Connected {
    pub load: Arc<Load>,
    pub node_groups: Arc<NodeGroups>,
    pub stages: Arc<Stages>,
    /// Starts the user's programs, if they have waited for `setup`.
    pub start_programs: Box<dyn Fn() -> LocalBoxFuture<'static, Result<()>>>,
}

/// A Rust function that a user of the library offers to the script.
pub(crate) type HostFunction = Arc<dyn Fn(serde_json::Value) -> Result<serde_json::Value, String> + Send + Sync>;

/// All that a script is given.
pub(crate) struct Setup {
    pub scenario: Scenario,
    /// The values of `--set`, by name.
    pub arguments: BTreeMap<String, String>,
    pub seed: u64,
    pub catalog: Catalog,
    pub functions: BTreeMap<String, HostFunction>,
    pub surroundings: Surroundings,
    /// There are none while a script is only asked for its `args`.
    pub servers: Option<Arc<Servers>>,
    pub context: Context,
    pub print: Listener,
    pub transcript: Arc<Mutex<Transcript>>,
    pub start: Starter,
}

/// One script's run. Each function of the Lua API is a method of it, in the file of its subject.
struct Session {
    setup: Setup,
    /// The kinds of the setup, and those that the script has defined.
    catalog: RefCell<Catalog>,
    connected: tokio::sync::OnceCell<Connected>,
    /// A cache of jq expressions, by their code.
    compiled: RefCell<HashMap<String, Jq>>,
    caught: RefCell<Caught>,
    /// This is false while a params function runs.
    may_wait: Cell<bool>,
    stage_count: Cell<usize>,
    scrape_count: Cell<usize>,
    open_watchers: Rc<Cell<usize>>,
    stopwatch: Arc<Stopwatch>,
    /// The memory of all that the script has declared.
    declared: Allowance,
    /// Each branch and each schedule of `every` holds a clone while it runs.
    branches: Rc<()>,
}

/// Runs the script to its end on this thread. `report` gets the outcome before Lua runs any finalizer.
pub(crate) async fn run(setup: Setup, report: impl FnOnce(Result<()>)) {
    let session = Rc::new(Session::new(setup));
    let lua = match session.new_lua() {
        Ok(lua) => lua,
        Err(error) => return report(Err(error.into())),
    };

    let outcome = session.setup.context.halt.guard(session.run_scenario(&lua)).await;
    report(outcome);
}

impl Session {
    fn new(setup: Setup) -> Self {
        Self {
            catalog: RefCell::new(setup.catalog.clone()),
            setup,
            connected: Default::default(),
            compiled: Default::default(),
            caught: Default::default(),
            may_wait: Cell::new(true),
            stage_count: Cell::new(0),
            scrape_count: Cell::new(0),
            open_watchers: Rc::default(),
            stopwatch: Default::default(),
            declared: Allowance::new("the script's kinds, args, phases and expectations"),
            branches: Rc::default(),
        }
    }

    async fn run_scenario(&self, lua: &Lua) -> Result<()> {
        let scenario = &self.setup.scenario;
        let _sampling = self.stopwatch.start_sampling(&self.setup.context.halt, &scenario.file_name)?;
        let script = async {
            let chunk = sandbox::compile(lua, &scenario.file_name, &scenario.source)?;
            self.call(&chunk, ()).await
        };

        let branch = Branch::root().fork(self.setup.seed, "", 0);
        let outcome = branch.run_with_tickers(script).await;
        outcome.map_err(|error| self.final_error(error))?;

        // A script that sent nothing must still fail on a cluster that cannot be reached.
        self.connect().await?;
        Ok(())
    }

    /// Calls `body` on a Lua thread of its own.
    async fn call(&self, body: &Function, arguments: impl IntoLuaMulti) -> Result<()> {
        let _counted = self.count_branch()?;
        Ok(self.stopwatch.timed_future(body.call_async::<()>(arguments)).await?)
    }

    /// Counts one more branch for as long as the result is held.
    fn count_branch(&self) -> Result<Rc<()>> {
        self.check_room_for_branches(1)?;
        Ok(self.branches.clone())
    }

    fn check_room_for_branches(&self, count: usize) -> Result<()> {
        let running = Rc::strong_count(&self.branches) - 1;
        if running + count > MAX_BRANCHES {
            let message = format!("parallel and every may run at most {MAX_BRANCHES} branches at a time");
            return Err(Error::input(message));
        }
        Ok(())
    }

    /// Gives the error that ended the script its kind, its traceback, and at least a file as its place.
    fn final_error(&self, error: Error) -> Error {
        let error = self.caught.borrow().restore_kind(error);
        let error = traceback::finish(error);
        if error.has_line() { error } else { error.at_line(&self.setup.scenario.file_name) }
    }

    fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.setup.transcript.lock()
    }

    async fn load(&self) -> Result<&Arc<Load>> {
        let load = &self.connect().await?.load;

        // The pods that controllers make have the states that the script has given to the built-in pod by now.
        if let Some(pod) = self.catalog.borrow().get("pod").filter(|pod| pod.is_builtin) {
            load.shared.cache.set_pod_states(&pod.states);
        }
        Ok(load)
    }

    /// The first call that needs the cluster connects to it. A failure halts the run, so `pcall` cannot hide it.
    async fn connect(&self) -> Result<&Connected> {
        let start = async || {
            self.check_all_arguments_are_declared()?;
            let options = self.transcript().options.clone();
            (self.setup.start)(options).await
        };

        let outcome = self.connected.get_or_try_init(start).await;
        if let Err(error) = &outcome {
            self.setup.context.halt.raise(error.clone());
        }
        outcome
    }

    /// Where the samples of a call that starts now belong.
    fn scope(&self) -> Scope {
        Branch::current().scope()
    }

    /// Adds a call to the plan's hash, under its position in its own branch.
    fn note_call(&self, call: &serde_json::Value) {
        let step = Branch::current().next_step();
        self.note_plan(&serde_json::json!([step, call]));
    }

    fn note_plan(&self, part: &serde_json::Value) {
        if Branch::current().is_in_plan {
            self.transcript().plan.add(part);
        }
    }

    /// Reads a file relative to the scenario, and makes it part of the scenario's hash.
    fn read_file(&self, file: &str) -> Result<String> {
        let text = self.setup.scenario.read(file)?;
        self.transcript().note_file(file, &text);
        Ok(text)
    }

    /// Compiles a jq expression, or takes it from the cache.
    fn jq(&self, code: &str) -> Result<Jq> {
        let mut compiled = self.compiled.borrow_mut();
        if let Some(known) = compiled.get(code) {
            return Ok(known.clone());
        }

        let bytes: usize = compiled.keys().map(String::len).sum();
        if compiled.len() == MAX_COMPILED_EXPRESSIONS || bytes > MAX_COMPILED_BYTES {
            compiled.clear();
        }

        let jq = Jq::compile(code)?;
        compiled.insert(code.to_owned(), jq.clone());
        Ok(jq)
    }
}
