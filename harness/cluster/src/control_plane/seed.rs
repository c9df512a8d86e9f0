//! What a new API server writes into an empty etcd. Later clusters start from a copy, which spares them that work.
//!
//! The copy is etcd's write-ahead log from the moment at which the server had finished its start, so it holds nothing of a trial.
//! etcd replays it. A server that finds a part of it makes the rest itself, but for [its own Service](OWN_SERVICE).

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use driftsim_host::programs::Installed;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

const LOG: &str = "etcd/member/wal/0000000000000000-0000000000000000.wal";
/// How much of the log is copied. etcd allots the log 64 MB, and the first entries take under one.
const MOST_BYTES: u64 = 4 << 20;
const PAGE: usize = 4096;
/// The key of the API server's own Service, which is the last that it writes at its start. It takes the Service's address
/// just before. A log that ends in between would leave every later server with that address taken, and no Service.
const OWN_SERVICE: &[u8] = b"/registry/services/specs/default/kubernetes";

/// The path in the cache of the copy for one pair of versions.
pub(crate) struct Seed(PathBuf);

impl Seed {
    /// Names the copy for these programs. Returns `None` unless both are driftsim's own, whose version tells what they write.
    pub fn of(cache: &Path, [etcd, server]: [&Installed; 2]) -> Option<Self> {
        let is_usual = [etcd, server].iter().all(|program| program.path.starts_with(cache));
        let name = format!("{}-{}-{}.wal.gz", env!("CARGO_PKG_VERSION"), etcd.version, server.version);
        is_usual.then(|| Self(cache.join("seeds").join(name)))
    }

    /// Writes the copy into etcd's folder. Fails, and writes nothing, if there is no whole copy.
    pub fn restore(&self, dir: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        let log = dir.join(LOG);
        GzDecoder::new(File::open(&self.0)?).read_to_end(&mut bytes)?;
        ensure_whole(&bytes)?;
        log.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(log, bytes)
    }

    /// Copies the used part of the log in etcd's folder into the cache.
    pub fn save(&self, dir: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        File::open(dir.join(LOG))?.take(MOST_BYTES).read_to_end(&mut bytes)?;
        ensure_whole(&bytes)?;
        let unused = bytes.rchunks(PAGE).take_while(|page| **page == [0; PAGE]).count();
        // The last entry may end in zeros, and etcd takes an empty one for the end.
        bytes.truncate(bytes.len() - unused.saturating_sub(1) * PAGE);
        let folder = self.0.parent().unwrap_or(dir);
        fs::create_dir_all(folder)?;
        let mut packed = GzEncoder::new(tempfile::NamedTempFile::new_in(folder)?, Compression::fast());
        packed.write_all(&bytes)?;
        packed.finish()?.persist(&self.0).map(drop).map_err(Into::into)
    }
}

fn ensure_whole(log: &[u8]) -> io::Result<()> {
    let has_service = log.windows(OWN_SERVICE.len()).any(|part| part == OWN_SERVICE);
    has_service.then_some(()).ok_or_else(|| io::Error::other("the API server had not stored its own Service"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_comes_back_without_its_unused_room_and_a_damaged_one_not_at_all() {
        let cache = tempfile::tempdir().unwrap();
        let first = tempfile::tempdir().unwrap();
        let second = tempfile::tempdir().unwrap();
        let third = tempfile::tempdir().unwrap();
        let seed = Seed(cache.path().join("seeds/one.wal.gz"));
        let log = first.path().join(LOG);
        let written = [OWN_SERVICE.to_vec(), vec![7; PAGE - OWN_SERVICE.len()], vec![0; 9 * PAGE]].concat();
        fs::create_dir_all(log.parent().unwrap()).unwrap();
        fs::write(log, &written).unwrap();
        seed.save(first.path()).unwrap();
        seed.restore(second.path()).unwrap();
        assert_eq!(fs::read(second.path().join(LOG)).unwrap(), written[..2 * PAGE]);

        let mut packed = fs::read(&seed.0).unwrap();
        packed.truncate(packed.len() - 6);
        fs::write(&seed.0, packed).unwrap();
        assert!(seed.restore(third.path()).is_err() && !third.path().join("etcd").exists());
    }

    #[test]
    fn a_log_without_the_servers_own_service_is_neither_saved_nor_restored() {
        let dir = tempfile::tempdir().unwrap();
        let seed = Seed(dir.path().join("one.wal.gz"));
        let log = dir.path().join(LOG);
        let unfinished = b"/registry/ranges/serviceips";
        fs::create_dir_all(log.parent().unwrap()).unwrap();
        fs::write(log, unfinished).unwrap();
        assert!(seed.save(dir.path()).is_err() && !seed.0.exists());

        let mut packed = GzEncoder::new(File::create(&seed.0).unwrap(), Compression::fast());
        packed.write_all(unfinished).unwrap();
        packed.finish().unwrap();
        assert!(seed.restore(&dir.path().join("next")).is_err() && !dir.path().join("next").exists());
    }
}
