//! The Lua API on the embedded cluster: its forms, its errors and its sandbox. No test here needs another program.

mod calls;
mod data;
mod looking;
mod mistakes;
mod recording;
mod sandbox;
mod spreading;
mod status;
