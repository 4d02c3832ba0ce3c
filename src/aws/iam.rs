//! What IAM's resources share.

use aws_sdk_iam::types::Tag;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Result;
use crate::api::StringMap;

/// Nothing exists under a name that IAM does not accept.
pub fn unless_misnamed<T>(answer: Result<Option<T>>) -> Result<Option<T>> {
    answer.or_else(|error| if error.code == "ValidationError" { Ok(None) } else { Err(error) })
}

/// IAM hands documents over percent-encoded.
pub fn decode(document: &str) -> Value {
    serde_json::from_str(&percent_decode_str(document).decode_utf8_lossy()).unwrap_or_default()
}

pub fn iam_tags(tags: &StringMap) -> Result<Vec<Tag>> {
    tags.iter().map(|(key, value)| Ok(Tag::builder().key(key).value(value).build()?)).collect()
}

pub fn from_iam_tags(tags: &[Tag]) -> StringMap {
    tags.iter().map(|tag| (tag.key().into(), tag.value().into())).collect()
}
