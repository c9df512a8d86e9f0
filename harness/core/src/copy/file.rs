//! The snapshot file: JSON Lines in gzip, with a header and then one object a line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    time::SystemTime,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterCopy, Surroundings};
use crate::{
    InputError,
    object::Object,
    recording::{CopyOrigin, Substitutes},
};

/// The format that this release writes.
pub const SNAPSHOT_FORMAT: u64 = 1;
/// The most objects that a copy may hold.
pub const MOST_OBJECTS: usize = 50_000;
/// The most that a snapshot may hold once it is unpacked.
const MOST_BYTES: u64 = 1 << 30;

/// The first line of a snapshot.
#[derive(Serialize, Deserialize)]
struct SnapshotHeader {
    /// The format's version.
    snapshot: u64,
    /// How many lines follow.
    objects: usize,
    origin: CopyOrigin,
    surroundings: Surroundings,
    substitutes: Substitutes,
}

impl ClusterCopy {
    /// Writes the copy as a snapshot.
    pub fn write(&self, to: impl Write) -> io::Result<()> {
        let header = SnapshotHeader {
            snapshot: SNAPSHOT_FORMAT,
            objects: self.objects.len(),
            origin: self.origin.clone(),
            surroundings: self.surroundings.clone(),
            substitutes: self.substitutes.clone(),
        };
        let mut zipper = GzEncoder::new(to, Compression::default());
        writeln!(zipper, "{}", serde_json::to_string(&header)?)?;
        for object in &self.objects {
            writeln!(zipper, "{}", serde_json::to_string(object)?)?;
        }
        zipper.finish()?.flush()
    }

    /// Reads a snapshot, and notes how old it is.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let file = File::open(path).map_err(|error| InputError::new(format!("cannot read the snapshot: {error}")));
        let mut copy = file.and_then(Self::parse).map_err(|error| error.in_file(path.display()))?;
        let taken_at = humantime::parse_rfc3339(&copy.origin.taken_at).unwrap_or(SystemTime::UNIX_EPOCH);
        copy.origin.age_seconds = Some(taken_at.elapsed().unwrap_or_default().as_secs());
        Ok(copy)
    }

    pub(super) fn parse(packed: impl Read) -> Result<Self, InputError> {
        let damaged = |fault: String| {
            InputError::new(format!("the snapshot is damaged: {fault}")).help("take a new one with `driftsim snapshot`")
        };
        let mut lines = BufReader::new(GzDecoder::new(packed).take(MOST_BYTES)).lines();
        let first = lines.next().and_then(Result::ok).and_then(|line| serde_json::from_str::<Value>(&line).ok());
        let first = first.unwrap_or_default();
        match first["snapshot"].as_u64() {
            Some(SNAPSHOT_FORMAT) => {}
            Some(format) => {
                let message = format!("the snapshot has format {format}, and this driftsim reads {SNAPSHOT_FORMAT}");
                return Err(InputError::new(message).help("use a newer driftsim"));
            }
            None => return Err(InputError::new("this is no snapshot").help("`driftsim snapshot FILE` writes one")),
        }
        let header = SnapshotHeader::deserialize(first).map_err(|error| damaged(format!("line 1: {error}")))?;
        if header.objects > MOST_OBJECTS {
            return Err(InputError::new(format!("the snapshot holds more than the limit of {MOST_OBJECTS} objects")));
        }
        let mut objects = Vec::new();
        for (index, line) in lines.enumerate().take(header.objects + 1) {
            let number = index + 2;
            let line = line.map_err(|error| damaged(format!("line {number}: {error}")))?;
            let object = serde_json::from_str::<Object>(&line).ok().filter(|object| !object.name().is_empty());
            objects.push(object.ok_or_else(|| damaged(format!("line {number} holds no object")))?);
        }
        if objects.len() != header.objects {
            return Err(damaged(format!("it holds {} of its {} objects", objects.len(), header.objects)));
        }
        let SnapshotHeader { origin, surroundings, substitutes, .. } = header;
        Ok(Self { origin, surroundings, substitutes, objects })
    }
}
