//! The compressions that `Content-Encoding` names. None is asked for, but a bucket sends an object
//! as it was stored, and some servers compress whatever the request says.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use reqwest::header::{self, HeaderMap};

/// An object may be stored compressed and be compressed again by a proxy, but no more often.
const MAX_ENCODINGS: usize = 3;
const BROTLI_BUFFER_BYTES: usize = 64 << 10;
/// The first byte of Brotli's large-window variant, which HTTP forbids and which may claim 1 GiB.
const BROTLI_LARGE_WINDOW: u8 = 0x11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Encoding {
    /// A response's encodings, in the order in which they must be undone. Other words are ignored,
    /// since objects are often labelled `aws-chunked`, `UTF-8` or `binary` without being encoded.
    pub(crate) fn of(headers: &HeaderMap) -> Vec<Self> {
        let lists = headers.get_all(header::CONTENT_ENCODING).iter();
        let names = lists.filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
        let known = |name: &str| match &*name.trim().to_ascii_lowercase() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "br" => Some(Self::Brotli),
            "zstd" => Some(Self::Zstd),
            _ => None,
        };
        names.rev().filter_map(known).take(MAX_ENCODINGS).collect()
    }

    pub(crate) fn decoder<'a>(self, encoded: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let mut encoded = BufReader::new(encoded);
        let start = encoded.fill_buf()?.first_chunk().copied();
        Ok(match (self, start) {
            (Self::Gzip, Some([0x1f, 0x8b])) => Box::new(MultiGzDecoder::new(encoded)),
            // The standard wraps Deflate in zlib's header, which some servers leave out.
            (Self::Deflate, Some(start))
                if start[0] & 0x0f == 8 && u16::from_be_bytes(start).is_multiple_of(31) =>
            {
                Box::new(ZlibDecoder::new(encoded))
            }
            (Self::Deflate, _) => Box::new(DeflateDecoder::new(encoded)),
            (Self::Brotli, Some([first, _])) if first != BROTLI_LARGE_WINDOW => {
                Box::new(brotli_decompressor::Decompressor::new(encoded, BROTLI_BUFFER_BYTES))
            }
            (Self::Zstd, Some(_)) => Box::new(zstd::Decoder::with_buffer(encoded)?),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        })
    }
}

/// What the first bytes of a body decode to, up to `max_len`. `None` if the body is not encoded as
/// it is labelled, as when a tool has marked every upload as gzipped.
pub(crate) fn decode_start(encodings: &[Encoding], start: &[u8], max_len: u64) -> Option<Vec<u8>> {
    let (start, mut decoded): (Box<dyn Read>, _) = (Box::new(start), Vec::new());
    let decoder = encodings.iter().try_fold(start, |encoded, encoding| encoding.decoder(encoded));
    match decoder.and_then(|decoder| decoder.take(max_len).read_to_end(&mut decoded)) {
        Err(error) if decoded.is_empty() && error.kind() != io::ErrorKind::UnexpectedEof => None,
        _ => Some(decoded),
    }
}
