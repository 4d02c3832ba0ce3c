//! The tags of the stack's AWS resources.

use crate::api::{StringMap, marks};
use crate::model::{Problem, Result, digest};

const FIELD: &str = "spec.tags";

/// The user's tags, the mark of ownership, and a digest of each of the user's keys. The digests let
/// a key that leaves the spec be removed while tags that others added stay.
pub fn of_stack(stack: &str, user: &StringMap) -> StringMap {
    let mut tags = user.clone();
    tags.insert(marks::STACK.into(), stack.into());
    if !user.is_empty() {
        let digests: Vec<_> = user.keys().map(|key| key_digest(key)).collect();
        tags.insert(marks::TAG_KEYS.into(), digests.join(" "));
    }
    tags
}

/// What has to be set and removed to get from one set of tags to another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retag {
    pub set: StringMap,
    pub remove: Vec<String>,
}

pub fn retag(live: &StringMap, wanted: &StringMap) -> Retag {
    let ours: Vec<&str> = live.get(marks::TAG_KEYS).map(|digests| digests.split(' ').collect()).unwrap_or_default();
    let was_ours = |key: &String| key == marks::TAG_KEYS || ours.contains(&key_digest(key).as_str());
    Retag {
        set: wanted.clone().into_iter().filter(|(key, value)| live.get(key) != Some(value)).collect(),
        remove: live.keys().filter(|key| !wanted.contains_key(*key) && was_ours(key)).cloned().collect(),
    }
}

/// Holds the user's tags to the strictest service's rules, which are IAM's.
pub fn check(user: &StringMap) -> Result<()> {
    check_at(FIELD, user)
}

/// The same for tags that were given elsewhere, as by a flag.
pub fn check_at(field: &str, user: &StringMap) -> Result<()> {
    user.iter().try_for_each(|(key, value)| check_one(field, key, value, user))
}

/// The tags that pass [`check`], so that one mistake does not stop everything that carries tags.
pub fn valid(user: &StringMap) -> StringMap {
    user.clone().into_iter().filter(|(key, value)| check_one(FIELD, key, value, user).is_ok()).collect()
}

fn check_one(field: &str, key: &str, value: &str, all: &StringMap) -> Result<()> {
    let allowed = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c));
    let refuse = |cause, fix| Err(Problem::invalid(format!("{field}[{key}]"), cause, fix));
    let lower = key.to_lowercase();
    if lower.starts_with("aws:") || lower.starts_with("karpenterfargate.dev/") {
        return refuse("the prefixes aws: and karpenterfargate.dev/ are reserved", "use another key");
    }
    if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 {
        return refuse("AWS allows keys of 1 to 128 characters and values of up to 256", "change its length");
    }
    if !allowed(key) || !allowed(value) {
        return refuse("AWS allows only letters, digits, spaces and _.:/=+-@ in tags", "remove the other characters");
    }
    if all.keys().any(|other| other != key && other.to_lowercase() == lower) {
        return refuse("another key differs only in case, which IAM refuses", "keep one of them");
    }
    Ok(())
}

fn key_digest(key: &str) -> String {
    digest(key, 5)
}
