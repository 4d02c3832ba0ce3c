//! The little that the doctor reads of a stack, so that it also works where the rest cannot be decoded.

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StackView<'a> {
    #[serde(borrow)]
    pub spec: Spec<'a>,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec<'a> {
    pub cluster_name: Option<&'a str>,
    pub interruption: Interruption,
}

#[derive(Default, Deserialize)]
pub struct Interruption {
    pub enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
}

impl<'a> StackView<'a> {
    pub fn of(stack: &'a Value) -> Self {
        Self::deserialize(stack).unwrap_or_default()
    }
}
