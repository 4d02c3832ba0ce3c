//! Reads a crate's files for the names that each defines, imports and uses. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, UseTree, Visibility};

/// The segments of a path, or of a module's place in its crate.
pub type Path = Vec<String>;

#[derive(Default)]
pub struct Module {
    pub file: String,
    pub defines: BTreeSet<String>,
    /// What each imported name stands for.
    pub aliases: BTreeMap<String, Path>,
    pub globs: Vec<Path>,
    pub mentions: Vec<(Mention, Path)>,
    children: Vec<String>,
    /// How many inline modules the visit is inside.
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mention {
    Import,
    Reexport,
    Inline,
}

pub fn load(root: &str, read: &dyn Fn(&str) -> Option<String>) -> BTreeMap<Path, Module> {
    let mut modules = BTreeMap::new();
    let mut waiting = vec![(Path::new(), vec![root.to_owned()])];
    while let Some((place, files)) = waiting.pop() {
        let found = files.iter().find_map(|file| Some((file, read(file)?)));
        let (file, code) = found.unwrap_or_else(|| panic!("cannot read any of {files:?}"));
        let mut module = Module { file: file.clone(), ..Module::default() };
        module.visit_file(&syn::parse_file(&code).unwrap_or_else(|error| panic!("cannot parse {file}: {error}")));
        for child in &module.children {
            let place = [&place[..], std::slice::from_ref(child)].concat();
            let files = [".rs", "/mod.rs"].map(|ending| place.join("/") + ending);
            waiting.push((place, files.into()));
        }
        modules.insert(place, module);
    }
    modules
}

impl Module {
    /// An inline module counts as part of its file, so its `super` may still be this file.
    fn seen_from_the_file(&self, mut path: Path) -> Path {
        let inner = path.iter().take(self.depth).take_while(|segment| *segment == "super").count();
        path.drain(..inner);
        if inner > 0 && path.first().is_none_or(|first| first != "super") {
            path.insert(0, "self".into());
        }
        path
    }

    fn mention(&mut self, mention: Mention, path: Path) -> Path {
        let path = self.seen_from_the_file(path);
        self.mentions.push((mention, path.clone()));
        path
    }

    fn import(&mut self, mention: Mention, mut path: Path, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(mention, path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(mention, path.clone(), tree));
            }
            UseTree::Glob(_) => {
                let path = self.mention(mention, path);
                return self.globs.push(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        let alias = alias.or_else(|| path.last().cloned()).unwrap_or_default();
        let path = self.mention(mention, path);
        self.aliases.insert(alias, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Mod(item) => (&item.attrs, Some(&item.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !attributes.iter().any(is_for_tests) {
            self.defines.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_none() {
            self.children.push(item.ident.to_string());
        }
        self.depth += 1;
        visit::visit_item_mod(self, item);
        self.depth -= 1;
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let mention = if matches!(item.vis, Visibility::Inherited) { Mention::Import } else { Mention::Reexport };
        self.import(mention, Path::new(), &item.tree);
    }

    /// `pub(in crate::x)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(Mention::Inline, path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of a macro or an attribute, which are not parsed.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut colons) = (Path::new(), 0);
        for token in tokens.clone() {
            match &token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(_) if colons == 2 => {}
                _ => drop(self.mention(Mention::Inline, std::mem::take(&mut path))),
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
        }
        self.mention(Mention::Inline, path);
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
