//! A layer's compiled styles, kept by the query's own text so that most tiles parse nothing.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::Error;
use crate::params::Format;
use crate::threads::blocking;

/// A layer forgets its styles beyond either limit, so that clients cannot fill memory with them.
const MAX_STYLES: usize = 64;
const MAX_FEATURE_ENTRIES: usize = 16 << 20;
/// The same for a cube.
const MAX_CUBE_STYLES: usize = 1024;
const MAX_STEP_ENTRIES: usize = 1 << 20;

/// Compiled styles by format and query. A full map is cleared.
#[derive(Debug)]
pub(crate) struct StyleCache<T> {
    /// One map for each [`Format`].
    styles: RwLock<[foldhash::HashMap<String, Arc<T>>; 5]>,
    capacity: usize,
    compiling: tokio::sync::Mutex<()>,
}

impl<T: Send + 'static> StyleCache<T> {
    /// A cache for a layer whose styles hold an entry for each of `feature_count` features.
    pub(crate) fn new(feature_count: usize) -> Self {
        Self::with_capacity((MAX_FEATURE_ENTRIES / feature_count.max(1)).clamp(8, MAX_STYLES))
    }

    /// A cache for a cube, where each step that is played is a style, and a style may hold all `steps`.
    pub(crate) fn for_steps(steps: usize) -> Self {
        Self::with_capacity((MAX_STEP_ENTRIES / steps).clamp(8, MAX_CUBE_STYLES))
    }

    /// A cache of up to `capacity` styles for each format.
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { styles: RwLock::default(), capacity, compiling: tokio::sync::Mutex::default() }
    }

    pub(crate) fn get(&self, format: Format, query: &str) -> Option<Arc<T>> {
        self.styles.read()[format as usize].get(query).cloned()
    }

    pub(crate) fn insert(&self, format: Format, query: &str, style: Arc<T>) -> Arc<T> {
        let styles = &mut self.styles.write()[format as usize];
        if styles.len() >= self.capacity {
            styles.clear();
        }
        styles.insert(query.into(), Arc::clone(&style));
        style
    }

    /// Compiles a style that visits every feature. Requests with one `identity` share one
    /// compilation, however their queries are spelled.
    pub(crate) async fn compile_once(
        &self,
        format: Format,
        identity: blake3::Hash,
        compile: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<Arc<T>, Error> {
        self.get_or_compile(format, identity, blocking(compile)).await
    }

    /// As [`Self::compile_once`], for work that chooses its own thread.
    pub(crate) async fn get_or_compile(
        &self,
        format: Format,
        identity: blake3::Hash,
        compile: impl Future<Output = Result<T, Error>>,
    ) -> Result<Arc<T>, Error> {
        // No query has a # in it.
        let (key, _guard) = (format!("#{identity}"), self.compiling.lock().await);
        match self.get(format, &key) {
            Some(style) => Ok(style),
            None => Ok(self.insert(format, &key, Arc::new(compile.await?))),
        }
    }
}
