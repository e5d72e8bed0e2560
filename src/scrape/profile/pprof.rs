//! The parts of pprof's file format that say where CPU time went. The field numbers are those of `profile.proto`.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use prost::Message;

const MAX_PLAIN_BYTES: u64 = 256 << 20;

#[derive(Message)]
pub(super) struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    /// All other messages give a text as its position here. The first is empty.
    #[prost(string, repeated, tag = "6")]
    pub texts: Vec<String>,
    #[prost(int64, tag = "10")]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    pub period: i64,
}

#[derive(Clone, Message)]
pub(super) struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Message)]
pub(super) struct Sample {
    /// The running function comes first, and its callers follow.
    #[prost(uint64, repeated, tag = "1")]
    pub location_ids: Vec<u64>,
    /// One for each sample type.
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
}

#[derive(Message)]
pub(super) struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// There are several where functions are inlined, the innermost first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Message)]
pub(super) struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub number: i64,
}

#[derive(Message)]
pub(super) struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "4")]
    pub file: u64,
}

impl Profile {
    /// `None` if the bytes are no profile.
    pub fn from_file(bytes: &[u8]) -> Option<Self> {
        let mut plain = Vec::new();
        GzDecoder::new(bytes).take(MAX_PLAIN_BYTES).read_to_end(&mut plain).ok()?;
        Self::decode(&*plain).ok().filter(|profile| !profile.sample_types.is_empty())
    }

    pub fn to_file(&self) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let written = encoder.write_all(&self.encode_to_vec());
        written.and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
    }

    pub fn text(&self, position: u64) -> &str {
        self.texts.get(position as usize).map_or("", String::as_str)
    }
}
