//! Which file depends on which, and the circles among them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::source::{Mention, Module, Path};

/// More re-exports in a row than any real name goes through. It ends a search among globs that import each other.
const MOST_HOPS: usize = 5;

pub struct Crate(pub BTreeMap<Path, Module>);

pub struct Import {
    pub from: Path,
    pub to: Path,
    /// The file, and the path as it is written there.
    pub site: String,
}

/// The members of one folder, each with those that it imports and one import that shows it.
type Folder<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>;

impl Crate {
    pub fn top_level(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter(|place| place.len() == 1).map(|place| place[0].as_str())
    }

    /// Each use of another file's item. A re-exported item belongs to the file that defines it.
    pub fn imports(&self) -> Vec<Import> {
        self.collect(|from, module, mention, path| {
            // A lone lower-case name is a variable, even if a module has that name too.
            let is_variable = |name: &String| mention == Mention::Inline && !module.aliases.contains_key(name);
            if matches!(path, [name] if is_variable(name) && name.starts_with(char::is_lowercase)) {
                return None;
            }
            let to = self.resolve(from, path, MOST_HOPS)?;
            let only_passes_on = mention == Mention::Reexport && to.starts_with(from);
            (to != *from && !only_passes_on).then_some(to)
        })
    }

    /// Each use of another crate, with the path spelt out.
    pub fn foreign_uses(&self) -> Vec<Import> {
        self.collect(|from, module, mention, path| {
            let (first, rest) = path.split_first()?;
            let is_foreign =
                (mention != Mention::Inline || !rest.is_empty()) && self.resolve(from, path, MOST_HOPS).is_none();
            let alias = module.aliases.get(first).filter(|_| mention == Mention::Inline);
            is_foreign.then(|| alias.map_or_else(|| path.to_vec(), |alias| [alias, rest].concat()))
        })
    }

    /// In each folder, the shortest circle through each member that is in no circle reported so far.
    /// A subfolder is one member, and so is the folder's own file.
    pub fn circles(&self) -> Vec<String> {
        let imports = self.imports();
        let mut folders = BTreeMap::<_, Folder>::new();
        for Import { from, to, site } in &imports {
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let [source, target] = [from, to].map(|place| place.get(shared).map_or("", String::as_str));
            folders.entry(&from[..shared]).or_default().entry(source).or_default().entry(target).or_insert(site);
        }
        let mut circles = Vec::new();
        for folder in folders.values() {
            let mut reported = BTreeSet::new();
            for &member in folder.keys() {
                if !reported.contains(member)
                    && let Some(circle) = shortest_circle(folder, member)
                {
                    let (members, sites): (Vec<_>, Vec<_>) = circle.into_iter().unzip();
                    reported.extend(members);
                    circles.push(format!("a circle:\n  {}", sites.join("\n  ")));
                }
            }
        }
        circles
    }

    fn collect(&self, target: impl Fn(&Path, &Module, Mention, &[String]) -> Option<Path>) -> Vec<Import> {
        let (mut found, mut sites) = (Vec::new(), BTreeSet::new());
        for (from, module) in &self.0 {
            for (mention, path) in &module.mentions {
                if let Some(to) = target(from, module, *mention, path) {
                    let site = format!("{} uses {}", module.file, path.join("::"));
                    found.extend(sites.insert(site.clone()).then(|| Import { from: from.clone(), to, site }));
                }
            }
        }
        found
    }

    /// The module that `path` names, or that defines what it names. `None` for what is not in this crate.
    fn resolve(&self, from: &[String], path: &[String], hops: usize) -> Option<Path> {
        let Some((first, rest)) = path.split_first() else {
            return Some(from.to_vec());
        };
        let module = &self.0[from];
        let child = [from, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.enter(&[], rest, hops),
            "self" => self.enter(from, rest, hops),
            "super" => self.enter(from.split_last()?.1, rest, hops),
            // A module and a function may share a name. Only a module can be followed by more.
            _ if self.0.contains_key(&child) && (!rest.is_empty() || !module.aliases.contains_key(first)) => {
                self.enter(&child, rest, hops)
            }
            _ => match module.aliases.get(first) {
                Some(alias) => self.resolve(from, &[alias, rest].concat(), hops.checked_sub(1)?),
                None if module.defines.contains(first) => Some(from.to_vec()),
                None => module.globs.iter().find_map(|glob| {
                    let hops = hops.checked_sub(1)?;
                    self.resolve(&self.resolve(from, glob, hops)?, path, hops)
                }),
            },
        }
    }

    /// The rest of a path that has led to `place`. A name that is not found there was defined by a macro.
    fn enter(&self, place: &[String], rest: &[String], hops: usize) -> Option<Path> {
        self.resolve(place, rest, hops).or_else(|| Some(place.to_vec()))
    }
}

/// Each member on the way from `start` back to it, with the import that leads there.
fn shortest_circle<'a>(folder: &Folder<'a>, start: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let (mut ways, mut seen) = (VecDeque::from([(start, Vec::new())]), BTreeSet::new());
    while let Some((member, way)) = ways.pop_front() {
        for (&next, &site) in folder.get(member).into_iter().flatten() {
            let way = [&way[..], &[(next, site)]].concat();
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                ways.push_back((next, way));
            }
        }
    }
    None
}
