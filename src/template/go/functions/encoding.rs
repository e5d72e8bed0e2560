//! sprig's JSON, base64 and hash functions.

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::Digest;

use super::{Outcome, Row, Val};

pub(super) const ROWS: &[Row] = &[
    ("toJson mustToJson", 1..=1, |_, a| go_json(&a[0], false).map(Val::from)),
    ("toPrettyJson mustToPrettyJson", 1..=1, |_, a| go_json(&a[0], true).map(Val::from)),
    ("toRawJson mustToRawJson", 1..=1, |_, a| Ok(a[0].to_json()?.to_string().into())),
    ("fromJson", 1..=1, |_, a| Ok(from_json(&a[0].text()?).unwrap_or_default())),
    ("mustFromJson", 1..=1, |_, a| from_json(&a[0].text()?)),
    ("b64enc", 1..=1, |_, a| Ok(BASE64_STANDARD.encode(&*a[0].text()?).into())),
    ("b64dec", 1..=1, |_, a| {
        let bytes = BASE64_STANDARD
            .decode(a[0].text()?.replace(['\r', '\n'], ""))
            .map_err(|error| format!("not base64: {error}"))?;
        Ok((*String::from_utf8_lossy(&bytes)).into())
    }),
    ("sha1sum", 1..=1, |_, a| hash::<sha1::Sha1>(&a[0])),
    ("sha256sum", 1..=1, |_, a| hash::<sha2::Sha256>(&a[0])),
    ("sha512sum", 1..=1, |_, a| hash::<sha2::Sha512>(&a[0])),
    ("adler32sum", 1..=1, |_, a| {
        let step = |(low, high): (u32, u32), byte: u8| {
            ((low + u32::from(byte)) % 65521, (high + low + u32::from(byte)) % 65521)
        };
        let (low, high) = a[0].text()?.bytes().fold((1, 0), step);
        Ok((high << 16 | low).to_string().into())
    }),
];

/// Go's encoder escapes what is special in HTML.
pub(super) fn go_json(value: &Val, is_pretty: bool) -> Outcome<String> {
    let json = value.to_json()?;
    let text = if is_pretty { format!("{json:#}") } else { json.to_string() };
    Ok("<>&\u{2028}\u{2029}"
        .chars()
        .fold(text, |text, special| text.replace(special, &format!("\\u{:04x}", u32::from(special)))))
}

fn from_json(text: &str) -> Outcome {
    serde_json::from_str(text).map(|json| Val::from_json(&json, Val::plain_number)).map_err(|error| error.to_string())
}

fn hash<Algorithm: Digest>(text: &Val) -> Outcome {
    Ok(crate::input::hex(&Algorithm::digest(text.text()?.as_bytes())).into())
}
