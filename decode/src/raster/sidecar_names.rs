//! What a raster's sidecar files are called, and which are worth a request on another machine.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use crate::bands::finite;
use crate::format::Header;
use crate::{DecodeError, RasterFormat, Source};

/// The largest block that a COG usually has. An image within one such block needs no overviews.
const MAX_USUAL_BLOCK_SIDE: u32 = 512;

/// What a sidecar file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SidecarKind {
    /// `.ovr`.
    Overviews,
    /// `.msk`.
    Mask,
    /// A world file, such as `.tfw`.
    World,
    /// `.prj`.
    Projection,
    /// `.aux.xml`.
    Auxiliary,
    /// `.vat.dbf`.
    AttributeTable,
    /// MapInfo's `.tab`.
    MapInfo,
}

/// Something for each kind of sidecar file, in the order of [`SidecarKind::ALL`].
pub(super) type ByKind<T> = [T; SidecarKind::ALL.len()];

/// A name that a remote raster's sidecar file may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SidecarName {
    /// The file's name, percent-encoded as the raster's is.
    pub name: String,
    /// What the file would hold.
    pub kind: SidecarKind,
    /// Whether the name is likely enough to be asked for when no listing shows it.
    pub is_usual_spelling: bool,
}

/// The folder of a raster on another machine.
pub trait RemoteFolder {
    /// Opens those of the files that exist, concurrently. The result has an entry for each.
    fn open(&self, wanted: &[SidecarName]) -> Result<Vec<Option<Arc<Source>>>, DecodeError>;
}

impl SidecarKind {
    const ALL: [Self; 7] = [
        Self::Overviews,
        Self::Mask,
        Self::World,
        Self::Projection,
        Self::Auxiliary,
        Self::AttributeTable,
        Self::MapInfo,
    ];

    /// The paths that such a file may have, in order of preference, each in lower and then in upper case.
    fn paths(self, raster: &Path, format: &RasterFormat) -> Vec<[PathBuf; 2]> {
        let stem = raster.with_extension("");
        let (base, suffixes): (&Path, &[&str]) = match self {
            Self::Overviews => (raster, &[".ovr"]),
            Self::Mask => (raster, &[".msk"]),
            Self::World => (&stem, format.world_file_suffixes),
            Self::Projection => (&stem, &[".prj"]),
            Self::Auxiliary => (raster, &[".aux.xml"]),
            Self::AttributeTable => (raster, &[".vat.dbf"]),
            Self::MapInfo => (&stem, &[".tab"]),
        };
        let spellings = |suffix: &&str| {
            [suffix.to_lowercase(), suffix.to_uppercase()].map(|suffix| with_suffix(base, &suffix))
        };
        suffixes.iter().map(spellings).collect()
    }

    fn names(self, raster: &Path, format: &RasterFormat) -> Vec<SidecarName> {
        let extension = raster.extension().unwrap_or_default().to_string_lossy();
        // Without these a raster cannot be placed, so no spelling is left untried.
        let tries_capitals = extension.starts_with(char::is_uppercase)
            || matches!(self, Self::World | Self::Projection | Self::MapInfo);
        let name = |(path, is_usual_spelling): (PathBuf, bool)| SidecarName {
            name: path.display().to_string(),
            kind: self,
            is_usual_spelling,
        };
        let spellings = self.paths(raster, format).into_iter();
        spellings
            .flat_map(|[lower, upper]| [(lower, true), (upper, tries_capitals)])
            .map(name)
            .collect()
    }

    /// Whether such a file changes what is shown even of a raster whose header is complete.
    pub fn applies_to_any_raster(self) -> bool {
        matches!(self, Self::Mask | Self::Auxiliary | Self::AttributeTable)
    }

    /// Whether GDAL would use such a file beside a raster with this header.
    fn applies_to(self, header: &Header) -> bool {
        let Header { arrays, georeference, .. } = header;
        let full = &arrays.images[0];
        let is_small = (full.blocks_across(), full.blocks_down()) == (1, 1)
            && full.width.max(full.height) <= MAX_USUAL_BLOCK_SIDE;
        match self {
            Self::Overviews => arrays.images.len() == 1 && !is_small,
            Self::World => georeference.transform.is_err(),
            Self::Projection => !matches!(georeference.crs, Ok(Some(_))),
            Self::MapInfo => Self::World.applies_to(header) || Self::Projection.applies_to(header),
            Self::Mask | Self::Auxiliary | Self::AttributeTable => true,
        }
    }

    /// Whether these first bytes may be such a file's, and not a server's page for a missing one.
    pub fn is_plausible(self, head: &[u8]) -> bool {
        let text = || tilery_config::decode_text(head, None).content;
        match self {
            Self::Overviews | Self::Mask => (crate::tiff::FORMAT.has_signature)(head),
            Self::World => {
                text()
                    .split_whitespace()
                    .take(6)
                    .filter_map(|word| finite(&word.replace(',', ".")))
                    .count()
                    == 6
            }
            Self::Projection => !text().trim_start().starts_with(['<', '{']),
            Self::Auxiliary => {
                ["<PAMDataset", "<GeodataXform"].iter().any(|root| text().contains(root))
            }
            Self::MapInfo => text().to_ascii_lowercase().contains("!table"),
            // A dBASE file starts with its version and a date.
            Self::AttributeTable => matches!(head, [_, _, 0..=12, 0..=31, ..]),
        }
    }
}

impl SidecarName {
    /// Every name that a sidecar of a file with this name may have, going by its extension.
    pub fn all(raster: &str) -> Vec<Self> {
        let raster = Path::new(raster);
        let names =
            |format| SidecarKind::ALL.iter().flat_map(move |kind| kind.names(raster, format));
        RasterFormat::of_name(raster).into_iter().flat_map(names).collect()
    }
}

impl RasterFormat {
    /// Every path that a sidecar of the raster at `raster` may have.
    pub fn sidecar_paths(&self, raster: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        SidecarKind::ALL.map(|kind| kind.paths(raster, self)).into_iter().flatten().flatten()
    }
}

/// Whether a file's name ends as that of some raster's sidecar does.
pub fn is_sidecar_name(name: &str) -> bool {
    static ENDINGS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let extensions = RasterFormat::ALL.iter().flat_map(|format| format.extensions);
        let names = extensions.flat_map(|extension| SidecarName::all(&format!("x.{extension}")));
        names.map(|sidecar| sidecar.name[1..].to_lowercase()).collect()
    });
    let name = name.to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The paths of a local raster's existing sidecars.
pub(super) fn paths_beside(raster: &Path, format: &RasterFormat) -> ByKind<Option<PathBuf>> {
    SidecarKind::ALL
        .map(|kind| kind.paths(raster, format).into_iter().flatten().find(|path| path.is_file()))
}

/// Like [`paths_beside`], but names match in any letter case, as on the Windows machine that they may
/// come from. It lists the folder, so as in GDAL it gives up on a large one.
pub(super) fn paths_in_any_case(raster: &Path, format: &RasterFormat) -> ByKind<Option<PathBuf>> {
    const MAX_LISTED: usize = 1000;
    let entries = raster.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
    let listed: Vec<_> = entries.take(MAX_LISTED).map(|entry| entry.path()).collect();
    let find = |[wanted, _]: [PathBuf; 2]| {
        listed
            .iter()
            .find(|path| path.as_os_str().eq_ignore_ascii_case(&wanted) && path.is_file())
            .cloned()
    };
    let mut paths = paths_beside(raster, format);
    for (path, kind) in paths.iter_mut().zip(SidecarKind::ALL) {
        *path = path.take().or_else(|| kind.paths(raster, format).into_iter().find_map(find));
    }
    paths
}

/// Opens the sidecars that apply to a remote raster.
pub(super) fn open_remote(
    raster: &Source,
    format: &RasterFormat,
    header: &Header,
    folder: &dyn RemoteFolder,
) -> Result<ByKind<Option<Arc<Source>>>, DecodeError> {
    let url = raster.path().to_string_lossy();
    let name = Path::new(url.rsplit('/').next().unwrap_or_default());
    let kinds = SidecarKind::ALL.into_iter().filter(|kind| kind.applies_to(header));
    let wanted: Vec<_> = kinds.flat_map(|kind| kind.names(name, format)).collect();
    let opened = folder.open(&wanted)?;
    let first_of = |kind| {
        wanted
            .iter()
            .zip(&opened)
            .filter(|(name, _)| name.kind == kind)
            .find_map(|(_, source)| source.clone())
    };
    Ok(SidecarKind::ALL.map(first_of))
}

fn with_suffix(base: &Path, suffix: &str) -> PathBuf {
    let mut path = base.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
