use std::io::{self, BufRead, Write};

use serde::Deserialize;

use super::{Entry, Header};
use crate::InputError;

pub const FORMAT_VERSION: u32 = 1;

/// A header and its events. On disk it is JSON Lines: the header, then one entry a line.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    pub header: Header,
    pub entries: Vec<Entry>,
}

impl Recording {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut out, &self.header)?;
        for entry in &self.entries {
            out.write_all(b"\n")?;
            serde_json::to_writer(&mut out, entry)?;
        }
        out.write_all(b"\n")?;
        out.flush()
    }

    /// Reads a recording; `file` names it in errors. One that ends early reads as far as its whole lines go, and is judged inconclusive.
    pub fn read(file: &str, input: impl BufRead) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let mut header = None;
        let mut entries = Vec::new();
        for (index, line) in input.lines().enumerate() {
            let line = line.map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(file))?;
            let line = line.trim_start_matches('\u{feff}').trim();
            let malformed = |error: serde_json::Error| {
                InputError::new(format!("not a line of a driftsim recording: {error}")).at(
                    file,
                    index + 1,
                    error.column(),
                )
            };
            if line.is_empty() {
                continue;
            }
            if header.is_some() {
                match serde_json::from_str(line) {
                    Err(error) if error.is_eof() => break,
                    entry => entries.push(entry.map_err(malformed)?),
                }
                continue;
            }
            let Version { format } = serde_json::from_str(line).map_err(malformed)?;
            if format > FORMAT_VERSION {
                let error = InputError::new(format!("recording format {format} is newer than this driftsim reads"));
                return Err(error.in_file(file).help("use a newer driftsim"));
            }
            header = Some(serde_json::from_str(line).map_err(malformed)?);
        }
        let header = header.ok_or_else(|| InputError::new("the recording is empty").in_file(file))?;
        Ok(Self { header, entries })
    }
}
