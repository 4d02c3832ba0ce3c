//! Amounts of CPU, memory and pods, and the quantities that they are written as.

use std::ops::{Add, Sub};

use serde_json::{Value, json};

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
