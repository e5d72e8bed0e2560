//! A map that its copies share until one is changed, and that is parsed only when someone looks into it.

use std::{
    collections::{BTreeMap, btree_map},
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use super::{Text, Value, scan::Scanner};

type Entries = BTreeMap<Text, Value>;

static NO_ENTRIES: Entries = Entries::new();

/// An empty map needs no allocation, and managed fields have many.
#[derive(Clone, Default)]
pub(in crate::apiserver) struct Map(Option<Arc<Shared>>);

/// At least one of the two fields is set.
#[derive(Clone, Default)]
struct Shared {
    /// The map as the store has it. A change drops it.
    text: Option<Bytes>,
    entries: OnceLock<Entries>,
}

impl Shared {
    fn entries(&self) -> &Entries {
        self.entries.get_or_init(|| self.text.as_ref().map(open).unwrap_or_default())
    }
}

impl Map {
    pub fn new() -> Self {
        Self(None)
    }

    /// `text` must be a map as [`Value::write`] gives it: without spaces, and with its keys in order.
    pub fn from_stored(text: Bytes) -> Self {
        if text == "{}" {
            return Self::new();
        }
        Self(Some(Arc::new(Shared { text: Some(text), entries: OnceLock::new() })))
    }

    pub fn stored_text(&self) -> Option<&[u8]> {
        self.0.as_ref()?.text.as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.stored_text().is_none() && self.deref().is_empty()
    }
}

/// Parses one level of a stored map. The maps in it stay text.
fn open(text: &Bytes) -> Entries {
    let mut scanner = Scanner::new(text);
    let mut entries = Entries::new();
    while scanner.has_next_part() {
        let key = scanner.key();
        entries.insert(key, next_value(text, &mut scanner));
    }
    entries
}

fn next_value(text: &Bytes, scanner: &mut Scanner<'_>) -> Value {
    match scanner.peek() {
        b'"' => Value::String(scanner.string()),
        b'{' => Value::Object(Map::from_stored(text.slice(scanner.skip_map()))),
        b'[' => {
            let mut items = Vec::new();
            while scanner.has_next_part() {
                items.push(next_value(text, scanner));
            }
            Value::Array(items)
        }
        _ => serde_json::from_slice(scanner.word()).expect("the server wrote this JSON"),
    }
}

impl Deref for Map {
    type Target = Entries;

    fn deref(&self) -> &Entries {
        self.0.as_deref().map_or(&NO_ENTRIES, Shared::entries)
    }
}

/// Any mutable access counts as a change, so code that may well change nothing should look first.
impl DerefMut for Map {
    fn deref_mut(&mut self) -> &mut Entries {
        // The map is opened before it is copied, so that the other copies need not parse it again.
        let shared = self.0.get_or_insert_default();
        shared.entries();

        let own = Arc::make_mut(shared);
        own.text = None;
        own.entries.get_mut().expect("the map was just opened")
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        if self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr) {
            return true;
        }

        match (self.stored_text(), other.stored_text()) {
            (Some(text), Some(other_text)) => text == other_text,
            _ => **self == **other,
        }
    }
}

impl From<Entries> for Map {
    fn from(entries: Entries) -> Self {
        if entries.is_empty() {
            return Self::new();
        }
        Self(Some(Arc::new(Shared { text: None, entries: entries.into() })))
    }
}

impl FromIterator<(Text, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(pairs: I) -> Self {
        let mut entries = Entries::new();
        entries.extend(pairs);
        entries.into()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Text, &'a Value);
    type IntoIter = btree_map::Iter<'a, Text, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Map {
    type Item = (&'a Text, &'a mut Value);
    type IntoIter = btree_map::IterMut<'a, Text, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}
