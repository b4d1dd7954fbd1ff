//! Character encodings, by the names that people, .cpg files and dBASE give them.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;

use super::draft::Notes;
use crate::error::{Result, invalid, quoted};

pub(super) const GUESSED: &str = "the text is not UTF-8 and names no encoding, so it was read as \
                                  Windows-1252; name another with ?encoding=";
pub(super) const REPLACED: &str = "some bytes are not valid in the text's encoding and were \
                                   replaced; name another with ?encoding=";

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Web(&'static encoding_rs::Encoding),
    Dos(&'static TableType),
}

impl Encoding {
    pub(super) fn asked_for(label: &str) -> Result<Self> {
        Self::named(label).ok_or_else(|| {
            invalid!(
                "found the encoding {}; ?encoding= takes a name such as utf-8, windows-1251, \
                 iso-8859-2, shift_jis or cp850",
                quoted(label)
            )
        })
    }

    pub(super) fn named(label: &str) -> Option<Self> {
        let label = label.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_ascii_lowercase();
        let squeezed = label.replace([' ', '-', '_'], "");
        let prefixes = ["ansi", "cp", "ibm", "iso", "oem", "windows", "win"];
        let bare = prefixes.iter().find_map(|prefix| squeezed.strip_prefix(prefix));
        let bare = bare.unwrap_or(&squeezed);
        let labelled = Self::web(&label).or_else(|| Self::web(&squeezed));
        labelled.or_else(|| match bare.strip_prefix("8859") {
            Some(part) => Self::web(&format!("iso-8859-{part}")),
            None => Self::code_page(bare.parse().ok()?),
        })
    }

    /// By Microsoft's number.
    pub(super) fn code_page(number: u16) -> Option<Self> {
        match number {
            874 | 1250..=1258 => Self::web(&format!("windows-{number}")),
            932 => Self::web("shift_jis"),
            936 => Self::web("gbk"),
            949 => Self::web("euc-kr"),
            950 => Self::web("big5"),
            10000 => Self::web("macintosh"),
            10007 => Self::web("x-mac-cyrillic"),
            20866 => Self::web("koi8-r"),
            28591..=28606 => Self::web(&format!("iso-8859-{}", number - 28590)),
            65001 => Some(Self::Web(UTF_8)),
            _ => DECODING_TABLE_CP_MAP.get(&number).map(Self::Dos),
        }
    }

    fn web(label: &str) -> Option<Self> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Web)
    }

    /// The text, and whether any bytes had to be replaced.
    pub(super) fn decode(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        match self {
            Self::Web(encoding) => encoding.decode_without_bom_handling(bytes),
            Self::Dos(table) => match table.decode_string_checked(bytes) {
                Some(text) => (text.into(), false),
                None => (table.decode_string_lossy(bytes).into(), true),
            },
        }
    }
}

/// A text file by its byte-order mark, else as given, else as UTF-8 if it is valid.
pub(super) fn decode_file<'a>(
    bytes: &'a [u8],
    given: Option<Encoding>,
    notes: &mut Notes,
) -> Cow<'a, str> {
    let (encoding, start) = match (encoding_rs::Encoding::for_bom(bytes), bytes, given) {
        (Some((marked, length)), ..) => (Encoding::Web(marked), length),
        (_, [1..=255, 0, 1..=255, 0, ..], _) => (Encoding::Web(UTF_16LE), 0),
        (_, [0, 1..=255, 0, 1..=255, ..], _) => (Encoding::Web(UTF_16BE), 0),
        (.., Some(given)) => (given, 0),
        (.., None) => {
            if let Ok(text) = str::from_utf8(bytes) {
                return text.into();
            }
            notes.add(GUESSED);
            (Encoding::Web(WINDOWS_1252), 0)
        }
    };
    let (text, replaced) = encoding.decode(&bytes[start..]);
    if replaced {
        notes.add(REPLACED);
    }
    text
}
