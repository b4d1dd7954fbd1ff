//! Derives layer ids from file names. `file_ids.rs` keeps them from one start to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::layer::{MAX_ID_LENGTH, is_id_character};
use crate::source::is_raster_name;

/// Room for a hyphen and any `u32`.
const NUMBER_CHARACTERS: usize = 11;

/// How letters outside ASCII are written in an id.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    /// `Zürich` is `Zurich`.
    Transliterated,
    /// `Zürich` is `Z-rich`, as stores of format 1 have it. Only the migration uses it.
    Format1,
}

/// A file's id when no other file has the same stem.
pub(super) fn id_of(path: &Path) -> String {
    id_at_depth(path, 1, Spelling::Transliterated)
}

/// The id that a file of this name would get if it were served in place.
pub fn id_for_name(file_name: &str) -> String {
    id_of(Path::new(file_name))
}

/// Each file's id, in the order of `paths`: its stem, after as many folder names as make it unique.
/// `taken` maps the ids in use to their files' paths, which are empty for stored layers.
pub(super) fn assign_ids(
    paths: &[&Path],
    taken: &BTreeMap<String, PathBuf>,
    spelling: Spelling,
) -> Vec<String> {
    let mut depths = vec![1; paths.len()];
    let mut order: Vec<_> = (0..paths.len()).collect();
    order.sort_by_key(|&index| (!is_raster_name(paths[index]), paths[index]));
    loop {
        let mut groups = BTreeMap::<String, Vec<usize>>::new();
        for &index in &order {
            groups
                .entry(id_at_depth(paths[index], depths[index], spelling))
                .or_default()
                .push(index);
        }
        let mut settled = true;
        for (id, group) in &groups {
            let holder = taken.get(id).and_then(|path| path.parent());
            let folder = holder.or(paths[group[0]].parent());
            if group.iter().any(|&index| paths[index].parent() != folder) {
                for &index in group {
                    settled &= depths[index] >= paths[index].components().count();
                    depths[index] += 1;
                }
            }
        }
        if settled {
            return number_duplicates(&groups, taken, paths.len());
        }
    }
}

/// Numbers the files that folder names cannot tell apart: rasters first, then in path order.
fn number_duplicates(
    groups: &BTreeMap<String, Vec<usize>>,
    taken: &BTreeMap<String, PathBuf>,
    count: usize,
) -> Vec<String> {
    let free = groups.iter().filter(|(id, _)| !taken.contains_key(*id));
    let mut assigned: BTreeMap<_, _> = free.map(|(id, group)| (id.clone(), group[0])).collect();
    for (id, group) in groups {
        let stem = &id[..id.len().min(MAX_ID_LENGTH - NUMBER_CHARACTERS)];
        let mut numbered = (2..u32::MAX).map(|number| format!("{stem}-{number}"));
        for &index in &group[usize::from(!taken.contains_key(id))..] {
            let free = numbered.find(|id| !assigned.contains_key(id) && !taken.contains_key(id));
            assigned.extend(free.map(|id| (id, index)));
        }
    }
    let mut ids = vec![String::new(); count];
    assigned.into_iter().for_each(|(id, index)| ids[index] = id);
    ids
}

fn id_at_depth(path: &Path, depth: usize, spelling: Spelling) -> String {
    let without_extension = tilery_vector::without_gz(path).with_extension("");
    let parts: Vec<_> = without_extension.iter().map(|part| part.to_string_lossy()).collect();
    let parts = parts[parts.len().saturating_sub(depth)..].iter().map(|part| match spelling {
        Spelling::Transliterated => deunicode::deunicode(part),
        Spelling::Format1 => part.to_string(),
    });
    let name = parts.collect::<Vec<_>>().join("-");
    let words: Vec<_> = name
        .split(|character| !is_id_character(character))
        .filter(|word| !word.is_empty())
        .collect();
    let id = words.join("-");
    let id = id[id.len().saturating_sub(MAX_ID_LENGTH)..].trim_start_matches(['.', '_', '-']);
    if id.is_empty() { "layer".into() } else { id.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layer::check_id;

    #[test]
    fn ids_are_valid_and_tell_equal_stems_apart() {
        let long = format!("/d/{}.tif", "x".repeat(200));
        let (paths, expected): (Vec<_>, Vec<_>) = [
            ("/d/My Map (2).tif", "My-Map-2"),
            ("/d/2020/dem.tif", "2020-dem"),
            ("/d/2021/dem.tif", "2021-dem"),
            ("/d/a.tiff", "a-3"),
            ("/d/a.tif", "a"),
            ("/d/a-2.tif", "a-2"),
            ("/d/().tif", "layer"),
            ("/d/Zu\u{308}rich.tif", "Zurich"),
            ("/d/_x.v1.tif", "x.v1"),
            (&long, &"x".repeat(128)),
        ]
        .map(|(path, id)| (PathBuf::from(path), id.to_owned()))
        .into_iter()
        .unzip();
        let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
        let ids = assign_ids(&paths, &BTreeMap::new(), Spelling::Transliterated);
        assert_eq!(ids, expected);
        assert!(ids.iter().all(|id| check_id(id).is_ok()));
    }
}
