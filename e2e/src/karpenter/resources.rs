//! Reading values out of untyped objects: text, lists, quantities, durations.

use std::ops::{Add, Sub};

use jiff::SignedDuration;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::names::CLASS_GROUP;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), text(value)))
}

pub fn duration(value: &Value) -> Option<SignedDuration> {
    value.as_str()?.parse().ok()
}

/// The class that a pool or claim names, unless it is another provider's, such as EKS Auto Mode's.
pub fn class_name(object: &DynamicObject) -> Option<&str> {
    let spec = &object.data["spec"];
    let reference = spec.get("nodeClassRef").unwrap_or(&spec["template"]["spec"]["nodeClassRef"]);
    (reference["group"] == CLASS_GROUP).then(|| text(&reference["name"]))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub millicpu: i64,
    pub memory: i64,
    pub pods: i64,
}

impl Resources {
    /// From a map of quantities; what it lacks is zero.
    pub fn parse(map: &Value) -> Self {
        let amount = |name: &str, scale: f64| quantity(&map[name]).map_or(0, |amount| (amount * scale).round() as i64);
        Self { millicpu: amount("cpu", 1000.0), memory: amount("memory", 1.0), pods: amount("pods", 1.0) }
    }

    pub fn covers(self, need: Self) -> bool {
        self.millicpu >= need.millicpu && self.memory >= need.memory && self.pods >= need.pods
    }

    pub fn to_value(self) -> Value {
        let cpu = match self.millicpu % 1000 {
            0 => (self.millicpu / 1000).to_string(),
            _ => format!("{}m", self.millicpu),
        };
        json!({"cpu": cpu, "memory": format!("{}Mi", self.memory >> 20), "pods": self.pods.to_string()})
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            millicpu: self.millicpu + other.millicpu,
            memory: self.memory + other.memory,
            pods: self.pods + other.pods,
        }
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            millicpu: self.millicpu - other.millicpu,
            memory: self.memory - other.memory,
            pods: self.pods - other.pods,
        }
    }
}

pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else {
        return value.as_f64();
    };
    let number = text.trim_end_matches(char::is_alphabetic);
    let scale = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        suffix => {
            let power = "KMGTPE".find(suffix.chars().next()?.to_ascii_uppercase())? as i32 + 1;
            if suffix.ends_with('i') { 1024f64.powi(power) } else { 1000f64.powi(power) }
        }
    };
    Some(number.parse::<f64>().ok()? * scale)
}
