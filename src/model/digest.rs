//! Digests of text and of documents.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The first `digits` hex digits of the SHA-256 of `text`. Names and ids rest on it: it never changes.
pub fn digest(text: &str, digits: usize) -> String {
    let mut hex = hex::encode(Sha256::digest(text));
    hex.truncate(digits);
    hex
}

/// A digest of a document that does not depend on the order of its keys.
pub fn digest_of(document: &Value) -> String {
    let mut sorted = document.clone();
    sorted.sort_all_objects();
    digest(&sorted.to_string(), 16)
}
