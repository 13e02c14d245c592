//! Reads numbers as people type them.
//!
//! Units shift or multiply the decimal digits before any rounding, so `0.1%` is exactly `0.001`
//! and `1.1M` is exactly 1,100,000.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

const COUNT_UNITS: &[(&[&str], u64)] = &[
    (&[""], 1),
    (&["k"], 1_000),
    (&["m"], 1_000_000),
    (&["b", "g"], 1_000_000_000),
    (&["t"], 1_000_000_000_000),
];

const SIZE_UNITS: &[(&[&str], u64)] = &[
    (&["", "b"], 1),
    (&["k", "kb"], 1_000),
    (&["m", "mb"], 1_000_000),
    (&["g", "gb"], 1_000_000_000),
    (&["t", "tb"], 1_000_000_000_000),
    (&["ki", "kib"], 1 << 10),
    (&["mi", "mib"], 1 << 20),
    (&["gi", "gib"], 1 << 30),
    (&["ti", "tib"], 1 << 40),
];

const MILLISECOND_UNITS: &[(&[&str], u64)] = &[
    (&["ms"], 1),
    (&["", "s"], 1_000),
    (&["m", "min"], 60_000),
    (&["h"], 3_600_000),
    (&["d"], 86_400_000),
    (&["w"], 604_800_000),
];

/// `digits` × 10^`exponent`, and what followed it.
struct Quantity {
    digits: u128,
    exponent: i32,
    unit: String,
}

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().replace('_', "").to_ascii_lowercase();
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
        let unit = text[number.len()..].to_owned();
        let number = number.trim_end();
        let (mantissa, exponent) = number.split_once('e').unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let places = i32::try_from(fraction.len()).ok()?;
        Some(Self {
            digits: format!("{whole}{fraction}").parse().ok()?,
            exponent: i32::from(exponent.parse::<i16>().ok()?) - places,
            unit,
        })
    }

    /// The value in base units, rounded down, and whether that is exact.
    fn scaled(&self, units: &[(&[&str], u64)]) -> Option<(u64, bool)> {
        let (_, factor) = units
            .iter()
            .find(|(names, _)| names.contains(&&*self.unit))?;
        let value = self.digits.checked_mul(u128::from(*factor))?;
        let power = 10u128.checked_pow(self.exponent.unsigned_abs())?;
        let (value, exact) = if self.exponent < 0 {
            (value / power, value % power == 0)
        } else {
            (value.checked_mul(power)?, true)
        };
        Some((value.try_into().ok()?, exact))
    }
}

/// A fraction or a percentage.
pub fn ratio(text: &str) -> Result<f64, &'static str> {
    Quantity::parse(text)
        .and_then(|quantity| {
            let exponent = match &*quantity.unit {
                "" => quantity.exponent,
                "%" => quantity.exponent - 2,
                _ => return None,
            };
            format!("{}e{exponent}", quantity.digits).parse().ok()
        })
        .ok_or("expected a number such as 1%, 0.01 or 1e-6")
}

/// A number of keys.
pub fn count(text: &str) -> Result<u64, &'static str> {
    match Quantity::parse(text).and_then(|quantity| quantity.scaled(COUNT_UNITS)) {
        Some((count, true)) => Ok(count),
        _ => Err("expected a whole number below 2^64, such as 1_000_000, 10M, 1.5B or 1e9"),
    }
}

/// A number of keys in a list, where `1,000` must not pass for two of them.
pub fn listed_count(text: &str) -> Result<u64, &'static str> {
    match text.as_bytes() {
        [b'0', b'0'..=b'9', ..] => Err("commas separate the sizes; write a million as 1M"),
        _ => count(text),
    }
}

/// A size cap in bytes, or none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap(pub Option<u64>);

/// A size, or `none`.
pub fn cap(text: &str) -> Result<Cap, &'static str> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Cap(None));
    }
    Quantity::parse(text)
        .and_then(|quantity| quantity.scaled(SIZE_UNITS))
        .map(|(bytes, _)| Cap(Some(bytes)))
        .ok_or("expected a size such as 500MB or 2GiB, or `none`")
}

/// A time, in seconds unless it has a unit.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    Quantity::parse(text)
        .and_then(|quantity| quantity.scaled(MILLISECOND_UNITS))
        .map(|(milliseconds, _)| Duration::from_millis(milliseconds))
        .ok_or("expected a time such as 500ms, 30s, 5m or 1h")
}

/// The length of a window. It must have a unit, and `M` could mean months or millions.
pub fn window(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text
        .trim_end()
        .ends_with(|last: char| last.is_ascii_alphabetic() && last != 'M');
    (duration(text).ok().filter(|_| has_unit))
        .ok_or("expected a time with a unit (s, m, h, d or w), such as 90m or 7d; for a number of keys, use --window-keys")
}

/// A moment: with its offset from UTC, a date in UTC, or seconds since 1970.
pub fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let seconds = Quantity::parse(text).and_then(|quantity| quantity.scaled(&[(&[""], 1_000)]));
    let midnight = |date: Date| date.to_zoned(TimeZone::UTC).ok().map(SystemTime::from);
    match (seconds, text.parse::<Date>()) {
        (Some(_), Ok(_)) => Err("it could be a date or seconds; write a date as 2027-01-02"),
        (Some((milliseconds, _)), _) => Ok(UNIX_EPOCH + Duration::from_millis(milliseconds)),
        (None, date) => (text.parse::<Timestamp>().ok().map(SystemTime::from))
            // The parser would also take the date from a time that has no offset.
            .or_else(|| date.ok().filter(|_| text.len() == "2027-01-02".len()).and_then(midnight))
            .ok_or("expected a time with its offset (2027-01-02T10:00:00Z), a date (2027-01-02), or seconds since 1970"),
    }
}

/// Any 64 bits.
pub fn seed(text: &str) -> Result<u64, &'static str> {
    let digits = text.replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    }
    .map_err(|_| "expected a whole number below 2^64, such as 42 or 0xc0ffee")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_the_same_float_as_its_fraction() {
        for thousandths in 1..=999 {
            let fraction: f64 = format!("0.00{thousandths:03}").parse().unwrap();
            assert_eq!(ratio(&format!("0.{thousandths:03}%")), Ok(fraction));
        }
        for text in ["0.1%", ".1 %", "1e-1%", "0.001", "1E-3", "0.001_0"] {
            assert_eq!(ratio(text), Ok(0.001), "{text}");
        }
    }

    #[test]
    fn counts_are_exact() {
        for (text, value) in [
            ("0", 0),
            ("1_000_000", 1_000_000),
            ("1.1M", 1_100_000),
            ("10 k", 10_000),
            ("1B", 1_000_000_000),
            ("2.5e9", 2_500_000_000),
            ("18446744073709551615", u64::MAX),
        ] {
            assert_eq!(count(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_unless_the_unit_has_an_i() {
        for (text, bytes) in [
            ("2M", 2_000_000),
            ("2MB", 2_000_000),
            ("2MiB", 2 << 20),
            ("1.5 gib", 3 << 29),
            ("1.1KiB", 1126),
            ("1e9", 1_000_000_000),
            ("7B", 7),
        ] {
            assert_eq!(cap(text), Ok(Cap(Some(bytes))), "{text}");
        }
        assert_eq!(cap("none"), Ok(Cap(None)));
    }

    #[test]
    fn times_and_seeds() {
        for (text, milliseconds) in [("2", 2_000), ("0.5s", 500), ("20ms", 20), ("2m", 120_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)));
        }
        assert_eq!(seed("0xff"), Ok(255));
        assert_eq!(seed("1_000"), Ok(1000));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "", ".", "-1", "nan", "inf", "1e", "1,5", "1.2.3", "1x", "é", "%",
        ] {
            assert!(ratio(text).is_err(), "{text}");
            assert!(count(text).is_err(), "{text}");
            assert!(cap(text).is_err(), "{text}");
            assert!(duration(text).is_err(), "{text}");
        }
        for text in ["1.5", "1e20", "1e9999", "1MiB", "5%"] {
            assert!(count(text).is_err(), "{text}");
        }
        assert!(listed_count("000").is_err());
    }
}
