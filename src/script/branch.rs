//! What a line of a script inherits from the calls around it: its phase, its tickers and its random numbers.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use super::tickers::Tickers;
use crate::{
    error::{Error, Result},
    metrics::Scope,
};

/// Each level is a Lua thread that is polled from Rust, and so takes native stack.
const MAX_NESTING: usize = 50;

tokio::task_local! {
    static CURRENT: Branch;
}

/// Calls that run one after another: the script, a branch of `parallel`, or one call by `every`.
///
/// Its random numbers depend only on the seed and its path, not on how it interleaves with other sequences.
struct Sequence {
    /// The forks that lead to it, such as `.0/3.2` for branch 2 of the script's third call.
    path: String,
    random: RefCell<ChaCha8Rng>,
    /// How many calls it has made.
    steps: Cell<u64>,
}

impl Sequence {
    fn new(path: String) -> Self {
        Self { random: RefCell::new(random_stream(&path)), path, steps: Cell::new(0) }
    }
}

fn random_stream(name: &str) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(Sha256::digest(name).into())
}

/// The context of the running Lua code.
#[derive(Clone)]
pub(super) struct Branch {
    sequence: Rc<Sequence>,
    depth: usize,
    /// The phase around this line, or the stretch in which its `every` began.
    pub container: Option<Scope>,
    /// The scope of calls that are in no container. A phase ends one stretch, and the next begins after it.
    pub stretch: Rc<Cell<Scope>>,
    /// The names of the phases around this line, each once.
    pub phases: Rc<[String]>,
    /// Whether `every` called this code.
    pub is_repeated: bool,
    pub tickers: Rc<Tickers>,
    /// Whether its calls count in the plan's hash.
    pub is_in_plan: bool,
}

impl Branch {
    pub fn root() -> Self {
        Self {
            sequence: Rc::new(Sequence::new(String::new())),
            depth: 0,
            container: None,
            stretch: Rc::default(),
            phases: Rc::default(),
            is_repeated: false,
            tickers: Rc::default(),
            is_in_plan: true,
        }
    }

    /// The branch that is running. A finalizer can run outside any branch, and gets a new root.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_else(|_| Self::root())
    }

    /// Runs `work` with this as its current branch.
    pub async fn run<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return Err(Error::input(format!("phases and branches nest deeper than the limit of {MAX_NESTING}")));
        }

        let deeper = Self { depth: self.depth + 1, ..self };
        CURRENT.scope(deeper, work).await
    }

    /// Runs a phase, or the whole script, with tickers of its own.
    pub async fn run_with_tickers(self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let tickers = Rc::<Tickers>::default();
        let branch = Self { tickers: tickers.clone(), ..self };
        branch.run(tickers.run_beside(work)).await
    }

    /// Where the samples of a call that starts now belong.
    pub fn scope(&self) -> Scope {
        self.container.unwrap_or(self.stretch.get())
    }

    /// The branch of a phase's body.
    pub fn inside(&self, phase: Scope, name: &str) -> Self {
        let others = self.phases.iter().filter(|outer| *outer != name).cloned();
        let phases = others.chain([name.to_owned()]).collect();
        Self { container: Some(phase), phases, ..self.clone() }
    }

    /// The branch of what `every` calls.
    pub fn repeated(self) -> Self {
        Self { container: Some(self.scope()), is_repeated: true, ..self }
    }

    /// Counts a call, and returns a name for it that is the same in every run.
    pub fn next_step(&self) -> String {
        self.sequence.steps.update(|steps| steps + 1);
        format!("{}/{}", self.sequence.path, self.sequence.steps.get())
    }

    /// Makes branch `number` of the call at `step`, with its own stretch and random numbers.
    pub fn fork(&self, seed: u64, step: &str, number: u64) -> Self {
        let sequence = Rc::new(Sequence::new(format!("{step}.{number}")));
        let stretch = Rc::new(Cell::new(self.stretch.get()));

        let fork = Self { sequence, stretch, ..self.clone() };
        fork.reseed(&seed.to_string());
        fork
    }

    pub fn reseed(&self, seed: &str) {
        let stream = random_stream(&format!("{seed}{}", self.sequence.path));
        self.sequence.random.replace(stream);
    }

    /// Lends this branch's random numbers to `draw`.
    pub fn draw<T>(&self, draw: impl FnOnce(&mut ChaCha8Rng) -> T) -> T {
        draw(&mut self.sequence.random.borrow_mut())
    }
}
