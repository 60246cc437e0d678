//! The type of a YAML scalar, by the YAML 1.1 rules that kubectl follows.

use granit_parser::{ScalarStyle, Tag};
use serde_json::{Number, Value};

use crate::util::encoding::unbase64;

pub fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    match tag.map(Tag::suffix) {
        None if matches!(style, ScalarStyle::Plain { .. }) => resolve(text),
        Some("int" | "float" | "bool" | "null") => match resolve(text)? {
            Value::String(_) => Err("the value does not fit its tag"),
            value => Ok(value),
        },
        Some("binary") => {
            let bytes =
                unbase64(text.replace(char::is_whitespace, "")).map_err(|_| "a !!binary value is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        _ => Ok(text.into()),
    }
}

fn resolve(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => {
            return Err("infinity and NaN cannot be sent as JSON; quote the value if it is text");
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).map_or_else(|| text.into(), Value::Number)
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter();
    let mut prefixed = prefixed.filter_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.next().unwrap_or((&unsigned, 10));
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { i64::try_from(-i128::from(size)).ok().map(Into::into) } else { Some(size.into()) }
}

fn float(text: &str) -> Option<Number> {
    let number: f64 =
        text.parse().ok().filter(|_| text.bytes().all(|b| b.is_ascii_digit() || b"+-.eE".contains(&b)))?;
    // Go writes a whole number without a fraction, so `replicas: 1.0` is accepted.
    if number.fract() == 0.0 && number.abs() < 9e18 { Some((number as i64).into()) } else { Number::from_f64(number) }
}
