//! Decodes the histogram of a stored report, which may be damaged.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::ZlibDecoder;
use hdrhistogram::{Histogram, serialization::Deserializer};

/// The first bytes of HdrHistogram's compressed format. A length follows, and then the plain format, deflated.
const COMPRESSED_COOKIE: [u8; 4] = [0x1c, 0x84, 0x93, 0x14];
/// The fullest histogram of three digits takes about half of this.
const MAX_PLAIN_BYTES: u64 = 1 << 20;

/// Returns `None` for a damaged histogram.
pub(crate) fn decode_histogram(text: &str) -> Option<Histogram<u64>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let plain = if bytes.starts_with(&COMPRESSED_COOKIE) { inflate(bytes.get(8..)?)? } else { bytes };

    // hdrhistogram fills a buffer of whatever length the header states, which can be 4 GiB.
    let stated_length = u32::from_be_bytes(*plain.get(4..)?.first_chunk()?);
    if stated_length as usize > plain.len() || plain.starts_with(&COMPRESSED_COOKIE) {
        return None;
    }
    Deserializer::new().deserialize(&mut plain.as_slice()).ok()
}

fn inflate(deflated: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    ZlibDecoder::new(deflated).take(MAX_PLAIN_BYTES).read_to_end(&mut plain).ok()?;
    Some(plain)
}

#[cfg(test)]
mod tests {
    use hdrhistogram::serialization::{Serializer, V2DeflateSerializer, V2Serializer};

    use super::*;

    fn sample() -> Histogram<u64> {
        let mut histogram = Histogram::new(3).unwrap();
        for value in (0..40).map(|power| 1 << power) {
            histogram.record(value).unwrap();
        }
        histogram
    }

    fn serialized(mut serializer: impl Serializer) -> Vec<u8> {
        let mut bytes = Vec::new();
        serializer.serialize(&sample(), &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn both_formats_are_read() {
        for bytes in [serialized(V2Serializer::new()), serialized(V2DeflateSerializer::new())] {
            assert_eq!(decode_histogram(&BASE64_STANDARD.encode(bytes)), Some(sample()));
        }
    }

    #[test]
    fn a_length_beyond_the_data_is_refused() {
        let mut bytes = serialized(V2Serializer::new());
        bytes[4..8].fill(0xff);
        assert_eq!(decode_histogram(&BASE64_STANDARD.encode(bytes)), None);
    }
}
