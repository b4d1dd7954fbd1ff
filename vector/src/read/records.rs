//! Metered columns and unpacking for readers in other crates, whose records are not features.

use std::rc::Rc;

use tilery_config::{Lease, Limits};

use super::attributes::Attributes;
use super::builder::Notes;
use super::gzip;
use super::meter::Meter;
use crate::error::Result;
use crate::{Field, Value};

/// Builds columns from values of any type, within the limits and the memory budget of vector files.
pub struct Records(Attributes);

impl Records {
    /// Empty columns, which grow `lease`.
    pub fn new(limits: &Limits, lease: &Lease) -> Self {
        Self(Attributes::new(&Meter::new(limits, lease, 0)))
    }

    pub(super) fn meter(&self) -> &Rc<Meter> {
        &self.0.meter
    }

    /// Counts a file that was read, which is unpacked if it is gzipped. Its memory is leased until
    /// [`Self::release`].
    pub fn admit(&self, file: Vec<u8>) -> Result<Vec<u8>> {
        self.meter().hold_beside(file.len())?;
        if file.starts_with(&gzip::SIGNATURE) { gzip::unpack(file, self.meter()) } else { Ok(file) }
    }

    /// Returns the memory of a file that [`Self::admit`] returned.
    pub fn release(&self, bytes: usize) {
        self.meter().release(bytes);
    }

    /// Counts memory that the caller keeps beside the columns.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.meter().spend(bytes)
    }

    /// The index of the column with a name, which is added if it is new.
    pub fn column(&mut self, name: &str) -> Result<usize> {
        self.0.find_or_add(name, usize::MAX)
    }

    /// Sets a value in a column's last row, or in a later one.
    pub fn set(&mut self, row: usize, column: usize, value: Value<'_>) -> Result<()> {
        self.0.set(row, column, value)
    }

    /// The columns, padded with nulls to `rows`.
    pub fn finish(self, rows: usize) -> Result<Vec<Field>> {
        self.0.finish(rows, &mut Notes::default())
    }
}
