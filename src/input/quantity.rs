//! Resource quantities such as `100m` and `32Gi`.

use std::fmt;

const NANO: i128 = 1_000_000_000;
/// Each suffix is worth 1000 times the one before, starting at a billionth.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each suffix is worth 1024 times the one before, starting at 1.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// How a quantity was written. Its canonical form keeps the notation where it can.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// What a quantity's suffix multiplies its number by: `factor * 10^exponent`.
struct Suffix {
    notation: Notation,
    factor: u128,
    exponent: i32,
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        if let Some(index) = DECIMAL.iter().position(|known| *known == text) {
            return Some(Self { notation: Notation::Decimal, factor: 1, exponent: decimal_exponent(index) });
        }
        if let Some(index) = BINARY.iter().position(|known| *known == text) {
            return Some(Self { notation: Notation::Binary, factor: 1 << (10 * index), exponent: 0 });
        }

        let exponent: i16 = text.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Self { notation: Notation::Exponent, factor: 1, exponent: exponent.into() })
    }
}

/// The power of ten that `DECIMAL[index]` stands for.
fn decimal_exponent(index: usize) -> i32 {
    index as i32 * 3 - 9
}

/// An amount of a resource. It displays in the canonical form that kube-apiserver stores.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantity {
    /// Billionths of the unit, rounded away from zero.
    pub nanos: i128,
    notation: Notation,
}

impl Quantity {
    pub fn from_json(value: &serde_json::Value) -> Option<Self> {
        match value {
            serde_json::Value::String(text) => Self::parse(text.trim()),
            serde_json::Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix_start = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(suffix_start);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));

        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let decimals = i32::try_from(fraction.len()).ok()?;
        let suffix = Suffix::parse(suffix)?;

        let scaled = digits.checked_mul(suffix.factor)?;
        let magnitude = times_power_of_ten(scaled, suffix.exponent + 9 - decimals)?;
        let magnitude = i128::try_from(magnitude).ok()?;

        let nanos = if text.starts_with('-') { -magnitude } else { magnitude };
        Some(Self { nanos, notation: suffix.notation })
    }

    /// Kubernetes keeps the resources of pods and nodes to a thousandth.
    pub fn rounded_up_to_millis(self) -> Self {
        let millis = self.nanos.unsigned_abs().div_ceil(1_000_000) as i128;
        Self { nanos: (millis * self.nanos.signum()).saturating_mul(1_000_000), ..self }
    }
}

/// `value * 10^exponent`, rounded up. `None` if that overflows.
fn times_power_of_ten(value: u128, exponent: i32) -> Option<u128> {
    let power = 10u128.checked_pow(exponent.unsigned_abs());
    if exponent >= 0 { value.checked_mul(power?) } else { Some(value.div_ceil(power.unwrap_or(u128::MAX))) }
}

/// A whole number, with the index of the suffix that follows it.
struct Reduced {
    number: i128,
    suffix: usize,
}

/// Picks the largest of `suffixes` that leaves the number whole. Each is worth `base` times the one before.
fn reduce(mut number: i128, base: i128, suffixes: &[&str]) -> Reduced {
    let mut suffix = 0;
    while number % base == 0 && suffix + 1 < suffixes.len() {
        number /= base;
        suffix += 1;
    }
    Reduced { number, suffix }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }

        let is_whole = self.nanos % NANO == 0;
        if self.notation == Notation::Binary && is_whole && self.nanos.abs() >= 1024 * NANO {
            let Reduced { number, suffix } = reduce(self.nanos / NANO, 1024, &BINARY);
            return write!(f, "{number}{}", BINARY[suffix]);
        }

        let Reduced { number, suffix } = reduce(self.nanos, 1000, &DECIMAL);
        let exponent = decimal_exponent(suffix);
        if self.notation == Notation::Exponent && exponent != 0 {
            return write!(f, "{number}e{exponent}");
        }
        write!(f, "{number}{}", DECIMAL[suffix])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_canonical_form() {
        let cases = [
            ("0.5", "500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("2000", "2k"),
            ("1e4", "10e3"),
            ("-.1", "-100m"),
            ("0Mi", "0"),
            ("0.1n", "1n"),
        ];
        for (text, canonical) in cases {
            assert_eq!(Quantity::parse(text).unwrap().to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn refuses_other_text() {
        for text in ["", "1GB", "Gi", "1.2.3", "1 Gi", "1e", "1e9999", "--1"] {
            assert!(Quantity::parse(text).is_none(), "{text}");
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    /// Each suffix with its worth in billionths.
    const WORTHS: [(&str, i128); 8] = [
        ("u", 1000),
        ("m", 1_000_000),
        ("", NANO),
        ("k", 1000 * NANO),
        ("G", NANO * NANO),
        ("Ki", NANO << 10),
        ("Gi", NANO << 30),
        ("e2", 100 * NANO),
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_quantity_is_its_number_times_its_suffix(
            thousandths in 0..10_000_000i128,
            (suffix, worth) in select(WORTHS.as_slice()),
        ) {
            let text = format!("{}.{:03}{suffix}", thousandths / 1000, thousandths % 1000);
            prop_assert_eq!(Quantity::parse(&text).unwrap().nanos, thousandths * worth / 1000);
        }

        #[test]
        fn the_canonical_form_keeps_the_amount(
            text in r"[-+]?[0-9]{0,30}(\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|[eE]-?[0-9]{1,5}|\PC)?"
        ) {
            let Some(quantity) = Quantity::parse(&text) else { return Ok(()) };
            let canonical = Quantity::parse(&quantity.to_string());
            prop_assert_eq!(canonical.map(|canonical| canonical.nanos), Some(quantity.nanos));
        }
    }
}
