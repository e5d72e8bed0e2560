//! Protobuf's wire format: a message is a row of numbered fields, and says nothing of their names or types.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::Problem;

/// The value of one field, before its type is known.
#[derive(Clone, Copy)]
pub(super) enum Raw<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    /// A string, a message or a packed list.
    Bytes(&'a [u8]),
}

impl<'a> Raw<'a> {
    pub fn integer(self) -> Result<i64, Problem> {
        match self {
            Self::Varint(number) => Ok(number.cast_signed()),
            _ => Err(Problem::malformed("a number is not a varint")),
        }
    }

    pub fn double(self) -> Result<f64, Problem> {
        let bytes = if let Self::Fixed(bytes) = self { bytes.try_into().ok() } else { None };
        bytes.map(f64::from_le_bytes).ok_or_else(|| Problem::malformed("a double does not have 8 bytes"))
    }

    pub fn bytes(self) -> Result<&'a [u8], Problem> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Problem::malformed("a string or message has no length")),
        }
    }
}

/// The part of a message that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The next field's number and value, or `None` at the end of the message.
    pub fn next_field(&mut self) -> Result<Option<(u32, Raw<'a>)>, Problem> {
        if self.0.is_empty() {
            return Ok(None);
        }

        let (number, wire_type) = decode_key(&mut self.0).map_err(Problem::malformed)?;
        let value = match wire_type {
            WireType::Varint => Raw::Varint(self.varint()?),
            WireType::SixtyFourBit => Raw::Fixed(self.take(8)?),
            WireType::ThirtyTwoBit => Raw::Fixed(self.take(4)?),
            WireType::LengthDelimited => {
                let length = self.varint()?;
                Raw::Bytes(self.take(length)?)
            }
            WireType::StartGroup | WireType::EndGroup => return Err(Problem::malformed("it has a group")),
        };
        Ok(Some((number, value)))
    }

    pub fn varint(&mut self) -> Result<u64, Problem> {
        decode_varint(&mut self.0).map_err(Problem::malformed)
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Problem> {
        let taken = usize::try_from(length).ok().and_then(|length| self.0.split_off(..length));
        taken.ok_or_else(|| Problem::malformed("it ends in the middle of a field"))
    }

    /// Every value of the field with this number.
    pub fn all(mut self, wanted: u32) -> Result<Vec<Raw<'a>>, Problem> {
        let mut values = Vec::new();
        while let Some((number, value)) = self.next_field()? {
            if number == wanted {
                values.push(value);
            }
        }
        Ok(values)
    }

    /// A number's value, which is 0 if the message does not have the field.
    pub fn integer(self, number: u32) -> Result<i64, Problem> {
        self.all(number)?.pop().map_or(Ok(0), Raw::integer)
    }

    /// The bytes of a string or message, which are empty if the message does not have the field.
    pub fn bytes(self, number: u32) -> Result<&'a [u8], Problem> {
        self.all(number)?.pop().map_or(Ok(&[]), Raw::bytes)
    }

    pub fn text(self, number: u32) -> Result<String, Problem> {
        Ok(String::from_utf8_lossy(self.bytes(number)?).into_owned())
    }
}
