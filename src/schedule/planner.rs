//! Merges the ramps of concurrent calls under one cap: `due = max(wanted, previous due + 1/qps)`.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::Wanted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaneId(u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot {
    pub wanted: Duration,
    pub due: Duration,
    /// The planned distance to the lane's next request.
    pub gap: Duration,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Turn {
    Due(Slot),
    /// Nothing of this lane is due before then.
    NotBefore(Duration),
    Finished,
}

struct Lane {
    start: Duration,
    ramp: Wanted,
    upcoming: Option<(Duration, Duration)>,
    /// Due and not yet taken. Planning goes on while a stalled server holds these back, so
    /// that a call which starts meanwhile cannot move them later and hide the stall.
    backlog: VecDeque<Slot>,
    last_turn: u64,
}

pub(crate) struct Planner {
    interval: Duration,
    next_free: Duration,
    lanes: BTreeMap<LaneId, Lane>,
    serial: u64,
}

impl Planner {
    pub fn new(cap: Option<f64>) -> Self {
        // Rounded up, so that the cap holds however long the run.
        let interval = cap.map_or(Duration::ZERO, |qps| Duration::from_nanos((1e9 / qps).ceil() as u64));
        Self { interval, next_free: Duration::ZERO, lanes: BTreeMap::new(), serial: 0 }
    }

    /// The least distance between two requests of any lanes.
    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn open(&mut self, mut ramp: Wanted, start: Duration) -> LaneId {
        self.serial += 1;
        let id = LaneId(self.serial);
        let lane = Lane { start, upcoming: ramp.next(), ramp, backlog: VecDeque::new(), last_turn: 0 };
        self.lanes.insert(id, lane);
        id
    }

    pub fn close(&mut self, id: LaneId) {
        self.lanes.remove(&id);
    }

    /// The lane's next request, if it is due by `now`. Due times do not depend on when this is called.
    pub fn take(&mut self, id: LaneId, now: Duration) -> Turn {
        loop {
            let Some(lane) = self.lanes.get_mut(&id) else { return Turn::Finished };
            if let Some(slot) = lane.backlog.pop_front() {
                return Turn::Due(slot);
            }
            let Some((wanted, _)) = lane.upcoming else { return Turn::Finished };
            let earliest = (lane.start + wanted).max(self.next_free);
            if earliest > now {
                return Turn::NotBefore(earliest);
            }
            self.plan_one();
        }
    }

    /// Gives the next slot to the lane that can use it first; lanes that both can, take turns.
    fn plan_one(&mut self) {
        let next_free = self.next_free;
        let candidates = self.lanes.values_mut().filter_map(|lane| {
            let (offset, gap) = lane.upcoming?;
            let wanted = lane.start + offset;
            Some((Slot { wanted, due: wanted.max(next_free), gap: gap.max(self.interval) }, lane))
        });
        if let Some((slot, lane)) = candidates.min_by_key(|(slot, lane)| (slot.due, lane.last_turn)) {
            self.serial += 1;
            lane.last_turn = self.serial;
            lane.upcoming = lane.ramp.next();
            lane.backlog.push_back(slot);
            if !self.interval.is_zero() {
                self.next_free = slot.due + self.interval;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::schedule::{Arrivals, Pace, Speed};

    /// The slots of each call, when the planner is asked every `step`.
    fn plan(cap: f64, calls: &[(Pace, usize, Duration)], step: Duration) -> Vec<Vec<Slot>> {
        let mut planner = Planner::new(Some(cap));
        let mut lanes: Vec<_> = calls.iter().map(|_| (None, Vec::new())).collect();
        let mut now = Duration::ZERO;
        while lanes.iter().zip(calls).any(|((_, slots), (_, count, _))| slots.len() < *count) {
            for ((id, _), (pace, count, start)) in lanes.iter_mut().zip(calls) {
                if id.is_none() && *start <= now {
                    *id = Some(planner.open(pace.wanted(*count, Some(cap)).unwrap(), *start));
                }
            }
            for (id, slots) in &mut lanes {
                while let Some(Turn::Due(slot)) = id.map(|id| planner.take(id, now)) {
                    slots.push(slot);
                }
            }
            now += step;
        }
        lanes.into_iter().map(|(_, slots)| slots).collect()
    }

    fn even(speed: Speed) -> Pace {
        Pace { speed, arrivals: Arrivals::Even }
    }

    fn any_call() -> impl Strategy<Value = (Pace, usize, Duration)> {
        let speed = prop_oneof![
            Just(Speed::Unpaced),
            Just(Speed::Burst),
            (5.0..500.0).prop_map(Speed::Rate),
            (0.0..500.0, 5.0..500.0).prop_map(|(from, to)| Speed::Ramp { from, to }),
            (0..3000u64).prop_map(|millis| Speed::Over(Duration::from_millis(millis))),
        ];
        let arrivals = prop_oneof![Just(Arrivals::Even), any::<u64>().prop_map(|seed| Arrivals::Poisson { seed })];
        let pace = (speed, arrivals).prop_map(|(speed, arrivals)| Pace { speed, arrivals });
        (pace, 0..80usize, (0..2000u64).prop_map(Duration::from_millis))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_schedule_never_exceeds_its_rate(cap in 10.0..400.0, calls in prop::collection::vec(any_call(), 1..5)) {
            let mut slots = plan(cap, &calls, Duration::from_millis(20)).concat();
            slots.sort_by_key(|slot| slot.due);
            prop_assert_eq!(slots.len(), calls.iter().map(|call| call.1).sum::<usize>());
            prop_assert!(slots.iter().all(|slot| slot.due >= slot.wanted));
            prop_assert!(slots.windows(2).all(|pair| (pair[1].due - pair[0].due).as_secs_f64() >= 1.0 / cap));
        }

        #[test]
        fn due_times_do_not_depend_on_when_they_are_asked_for(calls in prop::collection::vec(any_call(), 1..5)) {
            let dues = |step| {
                let mut dues: Vec<_> = plan(50.0, &calls, step).concat().iter().map(|slot| slot.due).collect();
                dues.sort();
                dues
            };
            prop_assert_eq!(dues(Duration::from_millis(10)), dues(Duration::from_secs(7)));
        }
    }

    #[test]
    fn a_burst_cannot_starve_a_ramp() {
        let calls = [(even(Speed::Burst), 1000, Duration::ZERO), (even(Speed::Rate(10.0)), 20, Duration::from_secs(1))];
        let slots = plan(100.0, &calls, Duration::from_millis(1));
        assert!(slots[1].iter().all(|slot| slot.due - slot.wanted <= Duration::from_millis(10)));
    }
}
