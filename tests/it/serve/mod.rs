//! `kwok-sim serve`, and the real programs that attach to a cluster.

mod clients;
mod programs;
