//! Runs beside the objects of a stranger.

mod borrowed;
mod census;
mod random;
mod stranger;
