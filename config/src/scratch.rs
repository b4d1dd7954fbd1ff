//! Gives a process that uses a shared store a local folder of its own.

use std::fs::{self, File, TryLockError};
use std::io;

use crate::{Settings, without_secrets};

const MAX_NAME_BYTES: usize = 100;

impl Settings {
    /// With a shared store, sets `data_dir` to the first scratch folder that no other process has
    /// locked, so that a restart finds what was built before. The lock lasts until the result is
    /// dropped.
    pub fn claim_scratch(&mut self) -> io::Result<Option<File>> {
        let Some(store) = &self.shared_store else { return Ok(None) };
        let store = without_secrets(store.reveal());
        let words = store.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        name.truncate(MAX_NAME_BYTES);
        let folder = self.scratch_dir.join(name);
        let unusable = |error: io::Error| {
            let folder = folder.display();
            io::Error::other(format!("{folder}: {error}; choose another with --scratch-dir"))
        };
        fs::create_dir_all(&folder).map_err(unusable)?;
        let mut number = 0;
        loop {
            let lock = File::create(folder.join(format!("{number}.lock"))).map_err(unusable)?;
            match lock.try_lock() {
                Ok(()) => {
                    self.data_dir = folder.join(number.to_string());
                    return Ok(Some(lock));
                }
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
        }
    }
}
