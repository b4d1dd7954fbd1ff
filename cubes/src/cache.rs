//! Decoded chunks that several blocks are cut from.

/// A cache of chunks that hold many steps or a whole field. One serves all cubes.
#[derive(Debug)]
pub struct ChunkCache {
    _budget: usize,
}

impl ChunkCache {
    /// An empty cache of about `budget` bytes.
    pub fn new(budget: usize) -> Self {
        Self { _budget: budget }
    }
}
