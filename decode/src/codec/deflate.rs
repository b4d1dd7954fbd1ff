use std::cell::RefCell;
use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use libdeflater::{Decompressor, adler32};

thread_local!(static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new()));

/// Whether `stored` is a gzip member with no optional fields that fills `out` exactly.
///
/// `device/inflate/gunzip.cu` accepts the same members.
pub(super) fn decode_gzip(stored: &[u8], out: &mut [u8]) -> bool {
    stored.get(3) == Some(&0)
        && stored.ends_with(&(out.len() as u32).to_le_bytes())
        && INFLATER.with_borrow_mut(|inflater| inflater.gzip_decompress(stored, out))
            == Ok(out.len())
}

/// Whether `stored` is one zlib stream that ends with the block and fills `out` exactly.
///
/// The stream is split as it is for nvCOMP. `device/inflate/inflate.cu` accepts the same streams.
pub(super) fn decode_regular(stored: &[u8], out: &mut [u8]) -> bool {
    let [method, flags, raw @ .., a, b, c, d] = stored else { return false };
    let has_dictionary = flags & 0x20 != 0;
    method & 0x0f == 8
        && u16::from_be_bytes([*method, *flags]).is_multiple_of(31)
        && !has_dictionary
        && INFLATER.with_borrow_mut(|inflater| inflater.deflate_decompress(raw, out))
            == Ok(out.len())
        && adler32(out) == u32::from_be_bytes([*a, *b, *c, *d])
}

/// Whether `stored` is exactly one zlib stream of `decoded_len` bytes by zlib's rules, which unlike
/// libdeflate's refuse reserved symbols and incomplete Huffman codes.
pub(crate) fn is_conforming_zlib(stored: &[u8], decoded_len: usize) -> bool {
    let (mut decoder, len) = (ZlibDecoder::new(stored), decoded_len as u64);
    io::copy(&mut decoder.by_ref().take(len + 1), &mut io::sink()).is_ok_and(|read| read == len)
        && decoder.total_in() == stored.len() as u64
}
