//! What an unquoted scalar means to kubectl, which reads YAML 1.1: `no` is false and `010` is eight.

use serde_json::{Number, Value};

/// `None` for infinity and not-a-number, which JSON cannot hold.
pub fn resolve(plain: &str) -> Option<Value> {
    Some(match plain {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(plain.strip_prefix(['+', '-']).unwrap_or(plain), ".inf" | ".Inf" | ".INF") => return None,
        _ => number(plain).map_or_else(|| plain.into(), Value::Number),
    })
}

fn number(plain: &str) -> Option<Number> {
    if !plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let digits = plain.replace('_', "");
    integer(&digits).or_else(|| {
        let is_decimal = digits.chars().all(|c| c.is_ascii_digit() || "+-.eE".contains(c));
        let float = digits.parse::<f64>().ok().filter(|_| is_decimal)?;
        // On the way to JSON, 2.0 becomes 2.
        float.to_string().parse::<i64>().map(Number::from).ok().or_else(|| Number::from_f64(float))
    })
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((&unsigned, 10));
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}
