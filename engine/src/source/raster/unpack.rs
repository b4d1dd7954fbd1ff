//! Unpacks a raster and its sidecars into derived files, from which blocks can be read in any order.
//!
//! The files are named after the layer's source, so no member's name reaches the file system.

use std::io::{BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use tempfile::{NamedTempFile, TempDir};
use tilery_config::{Limits, Quota, written_size};
use tilery_decode::{OpenOptions, Raster, Source};
use tilery_geo::Crs;
use tilery_remote::Object;
use zip::ZipArchive;

use super::Dataset;
use super::packed::{PackedRaster, PackedRasters, damaged, stem};
use crate::Error;
use crate::source::discovery::is_cube_name;
use crate::source::format::{FileFormat, SIGNATURE_BYTES};
use crate::source::open::{FileOpener, Provenance, unreadable};

const COPY_BYTES: usize = 256 << 10;

/// The folder of unpacked cubes, each one's name and path, and the extension of the packed file.
type UnpackedCubes = (TempDir, Vec<(String, PathBuf)>, &'static str);

/// Where an unpacked raster came from.
#[derive(Debug)]
pub(crate) struct Packing {
    /// The zip or gzip file, then the sidecars that lie beside a gzip file.
    pub(super) files: Vec<Arc<Source>>,
    pub(super) extension: &'static str,
    /// The remote file, if `files` are only its download.
    pub(super) downloads: Vec<Arc<Object>>,
    /// A command's own folder for the unpacked files, since it only reads the store.
    _folder: Option<TempDir>,
}

impl Packing {
    pub(super) fn has_changed(&self) -> bool {
        if self.downloads.is_empty() {
            self.files.iter().any(|file| file.has_changed())
        } else {
            self.downloads.iter().any(|object| object.has_changed())
        }
    }
}

/// Writes files whose paths differ only in their endings, within the limits on unpacking.
struct Unpacker<'a> {
    base: PathBuf,
    limits: &'a Limits,
    quota: &'a Quota,
    packed_size: u64,
    unpacked_size: u64,
    /// The files that did not exist before. They are removed on drop, unless this is cleared.
    written: Vec<PathBuf>,
}

impl FileOpener {
    /// Opens one raster of a zip or gzip file, and unpacks it unless that was done before.
    pub(crate) fn unpacked_raster(
        &self,
        packed: &mut PackedRasters,
        member: &PackedRaster,
        crs: Option<Crs>,
        provenance: Provenance<'_>,
    ) -> Result<Arc<Dataset>, Error> {
        let source = Arc::clone(&packed.source);
        let (main, endings) = endings(member);
        let mut beside = Vec::new();
        if packed.zip.is_none() && matches!(provenance, Provenance::InPlace) {
            for path in member.format.sidecar_paths(&source.path().with_file_name(&member.path)) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let ending =
                    name.get(stem(&member.path).len()..).unwrap_or_default().to_lowercase();
                if path.is_file() {
                    beside.push((ending, source.beside(&path).map_err(unreadable)?));
                }
            }
        }
        let files: Vec<_> =
            std::iter::once(&source).chain(beside.iter().map(|(_, file)| file)).cloned().collect();
        let identity = identify(&files, member, provenance);
        let name = match provenance {
            Provenance::Upload(upload) => upload.file.clone(),
            Provenance::InPlace => identity.to_hex()[..32].into(),
            // The old version's files are removed even if the new one has the same content.
            Provenance::Download(_, objects) => {
                let mut hasher = blake3::Hasher::new();
                objects.iter().for_each(|object| _ = hasher.update(object.identity().as_bytes()));
                hasher.update(identity.as_bytes()).finalize().to_hex()[..32].into()
            }
        };
        let folder = self.is_for_command.then(TempDir::new).transpose()?;
        let base = folder.as_ref().map(|folder| folder.path().join(&name));
        let mut unpacker = Unpacker {
            base: base.unwrap_or_else(|| self.folder.derived_stem(&name)),
            limits: &self.limits,
            quota: &self.folder.quota,
            packed_size: source.size(),
            unpacked_size: 0,
            written: Vec::new(),
        };
        unpacker.unpack(packed, member, (&main, &endings))?;
        for (ending, file) in &beside {
            unpacker.write(ending, file.open_local()?, Some(file.size()))?;
        }
        files.iter().try_for_each(|file| file.check())?;
        let options = OpenOptions { crs, sidecars: true, limits: self.limits, is_in_vrt: false };
        let raster = Raster::open(&Source::new(&unpacker.path(&main))?, &options);
        let raster = raster.map_err(unreadable)?;
        unpacker.written.clear();
        let extension = match (&packed.zip, member.format.extensions[0]) {
            (Some(_), _) => "zip",
            (None, "tif") => "tif.gz",
            (None, _) => "gz",
        };
        let downloads = match provenance {
            Provenance::Download(_, objects) => objects.to_vec(),
            _ => Vec::new(),
        };
        let packing = Packing { files, extension, downloads, _folder: folder };
        Ok(Dataset::unpacked(raster, identity.as_bytes(), (&self.folder, &name), packing))
    }

    /// Unpacks the NetCDF and GRIB files in a zip or a gzip file. `None` if it holds none.
    pub(super) fn unpack_cubes(&self, source: &Source) -> Result<Option<UnpackedCubes>, Error> {
        let mut head = Vec::new();
        MultiGzDecoder::new(source.open_local()?).take(SIGNATURE_BYTES).read_to_end(&mut head).ok();
        let is_gzip = FileFormat::detect(&head) == FileFormat::Cube;
        let mut zip =
            ZipArchive::new(BufReader::new(source.open_local()?)).ok().filter(|_| !is_gzip);
        let names = zip.iter().flat_map(ZipArchive::file_names_raw).map(String::from_utf8_lossy);
        let is_wanted = |name: &str| is_cube_name(Path::new(name)) && !name.contains("__MACOSX/");
        let mut members: Vec<_> =
            names.map(String::from).zip(0..).filter(|(name, _)| is_wanted(name)).collect();
        if !is_gzip && members.is_empty() {
            return Ok(None);
        }
        members.sort();
        let folder = self.folder.temporary_folder()?;
        let mut unpacker = Unpacker {
            base: folder.path().join("cube"),
            limits: &self.limits,
            quota: &self.folder.quota,
            packed_size: source.size(),
            unpacked_size: 0,
            written: Vec::new(),
        };
        let mut files = Vec::new();
        if let Some(zip) = &mut zip {
            for (name, index) in members {
                let (content, ending) =
                    (zip.by_index(index).map_err(damaged)?, format!("-{index}"));
                let size = content.size();
                unpacker.write(&ending, content, Some(size))?;
                files.push((name, unpacker.path(&ending)));
            }
        } else {
            unpacker.write("", MultiGzDecoder::new(source.open_local()?), None)?;
            files.push((String::new(), unpacker.path("")));
        }
        unpacker.written.clear();
        Ok(Some((folder, files, if is_gzip { "gz" } else { "zip" })))
    }
}

/// What follows the stem in the raster's name and in the names that its sidecars may have, in lower case.
fn endings(member: &PackedRaster) -> (String, Vec<String>) {
    let extension = member.path.rsplit('.').next().unwrap_or_default().to_lowercase();
    let known = member.format.extensions.iter().find(|known| **known == extension);
    let main = format!(".{}", known.unwrap_or(&member.format.extensions[0]));
    let paths = member.format.sidecar_paths(Path::new(&format!("x{main}")));
    let mut endings: Vec<_> =
        paths.map(|path| path.to_string_lossy()[1..].to_lowercase()).collect();
    endings.sort();
    endings.dedup();
    (main, endings)
}

/// A hash that changes whenever the unpacked files would.
fn identify(
    files: &[Arc<Source>],
    member: &PackedRaster,
    provenance: Provenance<'_>,
) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    match provenance {
        Provenance::InPlace => files.iter().for_each(|file| file.identify(&mut hasher)),
        Provenance::Upload(upload) => _ = hasher.update(upload.blake3.as_bytes()),
        Provenance::Download(content, _) => _ = hasher.update(content.as_bytes()),
    }
    hasher.update(&(member.index as u64).to_le_bytes()).finalize()
}

impl Unpacker<'_> {
    fn path(&self, ending: &str) -> PathBuf {
        self.base.with_extension(format!("unpacked{ending}"))
    }

    /// Writes the raster, and of a zip also the members that are its sidecars.
    fn unpack(
        &mut self,
        packed: &mut PackedRasters,
        member: &PackedRaster,
        (main, endings): (&str, &[String]),
    ) -> Result<(), Error> {
        let Some(zip) = &mut packed.zip else {
            let (file, mut trailer) = (packed.source.open_local()?, [0; 4]);
            // The trailer has the size modulo 4 GiB, unless the file is cut short. Deflate shrinks
            // nothing more than 1,032 times, which exposes most such sizes.
            file.read_exact_at(&mut trailer, self.packed_size.saturating_sub(4))?;
            let stated = u64::from(u32::from_le_bytes(trailer));
            if stated / 1032 <= self.packed_size {
                self.check(stated)?;
            }
            return self.write(main, MultiGzDecoder::new(file), None);
        };
        // Members may share their bytes, so the expansion is that of all the rasters together.
        let size =
            |raster: &PackedRaster| zip.archive.by_index_raw(raster.index).map(|at| at.size());
        self.check_expansion(packed.rasters.iter().flat_map(size).fold(0, u64::saturating_add))?;
        let sidecars = endings.iter().filter_map(|ending| {
            let path = format!("{}{ending}", stem(&member.path)).to_lowercase();
            Some((ending.as_str(), *zip.members.get(&path)?))
        });
        for (ending, index) in std::iter::once((main, member.index)).chain(sidecars) {
            let content = zip.archive.by_index(index).map_err(damaged)?;
            let size = content.size();
            self.write(ending, content, Some(size))?;
        }
        Ok(())
    }

    /// Writes one file, unless it is there. `stated` is the size that the content must have.
    fn write(
        &mut self,
        ending: &str,
        mut content: impl Read,
        stated: Option<u64>,
    ) -> Result<(), Error> {
        let path = self.path(ending);
        match path.metadata() {
            Ok(file) if stated.is_none_or(|size| size == file.len()) => return Ok(()),
            Ok(_) => std::fs::remove_file(&path)?,
            Err(_) => {}
        }
        self.check(self.unpacked_size.saturating_add(stated.unwrap_or(0)))?;
        let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        let (mut buffer, mut size) = (vec![0; COPY_BYTES], 0);
        // The checksum is tested by the read that finds the end.
        while let count @ 1.. = content.read(&mut buffer).map_err(damaged)? {
            size += count as u64;
            if stated.is_some_and(|stated| size > stated) {
                break;
            }
            self.check(self.unpacked_size + size)?;
            self.quota.meter(file.as_file()).write_all(&buffer[..count])?;
        }
        if stated.is_some_and(|stated| size != stated) {
            return Err(damaged("a file in it is not of the size that it states"));
        }
        file.as_file().sync_all()?;
        Source::keep_first(file, &path)?;
        self.unpacked_size += size;
        self.written.push(path);
        Ok(())
    }

    fn check(&self, bytes: u64) -> Result<(), Error> {
        let size = written_size(bytes as usize);
        let cause = format_args!("the file unpacks to {size} or more");
        self.limits.max_unzipped().check(bytes as usize, cause)?;
        self.check_expansion(bytes)
    }

    fn check_expansion(&self, bytes: u64) -> Result<(), Error> {
        Ok(self.limits.check_expansion("it", self.packed_size as usize, bytes as usize)?)
    }
}

impl Drop for Unpacker<'_> {
    fn drop(&mut self) {
        self.written.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}
