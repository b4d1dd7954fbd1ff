//! Calls into the HDF5 library.

use hdf5_reader::error::Error;
use tilery_config::{Excess, without_panics};
use tilery_decode::DecodeError;

/// Runs code of the HDF5 library, which may panic on a damaged file.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, DecodeError> {
    let unreadable = || DecodeError::Damaged("its HDF5 structure cannot be read".into());
    without_panics(work).ok_or_else(unreadable)?.map_err(translate)
}

/// Passes one of our errors through the library.
pub(crate) fn wrap(error: DecodeError) -> Error {
    std::io::Error::other(error).into()
}

fn translate(error: Error) -> DecodeError {
    match error {
        Error::Context { source, .. } => translate(*source),
        Error::Io(error) => error.into(),
        Error::ResourceLimit(cause) => Excess(cause).into(),
        Error::UnsupportedLayoutClass(3) => DecodeError::Unsupported(
            "a virtual dataset of HDF5, whose values lie in other files".into(),
        ),
        other => DecodeError::Damaged(format!("in its HDF5 structure, {other}")),
    }
}
