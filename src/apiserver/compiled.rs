//! Remembers what texts compile to, since every write to a custom resource runs the same rules and patterns.

use std::collections::HashMap;

use parking_lot::Mutex;

pub(super) struct Cache<T> {
    by_text: Mutex<HashMap<String, T>>,
    /// Clients choose the texts, so a cache that holds this many starts afresh.
    capacity: usize,
}

impl<T: Clone> Cache<T> {
    pub fn new(capacity: usize) -> Self {
        Self { by_text: Mutex::default(), capacity }
    }

    pub fn get_or_compile(&self, text: &str, compile: impl FnOnce() -> T) -> T {
        if let Some(known) = self.by_text.lock().get(text) {
            return known.clone();
        }

        // The lock is free meanwhile, so that a slow text holds up no other request.
        let compiled = compile();

        let mut by_text = self.by_text.lock();
        if by_text.len() >= self.capacity {
            by_text.clear();
        }
        by_text.insert(text.to_owned(), compiled.clone());
        compiled
    }
}
