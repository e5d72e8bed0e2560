//! sprig's JSON, base64 and hash functions.

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::Digest;

use super::{Function, Outcome, Val, function};
use crate::input::hex;

pub(super) const FUNCTIONS: &[Function] = &[
    // JSON
    function("toJson mustToJson", 1..=1, |_, args| go_json(&args[0]).map(Val::from)),
    function("toPrettyJson mustToPrettyJson", 1..=1, |_, args| pretty_go_json(&args[0]).map(Val::from)),
    function("toRawJson mustToRawJson", 1..=1, |_, args| Ok(args[0].to_json()?.to_string().into())),
    function("fromJson", 1..=1, |_, args| Ok(from_json(&args[0].text()?).unwrap_or_default())),
    function("mustFromJson", 1..=1, |_, args| from_json(&args[0].text()?)),
    // base64
    function("b64enc", 1..=1, |_, args| Ok(BASE64_STANDARD.encode(&*args[0].text()?).into())),
    function("b64dec", 1..=1, |_, args| decode_base64(&args[0].text()?)),
    // Hashes
    function("sha1sum", 1..=1, |_, args| hash::<sha1::Sha1>(&args[0])),
    function("sha256sum", 1..=1, |_, args| hash::<sha2::Sha256>(&args[0])),
    function("sha512sum", 1..=1, |_, args| hash::<sha2::Sha512>(&args[0])),
    function("adler32sum", 1..=1, |_, args| Ok(adler32(&args[0].text()?).to_string().into())),
];

/// The value as Go's JSON encoder writes it.
pub(super) fn go_json(value: &Val) -> Outcome<String> {
    let json = value.to_json()?;
    Ok(escape_for_html(json.to_string()))
}

fn pretty_go_json(value: &Val) -> Outcome<String> {
    let json = value.to_json()?;
    Ok(escape_for_html(format!("{json:#}")))
}

/// Escapes the characters that are special in HTML, as Go's JSON encoder does.
fn escape_for_html(mut json: String) -> String {
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    json
}

fn from_json(text: &str) -> Outcome {
    let json = serde_json::from_str(text).map_err(|error| error.to_string())?;
    Ok(Val::from_json(&json))
}

/// Ignores line ends, as Go's decoder does.
fn decode_base64(text: &str) -> Outcome {
    let text = text.replace(['\r', '\n'], "");
    let bytes = BASE64_STANDARD.decode(text).map_err(|error| format!("not base64: {error}"))?;
    Ok(Val::from(&*String::from_utf8_lossy(&bytes)))
}

fn hash<Algorithm: Digest>(text: &Val) -> Outcome {
    let digest = Algorithm::digest(text.text()?.as_bytes());
    Ok(hex(&digest).into())
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65521;

    let mut low = 1;
    let mut high = 0;
    for byte in text.bytes() {
        low = (low + u32::from(byte)) % MODULUS;
        high = (high + low) % MODULUS;
    }
    (high << 16) | low
}
