//! Resource quantities such as `100m` and `32Gi`.

use std::fmt;

const NANO: i128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// Displays in the canonical form that kube-apiserver stores.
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
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
        let (notation, factor, exponent) = match (position(&DECIMAL), position(&BINARY)) {
            (Some(at), _) => (Notation::Decimal, 1, at * 3 - 9),
            (_, Some(at)) => (Notation::Binary, 1 << (10 * at), 0),
            _ => (Notation::Exponent, 1, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?)),
        };
        let shift = exponent + 9 - i32::try_from(fraction.len()).ok()?;
        let (scaled, power) = (digits.checked_mul(factor)?, 10u128.checked_pow(shift.unsigned_abs()));
        let nanos = if shift >= 0 { scaled.checked_mul(power?)? } else { scaled.div_ceil(power.unwrap_or(u128::MAX)) };
        let nanos = i128::try_from(nanos).ok()?;
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
    }

    /// Kubernetes keeps the resources of pods and nodes to a thousandth.
    pub fn rounded_up_to_millis(self) -> Self {
        let millis = self.nanos.unsigned_abs().div_ceil(1_000_000) as i128;
        Self { nanos: (millis * self.nanos.signum()).saturating_mul(1_000_000), ..self }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut value: i128, base: i128, steps: usize| {
            let mut step = 0;
            while value % base == 0 && step + 1 < steps {
                (value, step) = (value / base, step + 1);
            }
            (value, step)
        };
        if self.nanos == 0 {
            return f.write_str("0");
        }
        if self.notation == Notation::Binary && self.nanos % NANO == 0 && self.nanos.abs() >= 1024 * NANO {
            let (value, step) = reduce(self.nanos / NANO, 1024, BINARY.len());
            return write!(f, "{value}{}", BINARY[step]);
        }
        match reduce(self.nanos, 1000, DECIMAL.len()) {
            (value, step) if self.notation == Notation::Exponent && step != 3 => {
                write!(f, "{value}e{}", step as i32 * 3 - 9)
            }
            (value, step) => write!(f, "{value}{}", DECIMAL[step]),
        }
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
            assert_eq!(Quantity::parse(text).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn refuses_other_text() {
        for text in ["", "1GB", "Gi", "1.2.3", "1 Gi", "1e", "1e9999", "--1"] {
            assert!(Quantity::parse(text).is_none(), "{text}");
        }
    }
}
