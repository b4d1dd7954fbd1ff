use std::cell::RefCell;

use libdeflater::{Decompressor, adler32};

/// Whether `stored` is one zlib stream that ends with the block and fills `out` exactly.
///
/// The stream is taken apart as it is for nvCOMP, so what passes here is what nvCOMP is given.
/// `device/inflate/inflate.cu` accepts the same streams.
pub(super) fn decode_regular(stored: &[u8], out: &mut [u8]) -> bool {
    thread_local!(static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new()));
    let [method, flags, raw @ .., a, b, c, d] = stored else { return false };
    let has_dictionary = flags & 0x20 != 0;
    method & 0x0f == 8
        && u16::from_be_bytes([*method, *flags]).is_multiple_of(31)
        && !has_dictionary
        && INFLATER.with_borrow_mut(|inflater| inflater.deflate_decompress(raw, out))
            == Ok(out.len())
        && adler32(out) == u32::from_be_bytes([*a, *b, *c, *d])
}
