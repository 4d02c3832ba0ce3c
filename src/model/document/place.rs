//! Positions in a file.

use std::collections::BTreeMap;

/// Where a value and its parts stand in their file. Lines and columns count from 1; 0 is unknown.
#[derive(Debug, Default)]
pub struct Place {
    pub line: usize,
    pub column: usize,
    /// By key, or by index.
    pub parts: BTreeMap<String, Place>,
}

impl Place {
    pub fn within(&self, file: &str) -> String {
        if self.line == 0 { file.into() } else { format!("{file}:{}:{}", self.line, self.column) }
    }
}
