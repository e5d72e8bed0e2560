//! `kwok-sim serve`, and the real programs that attach to a cluster.

mod claims;
mod clients;
mod go;
mod helm;
mod programs;
mod warnings;
