//! Fargate selectors as the command line spells them: `NAMESPACE[:KEY=VALUE,...]`.

use crate::api::StringMap;
use crate::desired::profiles::{Selector, has_wildcard};

const MOST_LABELS: usize = 5;

pub fn parse(text: &str) -> Result<Selector, String> {
    let (namespace, labels) = text.split_once(':').map_or((text, None), |(namespace, rest)| (namespace, Some(rest)));
    if !is_namespace_pattern(namespace) {
        return Err("give NAMESPACE or NAMESPACE:KEY=VALUE,..., such as argocd".into());
    }
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/*?".contains(c));
    let label = |pair: &str| match pair.split_once('=') {
        Some((key, value)) if !key.is_empty() && is_plain(key) && is_plain(value) => Ok((key.into(), value.into())),
        _ => Err(format!("{pair:?} is not a label: give KEY=VALUE, of letters, digits and ._-/*?")),
    };
    let pairs: Vec<&str> = labels.into_iter().flat_map(|labels| labels.split(',')).collect();
    let labels: StringMap = pairs.iter().copied().map(label).collect::<Result<_, _>>()?;
    if labels.len() < pairs.len() || labels.len() > MOST_LABELS {
        return Err(format!("give at most {MOST_LABELS} labels, each key once"));
    }
    let selector = Selector { namespace: namespace.into(), labels };
    if selector.covers_all_of("kube-system") {
        return Err("it selects all of kube-system, where many pods cannot run on Fargate: add labels".into());
    }
    Ok(selector)
}

pub fn spell(selector: &Selector) -> String {
    let labels: Vec<String> = selector.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    format!("{}{}{}", selector.namespace, if labels.is_empty() { "" } else { ":" }, labels.join(","))
}

pub fn namespace(text: &str) -> Result<String, String> {
    let is_sound = is_namespace_pattern(text) && !has_wildcard(text);
    is_sound.then(|| text.into()).ok_or_else(|| "give up to 63 lower-case letters, digits and inner hyphens".into())
}

fn is_namespace_pattern(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?".contains(c))
}
