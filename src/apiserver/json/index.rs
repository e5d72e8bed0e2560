//! Looking into a tree by key or by position, and comparing what is there with a plain value.

use std::ops::{Index, IndexMut};

use super::{Value, lenient::as_map};

static NULL: Value = Value::Null;

impl Value {
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.get(key)
    }

    /// A map that lacks the key stays shared.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.as_object_mut().filter(|map| map.contains_key(key))?.get_mut(key)
    }
}

/// What is missing reads as null.
impl<Key: AsRef<str> + ?Sized> Index<&Key> for Value {
    type Output = Self;

    fn index(&self, key: &Key) -> &Self {
        self.get(key.as_ref()).unwrap_or(&NULL)
    }
}

/// A missing key is added with null. Anything but a map becomes one first.
impl<Key: AsRef<str> + ?Sized> IndexMut<&Key> for Value {
    fn index_mut(&mut self, key: &Key) -> &mut Self {
        as_map(self).entry(key.as_ref().into()).or_default()
    }
}

impl Index<usize> for Value {
    type Output = Self;

    fn index(&self, position: usize) -> &Self {
        self.as_array().and_then(|items| items.get(position)).unwrap_or(&NULL)
    }
}

impl PartialEq<str> for Value {
    fn eq(&self, text: &str) -> bool {
        self.as_str() == Some(text)
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

impl PartialEq<String> for Value {
    fn eq(&self, text: &String) -> bool {
        self == text.as_str()
    }
}

impl PartialEq<bool> for Value {
    fn eq(&self, flag: &bool) -> bool {
        self.as_bool() == Some(*flag)
    }
}

impl PartialEq<i64> for Value {
    fn eq(&self, number: &i64) -> bool {
        self.as_i64() == Some(*number)
    }
}
