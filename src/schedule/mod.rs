//! The arithmetic of pacing: when each request is wanted, when it is due, and when it may go.
//!
//! A request is *wanted* when its call's pace asks for it, and *due* once the run's cap on requests a second allows it
//! too. All times are counted from one origin that the caller picks.
//!
//! The module imports only `input` and `error`. It reads no clock, takes no lock and does no I/O.

mod blame;
mod catch_up;
mod delay;
mod pace;
mod planner;

pub(crate) use blame::{Backlog, UsualSpeed};
pub(crate) use catch_up::CatchUp;
pub(crate) use delay::{Delay, fractions};
pub(crate) use pace::{Arrivals, Pace, Speed, Wanted, check_rate};
pub(crate) use planner::{LaneId, Place, Planner, Turn};
