//! A tree as text.

use std::fmt;

use serde::Serialize;

use super::{Map, Value};

impl Value {
    /// Appends the value's JSON. Equal values give equal text, and a stored map is copied as it is.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Object(map) if let Some(text) = map.stored_text() => out.extend_from_slice(text),
            Self::Object(map) => {
                out.push(b'{');
                for (index, (key, entry)) in map.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    write_scalar(key, out);
                    out.push(b':');
                    entry.write(out);
                }
                out.push(b'}');
            }
            Self::Array(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    item.write(out);
                }
                out.push(b']');
            }
            scalar => write_scalar(scalar, out),
        }
    }
}

fn write_scalar(scalar: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, scalar).expect("writing to memory cannot fail");
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Value::Object(self.clone()), f)
    }
}
