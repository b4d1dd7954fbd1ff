//! The one place where bytes become text: in the encoding that is declared, or else in a guessed one.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;

/// How much non-ASCII text the detector is shown. It scores every byte in some 25 encodings.
const SAMPLE_BYTES: usize = 1 << 16;
/// The detector takes a top-level domain as a hint, and this one favours Windows-1252. Without it,
/// Portuguese and French place names are taken for Central European ones.
const WESTERN_HINT: &[u8] = b"fr";

/// A character encoding.
#[derive(Clone, Copy)]
pub struct Encoding(Decoder);

#[derive(Clone, Copy)]
enum Decoder {
    Web(&'static encoding_rs::Encoding),
    /// A DOS code page, which `encoding_rs` lacks.
    Dos(&'static TableType),
}

/// A decoded text file.
pub struct Text<'a> {
    /// The content, without a byte-order mark. Valid UTF-8 is not copied.
    pub content: Cow<'a, str>,
    /// The encoding that was guessed; `None` if one was declared.
    pub guess: Option<Encoding>,
    /// Whether any bytes were invalid, and became U+FFFD.
    pub has_errors: bool,
}

/// Decodes a file by its byte-order mark, else as `declared`, else by [`Encoding::guess`].
pub fn decode_text(bytes: &[u8], declared: Option<Encoding>) -> Text<'_> {
    let mark = encoding_rs::Encoding::for_bom(bytes);
    let declared = mark.map(|(marked, _)| Encoding(Decoder::Web(marked))).or(declared);
    let encoding = declared.unwrap_or_else(|| Encoding::guess([bytes].into_iter()));
    let (content, has_errors) = encoding.decode(&bytes[mark.map_or(0, |(_, length)| length)..]);
    Text { content, guess: declared.is_none().then_some(encoding), has_errors }
}

/// [`decode_text`] for a format that prescribes UTF-8, such as TOML or JSON. Invalid bytes are an error.
pub fn decode_utf8(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let text = decode_text(bytes, Some(Encoding::UTF_8));
    if text.has_errors { Err("it is not UTF-8 text; save it as UTF-8") } else { Ok(text.content) }
}

impl Encoding {
    /// UTF-8.
    pub const UTF_8: Self = Self(Decoder::Web(&encoding_rs::UTF_8_INIT));

    /// The encoding with a label as people and `.cpg` files write it: `utf8`, `ANSI 1251`, `88592`.
    pub fn from_label(label: &str) -> Option<Self> {
        let web = |label: &str| {
            let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
            encoding.map(Decoder::Web).map(Self)
        };
        let label = label.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_ascii_lowercase();
        let squeezed = label.replace([' ', '-', '_'], "");
        let prefixes = ["ansi", "cp", "ibm", "iso", "oem", "windows", "win"];
        let bare = prefixes.iter().find_map(|prefix| squeezed.strip_prefix(prefix));
        let bare = bare.unwrap_or(&squeezed);
        web(&label).or_else(|| web(&squeezed)).or_else(|| match bare.strip_prefix("8859") {
            Some(part) => web(&format!("iso-8859-{part}")),
            None => Self::from_code_page(bare.parse().ok()?),
        })
    }

    /// The encoding with a Microsoft code page number.
    pub fn from_code_page(number: u16) -> Option<Self> {
        let web = codepage::to_encoding_no_replacement(number).map(Decoder::Web);
        web.or_else(|| DECODING_TABLE_CP_MAP.get(&number).map(Decoder::Dos)).map(Self)
    }

    /// The encoding that the language driver id in a dBASE header declares.
    pub fn from_language_driver(id: u8) -> Option<Self> {
        Self::from_code_page(match id {
            0x01 | 0x0b | 0x0d | 0x0f | 0x11 | 0x15 | 0x18 | 0x19 | 0x1b => 437,
            0x02 | 0x0a | 0x0e | 0x10 | 0x12 | 0x14 | 0x16 | 0x1a | 0x1d | 0x25 | 0x37 => 850,
            0x03 | 0x58 | 0x59 => 1252,
            0x04 => 10000,
            0x08 | 0x17 | 0x66 => 865,
            0x13 | 0x7b => 932,
            0x1c | 0x6c => 863,
            0x1f | 0x22 | 0x23 | 0x40 | 0x64 | 0x87 => 852,
            0x24 => 860,
            0x26 | 0x65 => 866,
            0x4d | 0x7a => 936,
            0x4e | 0x79 => 949,
            0x4f | 0x78 => 950,
            0x50 | 0x7c => 874,
            0x67 => 861,
            0x6a | 0x86 => 737,
            0x6b | 0x88 => 857,
            0x7d => 1255,
            0x7e => 1256,
            0x96 => 10007,
            0xc8 => 1250,
            0xc9 => 1251,
            0xca => 1254,
            0xcb => 1253,
            0xcc => 1257,
            _ => return None,
        })
    }

    /// The likeliest encoding of some strings, according to `chardetng`. It is never UTF-16.
    pub fn guess<'a>(strings: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        // The detector would give the same answer, but only after scoring the whole file.
        if strings.clone().all(|string| str::from_utf8(string).is_ok()) {
            return Self::UTF_8;
        }
        // No candidate encoding has these bytes inside a character.
        let pieces = strings.flat_map(|string| string.split(|byte| b"\n\"".contains(byte)));
        let lines = pieces.filter(|piece| !piece.is_ascii()).flat_map(|piece| {
            // A long run of ASCII must not use up the sample.
            let start = encoding_rs::Encoding::ascii_valid_up_to(piece).saturating_sub(64);
            piece[start..].iter().chain(b"\n")
        });
        let sample: Vec<u8> = lines.take(SAMPLE_BYTES).copied().collect();
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, false);
        Self(Decoder::Web(detector.guess(Some(WESTERN_HINT), Utf8Detection::Deny)))
    }

    /// The standard name, such as `windows-1252`, of any encoding that can be guessed.
    pub fn name(self) -> &'static str {
        match self.0 {
            Decoder::Web(encoding) => encoding.name(),
            Decoder::Dos(_) => "a DOS code page",
        }
    }

    /// Decodes one string of a binary format, and tells whether any bytes became U+FFFD.
    pub fn decode(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        match self.0 {
            Decoder::Web(encoding) => encoding.decode_without_bom_handling(bytes),
            Decoder::Dos(table) => match table.decode_string_checked(bytes) {
                Some(text) => (text.into(), false),
                None => (table.decode_string_lossy(bytes).into(), true),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOSCOW: &[u8] = b"\xcc\xee\xf1\xea\xe2\xe0";

    #[test]
    fn a_mark_wins_over_a_declaration_and_that_over_a_guess() {
        let latin = Encoding::from_label("latin1");
        assert_eq!(decode_text("\u{feff}é".as_bytes(), latin).content, "é");
        assert_eq!(decode_text(b"\xfe\xff\0\xe9", latin).content, "é");
        assert_eq!(decode_text(b"a\0b\0", latin).content, "a\0b\0");
        assert_eq!(decode_text(MOSCOW, latin).content, "Ìîñêâà");
        assert_eq!(decode_text(MOSCOW, None).content, "Москва");
        assert!(decode_utf8(MOSCOW).is_err());
    }

    #[test]
    fn the_guess_finds_text_after_much_ascii() {
        for filler in ["0,0\n", "0,0,"] {
            let bytes = [filler.repeat(SAMPLE_BYTES).as_bytes(), MOSCOW].concat();
            assert_eq!(decode_text(&bytes, None).guess.map(Encoding::name), Some("windows-1251"));
        }
    }
}
