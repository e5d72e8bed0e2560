//! Merges the ramps of concurrent calls under one cap: `due = max(wanted, previous due + 1/qps)`.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::pace::{Arrival, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaneId(u64);

/// One request's place in the plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    /// When the call's own pace wants the request.
    pub wanted: Duration,
    /// When the cap allows it. This is never before `wanted`.
    pub due: Duration,
    /// The planned distance to the lane's next request.
    pub gap: Duration,
}

/// What a lane gets when it asks for its next request.
#[derive(Debug, PartialEq)]
pub(crate) enum Turn {
    Due(Place),
    /// Nothing of this lane is due before this time.
    NotBefore(Duration),
    Finished,
}

/// The requests of one call.
struct Lane {
    start: Duration,
    ramp: Wanted,
    /// The first request that has no place yet.
    upcoming: Option<Arrival>,
    /// Places that are due and not yet taken. Planning goes on while a stalled server holds these back, so
    /// that a call which starts meanwhile cannot move them later and hide the stall.
    backlog: VecDeque<Place>,
    /// The planner's serial when this lane last got a place. Of two lanes that tie, the lower goes first.
    last_turn: u64,
}

/// Hands out places to all lanes, at least one interval apart.
pub(crate) struct Planner {
    interval: Duration,
    /// The earliest due time that the cap allows for the next place.
    next_free: Duration,
    lanes: BTreeMap<LaneId, Lane>,
    /// A counter that numbers both lanes and turns.
    serial: u64,
}

impl Planner {
    /// `cap` is in requests a second, for all lanes together.
    pub fn new(cap: Option<f64>) -> Self {
        // The interval is rounded up, so that the cap holds however long the run.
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

        let upcoming = ramp.next();
        let lane = Lane { start, upcoming, ramp, backlog: VecDeque::new(), last_turn: 0 };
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
            if let Some(place) = lane.backlog.pop_front() {
                return Turn::Due(place);
            }

            let Some(upcoming) = lane.upcoming else { return Turn::Finished };
            let earliest = (lane.start + upcoming.offset).max(self.next_free);
            if earliest > now {
                return Turn::NotBefore(earliest);
            }

            // The place may go to another lane, in which case this one asks again.
            self.plan_one();
        }
    }

    /// Gives the next place to the lane that can use it first. Lanes that tie take turns.
    fn plan_one(&mut self) {
        let candidates = self.lanes.values_mut().filter_map(|lane| {
            let upcoming = lane.upcoming?;
            let wanted = lane.start + upcoming.offset;
            let place = Place { wanted, due: wanted.max(self.next_free), gap: upcoming.gap.max(self.interval) };
            Some((place, lane))
        });
        let Some((place, lane)) = candidates.min_by_key(|(place, lane)| (place.due, lane.last_turn)) else { return };

        self.serial += 1;
        lane.last_turn = self.serial;
        lane.upcoming = lane.ramp.next();
        lane.backlog.push_back(place);

        // Without a cap, lanes never hold each other back.
        if !self.interval.is_zero() {
            self.next_free = place.due + self.interval;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::schedule::{Arrivals, Pace, Speed};

    #[derive(Debug)]
    struct Call {
        pace: Pace,
        count: usize,
        start: Duration,
    }

    /// The places of each call, when the planner is asked every `step`.
    fn plan(cap: f64, calls: &[Call], step: Duration) -> Vec<Vec<Place>> {
        let mut planner = Planner::new(Some(cap));
        let mut lanes = vec![None; calls.len()];
        let mut places = vec![Vec::new(); calls.len()];
        let mut now = Duration::ZERO;

        while places.iter().zip(calls).any(|(taken, call)| taken.len() < call.count) {
            for (lane, call) in lanes.iter_mut().zip(calls) {
                if lane.is_none() && call.start <= now {
                    let ramp = call.pace.wanted(call.count, Some(cap)).unwrap();
                    *lane = Some(planner.open(ramp, call.start));
                }
            }

            for (lane, taken) in lanes.iter().zip(&mut places) {
                let Some(lane) = *lane else { continue };
                while let Turn::Due(place) = planner.take(lane, now) {
                    taken.push(place);
                }
            }
            now += step;
        }
        places
    }

    fn even(speed: Speed) -> Pace {
        Pace { speed, arrivals: Arrivals::Even }
    }

    fn any_call() -> impl Strategy<Value = Call> {
        let speed = prop_oneof![
            Just(Speed::Unpaced),
            Just(Speed::Burst),
            (5.0..500.0).prop_map(Speed::Rate),
            (0.0..500.0, 5.0..500.0).prop_map(|(from, to)| Speed::Ramp { from, to }),
            (0..3000u64).prop_map(|millis| Speed::Over(Duration::from_millis(millis))),
        ];
        let arrivals = prop_oneof![Just(Arrivals::Even), any::<u64>().prop_map(|seed| Arrivals::Poisson { seed })];
        let pace = (speed, arrivals).prop_map(|(speed, arrivals)| Pace { speed, arrivals });
        let start = (0..2000u64).prop_map(Duration::from_millis);

        (pace, 0..80usize, start).prop_map(|(pace, count, start)| Call { pace, count, start })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_schedule_never_exceeds_its_rate(cap in 10.0..400.0, calls in prop::collection::vec(any_call(), 1..5)) {
            let mut places = plan(cap, &calls, Duration::from_millis(20)).concat();
            places.sort_by_key(|place| place.due);
            prop_assert_eq!(places.len(), calls.iter().map(|call| call.count).sum::<usize>());
            prop_assert!(places.iter().all(|place| place.due >= place.wanted));
            prop_assert!(places.windows(2).all(|pair| (pair[1].due - pair[0].due).as_secs_f64() >= 1.0 / cap));
        }

        #[test]
        fn due_times_do_not_depend_on_when_they_are_asked_for(calls in prop::collection::vec(any_call(), 1..5)) {
            let dues = |step| {
                let mut dues: Vec<_> = plan(50.0, &calls, step).concat().iter().map(|place| place.due).collect();
                dues.sort();
                dues
            };
            prop_assert_eq!(dues(Duration::from_millis(10)), dues(Duration::from_secs(7)));
        }
    }

    #[test]
    fn a_burst_cannot_starve_a_ramp() {
        let burst = Call { pace: even(Speed::Burst), count: 1000, start: Duration::ZERO };
        let ramp = Call { pace: even(Speed::Rate(10.0)), count: 20, start: Duration::from_secs(1) };

        let places = plan(100.0, &[burst, ramp], Duration::from_millis(1));
        assert!(places[1].iter().all(|place| place.due - place.wanted <= Duration::from_millis(10)));
    }
}
