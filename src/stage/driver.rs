//! The engine's main loop: it follows what the watches show, and starts each play when it is due.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    CONCURRENCY,
    account::Account,
    agenda::{Agenda, HASTY, Judge, Turn},
    condition::without_secrets,
    fields::Fields,
    lineage,
    play::{Play, Player, Progress, Staged},
    reach::Reach,
    rule::{Rule, Step},
};
use crate::{
    api::{Key, Resource, WithMetadata},
    error::{Error, Result},
    input::duration,
    state::{Sighted, State, TableId},
};

/// How many objects are judged before the watches, which share this thread, get their turn.
const OBJECTS_PER_TURN: usize = 16;

/// Rules for the objects of one resource.
pub(super) struct Addition {
    pub kind: Arc<Staged>,
    pub rules: Vec<Arc<Rule>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Address {
    table: TableId,
    key: Key,
}

/// What the driver remembers of an object.
struct Tracked {
    uid: Arc<str>,
    /// Whether the object is the run's, once that is known.
    is_own: Option<bool>,
    agenda: Agenda,
    /// A play or a look at its owners is under way.
    is_busy: bool,
    /// Its entry in [`Driver::alarms`].
    alarm: Option<Duration>,
    /// The node under which it is in [`Driver::waiting_for_node`].
    awaited_node: Option<Key>,
}

/// What the state says about an object.
struct Facts {
    uid: Arc<str>,
    is_own: Option<bool>,
    is_in_reach: bool,
    is_spared: bool,
    node: Option<Key>,
}

/// A task about one object that is over.
struct Done {
    address: Address,
    uid: Arc<str>,
    outcome: Outcome,
}

enum Outcome {
    Judged { is_own: bool },
    Played { versions: Vec<u64> },
}

pub(super) struct Driver {
    player: Arc<Player>,
    reach: Reach,
    account: Arc<Account>,
    additions: mpsc::Receiver<Addition>,
    stop: CancellationToken,
    kinds: HashMap<TableId, Addition>,
    /// What the rules of each kind look at.
    fields: HashMap<TableId, Fields>,
    objects: HashMap<Address, Tracked>,
    /// When each object has its next play, earliest first. One that is overdue waits here for a free slot.
    alarms: BTreeSet<(Duration, Address)>,
    /// Objects to look at again, although the watch has shown no change.
    revisits: VecDeque<Address>,
    /// The pods that are out of reach until something happens to their node.
    waiting_for_node: HashMap<Key, HashSet<Address>>,
    plays: JoinSet<Result<Done>>,
    inquiries: JoinSet<Result<Done>>,
}

impl Driver {
    pub fn new(
        player: Arc<Player>,
        reach: Reach,
        account: Arc<Account>,
        additions: mpsc::Receiver<Addition>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            player,
            reach,
            account,
            additions,
            stop,
            kinds: HashMap::new(),
            fields: HashMap::new(),
            objects: HashMap::new(),
            alarms: BTreeSet::new(),
            revisits: VecDeque::new(),
            waiting_for_node: HashMap::new(),
            plays: JoinSet::new(),
            inquiries: JoinSet::new(),
        }
    }

    pub async fn run(mut self) {
        let tracker = self.player.shared.tracker.clone();

        // A run without stages is not woken by its watches.
        let Some(Some(first)) = self.stop.run_until_cancelled(self.additions.recv()).await else { return };
        self.add(first);

        while !self.stop.is_cancelled() {
            // This comes before the turn, so that a change during the turn is not missed.
            let changed = tracker.changed();

            let may_have_more = self.take_turn();
            self.publish_backlog(may_have_more);
            if may_have_more {
                tokio::task::yield_now().await;
            } else {
                self.wait_for_work(changed).await;
            }
        }

        self.plays.shutdown().await;
        self.inquiries.shutdown().await;
    }

    fn add(&mut self, Addition { kind, rules }: Addition) {
        self.player.births.lock().entry(kind.table).or_default();
        let known = self.kinds.entry(kind.table).or_insert(Addition { kind, rules: Vec::new() });
        known.rules.extend(rules);
        self.fields.insert(known.kind.table, Fields::judged_by(&known.rules));
    }

    async fn wait_for_work(&mut self, changed: impl Future<Output = ()>) {
        let clock = self.player.shared.context.clock;
        let next_alarm = self.alarms.first().map(|(at, _)| *at).filter(|_| self.plays.len() < CONCURRENCY);

        // A task that panicked has halted the run, so its error needs no handling here.
        let done = tokio::select! {
            biased;
            Some(joined) = self.plays.join_next() => joined.ok(),
            Some(joined) = self.inquiries.join_next() => joined.ok(),
            Some(addition) = self.additions.recv() => return self.add(addition),
            () = changed => None,
            () = clock.sleep_until(next_alarm.unwrap_or_default()), if next_alarm.is_some() => None,
            () = self.stop.cancelled() => None,
        };
        if let Some(Ok(done)) = done {
            self.finish(done);
        }
    }

    /// Looks at some objects, and starts what is due. Says whether another turn could follow at once.
    fn take_turn(&mut self) -> bool {
        while let Ok(addition) = self.additions.try_recv() {
            self.add(addition);
        }
        while let Some(joined) = self.plays.try_join_next().or_else(|| self.inquiries.try_join_next()) {
            if let Ok(Ok(done)) = joined {
                self.finish(done);
            }
        }

        for _ in 0..OBJECTS_PER_TURN {
            let has_started = self.start_next_play();
            let has_looked = self.look_at_next();
            if !has_started && !has_looked {
                return false;
            }
        }
        true
    }

    fn publish_backlog(&self, may_have_more: bool) {
        let now = self.player.shared.context.clock.now();
        let overdue = self.alarms.first().map(|(at, _)| *at).filter(|at| *at <= now);
        let is_at_work = may_have_more || !self.plays.is_empty();
        self.account.oldest_due.send_replace(overdue.or(is_at_work.then_some(now)));
    }

    fn look_at_next(&mut self) -> bool {
        if let Some(address) = self.revisits.pop_front() {
            self.look_at(address);
            return true;
        }

        // Nodes come first, since a pod is in reach only once its node is.
        let mut tables = [self.reach.nodes].into_iter().chain(self.kinds.keys().copied());
        let next = self.player.shared.tracker.edit(|state| {
            let oldest =
                |state: &State, table: TableId| Some((table != self.reach.nodes, state.oldest_sighted(table)?, table));
            let (.., table) = tables.by_ref().filter_map(|table| oldest(state, table)).min()?;
            let Sighted { key, sightings } = state.take_sighted(table)?;
            let uid = state.object(table, &key).map(|object| object.uid.clone());
            Some((Address { table, key }, uid, sightings))
        });
        let Some((address, uid, sightings)) = next else { return false };

        if address.table == self.reach.nodes {
            self.revisits.extend(self.waiting_for_node.remove(&address.key).into_iter().flatten());
        }
        if self.kinds.contains_key(&address.table) {
            self.track(&address, uid);
            if let Some(tracked) = self.objects.get_mut(&address) {
                tracked.agenda.note(sightings);
                self.look_at(address);
            }
        }
        true
    }

    /// Forgets an object that has gone or was replaced, and starts to remember the one that is there.
    fn track(&mut self, address: &Address, uid: Option<Arc<str>>) {
        if self.objects.get(address).map(|tracked| &tracked.uid) == uid.as_ref() {
            return;
        }

        self.set_alarm(address, None);
        self.set_awaited_node(address, None);
        self.objects.remove(address);

        let streak = self.player.births.lock().get_mut(&address.table).and_then(|births| births.remove(&address.key));
        let Some(uid) = uid else { return };
        let agenda = Agenda::after_streak(streak.unwrap_or(0));
        let tracked = Tracked { uid, is_own: None, agenda, is_busy: false, alarm: None, awaited_node: None };
        self.objects.insert(address.clone(), tracked);
    }

    /// Brings an object's agenda and its alarm up to date.
    fn look_at(&mut self, address: Address) {
        let Some(facts) = self.facts_of(&address) else { return self.set_alarm(&address, None) };
        let Some(tracked) = self.objects.get_mut(&address) else { return };
        if tracked.is_busy || tracked.uid != facts.uid {
            return self.set_alarm(&address, None);
        }

        let Some(Addition { kind, rules }) = self.kinds.get(&address.table) else { return };
        let has_drawn = rules.iter().any(|rule| rule.is_drawn());
        let is_for_kubelet = has_drawn && kind.resource == Resource::pods();
        let may_play = facts.is_in_reach || rules.iter().any(|rule| !rule.is_drawn());
        let was_own = tracked.is_own;
        if was_own != Some(true) {
            tracked.is_own = facts.is_own.or(was_own);
        }

        match tracked.is_own {
            _ if facts.is_spared && is_for_kubelet => self.leave_to_kubelet(&address),
            Some(true) => self.catch_up(&address, facts.is_in_reach),
            Some(false) if is_for_kubelet => self.leave_to_kubelet(&address),
            Some(false) => {}
            None if may_play => self.inquire(&address),
            None => {}
        }
        self.set_awaited_node(&address, facts.node.filter(|_| has_drawn && !facts.is_in_reach));
    }

    fn facts_of(&self, address: &Address) -> Option<Facts> {
        let shared = &self.player.shared;
        let is_known = shared.stamp.run_id.is_none() || self.objects.get(address)?.is_own == Some(true);

        shared.tracker.read(|state| {
            let object = state.object(address.table, &address.key)?;
            Some(Facts {
                uid: object.uid.clone(),
                is_own: if is_known { Some(true) } else { lineage::is_own_at_a_glance(state, address.table, object) },
                is_in_reach: self.reach.includes(state, object),
                is_spared: self.reach.spares(object),
                node: object.node().cloned(),
            })
        })
    }

    /// A stranger's pod on one of the run's nodes still needs a kubelet.
    fn leave_to_kubelet(&self, address: &Address) {
        let shared = &self.player.shared;
        let now = shared.context.clock.now();
        if shared.tracker.edit(|state| state.leave_to_kubelet(address.table, &address.key, now)) {
            shared.tracker.change(|_| {});
        }
    }

    fn catch_up(&mut self, address: &Address, is_in_reach: bool) {
        let Some(tracked) = self.objects.get_mut(address) else { return };
        let Some(Addition { kind, rules }) = self.kinds.get(&address.table) else { return };
        let Some(fields) = self.fields.get(&address.table) else { return };
        let shared = &self.player.shared;

        let kind = &*kind.resource.kind;
        let place = || format!("{kind} {}", address.key);
        let complain = |rule: &Rule, error| self.account.complain(rule, without_secrets(error, kind).at(place()));
        let fail = |rule: &Rule, error| self.account.fail(rule, without_secrets(error, kind).at(place()));
        let seed = shared.stamp.seed;
        let judge = Judge { rules, fields, seed, takes_drawn: is_in_reach, complain: &complain, fail: &fail };
        if let Err(error) = tracked.agenda.catch_up(&judge, shared.context.clock.now()) {
            self.account.fail(&"a stage", error.at(place()));
        }

        let due = tracked.agenda.next_due();
        self.set_alarm(address, due);
    }

    /// Starts to find out whether an object is the run's, which takes a look at its owners.
    fn inquire(&mut self, address: &Address) {
        let Some(tracked) = self.objects.get_mut(address) else { return };
        let Some(json) = tracked.agenda.newest().map(|sighting| sighting.json.clone()) else { return };
        tracked.is_busy = true;

        let player = self.player.clone();
        let address = address.clone();
        let uid = tracked.uid.clone();
        let account = self.account.clone();
        self.inquiries.spawn(self.player.shared.context.halt.on_panic(async move {
            let is_own = match serde_json::from_str::<WithMetadata>(&json) {
                Ok(object) => player.lineage.is_own(&object.metadata).await,
                // The watch has warned of an object that cannot be understood.
                Err(_) => Ok(false),
            };
            let is_own = is_own.map_err(|error| account.fail(&"a stage's look at an object's owners", error));
            Done { address, uid, outcome: Outcome::Judged { is_own: is_own.unwrap_or(false) } }
        }));
    }

    /// Starts the play that has been due for longest, if a slot is free. Says whether there was one.
    fn start_next_play(&mut self) -> bool {
        let now = self.player.shared.context.clock.now();
        let Some((_, address)) = self.alarms.first().filter(|(at, _)| *at <= now).cloned() else { return false };
        if self.plays.len() >= CONCURRENCY {
            return false;
        }

        // The object may have changed, or its node may have failed, since the alarm was set.
        let sightings = self.player.shared.tracker.edit(|state| state.take_sightings_of(address.table, &address.key));
        let facts = self.facts_of(&address);
        self.track(&address, facts.map(|facts| facts.uid));
        let Some(tracked) = self.objects.get_mut(&address) else { return true };
        tracked.agenda.note(sightings);
        self.look_at(address.clone());

        let Some(tracked) = self.objects.get_mut(&address) else { return true };
        let Some(Addition { kind, rules }) = self.kinds.get(&address.table) else { return true };
        let kind = kind.clone();
        if tracked.alarm.is_some_and(|at| at <= now) {
            let turn = tracked.agenda.take_turn(rules, now, self.player.shared.tracker.requests_so_far());
            self.set_alarm(&address, None);
            if let Some(turn) = turn {
                self.play(kind, address, turn, now);
            }
        }
        true
    }

    fn play(&mut self, kind: Arc<Staged>, address: Address, turn: Turn, now: Duration) {
        if turn.is_runaway {
            self.account.stop(&turn.rule, runaway().at(format!("{} {}", kind.resource.kind, address.key)));
            return self.revisits.push_back(address);
        }
        let Some(tracked) = self.objects.get_mut(&address) else { return };
        tracked.is_busy = true;
        self.account.note_play(&turn.rule, address.table, &address.key, now.saturating_sub(turn.due));

        let player = self.player.clone();
        let uid = tracked.uid.clone();
        let account = self.account.clone();
        self.plays.spawn(self.player.shared.context.halt.on_panic(async move {
            let mut progress = Progress::default();
            if let Err(error) = play(&player, &kind, &address.key, &turn, &mut progress).await {
                account.fail(&turn.rule, error);
            }
            Done { address, uid, outcome: Outcome::Played { versions: progress.versions } }
        }));
    }

    fn finish(&mut self, Done { address, uid, outcome }: Done) {
        let Some(tracked) = self.objects.get_mut(&address).filter(|tracked| tracked.uid == uid) else { return };

        tracked.is_busy = false;
        match outcome {
            Outcome::Judged { is_own } => tracked.is_own = Some(is_own),
            Outcome::Played { versions } => tracked.agenda.finish_turn(versions),
        }
        self.revisits.push_back(address);
    }

    fn set_alarm(&mut self, address: &Address, alarm: Option<Duration>) {
        let Some(tracked) = self.objects.get_mut(address) else { return };
        if let Some(earlier) = std::mem::replace(&mut tracked.alarm, alarm) {
            self.alarms.remove(&(earlier, address.clone()));
        }
        self.alarms.extend(alarm.map(|at| (at, address.clone())));
    }

    fn set_awaited_node(&mut self, address: &Address, node: Option<Key>) {
        let Some(tracked) = self.objects.get_mut(address) else { return };
        if let Some(earlier) = std::mem::replace(&mut tracked.awaited_node, node.clone())
            && let Some(pods) = self.waiting_for_node.get_mut(&earlier)
        {
            pods.remove(address);
            if pods.is_empty() {
                self.waiting_for_node.remove(&earlier);
            }
        }
        if let Some(node) = node {
            self.waiting_for_node.entry(node).or_default().insert(address.clone());
        }
    }
}

async fn play(player: &Player, kind: &Staged, key: &Key, turn: &Turn, progress: &mut Progress) -> Result<()> {
    let Turn { rule, sighting, plays, streak, .. } = turn;
    let only_deletes = matches!(rule.steps[..], [Step::Delete { .. }]);
    let fields = if only_deletes { Fields::identity() } else { Fields::all() };

    let object = fields.read(&sighting.json)?;
    let play = Play { player, kind, rule, key, object: &object, holds: sighting.holds, plays: *plays, streak: *streak };
    play.run(|_| true, progress).await
}

fn runaway() -> Error {
    let hint = format!("make it stop fitting once it has acted, or let it wait {} or more", duration::show(HASTY));
    Error::input("it fires without end, since what it writes, or what answers that, makes it fit again each time")
        .hint(hint)
}
