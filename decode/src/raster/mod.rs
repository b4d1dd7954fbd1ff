//! A raster of any format: its levels, its bands and its georeferencing.

mod auxiliary_georeference;
mod cost;
mod grey;
mod mapinfo;
mod placement;
mod record;
mod sidecar;
mod sidecar_names;

use std::sync::Arc;

use tilery_config::Limits;
use tilery_geo::{Affine, Crs, Placement};

pub(crate) use self::auxiliary_georeference::Overrides;
use self::placement::resolve_placement;
pub(crate) use self::sidecar::{Sidecars, apply_band, child_text};
pub use self::sidecar_names::{RemoteFolder, SidecarKind, SidecarName, is_sidecar_name};
use self::sidecar_names::{paths_beside, paths_in_any_case};
use crate::bands::units::vertical_unit;
use crate::format::{Arrays, Header};
use crate::{Bands, BlockImage, DecodeError, Missing, Nodata, RasterFormat, SampleType, Source};

/// How to open a raster.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// The CRS to assume if the file has no usable one.
    pub crs: Option<Crs>,
    /// Whether to read sidecars: `.ovr`, `.msk`, world, `.tab`, `.prj`, `.aux.xml` and `.vat.dbf`.
    pub sidecars: bool,
    /// The limits that the file must keep to.
    pub limits: Limits,
    /// Whether the file is a source of a VRT, which places it. It then needs no georeferencing.
    pub is_in_vrt: bool,
}

/// The image at one resolution.
#[derive(Clone, Debug)]
pub struct Level {
    /// The samples.
    pub image: Arc<BlockImage>,
    /// One band of the same size, zero where there is no data.
    pub mask: Option<Arc<BlockImage>>,
    /// Full-resolution pixels in one of this level's, across and down.
    pub reduction: (f64, f64),
    /// Whether the level is an overview that we built.
    pub is_built: bool,
}

impl Level {
    /// The width and height of `full` in this level's pixels. The last column and row of an
    /// overview that we built may reach beyond them.
    pub fn extent(&self, full: &BlockImage) -> [f64; 2] {
        [
            (f64::from(full.width) / self.reduction.0).min(self.image.width.into()),
            (f64::from(full.height) / self.reduction.1).min(self.image.height.into()),
        ]
    }

    /// The image and its mask.
    pub fn images(&self) -> impl Iterator<Item = &Arc<BlockImage>> {
        std::iter::once(&self.image).chain(&self.mask)
    }
}

/// An opened raster. Opening reads no blocks.
#[derive(Clone, Debug)]
pub struct Raster {
    /// The format of the file.
    pub format: &'static RasterFormat,
    /// Full resolution first, then ever coarser.
    pub levels: Vec<Level>,
    /// What the bands mean.
    pub bands: Bands,
    /// Where the raster lies.
    pub placement: Placement,
    /// Bits of a sample in the file itself; levels that we build store whole bytes.
    pub bits: u32,
    /// The limits that the raster was opened under.
    pub limits: Limits,
    /// The files that a VRT is composed from. Unlike [`Self::sources`], they are not its own.
    pub members: Vec<Arc<Raster>>,
    sources: Vec<Arc<Source>>,
    /// How many sidecars were found by their exact names; `None` if none were looked for.
    sidecar_count: Option<usize>,
}

impl Raster {
    /// Detects a file's format, and reads its header and its sidecar files.
    pub fn open(source: &Arc<Source>, options: &OpenOptions) -> Result<Self, DecodeError> {
        let format = RasterFormat::of_source(source)?;
        let open = |paths| {
            let (sidecars, header) =
                (Sidecars::beside(source, paths)?, (format.open)(source, &options.limits)?);
            Self::with_sidecars(source, format, header, &sidecars, options)
        };
        if !options.sidecars {
            return open(Default::default());
        }
        let exact = paths_beside(source.path(), format);
        // Only a raster that fails without them is worth listing its folder for other spellings.
        let raster =
            open(exact.clone()).or_else(|error| match paths_in_any_case(source.path(), format) {
                paths if paths == exact => Err(error),
                paths => open(paths),
            });
        Ok(Self { sidecar_count: Some(exact.iter().flatten().count()), ..raster? })
    }

    /// Like [`Self::open`], for a remote file whose sidecars are in `folder`.
    pub fn open_remote(
        source: &Arc<Source>,
        options: &OpenOptions,
        folder: &dyn RemoteFolder,
    ) -> Result<Self, DecodeError> {
        let format = RasterFormat::of_source(source)?;
        let header = (format.open)(source, &options.limits)?;
        let sidecars = Sidecars::new(sidecar_names::open_remote(source, format, &header, folder)?);
        Self::with_sidecars(source, format, header, &sidecars, options)
    }

    fn with_sidecars(
        source: &Arc<Source>,
        format: &'static RasterFormat,
        mut header: Header,
        sidecars: &Sidecars,
        options: &OpenOptions,
    ) -> Result<Self, DecodeError> {
        let overrides = sidecars.apply_auxiliary(&mut header.bands)?;
        Self::assemble(source, format, (header, overrides), sidecars, options)
    }

    pub(crate) fn assemble(
        source: &Arc<Source>,
        format: &'static RasterFormat,
        (Header { mut arrays, mut bands, georeference }, overrides): (Header, Overrides),
        sidecars: &Sidecars,
        options: &OpenOptions,
    ) -> Result<Self, DecodeError> {
        let limits = options.limits;
        sidecars.apply_attribute_table(&mut bands)?;
        bands.finish(
            (overrides.crs.as_deref().and_then(vertical_unit))
                .or(georeference.vertical_unit)
                .or_else(|| vertical_unit(&sidecars.projection().ok()??)),
        );
        let full = &arrays.images[0];
        let bits = full.codecs.bits;
        let placement = if options.is_in_vrt {
            Placement::new(
                Crs::web_mercator(),
                Affine::scaling(1e-3, -1e-3),
                full.width,
                full.height,
            )?
        } else {
            resolve_placement(georeference, sidecars, overrides, options, full)?
        };
        sidecars.add_arrays(&mut arrays, &limits)?;
        let sources: Vec<_> = std::iter::once(source).chain(sidecars.all()).cloned().collect();
        sources.iter().try_for_each(|source| source.check())?;
        let levels = assemble_levels(arrays, bands.nodata);
        let (members, sidecar_count) = (Vec::new(), None);
        Ok(Self { format, levels, bands, placement, bits, limits, members, sources, sidecar_count })
    }

    /// A raster of slices of the multidimensional file `source`. `levels` is not empty.
    pub fn of_slices(
        levels: Vec<Level>,
        (bands, placement): (Bands, Placement),
        source: &Arc<Source>,
        limits: Limits,
    ) -> Self {
        let (format, bits) = (&RasterFormat::SLICE, 8 * levels[0].image.sample.bytes() as u32);
        let (members, sources, sidecar_count) = (Vec::new(), vec![Arc::clone(source)], None);
        Self { format, levels, bands, placement, bits, limits, members, sources, sidecar_count }
    }

    /// The full-resolution image.
    pub fn full(&self) -> &Arc<BlockImage> {
        &self.levels[0].image
    }

    /// The sample type.
    pub fn sample(&self) -> SampleType {
        self.full().sample
    }

    /// Each band's entry in [`Bands::nodata_values`], at the precision of the samples.
    pub fn nodata_values(&self) -> impl Iterator<Item = f64> {
        let stored = |&value: &f64| match self.sample() {
            SampleType::F64 => value,
            SampleType::F32 => f64::from(value as f32),
            _ => value.trunc(),
        };
        self.bands.nodata_values.iter().map(stored)
    }

    /// The file that the raster was opened from.
    pub fn source(&self) -> &Arc<Source> {
        &self.sources[0]
    }

    /// The file that the raster was opened from, and its sidecars.
    pub fn sources(&self) -> &[Arc<Source>] {
        &self.sources
    }

    /// Every image of every level, coarsest first.
    pub fn images(&self) -> impl Iterator<Item = &Arc<BlockImage>> {
        self.levels.iter().rev().flat_map(Level::images)
    }

    /// A hash of the paths, sizes and times of the files that were read.
    pub fn file_identity(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        self.sources.iter().for_each(|source| source.identify(&mut hasher));
        hasher.finalize()
    }

    /// Whether any file that was read has since changed, or a sidecar has appeared.
    pub fn has_changed(&self) -> bool {
        let beside = || paths_beside(self.source().path(), self.format).iter().flatten().count();
        self.sources.iter().any(|source| source.has_changed())
            || self.members.iter().any(|member| member.has_changed())
            || self.sidecar_count.is_some_and(|count| beside() != count)
    }
}

/// Pairs images with their masks, and keeps the overviews that can stand in for the first image.
pub(crate) fn assemble_levels(
    Arrays { mut images, masks }: Arrays,
    nodata: Option<Nodata>,
) -> Vec<Level> {
    let size = |image: &BlockImage| (image.width, image.height);
    let Some((full, overviews)) = images.split_first_mut() else { return Vec::new() };
    let ((width, height), pixel_type) = (size(full), (full.bands, full.sample));
    overviews.sort_by_key(|image| std::cmp::Reverse(size(image)));
    images.dedup_by_key(|image| size(image));
    let masks = masks.into_iter().filter(|mask| (mask.bands, mask.sample) == (1, SampleType::U8));
    let masks: Vec<_> = masks.map(Arc::new).collect();
    let mask_of = |image_size| masks.iter().find(|mask| size(mask) == image_size).cloned();
    let is_masked = mask_of((width, height)).is_some();
    let fill = nodata.map_or(0, |nodata| Missing::new(pixel_type.1, Some(nodata)).fill);
    images
        .into_iter()
        .filter(|image| (image.bands, image.sample) == pixel_type)
        .filter(|image| image.width <= width && image.height <= height)
        .map(|image| Level {
            mask: mask_of(size(&image)).filter(|_| is_masked),
            is_built: false,
            reduction: (
                f64::from(width) / f64::from(image.width),
                f64::from(height) / f64::from(image.height),
            ),
            image: Arc::new(BlockImage { fill, ..image }),
        })
        .filter(|level| level.mask.is_some() == is_masked)
        .collect()
}
