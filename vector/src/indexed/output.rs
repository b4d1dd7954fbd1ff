//! Lays out sections in the file, with those of one column together.

use std::io::{self, Write};

use bytemuck::{bytes_of, cast_slice};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::layout::{ChunkEntry, MAGIC, Metadata, SectionEntry, Trailer};

/// The sections of one column are written together once they are this long, so that reading a
/// column touches few pages of the others.
const STRIPE_BYTES: usize = 1 << 20;
/// A table of many columns has shorter stripes, so that they all fit in this much memory.
const MAX_BUFFERED_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Stripe {
    bytes: Vec<u8>,
    /// The entries of the sections in `bytes`, whose offsets are still within it.
    entries: Vec<usize>,
}

pub(super) struct Output<'a> {
    out: &'a mut dyn Write,
    offset: u64,
    stripes: Vec<Stripe>,
    sections: Vec<SectionEntry>,
    pub(super) chunks: Vec<ChunkEntry>,
}

impl<'a> Output<'a> {
    pub(super) fn new(out: &'a mut dyn Write, sections_per_chunk: usize) -> Self {
        let stripes = std::iter::repeat_with(Stripe::default).take(sections_per_chunk).collect();
        Self { out, offset: 0, stripes, sections: Vec::new(), chunks: Vec::new() }
    }

    /// Adds the next section, whose bytes `write` appends. A chunk must have each of its sections in turn.
    pub(super) fn section(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let (kind, limit) =
            (self.sections.len() % self.stripes.len(), MAX_BUFFERED_BYTES / self.stripes.len());
        let Stripe { bytes, entries } = &mut self.stripes[kind];
        let start = bytes.len();
        write(bytes);
        let (length, checksum) = ((bytes.len() - start) as u64, xxh3_64(&bytes[start..]));
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        entries.extend((length > 0).then_some(self.sections.len()));
        self.sections.push(SectionEntry { offset: start as u64, length, checksum });
        if bytes.len() >= STRIPE_BYTES.min(limit) { self.flush(kind) } else { Ok(()) }
    }

    fn flush(&mut self, kind: usize) -> io::Result<()> {
        let Stripe { bytes, entries } = &mut self.stripes[kind];
        self.out.write_all(bytes)?;
        entries.drain(..).for_each(|entry| self.sections[entry].offset += self.offset);
        self.offset += bytes.len() as u64;
        bytes.clear();
        Ok(())
    }

    pub(super) fn finish(mut self, metadata: &Metadata) -> io::Result<()> {
        (0..self.stripes.len()).try_for_each(|kind| self.flush(kind))?;
        let (sections, chunks): (&[u8], &[u8]) =
            (cast_slice(&self.sections), cast_slice(&self.chunks));
        let (json, mut hasher) = (serde_json::to_vec(metadata)?, Xxh3::new());
        hasher.update(chunks);
        hasher.update(&json);
        let chunks_offset = self.offset + sections.len() as u64;
        let trailer = Trailer {
            sections_offset: self.offset,
            chunks_offset,
            metadata_offset: chunks_offset + chunks.len() as u64,
            checksum: hasher.digest(),
            magic: MAGIC,
        };
        [sections, chunks, &json, bytes_of(&trailer)]
            .iter()
            .try_for_each(|bytes| self.out.write_all(bytes))?;
        self.out.flush()
    }
}
