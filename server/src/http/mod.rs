//! HTTP handling that all routes share: connections, access, CORS, compression and errors.

pub(crate) mod access;
pub(crate) mod address;
pub(crate) mod compression;
pub(crate) mod connection;
pub(crate) mod cors;
pub(crate) mod keyring;
pub(crate) mod listener;
pub(crate) mod memory_metrics;
pub(crate) mod metrics;
pub(crate) mod pace;
pub(crate) mod problem;
