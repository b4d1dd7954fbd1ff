//! Finds the files in folders, and gives them ids.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::Error;

const LONGEST_ID: usize = 128;
const RASTER_EXTENSIONS: &[&str] = &["tif", "tiff", "gtiff", "cog"];

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|own| known.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

pub(super) fn is_raster_name(path: &Path) -> bool {
    has_extension(path, RASTER_EXTENSIONS)
}

pub(super) fn is_data_name(path: &Path) -> bool {
    is_raster_name(path)
        || has_extension(path, tilery_vector::EXTENSIONS)
        || has_extension(path, &["mbtiles", "pmtiles"])
}

fn is_id_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    if id.len() <= LONGEST_ID
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.chars().all(is_id_character)
    {
        return Ok(());
    }
    Err(Error::BadParameter(format!(
        "\"{id}\" is not a layer id: an id has up to {LONGEST_ID} letters, digits, dots, underscores and hyphens, and starts with a letter or digit"
    )))
}

/// The wanted files in a folder and those below it, in order of their paths, without hidden ones or those in `skipped`.
pub(super) fn find(
    folder: &Path,
    skipped: &Path,
    is_wanted: fn(&Path) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut waiting) = (Vec::new(), vec![folder.to_owned()]);
    // Links may lead in a circle.
    let mut seen: HashSet<_> = skipped.canonicalize().into_iter().collect();
    seen.remove(&folder.canonicalize()?);
    while let Some(current) = waiting.pop() {
        let entries = match current
            .canonicalize()
            .and_then(|real| seen.insert(real).then(|| current.read_dir()).transpose())
        {
            Ok(entries) => entries,
            Err(error) if current == folder => return Err(error),
            Err(error) => {
                tracing::warn!(folder = %current.display(), "a folder is left out: {error}");
                continue;
            }
        };
        let visible = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        for path in visible.map(|entry| entry.path()).collect::<BTreeSet<_>>() {
            if path.is_dir() {
                waiting.push(path);
            } else if is_wanted(&path) {
                found.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}

/// Each file's id: its stem, behind as many of its folders as tell it from the others.
pub(crate) fn assign_ids(paths: &BTreeSet<PathBuf>) -> BTreeMap<String, &PathBuf> {
    let mut depths: Vec<_> = paths.iter().map(|path| (path, 1)).collect();
    depths.sort_by_key(|(path, _)| !is_raster_name(path));
    loop {
        let mut groups = BTreeMap::<String, Vec<usize>>::new();
        for (index, (path, depth)) in depths.iter().enumerate() {
            groups.entry(id_at_depth(path, *depth)).or_default().push(index);
        }
        let mut settled = true;
        for group in groups.values() {
            if group.iter().any(|&index| depths[index].0.parent() != depths[group[0]].0.parent()) {
                for &index in group {
                    let (path, depth) = &mut depths[index];
                    settled &= *depth >= path.components().count();
                    *depth += 1;
                }
            }
        }
        if settled {
            return number_the_rest(&groups, |index| depths[index].0);
        }
    }
}

/// Files that their folders cannot tell apart are numbered: rasters first, then in order of their paths.
fn number_the_rest<'a>(
    groups: &BTreeMap<String, Vec<usize>>,
    path: impl Fn(usize) -> &'a PathBuf,
) -> BTreeMap<String, &'a PathBuf> {
    let mut ids: BTreeMap<_, _> =
        groups.iter().map(|(id, group)| (id.clone(), path(group[0]))).collect();
    for (id, group) in groups {
        let mut numbers = 2..;
        for &index in &group[1..] {
            let mut candidates = numbers
                .by_ref()
                .map(|number: u32| format!("{}-{number}", &id[..id.len().min(LONGEST_ID - 11)]));
            let free = candidates.find(|candidate| !ids.contains_key(candidate));
            ids.extend(free.map(|id| (id, path(index))));
        }
    }
    ids
}

fn id_at_depth(path: &Path, depth: usize) -> String {
    let without_extension = path.with_extension("");
    let parts: Vec<_> = without_extension.iter().map(|part| part.to_string_lossy()).collect();
    let name = parts[parts.len().saturating_sub(depth)..].join("-");
    let words: Vec<_> = name
        .split(|character| !is_id_character(character))
        .filter(|word| !word.is_empty())
        .collect();
    let id = words.join("-");
    let id = id[id.len().saturating_sub(LONGEST_ID)..].trim_start_matches(['.', '_', '-']);
    if id.is_empty() { "layer".into() } else { id.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_valid_and_tell_equal_stems_apart() {
        let long = format!("/d/{}.tif", "x".repeat(200));
        let paths = [
            "/d/My Map (2).tif",
            "/d/2020/dem.tif",
            "/d/2021/dem.tif",
            "/d/a.tif",
            "/d/a.tiff",
            "/d/a-2.tif",
            "/d/地図.tif",
            "/d/_x.v1.tif",
            &long,
        ];
        let paths = paths.into_iter().map(PathBuf::from).collect();
        let ids = assign_ids(&paths);
        let expected = [
            "2020-dem",
            "2021-dem",
            "My-Map-2",
            "a",
            "a-2",
            "a-3",
            "layer",
            "x.v1",
            &"x".repeat(128),
        ];
        assert_eq!(ids.keys().collect::<Vec<_>>(), expected);
        assert_eq!(ids["a-3"], Path::new("/d/a.tiff"));
        assert!(ids.keys().all(|id| check_id(id).is_ok()));
    }
}
