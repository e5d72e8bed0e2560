//! Holds each request until it may go.
//!
//! A request passes four gates in turn. It must be due in its call's schedule, be allowed by its call's catch-up, get
//! one of the slots that limit requests in flight, and find room under the cap on all calls together.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;
use crate::{
    context::Clock,
    schedule::{Backlog, CatchUp, LaneId, Place, Planner, Turn, UsualSpeed, Wanted},
};

/// Timers are late by this much at most in a healthy run. A longer lapse is not made up in one burst.
const TIMER_SLACK: Duration = Duration::from_millis(20);

pub(super) struct Pacer {
    clock: Clock,
    catch_up: f64,
    concurrency: usize,
    /// The semaphore is fair, so concurrent calls take slots in turn.
    slots: Arc<Semaphore>,
    shared: Mutex<Shared>,
}

struct Shared {
    planner: Planner,
    /// The catch-up of all lanes together, under the cap.
    overall: CatchUp,
    last_freed: Freed,
    /// The last place of each pace that has just ended, so that many small calls go no faster than one large one.
    recent: HashMap<String, Place>,
}

/// The moment at which a request gave up its slot.
#[derive(Clone, Copy, Default)]
struct Freed {
    at: Duration,
    /// The server had answered that request at its usual speed.
    was_usual: bool,
}

struct TakenSlot {
    permit: OwnedSemaphorePermit,
    /// When the slot came free. It is the run's start if there was no wait for it.
    freed: Freed,
}

/// A request's place in its schedule.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub place: Place,
    /// When the request could have gone, had the generator been on time.
    pub ready: Duration,
    /// How much of the time from due to ready is owed to the limit on requests in flight, and not to the server.
    pub slot_wait: Duration,
}

/// The right to send one request, and to retry it. Dropping it frees the request's slot.
pub(super) struct Permit {
    /// `None` in a closed loop, which has no schedule.
    pub plan: Option<Plan>,
    granted: Duration,
    others_in_flight: usize,
    lane: Arc<LaneState>,
    _slot: OwnedSemaphorePermit,
}

/// The requests of one call.
pub(super) struct Lane {
    /// `None` in a closed loop.
    id: Option<LaneId>,
    state: Arc<LaneState>,
    name: String,
    previous: Option<Place>,
    backlog: Backlog,
}

/// What a lane shares with its permits.
struct LaneState {
    pacer: Arc<Pacer>,
    catch_up: Mutex<LaneCatchUp>,
    speed: Mutex<UsualSpeed>,
}

/// A lane's catch-up is kept twice, to tell a wait for the server from the generator's own lag.
struct LaneCatchUp {
    /// The catch-up as it would be if the generator were never late. It gives the time at which a request is ready.
    ideal: CatchUp,
    /// The catch-up as it is. It gives the time at which a request may go, and what it adds is lag.
    actual: CatchUp,
}

/// The times that the two catch-ups give one request.
struct Admission {
    ready: Duration,
    allowed: Duration,
}

impl Pacer {
    pub fn new(limits: &Limits, clock: Clock) -> Arc<Self> {
        let shared = Shared {
            planner: Planner::new(limits.cap()),
            overall: CatchUp::new(limits.catch_up),
            last_freed: Freed::default(),
            recent: HashMap::new(),
        };

        Arc::new(Self {
            clock,
            catch_up: limits.catch_up,
            concurrency: limits.concurrency,
            slots: Arc::new(Semaphore::new(limits.concurrency)),
            shared: Mutex::new(shared),
        })
    }

    /// Starts a ramp now, or one gap after the last request of the previous ramp of this `name`.
    pub fn open(self: &Arc<Self>, ramp: Wanted, name: String) -> Lane {
        let id = self.shared.lock().open_lane(ramp, &name, self.clock.now());

        let catch_up = LaneCatchUp { ideal: CatchUp::new(self.catch_up), actual: CatchUp::new(self.catch_up) };
        let state = LaneState { pacer: self.clone(), catch_up: Mutex::new(catch_up), speed: Mutex::default() };
        Lane { id, state: Arc::new(state), name, previous: None, backlog: Backlog::default() }
    }

    /// Waits until the lane's next request is due. `None` means that its schedule is over.
    async fn next_place(&self, id: LaneId) -> Option<Place> {
        loop {
            let turn = self.shared.lock().planner.take(id, self.clock.now());
            match turn {
                Turn::Due(place) => return Some(place),
                Turn::NotBefore(at) => self.clock.sleep_until(at).await,
                Turn::Finished => return None,
            }
        }
    }

    async fn take_slot(&self) -> Option<TakenSlot> {
        let at_once = self.slots.clone().try_acquire_owned();
        if let Ok(permit) = at_once {
            return Some(TakenSlot { permit, freed: Freed::default() });
        }

        let permit = self.slots.clone().acquire_owned().await.ok()?;
        Some(TakenSlot { permit, freed: self.shared.lock().last_freed })
    }

    /// Waits for room under the cap, and says how long after `earliest` that was.
    async fn pass_cap(&self, earliest: Duration) -> Duration {
        let admitted = self.shared.lock().admit_under_cap(earliest);
        let Some(at) = admitted else { return Duration::ZERO };

        self.clock.sleep_until(at).await;
        at - earliest
    }
}

impl Shared {
    /// `None` means that the lane is a closed loop: a burst with no cap, which needs no schedule.
    fn open_lane(&mut self, ramp: Wanted, name: &str, now: Duration) -> Option<LaneId> {
        self.recent.retain(|_, last| last.due + last.gap > now);
        if ramp.is_burst() && !self.has_cap() {
            return None;
        }

        let start = match self.recent.get(name) {
            Some(last) => now.max(last.due + last.gap.min(ramp.first_gap())),
            None => now,
        };
        Some(self.planner.open(ramp, start))
    }

    /// The time at which the cap lets one more request go. `None` means that there is no cap.
    fn admit_under_cap(&mut self, earliest: Duration) -> Option<Duration> {
        if !self.has_cap() {
            return None;
        }
        Some(self.overall.admit(earliest, self.planner.interval()))
    }

    fn has_cap(&self) -> bool {
        !self.planner.interval().is_zero()
    }
}

impl LaneCatchUp {
    /// `distance` is the planned time between this request and the one before.
    fn admit(&mut self, due: Duration, distance: Duration, now: Duration) -> Admission {
        let ready = self.ideal.admit(due, distance);

        let earliest = ready.max(now.saturating_sub(TIMER_SLACK));
        let allowed = self.actual.admit(earliest, distance);
        Admission { ready, allowed }
    }

    /// Notes that a later gate held the request, so that the next one keeps its distance from there.
    fn held_until(&mut self, admission: &Admission) {
        self.ideal.held_until(admission.ready);
        self.actual.held_until(admission.allowed.max(admission.ready));
    }

    /// A retry takes the place of one request, and the delay that this causes is the server's.
    fn admit_retry(&mut self, gap: Duration, now: Duration) -> Duration {
        let allowed = self.actual.admit(now, gap);
        self.ideal.held_until(allowed);
        allowed
    }
}

impl Lane {
    pub fn is_closed_loop(&self) -> bool {
        self.id.is_none()
    }

    /// Waits until the next request may go.
    pub async fn next(&mut self) -> Option<Permit> {
        let pacer = &self.state.pacer;
        let Some(id) = self.id else {
            let slot = pacer.take_slot().await?;
            return Some(self.permit(None, slot));
        };

        let place = pacer.next_place(id).await?;
        let distance = self.previous.map_or(Duration::ZERO, |previous| place.due - previous.due);
        self.previous = Some(place);

        let mut admission = self.state.catch_up.lock().admit(place.due, distance, pacer.clock.now());
        pacer.clock.sleep_until(admission.allowed).await;

        let slot = pacer.take_slot().await?;
        admission.ready = admission.ready.max(slot.freed.at);
        admission.allowed = admission.allowed.max(slot.freed.at);

        // The cap holds a backlog back for the server's sake, so that wait is latency and not lag.
        let held_by_cap = pacer.pass_cap(admission.allowed).await;
        let is_in_backlog = admission.ready > place.due;
        if is_in_backlog {
            admission.ready += held_by_cap;
        }
        self.state.catch_up.lock().held_until(&admission);

        let delay = admission.ready.saturating_sub(place.due);
        let slot_wait = self.backlog.advance(delay, slot.freed.was_usual);
        Some(self.permit(Some(Plan { place, ready: admission.ready, slot_wait }), slot))
    }

    fn permit(&self, plan: Option<Plan>, slot: TakenSlot) -> Permit {
        let pacer = &self.state.pacer;
        let others_in_flight = pacer.concurrency - pacer.slots.available_permits() - 1;
        Permit { plan, granted: pacer.clock.now(), others_in_flight, lane: self.state.clone(), _slot: slot.permit }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };

        let mut shared = self.state.pacer.shared.lock();
        shared.planner.close(id);
        if let Some(last) = self.previous {
            shared.recent.insert(std::mem::take(&mut self.name), last);
        }
    }
}

impl Permit {
    /// How much of the request's delay is owed to the limit on requests in flight.
    pub fn slot_wait(&self) -> Duration {
        self.plan.map_or(Duration::ZERO, |plan| plan.slot_wait)
    }

    /// Waits until the rate has room for one more attempt. The slot stays taken, which bounds retries.
    pub async fn before_retry(&self) {
        let Some(plan) = self.plan else { return };
        let pacer = &self.lane.pacer;

        let allowed = self.lane.catch_up.lock().admit_retry(plan.place.gap, pacer.clock.now());
        pacer.clock.sleep_until(allowed).await;
        pacer.pass_cap(allowed).await;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let pacer = &self.lane.pacer;
        let at = pacer.clock.now();

        let was_usual = self.lane.speed.lock().judge(at - self.granted, self.others_in_flight);
        pacer.shared.lock().last_freed = Freed { at, was_usual };
    }
}
