//! Matching and quoting of users' text.

use wildmatch::WildMatch;

/// As AWS matches: `*` is any text, and `?` one character.
pub fn like(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}

/// One word of a shell command.
pub fn quoted(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=,.:/@".contains(c)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
