//! The fonts of this process: the built-in one, those of `--fonts`, and the system's.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use harfrust::{Direction, Script, ShapePlan};
use parking_lot::RwLock;
use skrifa::{FontRef, MetadataProvider};

const BUILT_IN_FAMILY: &str = "dejavusans";
const REGULAR: u16 = 400;
const SEMIBOLD: u16 = 600;
/// The words that may end a font's name, and the weights that they stand for.
const WEIGHTS: [(&str, u16); 14] = [
    ("thin", 100),
    ("extralight", 200),
    ("light", 300),
    ("regular", 400),
    ("normal", 400),
    ("book", 400),
    ("roman", 400),
    ("medium", 500),
    ("semibold", 600),
    ("demibold", 600),
    ("bold", 700),
    ("extrabold", 800),
    ("black", 900),
    ("heavy", 900),
];

static CONFIGURED: OnceLock<fontdb::Database> = OnceLock::new();
static LIBRARY: LazyLock<Library> = LazyLock::new(Library::load);

/// Adds font files, or folders of them, to those of the system. Call it before any text is shaped.
pub fn use_fonts(paths: &[PathBuf]) -> Result<(), String> {
    let mut database = fontdb::Database::new();
    for path in paths {
        let (before, failed) =
            (database.len(), |cause| format!("fonts: {}: {cause}", path.display()));
        if path.is_dir() {
            database.load_fonts_dir(path);
        } else {
            database.load_font_file(path).map_err(|error| failed(error.to_string()))?;
        }
        if database.len() == before {
            return Err(failed(
                "there is no TrueType or OpenType font (.ttf, .otf, .ttc) here".into(),
            ));
        }
    }
    if !paths.is_empty() && CONFIGURED.set(database).is_err() {
        return Err(
            "fonts: they can be given only once in a process, before any label is drawn".into()
        );
    }
    Ok(())
}

/// A hash of the fonts that labels may use. The first call lists them, and so blocks.
pub fn fonts_identity() -> blake3::Hash {
    LIBRARY.identity
}

/// Whether a name such as `Noto Sans Bold` is that of a family that is installed or built in.
pub fn has_font(name: &str) -> bool {
    named(name).is_some()
}

/// A weight, and whether letters slant.
#[derive(Clone, Copy, Debug)]
struct Style {
    weight: u16,
    is_italic: bool,
}

impl Style {
    /// The style that some words spell, unless one is no word for a style.
    fn of_words(words: &[String]) -> Option<Self> {
        let all = words.concat();
        let upright = all.replace("italic", "").replace("oblique", "");
        let named = || WEIGHTS.iter().find(|(word, _)| *word == upright).map(|(_, weight)| *weight);
        let weight = if upright.is_empty() { REGULAR } else { named()? };
        Some(Self { weight, is_italic: upright.len() < all.len() })
    }
}

/// Plans by script, and by whether text runs from right to left.
type Plans = foldhash::HashMap<(Option<Script>, bool), Arc<ShapePlan>>;

/// One font, ready for shaping and drawing.
pub(crate) struct Face {
    pub(super) id: u32,
    data: (&'static [u8], u32),
    pub(super) font: harfrust::Font,
    plans: RwLock<Plans>,
}

impl std::fmt::Debug for Face {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Face {}", self.id)
    }
}

impl Face {
    fn new(data: &'static [u8], index: u32) -> Option<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // A variable font's default instance may be its thinnest.
        let font = harfrust::Font::new(data, index).filter(|font| font.units_per_em() > 0)?;
        let font = font.instance_builder().variations([("wght", f32::from(REGULAR))]).build();
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        Some(Self { id, data: (data, index), font, plans: RwLock::default() })
    }

    fn built_in(style: Style) -> Option<&'static Self> {
        static FACES: LazyLock<[Option<Face>; 3]> = LazyLock::new(|| {
            [dejavu::sans::regular(), dejavu::sans::oblique(), dejavu::sans::bold()]
                .map(|data| Face::new(data, 0))
        });
        FACES[if style.weight >= SEMIBOLD { 2 } else { usize::from(style.is_italic) }].as_ref()
    }

    pub(super) fn has(&self, character: char) -> bool {
        self.font.charmap().map_unicode(character).is_some_and(|glyph| glyph.to_u32() != 0)
    }

    pub(super) fn tables(&self) -> Option<FontRef<'static>> {
        FontRef::from_index(self.data.0, self.data.1).ok()
    }

    /// The lookups for a script and a direction, which take far longer to find than to apply.
    pub(super) fn plan(&self, script: Option<Script>, direction: Direction) -> Arc<ShapePlan> {
        let key = (script, direction == Direction::RightToLeft);
        let cached = self.plans.read().get(&key).cloned();
        cached.unwrap_or_else(|| {
            let plan = Arc::new(ShapePlan::new(&self.font, direction, script, None, &[]));
            Arc::clone(self.plans.write().entry(key).or_insert(plan))
        })
    }
}

/// A font in a file, which is read when text first needs it.
struct Installed {
    database: &'static fontdb::Database,
    info: &'static fontdb::FaceInfo,
    /// The names of the font's family, in lower case with no spaces.
    families: Vec<String>,
    is_configured: bool,
    /// The ranges of characters that it has outlines for, in order.
    characters: OnceLock<Vec<[u32; 2]>>,
    face: OnceLock<Option<Face>>,
}

impl Installed {
    fn face(&self) -> Option<&Face> {
        // A copy, unlike a mapping, is safe if the file is replaced.
        let read = |data: &[u8], index| Face::new(data.to_vec().leak(), index);
        self.face
            .get_or_init(|| self.database.with_face_data(self.info.id, read).flatten())
            .as_ref()
    }

    fn has(&self, character: char) -> bool {
        let list = |data: &[u8], index| {
            let font = FontRef::from_index(data, index).ok()?;
            font.outline_glyphs().format()?;
            let mut codes: Vec<_> = font.charmap().mappings().map(|(code, _)| code).collect();
            codes.sort_unstable();
            let runs = codes.chunk_by(|a, b| b - a <= 1);
            Some(runs.map(|run| [run[0], run[run.len() - 1]]).collect())
        };
        let read =
            || self.database.with_face_data(self.info.id, list).flatten().unwrap_or_default();
        let (ranges, code) = (self.characters.get_or_init(read), u32::from(character));
        ranges
            .get(ranges.partition_point(|range| range[1] < code))
            .is_some_and(|range| range[0] <= code)
    }

    /// How unlike a style the font is.
    fn distance(&self, style: Style) -> (bool, bool, u16) {
        let is_italic = self.info.style != fontdb::Style::Normal;
        let is_stretched = self.info.stretch != fontdb::Stretch::Normal;
        (is_stretched, is_italic != style.is_italic, self.info.weight.0.abs_diff(style.weight))
    }
}

struct Library {
    /// In an order that does not depend on the file system's: sans-serif fonts first.
    fonts: Vec<Installed>,
    identity: blake3::Hash,
}

impl Library {
    fn load() -> Self {
        static SYSTEM: OnceLock<fontdb::Database> = OnceLock::new();
        let system = SYSTEM.get_or_init(|| {
            let mut database = fontdb::Database::new();
            database.load_system_fonts();
            database
        });
        let mut fonts = Vec::new();
        for (database, is_configured) in
            [(CONFIGURED.get_or_init(Default::default), true), (system, false)]
        {
            fonts.extend(database.faces().map(|info| Installed {
                database,
                info,
                families: info.families.iter().map(|(name, _)| words(name).concat()).collect(),
                is_configured,
                characters: OnceLock::new(),
                face: OnceLock::new(),
            }));
        }
        fonts.sort_by_key(|font| {
            let name: &'static str = &font.info.post_script_name;
            (!font.is_configured, font.info.monospaced, !name.contains("Sans"), name)
        });
        let mut hasher = blake3::Hasher::new();
        for font in &fonts {
            hasher
                .update(font.info.post_script_name.as_bytes())
                .update(&[font.is_configured.into()]);
        }
        Self { fonts, identity: hasher.finalize() }
    }
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The font that is nearest to a name's style, among those of its family.
fn named(name: &str) -> Option<&'static Face> {
    let words = words(name);
    (1..=words.len()).rev().find_map(|split| {
        let (family, style) = (words[..split].concat(), Style::of_words(&words[split..])?);
        if family == BUILT_IN_FAMILY {
            return Face::built_in(style);
        }
        let members = LIBRARY.fonts.iter().filter(|font| font.families.contains(&family));
        members.min_by_key(|font| font.distance(style))?.face()
    })
}

/// The fonts for one label, in order of preference.
pub(super) struct FontStack {
    /// The fonts that the style names, and then the built-in fonts.
    pub(super) faces: Vec<&'static Face>,
    style: Style,
}

impl FontStack {
    pub(super) fn new(names: &[String]) -> Self {
        let regular = Style { weight: REGULAR, is_italic: false };
        let first = names.first().map(|name| words(name)).unwrap_or_default();
        let style = (1..first.len()).find_map(|split| Style::of_words(&first[split..]));
        let style = style.unwrap_or(regular);
        let built_in = [style, regular].into_iter().filter_map(Face::built_in);
        Self { faces: names.iter().filter_map(|name| named(name)).chain(built_in).collect(), style }
    }

    /// The best font that has all of some characters.
    pub(super) fn covering(&self, characters: &[char]) -> Option<&'static Face> {
        let has_all =
            |face: &&'static Face| characters.iter().all(|&character| face.has(character));
        self.faces.iter().copied().find(has_all).or_else(|| {
            let has_all =
                |font: &&Installed| characters.iter().all(|&character| font.has(character));
            let best = |is_configured: bool| {
                let fonts = LIBRARY.fonts.iter().filter(|font| font.is_configured == is_configured);
                fonts.filter(has_all).min_by_key(|font| font.distance(self.style))
            };
            best(true).or_else(|| best(false))?.face()
        })
    }
}
