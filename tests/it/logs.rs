//! The log that `-v`, `-vv` and `RUST_LOG` ask for, and the logs of the programs that a run starts.
