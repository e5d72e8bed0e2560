//! Go profiles of each phase.
//!
//! Go wants to know a profile's length beforehand, and takes only one at a time. So programs are profiled in *rounds*
//! of a second, and a phase gets the sum of its rounds. An outermost phase begins and ends together with a round.

mod digest;
mod harvest;
mod pprof;
mod stacks;

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
pub(crate) use harvest::Profiled;
use harvest::{Harvest, Miss, Phase};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Workers, describe_failure, target::Target};
use crate::{
    api::{Api, Call, Connector, Endpoint, Patience},
    error::Result,
};

const PATIENCE: Patience = Patience { request_timeout: Duration::from_secs(6), retry_for: Duration::ZERO };
/// A phase that begins this soon after a round has does not wait for the next.
const FRESH_ROUND: Duration = Duration::from_millis(50);
/// The least that a round takes, should every program refuse at once.
const SHORTEST_ROUND: Duration = Duration::from_millis(200);
const MAX_PHASES: usize = 50;

/// One run of a phase.
struct Window {
    phase: Phase,
    from: Duration,
    to: Option<Duration>,
    /// The script waits at its edges, so all of its last round is its own.
    is_aligned: bool,
}

#[derive(Default)]
struct Windows {
    open: Vec<Window>,
    names: HashSet<String>,
}

pub(super) struct Profiler {
    workers: Workers,
    /// These locks are held while one round is added.
    programs: Vec<(Target, Mutex<Harvest>)>,
    windows: Mutex<Windows>,
    /// When the present round began. The sender is dropped after the last.
    rounds: OnceLock<watch::Receiver<Duration>>,
}

impl Profiler {
    pub fn new(targets: Vec<Target>, workers: Workers) -> Arc<Self> {
        let programs = targets.into_iter().map(|target| (target, Mutex::default())).collect();
        Arc::new(Self { workers, programs, windows: Mutex::default(), rounds: OnceLock::new() })
    }

    pub async fn begin(self: &Arc<Self>, api_server: &Connector) -> Result<()> {
        if self.programs.is_empty() || self.rounds.get().is_some() {
            return Ok(());
        }

        let mut endpoints = Vec::new();
        for (target, _) in &self.programs {
            endpoints.push(target.endpoint(api_server).await?);
        }

        let now = self.now();
        let (rounds, receiver) = watch::channel(now);
        self.rounds.get_or_init(|| receiver);
        self.windows.lock().open.push(Window { phase: None, from: now, to: None, is_aligned: true });
        drop(self.workers.spawn(self.clone().run(endpoints, rounds)));
        Ok(())
    }

    fn now(&self) -> Duration {
        self.workers.context.clock.now()
    }

    pub async fn begin_phase(&self, name: &str, may_wait: bool) {
        let Some(round_began) = self.rounds.get().map(|rounds| *rounds.borrow()) else { return };
        if !self.has_room_for(name) {
            return self.workers.context.audit.warn(format!("only the first {MAX_PHASES} phases have profiles"));
        }

        if may_wait && self.now() > round_began + FRESH_ROUND {
            self.next_round().await;
        }
        let window = Window { phase: Some(name.to_owned()), from: self.now(), to: None, is_aligned: may_wait };
        self.windows.lock().open.push(window);
    }

    fn has_room_for(&self, name: &str) -> bool {
        let names = &mut self.windows.lock().names;
        if names.len() < MAX_PHASES {
            names.insert(name.to_owned());
        }
        names.contains(name)
    }

    pub async fn end_phase(&self, name: &str, may_wait: bool) {
        let was_open = {
            let mut windows = self.windows.lock();
            let is_it =
                |it: &&mut Window| it.phase.as_deref() == Some(name) && it.to.is_none() && it.is_aligned == may_wait;
            windows.open.iter_mut().find(is_it).map(|window| window.to = Some(self.now())).is_some()
        };

        if was_open && may_wait {
            self.next_round().await;
        }
    }

    /// Makes the present round the last.
    pub fn end(&self) {
        for window in &mut self.windows.lock().open {
            window.to.get_or_insert(self.now());
        }
    }

    async fn next_round(&self) {
        if let Some(mut rounds) = self.rounds.get().cloned() {
            rounds.mark_unchanged();
            _ = rounds.changed().await;
        }
    }

    async fn run(self: Arc<Self>, endpoints: Vec<Endpoint>, rounds: watch::Sender<Duration>) {
        let context = &self.workers.context;
        let apis: Vec<Api> = endpoints.iter().map(|it| it.client(PATIENCE, context).without_warnings()).collect();
        let programs = || self.programs.iter().zip(&apis).filter(|((_, it), _)| !it.lock().is_given_up());

        while !self.windows.lock().open.is_empty() {
            let began = self.now();
            rounds.send_replace(began);
            let profiles = join_all(programs().map(|((target, _), api)| fetch(api, target, "profile?seconds=1"))).await;
            context.clock.sleep_until(began + SHORTEST_ROUND).await;

            let length = self.now() - began;
            let (covered, ended) = self.windows.lock().after_round(began + length / 2);
            for (((_, harvest), _), profile) in programs().collect::<Vec<_>>().into_iter().zip(profiles) {
                harvest.lock().add_round(profile, length, &covered);
            }

            for ((target, harvest), api) in programs().filter(|_| !ended.is_empty()) {
                let heap = fetch(api, target, "heap").await.map(|(file, _)| file);
                harvest.lock().add_heap(heap, &ended);
            }
        }
    }

    pub fn report(&self) -> Profiled {
        let mut profiled = Profiled::default();
        for (target, harvest) in self.programs.iter().filter(|_| self.rounds.get().is_some()) {
            harvest.lock().report(&target.name, &mut profiled);
        }
        profiled
    }
}

async fn fetch(api: &Api, target: &Target, what: &str) -> Result<(Bytes, pprof::Profile), Miss> {
    let answer = api.send(&Call::fetch(format!("{}/{what}", target.path))).await;
    let file = answer.map_err(|it| Miss { is_timeout: it.is_timeout(), cause: describe_failure(it) })?.body;

    let profile = pprof::Profile::from_file(&file);
    let profile = profile.ok_or_else(|| Miss { cause: "its answer is not a Go profile".into(), is_timeout: false })?;
    Ok((file, profile))
}

impl Windows {
    /// The phases that a round with this middle counts in, and those that have ended.
    fn after_round(&mut self, middle: Duration) -> (HashSet<Phase>, Vec<Phase>) {
        let covers = |it: &&Window| it.from <= middle && (it.is_aligned || it.to.is_none_or(|to| to >= middle));
        let covered = self.open.iter().filter(covers).map(|window| window.phase.clone()).collect();

        let ended = self.open.extract_if(.., |window| window.to.is_some());
        (covered, ended.map(|window| window.phase).collect())
    }
}
