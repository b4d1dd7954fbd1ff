//! The KML documents in a zip, and the links between them.

use foldhash::{HashMap, HashSet};
use percent_encoding::percent_decode_str;

/// The KML members of a zip, in its order.
#[derive(Default)]
pub(super) struct Documents {
    members: Vec<Document>,
    /// The position in `members` of each path, in lower case.
    by_path: HashMap<String, usize>,
}

struct Document {
    /// The member's index in the zip.
    index: usize,
    path: String,
    /// The addresses of its network links.
    links: Vec<String>,
}

/// What a document leads to inside its zip.
#[derive(Default)]
pub(super) struct Linked {
    /// The indices in the zip of the other documents, each once.
    pub members: Vec<usize>,
    /// The addresses that lead to a document in the zip.
    pub followed: HashSet<String>,
    /// The paths of the documents that can be reached from no main document.
    pub left_out: Vec<String>,
}

impl Documents {
    pub(super) fn add(&mut self, index: usize, path: String, links: Vec<String>) {
        self.by_path.insert(path.to_lowercase(), self.members.len());
        self.members.push(Document { index, path, links });
    }

    /// The index and path of each main document: `doc.kml`, or else all that no other links to.
    pub(super) fn mains(&self) -> Vec<(usize, String)> {
        let described = |position: usize| {
            let Document { index, path, .. } = &self.members[position];
            (*index, path.clone())
        };
        self.main_positions().into_iter().map(described).collect()
    }

    pub(super) fn linked_from(&self, main: &str) -> Linked {
        let Some(&main) = self.by_path.get(&main.to_lowercase()) else { return Linked::default() };
        let reached = self.reached(vec![main]);
        let links = reached.iter().flat_map(|&position| self.links(position));
        let by_any: HashSet<_> = self.reached(self.main_positions()).into_iter().collect();
        let left_out = (0..self.members.len()).filter(|position| !by_any.contains(position));
        Linked {
            members: reached[1..].iter().map(|&position| self.members[position].index).collect(),
            followed: links.map(|(address, _)| address.to_owned()).collect(),
            left_out: left_out.map(|position| self.members[position].path.clone()).collect(),
        }
    }

    fn main_positions(&self) -> Vec<usize> {
        if let Some(&main) = self.by_path.get("doc.kml") {
            return vec![main];
        }
        let all = 0..self.members.len();
        let links = all.clone().flat_map(|position| self.links(position));
        let targets: HashSet<_> = links.map(|(_, target)| target).collect();
        let mains: Vec<_> = all.clone().filter(|position| !targets.contains(position)).collect();
        // Links may form a cycle.
        if mains.is_empty() { all.take(1).collect() } else { mains }
    }

    /// Some documents, followed by all that they lead to.
    fn reached(&self, mut positions: Vec<usize>) -> Vec<usize> {
        let (mut seen, mut next) = (positions.iter().copied().collect::<HashSet<_>>(), 0);
        while let Some(&position) = positions.get(next) {
            let targets = self.links(position).map(|(_, target)| target);
            positions.extend(targets.filter(|&target| seen.insert(target)));
            next += 1;
        }
        positions
    }

    /// A document's links that stay in the zip: each one's address and the position of its target.
    fn links(&self, position: usize) -> impl Iterator<Item = (&str, usize)> {
        let Document { path, links, .. } = &self.members[position];
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        links.iter().filter_map(move |address| {
            let decoded = percent_decode_str(address).decode_utf8_lossy();
            // Writers disagree on whether a link starts from its document or from the zip's root.
            let tried = [(folder, &**address), (folder, &*decoded), ("", &*decoded)];
            let find = |(folder, address)| self.by_path.get(&joined(folder, address)?).copied();
            Some((&**address, tried.into_iter().find_map(find)?))
        })
    }
}

/// The path in lower case that a relative address names; `None` if it leaves the zip.
fn joined(folder: &str, address: &str) -> Option<String> {
    let mut steps = Vec::new();
    for step in folder.split('/').chain(address.split(['/', '\\'])) {
        match step {
            "" | "." => {}
            ".." => steps.truncate(steps.len().checked_sub(1)?),
            name => steps.push(name),
        }
    }
    Some(steps.join("/").to_lowercase())
}
