use std::cell::RefCell;

use zstd::zstd_safe::{DCtx, find_frame_compressed_size};

/// Whether `stored` is one frame that ends with the block and fills `out` exactly.
pub(super) fn decode_regular(stored: &[u8], out: &mut [u8]) -> bool {
    thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));
    find_frame_compressed_size(stored) == Ok(stored.len())
        && CONTEXT.with_borrow_mut(|context| context.decompress(out, stored)) == Ok(out.len())
}
