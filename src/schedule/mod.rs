//! When requests are wanted, due and allowed. Nothing here reads a clock or sees a response.
//!
//! All times are counted from one origin that the caller picks.

mod blame;
mod catch_up;
mod delay;
mod pace;
mod planner;

pub(crate) use blame::{Backlog, UsualSpeed};
pub(crate) use catch_up::CatchUp;
pub(crate) use delay::{Delay, fractions};
pub(crate) use pace::{Arrivals, Pace, Speed, Wanted, check_rate};
pub(crate) use planner::{LaneId, Planner, Slot, Turn};
