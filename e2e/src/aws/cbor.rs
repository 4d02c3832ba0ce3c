//! JSON to and from as much of CBOR (RFC 8949) as the SDK's CloudWatch client uses. moto speaks only JSON.

use serde_json::Value;

const UNSIGNED: u8 = 0;
const NEGATIVE: u8 = 1;
const TEXT: u8 = 3;
const ARRAY: u8 = 4;
const MAP: u8 = 5;
const TAG: u8 = 6;
const SIMPLE: u8 = 7;

const FALSE: u8 = 20;
const TRUE: u8 = 21;
const NULL: u8 = 22;
const FOUR_BYTES: u8 = 26;
const EIGHT_BYTES: u8 = 27;
const INDEFINITE: u8 = 31;
const BREAK: u8 = 0xff;
const EPOCH_SECONDS: u64 = 1;

/// Takes one value off the front of `bytes`.
pub fn decode(bytes: &mut &[u8]) -> Option<Value> {
    let first = *bytes.split_off_first()?;
    let (major, minor) = (first >> 5, first & 31);
    let argument = match minor {
        24..=EIGHT_BYTES => {
            bytes.split_off(..1 << (minor - 24))?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        }
        _ => u64::from(minor),
    };
    Some(match (major, minor) {
        (UNSIGNED, _) => argument.into(),
        (NEGATIVE, _) => (-1 - i64::try_from(argument).ok()?).into(),
        (TEXT, ..INDEFINITE) => str::from_utf8(bytes.split_off(..usize::try_from(argument).ok()?)?).ok()?.into(),
        (ARRAY, _) => members(bytes, (minor != INDEFINITE).then_some(argument))?.into(),
        (MAP, _) => {
            let members = members(bytes, (minor != INDEFINITE).then_some(argument.saturating_mul(2)))?;
            let pairs = members.chunks(2).map(|pair| Some((pair[0].as_str()?, pair.get(1)?.clone())));
            pairs.collect::<Option<_>>()?
        }
        (TAG, _) => decode(bytes)?,
        (SIMPLE, FALSE | TRUE) => (minor == TRUE).into(),
        (SIMPLE, NULL) => Value::Null,
        (SIMPLE, FOUR_BYTES) => f32::from_bits(argument as u32).into(),
        (SIMPLE, EIGHT_BYTES) => f64::from_bits(argument).into(),
        _ => return None,
    })
}

/// With no `count`, up to the break.
fn members(bytes: &mut &[u8], count: Option<u64>) -> Option<Vec<Value>> {
    if let Some(count) = count {
        return (0..count).map(|_| decode(bytes)).collect();
    }
    let mut members = Vec::new();
    while *bytes.first()? != BREAK {
        members.push(decode(bytes)?);
    }
    bytes.split_off_first();
    Some(members)
}

/// A field whose name ends in `Timestamp` is tagged as a time.
pub fn encode(value: &Value) -> Vec<u8> {
    let head = |major: u8, argument: u64| [&[major << 5 | EIGHT_BYTES][..], &argument.to_be_bytes()].concat();
    match value {
        Value::Null => vec![SIMPLE << 5 | NULL],
        Value::Bool(holds) => vec![SIMPLE << 5 | if *holds { TRUE } else { FALSE }],
        Value::Number(number) => match number.as_i64() {
            Some(whole @ 0..) => head(UNSIGNED, whole.unsigned_abs()),
            Some(whole) => head(NEGATIVE, whole.unsigned_abs() - 1),
            None => head(SIMPLE, number.as_f64().unwrap_or_default().to_bits()),
        },
        Value::String(text) => [&head(TEXT, text.len() as u64), text.as_bytes()].concat(),
        Value::Array(items) => {
            head(ARRAY, items.len() as u64).into_iter().chain(items.iter().flat_map(encode)).collect()
        }
        Value::Object(fields) => {
            let mut bytes = head(MAP, fields.len() as u64);
            for (name, value) in fields {
                bytes.extend(encode(&name.as_str().into()));
                if name.ends_with("Timestamp") && value.is_number() {
                    bytes.extend(head(TAG, EPOCH_SECONDS));
                }
                bytes.extend(encode(value));
            }
            bytes
        }
    }
}
