//! The layer ids that a caller has each right to.

use foldhash::HashSet;
use tilery_config::Right;
use wildmatch::WildMatch;

/// The ids that a list of ids and globs matches.
#[derive(Clone, Debug, Default)]
struct IdSet {
    is_all: bool,
    ids: HashSet<String>,
    globs: Vec<WildMatch>,
}

impl IdSet {
    fn add(&mut self, pattern: &str) {
        if !pattern.is_empty() && pattern.bytes().all(|byte| byte == b'*') {
            self.is_all = true;
        } else if pattern.contains(['*', '?']) {
            self.globs.push(WildMatch::new(pattern));
        } else {
            self.ids.insert(pattern.into());
        }
    }
}

/// The layer ids that a caller has each right to. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// One for each [`Right`].
    sets: [IdSet; 3],
    /// A hash of all grants.
    pub(super) identity: u128,
    pub(super) lacks_token: bool,
}

impl Scope {
    /// Every right to every layer.
    pub fn everything() -> Self {
        Self::default().with(&["*"], &[Right::Data, Right::Write])
    }

    /// The scope of a caller who has no token, and so is asked for one where others get "not found".
    pub fn without_token() -> Self {
        Self { lacks_token: true, ..Self::default() }
    }

    /// Adds rights to the layers that the ids or globs match. The right to data includes that to tiles.
    pub fn with(mut self, patterns: &[impl AsRef<str>], rights: &[Right]) -> Self {
        let implied = rights.contains(&Right::Data).then_some(Right::Tiles);
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.identity.to_le_bytes());
        for right in rights.iter().copied().chain(implied) {
            for pattern in patterns.iter().map(AsRef::as_ref) {
                self.sets[right as usize].add(pattern);
                hasher.update(&[right as u8]).update(pattern.as_bytes());
            }
        }
        let mut identity = [0; 16];
        hasher.finalize_xof().fill(&mut identity);
        Self { identity: u128::from_le_bytes(identity), ..self }
    }

    /// Whether the right covers an id, whether or not there is such a layer.
    pub(super) fn covers(&self, right: Right, id: &str) -> bool {
        let IdSet { is_all, ids, globs } = &self.sets[right as usize];
        *is_all || ids.contains(id) || globs.iter().any(|glob| glob.matches(id))
    }

    /// Whether the right covers every id.
    pub fn covers_all(&self, right: Right) -> bool {
        self.sets[right as usize].is_all
    }

    /// Whether the right covers some id.
    pub fn covers_any(&self, right: Right) -> bool {
        let IdSet { is_all, ids, globs } = &self.sets[right as usize];
        *is_all || !ids.is_empty() || !globs.is_empty()
    }
}
