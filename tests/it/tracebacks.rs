//! Where an error in a script says that it happened.
