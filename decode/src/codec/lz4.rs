//! LZ4 blocks: bare, as in Blosc, or after their decoded length, as in Zarr.

/// Decodes a bare LZ4 block, which must fill `out` exactly.
pub(super) fn decode_block(stored: &[u8], out: &mut [u8]) -> Result<(), String> {
    match lz4_flex::block::decompress_into(stored, out) {
        Ok(len) if len == out.len() => Ok(()),
        Ok(len) => Err(format!("it decodes to {len} bytes, not {}", out.len())),
        Err(error) => Err(error.to_string()),
    }
}

/// The decoded length that Zarr's LZ4 codec puts first, and the block after it.
pub(crate) fn split(stored: &[u8]) -> Result<(usize, &[u8]), String> {
    let (len, block) = stored.split_first_chunk().ok_or("its data ends too soon")?;
    Ok((u32::from_le_bytes(*len) as usize, block))
}

pub(super) fn decode(stored: &[u8], out: &mut [u8]) -> Result<(), String> {
    match split(stored)? {
        (len, block) if len == out.len() => decode_block(block, out),
        (len, _) => Err(format!("it decodes to {len} bytes, not {}", out.len())),
    }
}
