//! What the typed views share.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads a field of the wrong shape as absent, so that it hides nothing beside it. Only a spec that the API server
/// has yet to refuse has such a field.
pub fn or_absent<'de, D: Deserializer<'de>, T: Default + DeserializeOwned>(field: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).unwrap_or_default())
}
