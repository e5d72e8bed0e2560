//! Runs beside the objects of a stranger.

mod borrowed;
