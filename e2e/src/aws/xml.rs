//! Just enough XML for the answers of IAM, STS and EC2: elements and text, with attributes dropped.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element {
    pub name: String,
    pub value: String,
    pub children: Vec<Element>,
}

const ENTITIES: [(&str, &str); 5] = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];

impl Element {
    pub fn leaf(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: value.into(), children: Vec::new() }
    }

    pub fn parent(name: &str, children: Vec<Self>) -> Self {
        Self { name: name.into(), value: String::new(), children }
    }

    pub fn parse(document: &str) -> Option<Self> {
        let mut open = vec![Self::default()];
        for piece in document.split('<').skip(1) {
            let (tag, text) = piece.split_once('>')?;
            if tag.starts_with(['?', '!']) {
                continue;
            }
            if !tag.starts_with('/') {
                let name = tag.split([' ', '\n', '/']).next()?;
                let text = if tag.ends_with('/') { "" } else { text };
                let unescape = |text: String, (entity, plain): &(&str, &str)| text.replace(entity, plain);
                open.push(Self::leaf(name, &ENTITIES.iter().fold(text.into(), unescape)));
            }
            if tag.starts_with('/') || tag.ends_with('/') {
                let closed = open.pop()?;
                open.last_mut()?.children.push(closed);
            }
        }
        open.into_iter().next()?.children.pop()
    }

    /// A child of this name, or else the first that a child finds.
    pub fn find(&self, name: &str) -> Option<&Self> {
        let child = self.children.iter().find(|child| child.name == name);
        child.or_else(|| self.children.iter().find_map(|child| child.find(name)))
    }

    pub fn find_mut(&mut self, name: &str) -> Option<&mut Self> {
        if self.name == name {
            return Some(self);
        }
        self.children.iter_mut().find_map(|child| child.find_mut(name))
    }

    /// The text of [`Self::find`], or nothing.
    pub fn text(&self, name: &str) -> &str {
        self.find(name).map_or("", |found| &found.value)
    }

    /// The children of [`Self::find`], or none.
    pub fn list(&self, name: &str) -> &[Self] {
        self.find(name).map_or(&[], |found| &found.children)
    }

    /// The text of every descendant of this name.
    pub fn texts(&self, name: &str) -> Vec<&str> {
        if self.name == name {
            return vec![&self.value];
        }
        self.children.iter().flat_map(|child| child.texts(name)).collect()
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{}>", self.name)?;
        if self.children.is_empty() {
            let escape = |text: String, (entity, plain): &(&str, &str)| text.replace(plain, entity);
            f.write_str(&ENTITIES.iter().rev().fold(self.value.clone(), escape))?;
        }
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::Element;

    #[test]
    fn text_survives_parsing_and_printing() {
        let document = r#"<?xml version="1.0"?><a xmlns="x/y"><b>1 &amp;lt; &lt;2&gt;</b><c/></a>"#;
        let parsed = Element::parse(document).unwrap();
        assert_eq!(parsed.text("b"), "1 &lt; <2>");
        assert_eq!(parsed.to_string(), "<a><b>1 &amp;lt; &lt;2&gt;</b><c></c></a>");
    }
}
