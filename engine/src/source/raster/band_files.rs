//! Groups a folder's files into scenes, where each file is one band.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::band_list::BandDescription;
use super::folder_mosaic::sort_series;
use super::listed::FolderFile;
use super::model::{BandModel, BandType};
use super::placed::unwrapped;
use super::product::{BandFile, is_ancillary};
use super::scene::{BandSource, Scene, SceneBand, SceneContent};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::period::Period;
use crate::source::FileOpener;

/// A Sentinel-2 band lies at most this many folders below its product's metadata.
const METADATA_DEPTH: usize = 5;
const MAX_METADATA_BYTES: u64 = 64 << 10;
/// Bands of one scene share at least this much of their footprints. Map sheets do not.
const MIN_OVERLAP: f64 = 0.5;

type Group<'a> = Vec<(BandFile, &'a FolderFile)>;

/// The scenes and their bands, or `None` unless most files are bands of scenes that have several.
pub(super) fn scenes_of_bands<'a>(
    opener: &FileOpener,
    folder: &str,
    files: &[&'a FolderFile],
    left_out: &mut HashMap<&'a str, Error>,
) -> Option<(Vec<Scene>, BandModel)> {
    let (groups, others) = grouped(folder, files)?;
    for file in others {
        let cause = "it is not named as one band of a scene, as the folder's other files are";
        left_out.insert(&file.name, Error::Unusable(cause.into()));
    }
    // A band is known by its common name, so that red is red on every satellite.
    let (mut columns, mut found) = (BTreeMap::<String, Column>::new(), Vec::new());
    for (id, mut group) in groups {
        // Level 2A repeats bands at coarser resolutions.
        group.sort_by_key(|(_, file)| std::cmp::Reverse(file.size));
        let finest = group[0].1;
        let in_folder = || Period::in_path(folder).filter(|period| !period.is_over_a_day());
        let (period, mut bands) =
            (finest.stated.or_else(in_folder), BTreeMap::<_, (_, &FolderFile)>::new());
        let metadata = std::cell::LazyCell::new(|| read_metadata(opener, folder, &finest.name));
        for (name, file) in &group {
            let encoding = name.encoding(file.header.sample, period, || (*metadata).clone());
            let is_high_gain = name.code.to_ascii_uppercase().ends_with("VCID_2");
            let common_name = encoding.common_name.filter(|_| !is_high_gain);
            let key = common_name.map_or_else(|| name.code.to_ascii_uppercase(), str::to_owned);
            if let Some((_, kept)) = bands.get(&key) {
                if kept.size == file.size {
                    let cause = format!("its scene has that band in {} already", kept.name);
                    left_out.insert(&file.name, Error::Unusable(cause));
                }
                continue;
            }
            let stored = &file.header.bands;
            // A scale or offset that the file declares overrides the product's usual one.
            let is_declared = stored.scaling[0] != (1.0, 0.0);
            let scaling = if is_declared { Some(stored.scaling[0]) } else { encoding.scaling };
            let nodata = stored.nodata.or(encoding.nodata);
            let kind = BandType::new(file.header.sample, nodata, scaling.is_some());
            let column = columns.entry(key.clone()).or_insert_with(|| {
                let mut description = BandDescription::of_file(&name.code, stored, 0, kind);
                description.scaling = (1.0, 0.0);
                description.classes = description.classes.or(encoding.classes);
                description.is_categorical |= encoding.is_categorical;
                description.unit = encoding.unit.map_or(description.unit, str::to_owned);
                Column {
                    description,
                    common_name,
                    number: name.number,
                    is_renumbered: false,
                    scaled: 0,
                    scenes: 0,
                }
            });
            column.description.add_bit_fields(encoding.bit_fields);
            column.description.kind = column.description.kind.and(kind);
            column.is_renumbered |= !column.description.name.eq_ignore_ascii_case(&name.code);
            column.scaled += usize::from(scaling.is_some());
            column.scenes += 1;
            let source = BandSource::File(file.file.clone(), 0);
            bands.insert(key, (SceneBand { source, scaling, nodata }, *file));
        }
        found.push((id, finest, period, bands));
    }
    let mut columns: Vec<_> = columns.into_iter().collect();
    columns.sort_by_key(|(key, column)| column.order(key));
    let mut scenes = Vec::new();
    for (id, finest, period, bands) in &found {
        // Counts and reflectances cannot be merged, so the scenes that are fewer give way.
        let misfit = columns.iter().find(|(key, column)| {
            let is_scaled = 2 * column.scaled >= column.scenes;
            bands.get(key).is_some_and(|(band, _)| band.scaling.is_some() != is_scaled)
                && column.common_name.is_some_and(|name| !name.starts_with("lwir"))
        });
        if let Some((_, column)) = misfit {
            let name = &column.description.name;
            let cause =
                format!("the scale of {name} is known for only one of its scene and the others");
            left_out.extend(
                bands.values().map(|(_, file)| (&*file.name, Error::Unusable(cause.clone()))),
            );
            continue;
        }
        let mut key = CacheKey::new(&finest.fingerprint);
        for (name, (band, file)) in bands {
            key.field(&**name)
                .field(file.fingerprint)
                .field(band.scaling)
                .field(band.nodata.is_some());
        }
        let listed = columns.iter().map(|(key, _)| Some(bands.get(key)?.0.clone()));
        let scene =
            Scene::in_folder(id, finest, SceneContent::Bands(listed.collect()), key.finish());
        scenes.push(Scene { position: scenes.len(), period: period.or(finest.written), ..scene });
    }
    sort_series(&mut scenes, found.iter().all(|(_, _, period, _)| period.is_some()));
    let placed = Arc::clone(scenes.iter().find_map(Scene::placed)?);
    let descriptions = columns.into_iter().map(|(_, column)| column.described(found.len()));
    Some((scenes, BandModel::describing(descriptions.collect(), (placed, opener.limits))))
}

/// One band, over all scenes.
struct Column {
    description: BandDescription,
    common_name: Option<&'static str>,
    number: Option<usize>,
    /// Whether scenes differ in their code for the band.
    is_renumbered: bool,
    /// How many scenes have a scale for the band, and how many have the band.
    scaled: usize,
    scenes: usize,
}

impl Column {
    /// Bands come by their numbers, with `B8A` after `B08`, and then the others by name.
    fn order(&self, key: &str) -> (usize, String) {
        let is_narrow = self.description.name.eq_ignore_ascii_case("B8A");
        (self.number.or(is_narrow.then_some(8)).unwrap_or(usize::MAX), key.into())
    }

    fn described(self, scenes: usize) -> BandDescription {
        let mut description = self.description;
        description.kind.has_gaps |= self.scenes < scenes;
        match self.common_name {
            Some(name) if self.is_renumbered => description.name = name.into(),
            name => {
                let short = self.number.map(|number| format!("B{number}"));
                description.aliases.extend(name.map(str::to_owned).into_iter().chain(short));
                description.aliases.retain(|alias| !alias.eq_ignore_ascii_case(&description.name));
            }
        }
        description
    }
}

/// The band files by scene, and the other files that deserve a mention.
fn grouped<'a>(
    folder: &str,
    files: &[&'a FolderFile],
) -> Option<(BTreeMap<String, Group<'a>>, Vec<&'a FolderFile>)> {
    let is_single = |file: &FolderFile| file.header.bands.values() == [0];
    // Most folders are of one kind of file, and are spared the patterns.
    let mut sample = files.iter().step_by(files.len() / 64 + 1);
    sample.find(|file| is_single(file) && BandFile::of(folder, &file.name).is_some())?;
    let (mut groups, mut others) = (BTreeMap::<_, Group<'_>>::new(), Vec::new());
    for &file in files {
        match is_single(file).then(|| BandFile::of(folder, &file.name)).flatten() {
            Some(band) => groups.entry(band.scene.clone()).or_default().push((band, file)),
            None => others.extend((!is_ancillary(&file.name)).then_some(file)),
        }
    }
    let is_scene = |group: &Group<'_>| {
        let (first, file) = &group[0];
        group.iter().any(|(band, _)| !band.code.eq_ignore_ascii_case(&first.code))
            && (first.is_official() || group.iter().all(|(_, other)| overlaps(file, other)))
    };
    let in_scenes: usize = groups.values().filter(|group| is_scene(group)).map(Vec::len).sum();
    let all = groups.values().map(Vec::len).sum::<usize>() + others.len();
    let is_official = groups.values().any(|group| group[0].0.is_official() && is_scene(group));
    for group in groups.values_mut() {
        if let Some((known, _)) = group.iter().find(|(band, _)| band.has_sensor()).cloned() {
            group.iter_mut().for_each(|(band, _)| band.take_sensor_of(&known));
        }
    }
    (2 * in_scenes > all || is_official).then_some((groups, others))
}

fn overlaps(a: &FolderFile, b: &FolderFile) -> bool {
    let area = |all: tilery_geo::Bounds| (all.east - all.west) * (all.north - all.south);
    let (a, b) = (unwrapped(a.footprint), unwrapped(b.footprint));
    a.intersection(&b).is_some_and(|both| area(both) > MIN_OVERLAP * area(a).max(area(b)))
}

/// The start of the metadata of the local Sentinel-2 product that a file belongs to.
fn read_metadata(opener: &FileOpener, folder: &str, name: &str) -> Option<String> {
    let path = Path::new(folder).join(name);
    let folders = path.ancestors().skip(1).take(METADATA_DEPTH).filter(|path| path.is_absolute());
    let mut paths = folders
        .flat_map(|folder| ["MTD_MSIL2A.xml", "MTD_MSIL1C.xml"].map(|name| folder.join(name)));
    let source = paths.find_map(|path| opener.source(&path, &opener.allowed).ok())?;
    let mut bytes = Vec::new();
    source.open_local().ok()?.take(MAX_METADATA_BYTES).read_to_end(&mut bytes).ok()?;
    Some(tilery_config::decode_text(&bytes, None).content.into_owned())
}
