//! Reads and writes packaged charts. Reading happens in memory, so no entry can touch the disk.

use std::{
    fs::File,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use driftsim_core::InputError;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use tar::{EntryType, Header};

use super::{
    files::{FileSet, MAX_BYTES, MAX_ENTRIES, too_many},
    folder::unreadable,
};

/// The most bytes that an archive may unpack to: the files' limit, and room for each entry's headers and padding.
const MAX_STREAM: u64 = MAX_BYTES + MAX_ENTRIES as u64 * 2048;

const MAX_LINKS: usize = 200;

/// The files of the archive at `path`.
pub(super) fn open(path: &Path) -> Result<FileSet, InputError> {
    read(File::open(path).map_err(|error| unreadable(path, &error))?)
}

/// The files below the archive's top folder.
pub(super) fn read(packed: impl Read) -> Result<FileSet, InputError> {
    let mut archive = tar::Archive::new(GzDecoder::new(packed).take(MAX_STREAM));
    let files = entries(&mut archive);
    let mut rest = archive.into_inner();
    // gzip's checksum comes last.
    let files = files.and_then(|files| io::copy(&mut rest, &mut io::sink()).map(|_| files).map_err(damaged));
    if rest.limit() == 0 {
        return Err(InputError::new(format!("the archive expands past the limit of {} MiB", MAX_BYTES >> 20)));
    }
    files
}

fn damaged(error: io::Error) -> InputError {
    InputError::new(format!("this is not a whole gzipped tar archive: {error}"))
        .help("give a chart's folder, or a .tgz that `helm package` made")
}

/// Reads every entry, and refuses those that are no part of a chart.
fn entries(archive: &mut tar::Archive<impl Read>) -> Result<FileSet, InputError> {
    let mut files = FileSet::default();
    let mut links = Vec::new();
    for (index, entry) in archive.entries().map_err(damaged)?.enumerate() {
        if index >= MAX_ENTRIES {
            return Err(too_many());
        }
        let entry = entry.map_err(damaged)?;
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) {
            continue;
        }
        let name = entry.path().map_err(damaged)?.into_owned();
        let refuse = |fault: &str| InputError::new(format!("the archive's entry {} {fault}", name.display()));
        // macOS's tar stores a file's attributes beside it under `._NAME`.
        if name.iter().any(|part| part.as_encoded_bytes().starts_with(b"._") || part == ".git") {
            continue;
        }
        let path = inside(&name).ok_or_else(|| refuse("lies outside the chart's folder"))?;
        match kind {
            EntryType::Regular => files.add(path, entry.size(), entry)?,
            EntryType::Symlink | EntryType::Link => {
                let target = entry.link_name().map_err(damaged)?.unwrap_or_default();
                let from = name.parent().filter(|_| kind == EntryType::Symlink).unwrap_or(Path::new(""));
                links.push((path, inside(&from.join(target)).ok_or_else(|| refuse("is a link out of the chart"))?));
            }
            _ => return Err(refuse("is neither a file nor a folder")),
        }
    }
    follow(links, files)
}

/// The path below the top folder, if the name never leaves that folder.
fn inside(name: &Path) -> Option<PathBuf> {
    let mut parts = name.components().filter(|part| *part != Component::CurDir);
    let Component::Normal(_) = parts.next()? else { return None };
    let mut path = PathBuf::new();
    for part in parts {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    path.file_name().is_some().then_some(path)
}

/// Replaces each link with a copy of its target. Links to links, or to folders with links, wait for those.
fn follow(mut links: Vec<(PathBuf, PathBuf)>, mut files: FileSet) -> Result<FileSet, InputError> {
    if links.len() > MAX_LINKS {
        return Err(InputError::new(format!("the archive holds more than the limit of {MAX_LINKS} links")));
    }
    while !links.is_empty() {
        let waits = |target: &Path| links.iter().any(|(link, _)| link.starts_with(target) || target.starts_with(link));
        let Some(ready) = links.iter().position(|(_, target)| !waits(target)) else {
            return Err(InputError::new(format!("the link {} makes a loop", links[0].0.display())));
        };
        let (link, target) = links.remove(ready);
        let below =
            |path: &Path| Some(link.components().chain(path.strip_prefix(&target).ok()?.components()).collect());
        let copies: Vec<(PathBuf, _)> =
            files.iter().filter_map(|(path, bytes)| Some((below(path)?, bytes.to_vec()))).collect();
        if copies.is_empty() {
            return Err(InputError::new(format!("the link {} leads to nothing in the archive", link.display())));
        }
        copies.into_iter().try_for_each(|(path, bytes)| files.insert(path, &bytes))?;
    }
    Ok(files)
}

/// Packs files below the folder `top`. The same files give the same bytes: no time or owner is stored.
pub(super) fn write<'a>(top: &str, files: impl Iterator<Item = (&'a Path, &'a [u8])>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, bytes) in files {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_mode(0o644);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, Path::new(top).join(path), bytes)?;
    }
    archive.into_inner()?.finish()
}
