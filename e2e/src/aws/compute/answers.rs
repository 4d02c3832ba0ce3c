//! The shapes of EC2's answers.

use crate::aws::reply::Reply;
use crate::aws::xml::Element;

/// An answer of EC2 that is one list.
pub fn list_reply(action: &str, list: &str, items: impl IntoIterator<Item = Vec<Element>>) -> Reply {
    let items = items.into_iter().map(|fields| Element::parent("item", fields));
    Reply::document(&Element::parent(&format!("{action}Response"), vec![Element::parent(list, items.collect())]))
}

pub fn leaves<const N: usize>(fields: [(&str, &str); N]) -> Vec<Element> {
    fields.map(|(name, value)| Element::leaf(name, value)).into()
}
