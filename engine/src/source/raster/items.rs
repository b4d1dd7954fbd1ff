//! Makes a raster source of a catalog's items, opening as few of their files as it can.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tilery_catalogs::{Asset, BitField, Catalog, Item};
use tilery_config::AllowedPaths;
use tilery_decode::{Bands, Raster, SampleType};
use tilery_remote::Location;

use super::band_list::BandDescription;
use super::dataset::Dataset;
use super::files::{SceneFile, of_scene};
use super::model::{BandModel, BandType};
use super::scene::{Scene, SceneContent, finest_projection};
use super::search::{SceneSearch, Search};
use super::{ChangeCheck, RasterSource, model_of};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::period::Period;
use crate::source::FileOpener;
use crate::source::open::local_path;
use crate::source::remote::{Watch, is_remote, map_concurrently};

/// A catalog of up to this many files notices when a local one is replaced.
const MAX_WATCHED_FILES: usize = 20_000;
/// How many items are tried for a file that describes the others.
const MODEL_ATTEMPTS: usize = 4;
const MAX_BANDS: usize = 4096;

/// How a catalog's items become a source.
pub(crate) struct CatalogOptions {
    /// Whether the items are merged. Otherwise the catalog has one item.
    pub(crate) is_mosaic: bool,
    /// Whether each band's scale and offset are applied. Otherwise `unscale` applies them.
    pub(crate) is_physical: bool,
    /// Whether the latest item lies on top, if all have dates. Otherwise the first does.
    pub(crate) is_sorted_by_date: bool,
    /// A hash of the catalog's documents.
    pub(crate) fingerprint: blake3::Hash,
    /// The watch on the documents that are remote.
    pub(crate) watch: Watch,
    /// Whether the local documents have changed. It may block.
    pub(crate) has_changed: Option<Box<dyn Fn() -> bool + Send + Sync>>,
    /// The path, without extension, of the derived file that may hold the items.
    pub(crate) snapshot_stem: Option<PathBuf>,
    /// Finds the items under a window. The catalog is then a sample, which decides the bands.
    pub(crate) search: Option<Arc<dyn SceneSearch>>,
}

/// The type and the meaning of a band, as one item has it.
type Described = (BandDescription, String, u32);

impl FileOpener {
    /// The source of a catalog's items. It opens a file only for what the catalog leaves unsaid. Blocks.
    pub(crate) fn catalog_source(
        &self,
        mut catalog: Catalog,
        options: CatalogOptions,
    ) -> Result<Arc<RasterSource>, Error> {
        let mut skipped = std::mem::take(&mut catalog.skipped);
        let catalog = Arc::new(catalog);
        if catalog.items.is_empty() {
            let cause = skipped.first().map_or(String::new(), |first| format!(" ({first})"));
            return Err(Error::Unusable(format!("the catalog has no item with a raster{cause}")));
        }
        let is_whole_file =
            |item: &Item| matches!(&item.assets[..], [asset] if asset.key.is_empty());
        let mut model = if catalog.items.iter().all(is_whole_file) {
            let first = self.first_readable(catalog.items.iter().map(|item| (item, 0)))?;
            Arc::unwrap_or_clone(model_of(&first, std::slice::from_ref(&first)))
        } else {
            self.model_of_assets(&catalog, options.is_physical, &mut skipped)?
        };
        let fields = catalog.properties.iter();
        model.fields = fields.map(|field| (field.name.clone(), field.field_type())).collect();
        let empty = RasterSource {
            opener: Some(Arc::new(self.clone())),
            ..RasterSource::of_scenes(Vec::new(), Arc::new(model), options.is_mosaic)
        };
        let scenes = scenes_of(&catalog, &empty, options.is_sorted_by_date);
        let source = empty.with_scenes(scenes);
        let mut changes = Vec::from_iter(options.has_changed.map(ChangeCheck));
        if let Some(state) = stamp_of_files(&catalog, &self.allowed) {
            let (catalog, allowed) = (Arc::clone(&catalog), self.allowed.clone());
            let has_changed = move || stamp_of_files(&catalog, &allowed) != Some(state);
            changes.push(ChangeCheck(Box::new(has_changed)));
        }
        let remote =
            catalog.items.iter().map(|item| item.hrefs.get(0)).find(|href| is_remote(href));
        Ok(Arc::new(RasterSource {
            skipped,
            fingerprint: CacheKey::new(&source.fingerprint).field(options.fingerprint).finish(),
            origin: remote.and_then(|href| Some(Location::parse(&href).ok()?.origin())),
            watch: options.watch,
            changes,
            index_stem: options.snapshot_stem,
            search: options
                .search
                .map(|service| Search { service, picking: Parameters::default() }),
            ..source
        }))
    }

    /// The first that opens of some items' assets, or else the error of the first.
    fn first_readable<'a>(
        &self,
        assets: impl Iterator<Item = (&'a Item, usize)>,
    ) -> Result<Arc<Dataset>, Error> {
        let mut failure = None;
        for (item, asset) in assets.take(MODEL_ATTEMPTS) {
            match self.cached_raster(&item.hrefs.get(asset)) {
                Ok(dataset) => return Ok(dataset),
                Err(error) => drop(failure.get_or_insert_with(|| of_scene(&item.id, &error))),
            }
        }
        Err(failure.unwrap_or_else(Error::task_failed))
    }

    /// The bands of all items' assets. An asset that must be opened and cannot be is left out.
    fn model_of_assets(
        &self,
        catalog: &Arc<Catalog>,
        is_physical: bool,
        skipped: &mut Vec<String>,
    ) -> Result<BandModel, Error> {
        let mut seen = HashSet::new();
        let layouts: Vec<_> = (catalog.items.iter())
            .filter(|item| seen.insert(Arc::as_ptr(&item.assets).addr()))
            .map(|item| &item.assets)
            .collect();
        let assets = || layouts.iter().flat_map(|assets| assets.iter());
        let mut vague: Vec<_> =
            assets().filter(|asset| is_vague(asset)).map(|asset| &*asset.key).collect();
        vague.sort_unstable();
        vague.dedup();
        let opened = map_concurrently(&vague, |key| {
            let position = |item: &Item| item.assets.iter().position(|asset| asset.key == *key);
            self.first_readable(
                catalog.items.iter().filter_map(|item| Some((item, position(item)?))),
            )
        });
        let (mut all, mut known, mut failure) = (Vec::<Described>::new(), HashMap::new(), None);
        for (key, error) in
            vague.iter().zip(&opened).filter_map(|(key, file)| Some((key, file.as_ref().err()?)))
        {
            // Leaving the asset out would give this replica other bands than the next.
            if error.is_remote() {
                return Err(error.clone());
            }
            skipped.push(format!("the asset {key}: {error}"));
            failure.get_or_insert(error);
        }
        let mut counts = Vec::new();
        for asset in assets() {
            let file = match vague.binary_search(&&*asset.key).map(|at| &opened[at]) {
                Ok(Err(_)) => continue,
                Ok(Ok(file)) if is_vague(asset) => Some(&**file),
                _ => None,
            };
            for (description, key, band) in describe(asset, file, is_physical) {
                let at = *known.entry((key.clone(), band)).or_insert(all.len());
                if let Some((first, ..)) = all.get_mut(at) {
                    let BandType { sample, nodata, .. } = description.kind;
                    let converted =
                        BandType::new(sample, nodata, description.scaling != first.scaling);
                    first.kind = first.kind.and(description.kind).and(converted);
                    first.add_bit_fields(description.bit_fields);
                    counts[at] += 1;
                } else {
                    all.push((description, key, band));
                    counts.push(1);
                }
            }
            if all.len() > MAX_BANDS {
                return Err(Error::TooLarge(format!(
                    "the items have over {MAX_BANDS} different bands, which is the limit"
                )));
            }
        }
        if all.is_empty() {
            return Err(failure.cloned().unwrap_or_else(Error::task_failed));
        }
        all.iter_mut()
            .zip(counts)
            .for_each(|(band, count)| band.0.kind.has_gaps |= count < layouts.len());
        let listed = scene_of(catalog, 0, SceneContent::Assets(Arc::default())).placed().cloned();
        let files = opened.iter().flatten().map(|file| Arc::clone(&file.placed));
        let finest = files.max_by_key(|grid| grid.placement.size());
        let placed = if let Some(placed) = listed.or(finest) {
            placed
        } else {
            let (_, key, _) = &all[0];
            let position = |item: &Item| item.assets.iter().position(|asset| asset.key == *key);
            let items = catalog.items.iter().filter_map(|item| Some((item, position(item)?)));
            Arc::clone(&self.first_readable(items)?.placed)
        };
        let (descriptions, assets) = distinctly_named(all);
        let mut model = BandModel::describing(descriptions, (placed, self.limits));
        let visual = assets_of_picture(&layouts, &assets);
        model.bands.true_colour = model.bands.true_colour.or(visual);
        Ok(BandModel { assets, ..model })
    }
}

/// Whether only the file can tell how many bands an asset has, or their type.
fn is_vague(asset: &Asset) -> bool {
    asset.bands.is_empty() || asset.bands.iter().any(|band| band.sample.is_none())
}

/// The bands of an asset, each with the asset's key and its index in the file.
fn describe(asset: &Asset, file: Option<&Dataset>, is_physical: bool) -> Vec<Described> {
    let raster = file.map(|file| &*file.original);
    let indices = match raster {
        Some(raster) if asset.bands.is_empty() => raster.bands.values(),
        _ => (0..asset.bands.len() as u32).collect(),
    };
    let describe_band = |&index: &u32| {
        let listed = asset.band(index as usize).clone();
        let stored: Option<&Bands> =
            raster.map(|raster| &raster.bands).filter(|bands| (index as usize) < bands.names.len());
        let sample = listed.sample.or(raster.map(Raster::sample)).unwrap_or(SampleType::F64);
        let of_file = stored.map(|bands| {
            BandDescription::of_file("", bands, index, BandType::new(sample, bands.nodata, false))
        });
        let own = of_file.as_ref().filter(|_| listed.sample.is_none()).map(|band| band.scaling);
        let scaling = listed.scaling.or(own).unwrap_or((1.0, 0.0));
        let nodata = listed.nodata.or(stored.and_then(|bands| bands.nodata));
        let numbered = format!("{}_{}", asset.key, index + 1);
        let mut names = if indices.len() == 1 {
            vec![Some(asset.key.clone()), listed.name, listed.common_name]
        } else {
            let described = stored.map(|bands| bands.names[index as usize].clone());
            // A picture repeats other assets' bands, which keep their names.
            let own = [listed.name, listed.common_name, described];
            own.into_iter().filter(|_| !asset.is_visual).chain([Some(numbered)]).collect()
        };
        names.retain(|name| name.as_ref().is_some_and(|name| !name.is_empty()));
        let mut names = names.into_iter().flatten();
        let is_converted = is_physical && scaling != (1.0, 0.0);
        let classes = listed.classes.or(of_file.as_ref().and_then(|band| band.classes.clone()));
        let classes = classes.filter(|_| !is_converted);
        let bit_fields = if is_converted { Vec::new() } else { listed.bit_fields };
        let description = BandDescription {
            name: names.next().unwrap_or_default(),
            aliases: names.collect(),
            scaling: if is_physical { (1.0, 0.0) } else { scaling },
            unit: listed
                .unit
                .or(of_file.as_ref().map(|band| band.unit.clone()))
                .unwrap_or_default(),
            is_categorical: classes.is_some() || !bit_fields.is_empty(),
            classes,
            bit_fields,
            kind: BandType::new(sample, nodata, is_converted),
        };
        (description, asset.key.clone(), index)
    };
    indices.iter().map(describe_band).collect()
}

/// Gives a band whose name an earlier one has the name `KEY_N`.
fn distinctly_named(all: Vec<Described>) -> (Vec<BandDescription>, Vec<(String, u32)>) {
    let mut names = HashSet::new();
    let rename = |(mut description, key, band): Described| {
        if !names.insert(description.name.clone()) {
            description.name = format!("{key}_{}", band + 1);
        }
        (description, (key, band))
    };
    all.into_iter().map(rename).unzip()
}

/// The first three bands of a finished picture.
fn assets_of_picture(layouts: &[&Arc<[Asset]>], bands: &[(String, u32)]) -> Option<[u32; 3]> {
    let picture = layouts.iter().flat_map(|assets| assets.iter()).find(|asset| asset.is_visual)?;
    let find = |index| bands.iter().position(|(key, band)| *key == picture.key && *band == index);
    Some([find(0)?, find(1)?, find(2)?].map(|band| band as u32))
}

/// The scenes of a catalog's items, with the bands of `source`.
pub(super) fn scenes_of(
    catalog: &Arc<Catalog>,
    source: &RasterSource,
    is_sorted_by_date: bool,
) -> Vec<Arc<Scene>> {
    let (model, mut layouts) = (&source.model, HashMap::new());
    for item in catalog.items.iter().filter(|_| model.has_band_files()) {
        layouts.entry(Arc::as_ptr(&item.assets).addr()).or_insert_with(|| {
            let find = |(key, band): &(String, u32)| {
                Some((item.assets.iter().position(|asset| asset.key == *key)?, *band))
            };
            let mut meaning = CacheKey::new(&blake3::hash(b"assets"));
            for asset in &*item.assets {
                meaning.field(&*asset.key);
                for band in asset.bands.iter().chain([&asset.common]) {
                    let nodata = band.nodata.map(|nodata| nodata.to_string());
                    meaning.field(band.scaling).field(nodata.as_deref());
                    for BitField { name, offset, length } in &band.bit_fields {
                        meaning.field(&**name).field((offset, length));
                    }
                }
            }
            (model.assets.iter().map(find).collect::<Arc<[_]>>(), meaning.finish())
        });
    }
    let watched = source.opener.as_ref().filter(|_| is_watched(catalog));
    let scene = |(index, item): (usize, &Item)| {
        let (content, meaning) = layouts.get(&Arc::as_ptr(&item.assets).addr()).map_or_else(
            || {
                let file = SceneFile::Url(item.hrefs.get(0).into());
                (SceneContent::File(file, None), blake3::Hash::from_bytes([0; 32]))
            },
            |(bands, meaning)| (SceneContent::Assets(Arc::clone(bands)), *meaning),
        );
        let mut key = CacheKey::new(&meaning);
        key.field(item.hrefs.packed());
        if let Some(opener) = watched {
            for href in item.hrefs.iter() {
                key.field(stamp(&href, &opener.allowed));
            }
        }
        Arc::new(Scene { fingerprint: key.finish(), ..scene_of(catalog, index, content) })
    };
    let mut scenes: Vec<_> =
        catalog.items.par_iter().enumerate().with_min_len(4096).map(scene).collect();
    if is_sorted_by_date && scenes.iter().all(|scene| scene.period.is_some()) {
        scenes.sort_by_cached_key(|scene| Reverse(scene.period.map(|period| period.start)));
    }
    scenes
}

fn scene_of(catalog: &Arc<Catalog>, index: usize, content: SceneContent) -> Scene {
    let item = &catalog.items[index];
    Scene {
        id: item.id.clone(),
        position: 0,
        period: item.time.clone().map(Period::from),
        footprint: item.bounds,
        size: finest_projection(item).map(|(.., size)| size),
        fingerprint: blake3::Hash::from_bytes([0; 32]),
        content,
        item: Some((Arc::clone(catalog), index)),
        opener: None,
        placed: OnceLock::new(),
    }
}

fn is_watched(catalog: &Catalog) -> bool {
    catalog.items.iter().map(|item| item.assets.len()).sum::<usize>() <= MAX_WATCHED_FILES
}

/// A hash of the sizes and times of a catalog's local files, unless it has too many or none.
fn stamp_of_files(catalog: &Catalog, allowed: &AllowedPaths) -> Option<blake3::Hash> {
    let hrefs =
        is_watched(catalog).then_some(&catalog.items)?.iter().flat_map(|item| item.hrefs.iter());
    let (mut key, mut is_local) = (CacheKey::new(&blake3::hash(b"files")), false);
    for href in hrefs.filter(|href| !is_remote(href)) {
        key.field(stamp(&href, allowed));
        is_local = true;
    }
    is_local.then(|| key.finish())
}

/// A local file's size and ctime. An `ETag` must not tell of a file that is not allowed.
fn stamp(href: &str, allowed: &AllowedPaths) -> Option<(u64, (u64, u64))> {
    let path = (!is_remote(href)).then(|| local_path(href).canonicalize().ok())??;
    let file = allowed.has(&path).then(|| path.metadata().ok())??;
    Some((file.len(), (file.ctime() as u64, file.ctime_nsec() as u64)))
}
