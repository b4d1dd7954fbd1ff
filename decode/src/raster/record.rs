//! Saves the blocks' verification states, so that nvCOMP can decode them after a restart.
//!
//! A state is a checksum of the bytes that it vouches for, so a stale or damaged record can only
//! send blocks back to the CPU.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use tilery_config::Quota;

use crate::Raster;
use crate::array::Verification;

impl Raster {
    /// Writes the verification record, replacing any other atomically.
    pub fn save_verifications(&self, path: &Path, quota: &Quota) -> io::Result<()> {
        let persistent =
            |word: &AtomicU64| match Verification::from_word(word.load(Ordering::Relaxed)) {
                Verification::Valid | Verification::Refused => Verification::Unverified.to_word(),
                verification => verification.to_word(),
            };
        let verifications: Vec<_> = self.verifications().map(persistent).collect();
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        quota.meter(file.as_file()).write_all(bytemuck::cast_slice(&verifications))?;
        file.persist(path)?;
        Ok(())
    }

    /// Reads the verification record, if there is one of the right length.
    pub fn load_verifications(&self, path: &Path) {
        let Ok(record) = std::fs::read(path) else { return };
        if record.len() == 8 * self.verifications().count() {
            for (verification, saved) in self.verifications().zip(record.as_chunks().0) {
                verification
                    .compare_exchange(
                        0,
                        u64::from_le_bytes(*saved),
                        Ordering::Relaxed,
                        Ordering::Relaxed,
                    )
                    .ok();
            }
        }
    }

    fn verifications(&self) -> impl Iterator<Item = &AtomicU64> {
        self.images().flat_map(|image| &image.table.verifications)
    }
}
