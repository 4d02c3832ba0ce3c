//! JSON to and from CBOR, which the SDK's CloudWatch client speaks. moto speaks only JSON.

use minicbor::data::{IanaTag, Type};
use minicbor::decode::{self, Decode, Decoder};
use minicbor::encode::{self, Encode, Encoder};
use serde_json::Value;

struct Json<T>(T);

pub fn decode(bytes: &[u8]) -> Option<Value> {
    minicbor::decode(bytes).ok().map(|Json(value)| value)
}

/// A field whose name ends in `Timestamp` is tagged as a time.
pub fn encode(value: &Value) -> Vec<u8> {
    minicbor::to_vec(Json(value)).unwrap_or_default()
}

impl<'b> Decode<'b, ()> for Json<Value> {
    fn decode(from: &mut Decoder<'b>, _: &mut ()) -> Result<Self, decode::Error> {
        Ok(Self(match from.datatype()? {
            Type::Null => from.null().map(|()| Value::Null)?,
            Type::Bool => from.bool()?.into(),
            Type::F16 | Type::F32 | Type::F64 => from.f64()?.into(),
            Type::String => from.str()?.into(),
            Type::Array | Type::ArrayIndef => {
                from.array_iter()?.map(|item| item.map(|Self(item)| item)).collect::<Result<_, _>>()?
            }
            Type::Map | Type::MapIndef => {
                let fields = from.map_iter::<&str, Self>()?;
                fields.map(|field| field.map(|(name, Self(value))| (name, value))).collect::<Result<_, _>>()?
            }
            Type::Tag => return from.tag().and_then(|_| from.decode()),
            _ => from.i64()?.into(),
        }))
    }
}

impl Encode<()> for Json<&Value> {
    fn encode<W: encode::Write>(&self, to: &mut Encoder<W>, _: &mut ()) -> Result<(), encode::Error<W::Error>> {
        match self.0 {
            Value::Null => to.null()?,
            Value::Bool(holds) => to.bool(*holds)?,
            Value::Number(number) => match number.as_i64() {
                Some(whole) => to.i64(whole)?,
                None => to.encode(number.as_f64())?,
            },
            Value::String(text) => to.str(text)?,
            Value::Array(items) => to.encode(Vec::from_iter(items.iter().map(Json)))?,
            Value::Object(fields) => {
                to.map(fields.len() as u64)?;
                for (name, value) in fields {
                    to.str(name)?;
                    if name.ends_with("Timestamp") && value.is_number() {
                        to.tag(IanaTag::Timestamp)?;
                    }
                    to.encode(Json(value))?;
                }
                to
            }
        };
        Ok(())
    }
}
