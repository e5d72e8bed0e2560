//! The examples of the manual, run as they are written.
