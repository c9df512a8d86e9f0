//! A bundle is a gzipped tar archive. It is read into memory, and holds regular files below one folder or is refused.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use driftsim_core::InputError;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use tar::{EntryType, Header};

/// The one folder that holds all of a bundle's files.
const TOP: &str = "bundle";
const MAX_BYTES: u64 = 200 << 20;
const MAX_FILES: usize = 20_000;
const MAX_NAME: usize = 1_000;

/// A bundle's files by their path, with `/` between its parts.
pub type BundleFiles = BTreeMap<String, BundleFile>;

/// One file of a bundle.
#[derive(Clone, Debug)]
pub struct BundleFile {
    pub bytes: Vec<u8>,
    pub executable: bool,
}

impl<T: Into<Vec<u8>>> From<T> for BundleFile {
    fn from(bytes: T) -> Self {
        Self { bytes: bytes.into(), executable: false }
    }
}

/// Whether a file is a bundle, told by its first bytes since an upload may have renamed it. A pipe is never one:
/// looking would use it up.
pub fn is_bundle(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == [0x1f, 0x8b]
}

/// The path without its `.` parts, if it stays below the folder that it starts from.
pub fn inside(path: &str) -> Option<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    let stays = !path.starts_with('/') && !parts.is_empty() && !parts.contains(&"..") && !path.contains('\0');
    (stays && path.len() <= MAX_NAME).then(|| parts.join("/"))
}

fn too_large() -> InputError {
    InputError::new(format!("the bundle is past the limit of {} MiB or {MAX_FILES} files", MAX_BYTES >> 20))
}

/// Refuses files that are too many or too large for [`read`] to take them back.
pub fn check_size(files: &BundleFiles) -> Result<(), InputError> {
    let bytes: u64 = files.values().map(|file| file.bytes.len() as u64).sum();
    if bytes > MAX_BYTES || files.len() > MAX_FILES { Err(too_large()) } else { Ok(()) }
}

/// Unpacks a bundle into memory, and refuses any entry that is not a regular file inside its folder.
pub fn read(packed: impl Read) -> Result<BundleFiles, InputError> {
    let damaged = |error: io::Error| InputError::new(format!("this is not a whole bundle: {error}"));
    // With room for each entry's headers, which tar reads before we see their size.
    let mut archive = tar::Archive::new(GzDecoder::new(packed).take(MAX_BYTES + MAX_FILES as u64 * 3072));
    let mut files = BundleFiles::new();
    let mut room = MAX_BYTES;
    for (index, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        room = room.checked_sub(entry.size()).filter(|_| index < MAX_FILES).ok_or_else(too_large)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refuse = |fault: &str| InputError::new(format!("the bundle's entry {name:.200} {fault}"));
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular => {}
            _ => return Err(refuse("is not a regular file")),
        }
        let path = inside(&name).ok_or_else(|| refuse("lies outside the bundle's folder"))?;
        let Some((_, path)) = path.split_once('/') else { continue };
        let mut content = BundleFile { bytes: Vec::new(), executable: entry.header().mode().unwrap_or(0) & 0o100 != 0 };
        entry.read_to_end(&mut content.bytes).map_err(damaged)?;
        if files.insert(path.into(), content).is_some() {
            return Err(refuse("is there twice"));
        }
    }
    // gzip's checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    let below_a_file = |path: &&String| path.match_indices('/').any(|(end, _)| files.contains_key(&path[..end]));
    match files.keys().find(below_a_file) {
        Some(path) => Err(InputError::new(format!("the bundle's entry {path:.200} is below a file"))),
        None => Ok(files),
    }
}

/// Packs files as a bundle. No time and no owner is stored.
pub fn write<'a>(files: impl IntoIterator<Item = (&'a str, &'a BundleFile)>, to: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::default()));
    for (path, content) in files {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_mode(if content.executable { 0o755 } else { 0o644 });
        header.set_size(content.bytes.len() as u64);
        archive.append_data(&mut header, format!("{TOP}/{path}"), &*content.bytes)?;
    }
    archive.into_inner()?.finish()?.flush()
}
