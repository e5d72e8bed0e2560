//! What a line of a script inherits from the calls around it: its phase and its random numbers.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use super::ticks::Tickers;
use crate::{
    error::{Error, Result},
    metrics::Scope,
};

/// Each level is a Lua thread that is polled from Rust, and so takes stack.
const MAX_NESTING: usize = 50;

tokio::task_local! {
    static CURRENT: Branch;
}

/// One sequence of calls. Its numbers depend on its path alone, not on how it interleaves with others.
struct Strand {
    path: String,
    random: RefCell<ChaCha8Rng>,
    steps: Cell<u64>,
}

#[derive(Clone)]
pub(super) struct Branch {
    strand: Rc<Strand>,
    depth: usize,
    /// The phase around this line, or the stretch in which its `every` began.
    pub container: Option<Scope>,
    /// Where calls belong that are in no container. A phase ends one stretch, and the next begins after it.
    pub stretch: Rc<Cell<Scope>>,
    /// It is called by `every`.
    pub is_repeated: bool,
    pub tickers: Rc<Tickers>,
    pub is_in_plan: bool,
}

fn strand(path: String) -> Rc<Strand> {
    Rc::new(Strand { random: RefCell::new(stream(&path)), path, steps: Cell::new(0) })
}

fn stream(name: &str) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(Sha256::digest(name).into())
}

impl Branch {
    pub fn root() -> Self {
        Self {
            strand: strand(String::new()),
            depth: 0,
            container: None,
            stretch: Rc::default(),
            is_repeated: false,
            tickers: Rc::default(),
            is_in_plan: true,
        }
    }

    /// A finalizer can run outside any branch.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_else(|_| Self::root())
    }

    pub async fn run<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return Err(Error::input(format!("phases and branches nest deeper than the limit of {MAX_NESTING}")));
        }
        CURRENT.scope(Self { depth: self.depth + 1, ..self }, work).await
    }

    /// Runs a phase, or the whole script, with tickers of its own.
    pub async fn run_with_tickers(self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let tickers = Rc::<Tickers>::default();
        Self { tickers: tickers.clone(), ..self }.run(tickers.beside(work)).await
    }

    /// Where the samples of a call that starts now belong.
    pub fn scope(&self) -> Scope {
        self.container.unwrap_or(self.stretch.get())
    }

    /// The branch of a phase's body.
    pub fn inside(&self, phase: Scope) -> Self {
        Self { container: Some(phase), ..self.clone() }
    }

    /// The branch of what `every` calls.
    pub fn repeated(self) -> Self {
        Self { container: Some(self.scope()), is_repeated: true, ..self }
    }

    /// Names this branch's next call, the same in every run.
    pub fn next_step(&self) -> String {
        self.strand.steps.update(|steps| steps + 1);
        format!("{}/{}", self.strand.path, self.strand.steps.get())
    }

    /// Branch `number` of the call at `step`.
    pub fn fork(&self, seed: u64, step: &str, number: u64) -> Self {
        let stretch = Rc::new(Cell::new(self.stretch.get()));
        let fork = Self { strand: strand(format!("{step}.{number}")), stretch, ..self.clone() };
        fork.reseed(&seed.to_string());
        fork
    }

    pub fn reseed(&self, seed: &str) {
        self.strand.random.replace(stream(&format!("{seed}{}", self.strand.path)));
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut ChaCha8Rng) -> T) -> T {
        draw(&mut self.strand.random.borrow_mut())
    }
}
