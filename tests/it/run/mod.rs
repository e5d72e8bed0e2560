//! `kwok-sim run` on the embedded cluster: figures, verdicts and exit codes. No test here needs another program.

mod controls;
mod endings;
mod figures;
mod limits;
mod ramp;
mod stalls;
mod usage;
mod waits;
