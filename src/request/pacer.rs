//! Holds each request until it is ready: due, allowed by catch-up, and with a free slot.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;
use crate::{
    context::Clock,
    schedule::{Backlog, CatchUp, LaneId, Planner, Slot, Turn, UsualSpeed, Wanted},
};

/// Timers are late by this much at most in a healthy run. A longer lapse is not made up in one burst.
const TIMER_SLACK: Duration = Duration::from_millis(20);

pub(super) struct Pacer {
    clock: Clock,
    catch_up: f64,
    concurrency: usize,
    /// First come, first served, so concurrent calls take slots in turn.
    slots: Arc<Semaphore>,
    shared: Mutex<Shared>,
}

struct Shared {
    planner: Planner,
    /// Catch-up for all lanes together, under the cap.
    overall: CatchUp,
    last_freed: Freed,
    /// The last slot of each pace that has just ended, so that many small calls go no faster than one large one.
    recent: HashMap<String, Slot>,
}

/// The moment at which a request gave up its slot.
#[derive(Clone, Copy, Default)]
struct Freed {
    at: Duration,
    /// The server had answered that request at its usual speed.
    was_usual: bool,
}

/// A request's place in its schedule.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub slot: Slot,
    /// When it could have gone, had the generator been on time.
    pub ready: Duration,
    /// How much of the time from due to ready is owed to the limit on requests in flight, and not to the server.
    pub slot_wait: Duration,
}

/// The right to send one request, and to retry it.
pub(super) struct Permit {
    /// `None` in a closed loop, which has no schedule.
    pub plan: Option<Plan>,
    granted: Duration,
    others_in_flight: usize,
    lane: Arc<Gates>,
    _slot: OwnedSemaphorePermit,
}

/// A lane's catch-up, kept twice: as it would be if the generator were never late, and as it is.
/// The first gives the time at which a request is ready; what the second adds is lag.
struct Gates {
    pacer: Arc<Pacer>,
    ideal_and_actual: Mutex<(CatchUp, CatchUp)>,
    speed: Mutex<UsualSpeed>,
}

/// The requests of one call.
pub(super) struct Lane {
    id: Option<LaneId>,
    gates: Arc<Gates>,
    name: String,
    previous: Option<Slot>,
    backlog: Backlog,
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

    /// Starts a ramp now, or where the last one of this `name` left off.
    pub fn open(self: &Arc<Self>, ramp: Wanted, name: String) -> Lane {
        let (Shared { planner, recent, .. }, now) = (&mut *self.shared.lock(), self.clock.now());
        recent.retain(|_, last| last.due + last.gap > now);
        let start = recent.get(&name).map_or(now, |last| now.max(last.due + last.gap.min(ramp.first_gap())));
        let is_closed_loop = ramp.is_burst() && planner.interval().is_zero();
        let id = (!is_closed_loop).then(|| planner.open(ramp, start));
        let gate = CatchUp::new(self.catch_up);
        let gates = Arc::new(Gates {
            pacer: self.clone(),
            ideal_and_actual: Mutex::new((gate, gate)),
            speed: Mutex::default(),
        });
        Lane { id, gates, name, previous: None, backlog: Backlog::default() }
    }

    async fn due(&self, id: LaneId) -> Option<Slot> {
        loop {
            let turn = self.shared.lock().planner.take(id, self.clock.now());
            match turn {
                Turn::Due(slot) => return Some(slot),
                Turn::NotBefore(at) => self.clock.sleep_until(at).await,
                Turn::Finished => return None,
            }
        }
    }

    /// A slot, and when it came free if there was none at first.
    async fn slot(&self) -> Option<(OwnedSemaphorePermit, Freed)> {
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return Some((slot, Freed::default()));
        }
        let slot = self.slots.clone().acquire_owned().await.ok()?;
        Some((slot, self.shared.lock().last_freed))
    }

    fn permit(&self, plan: Option<Plan>, lane: Arc<Gates>, slot: OwnedSemaphorePermit) -> Permit {
        let others_in_flight = self.concurrency - self.slots.available_permits() - 1;
        Permit { plan, granted: self.clock.now(), others_in_flight, lane, _slot: slot }
    }

    /// Waits for room under the cap, and says how long that took.
    async fn pass_cap(&self, earliest: Duration) -> Duration {
        let at = {
            let Shared { planner, overall, .. } = &mut *self.shared.lock();
            if planner.interval().is_zero() {
                return Duration::ZERO;
            }
            overall.admit(earliest, planner.interval())
        };
        self.clock.sleep_until(at).await;
        at - earliest
    }
}

impl Lane {
    pub fn is_closed_loop(&self) -> bool {
        self.id.is_none()
    }

    /// Waits until the next request may go.
    pub async fn next(&mut self) -> Option<Permit> {
        let (pacer, lane) = (&self.gates.pacer, self.gates.clone());
        let Some(id) = self.id else {
            let (slot, _) = pacer.slot().await?;
            return Some(pacer.permit(None, lane, slot));
        };

        let planned = pacer.due(id).await?;
        let distance = self.previous.replace(planned).map_or(Duration::ZERO, |previous| planned.due - previous.due);
        let (mut ready, mut allowed) = {
            let (ideal, actual) = &mut *lane.ideal_and_actual.lock();
            let ready = ideal.admit(planned.due, distance);
            (ready, actual.admit(ready.max(pacer.clock.now().saturating_sub(TIMER_SLACK)), distance))
        };
        pacer.clock.sleep_until(allowed).await;
        let (slot, freed) = pacer.slot().await?;
        (ready, allowed) = (ready.max(freed.at), allowed.max(freed.at));
        let held = pacer.pass_cap(allowed).await;
        if ready > planned.due {
            // Part of a backlog, which the cap holds back for the server's sake and not by our lateness.
            ready += held;
        }
        let mut gates = lane.ideal_and_actual.lock();
        gates.0.held_until(ready);
        gates.1.held_until(allowed.max(ready));
        drop(gates);

        let slot_wait = self.backlog.advance(ready.saturating_sub(planned.due), freed.was_usual);
        let plan = Plan { slot: planned, ready, slot_wait };
        Some(pacer.permit(Some(plan), lane, slot))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let mut shared = self.gates.pacer.shared.lock();
            shared.planner.close(id);
            shared.recent.extend(self.previous.map(|last| (std::mem::take(&mut self.name), last)));
        }
    }
}

impl Permit {
    /// Waits until the rate has room for one more attempt. The slot stays taken, which bounds retries.
    pub async fn before_retry(&self) {
        let Some(plan) = self.plan else { return };
        let pacer = &self.lane.pacer;
        let allowed = {
            let (ideal, actual) = &mut *self.lane.ideal_and_actual.lock();
            let allowed = actual.admit(pacer.clock.now(), plan.slot.gap);
            ideal.held_until(allowed);
            allowed
        };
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
