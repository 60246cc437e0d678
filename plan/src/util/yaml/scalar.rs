//! The type of a YAML scalar, by the YAML 1.1 rules that kubectl follows.

use granit_parser::{ScalarStyle, Tag};
use serde_json::{Number, Value};

use crate::util::encoding::unbase64;

/// The order matters: a leading zero means octal only if no longer prefix matches.
const RADIX_PREFIXES: [(&str, u32); 4] = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)];
/// A whole number below this size fits an `i64`.
const MAX_WHOLE_FLOAT: f64 = 9e18;

/// The value of a scalar. A quoted or block scalar is a string, unless its tag says otherwise.
pub fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    match tag.map(Tag::suffix) {
        None if matches!(style, ScalarStyle::Plain { .. }) => infer_type(text),
        Some("int" | "float" | "bool" | "null") => match infer_type(text)? {
            Value::String(_) => Err("the value does not fit its tag"),
            value => Ok(value),
        },
        Some("binary") => binary(text),
        _ => Ok(text.into()),
    }
}

fn binary(text: &str) -> Result<Value, &'static str> {
    let encoded = text.replace(char::is_whitespace, "");
    let bytes = unbase64(encoded).map_err(|_| "a !!binary value is not base64")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn infer_type(text: &str) -> Result<Value, &'static str> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => Err("infinity and NaN cannot be sent as JSON; quote the value if it is text"),
        _ => match number(text) {
            Some(number) => Ok(Value::Number(number)),
            None => Ok(text.into()),
        },
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }

    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let (digits, radix) = split_radix(&unsigned);

    // `from_str_radix` would accept a second sign here.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;

    if text.starts_with('-') {
        let negative = i64::try_from(-i128::from(magnitude)).ok()?;
        return Some(negative.into());
    }
    Some(magnitude.into())
}

/// The digits without their prefix, and the radix that the prefix means.
fn split_radix(unsigned: &str) -> (&str, u32) {
    for (prefix, radix) in RADIX_PREFIXES {
        if let Some(digits) = unsigned.strip_prefix(prefix) {
            return (digits, radix);
        }
    }
    (unsigned, 10)
}

fn float(text: &str) -> Option<Number> {
    // Rust also parses words such as `+inf`, which are strings in YAML.
    if !text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) {
        return None;
    }
    let number: f64 = text.parse().ok()?;

    // Go writes a whole number without a fraction, so kubectl accepts `replicas: 1.0`.
    if number.fract() == 0.0 && number.abs() < MAX_WHOLE_FLOAT {
        return Some((number as i64).into());
    }
    Number::from_f64(number)
}
