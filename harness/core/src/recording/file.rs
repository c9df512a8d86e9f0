//! Writes and reads a recording as JSON Lines.

use std::{
    io::{self, BufRead, Read, Write},
    path::{Component, Path},
    thread,
};

use serde::Deserialize;

use super::{
    Entry, FORMAT_VERSION, Header, Recording,
    migration::{Format1, with_role},
};
use crate::InputError;

/// A line can hold all that a chart renders.
const MAX_LINE_BYTES: u64 = 128 << 20;
/// How much of a file is read before it is parsed.
const BATCH_BYTES: usize = 16 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

impl Recording {
    /// Writes the header and the entries. The recording of each control trial has a file of its own.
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
        let mut lines = LineReader { file, input, number: 0 };
        let first = lines.next()?.ok_or_else(|| InputError::new("the recording is empty").in_file(file))?;
        let (header, old) = header(file, &first)?;
        let mut entries = Vec::new();
        loop {
            let batch = lines.batch()?;
            if batch.is_empty() {
                return Ok(Self { header, entries });
            }
            for (line, entry) in batch.iter().zip(parse(&batch, old.as_ref())) {
                match entry {
                    Err(error) if error.is_eof() => return Ok(Self { header, entries }),
                    entry => entries.push(entry.map_err(|error| line.malformed(file, &error))?),
                }
            }
        }
    }

    /// Reads the recordings of the control trials that the header names. `open` gives `None` for a file that is missing.
    /// It is asked for no file outside the recording's own folder.
    pub fn read_controls(
        &mut self,
        mut open: impl FnMut(&str) -> Option<Result<Self, InputError>>,
    ) -> Result<(), InputError> {
        let stays_inside = |file: &&str| Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
        for control in &mut self.header.controls {
            let file = control.file.as_deref().filter(stays_inside);
            control.recording = file.and_then(&mut open).transpose()?.map(Into::into);
        }
        Ok(())
    }
}

/// Parses the first line. Also returns the migration for the other lines, if they need one.
fn header(file: &str, line: &NumberedLine) -> Result<(Header, Option<Format1>), InputError> {
    /// The one field that the header of every format has.
    #[derive(Deserialize)]
    struct FormatField {
        format: u32,
    }

    let FormatField { format } = serde_json::from_slice(&line.bytes).map_err(|error| line.malformed(file, &error))?;
    if format > FORMAT_VERSION {
        let error = InputError::new(format!("recording format {format} is newer than this driftsim reads"));
        return Err(error.in_file(file).help("use a newer driftsim"));
    }
    let read = match format {
        1 => Format1::header(&line.bytes).map(|(header, old)| (header, Some(old))),
        _ => serde_json::from_slice(&line.bytes).map(|header| (header, None)),
    };
    read.map_err(|error| line.malformed(file, &error))
}

/// Parses the two halves of a batch side by side, since parsing is most of a replay.
fn parse(batch: &[NumberedLine], old: Option<&Format1>) -> Vec<serde_json::Result<Entry>> {
    let one = |line: &NumberedLine| {
        let entry = old.map_or_else(|| serde_json::from_slice(&line.bytes), |old| old.entry(&line.bytes))?;
        with_role(entry, &line.bytes)
    };
    let all = |lines: &[NumberedLine]| lines.iter().map(one).collect::<Vec<_>>();
    let size: usize = batch.iter().map(|line| line.bytes.len()).sum();
    if size < BATCH_BYTES / 16 {
        return all(batch);
    }
    let mut passed = 0;
    let in_first_half = |line: &&NumberedLine| {
        passed += line.bytes.len();
        passed - line.bytes.len() / 2 <= size / 2
    };
    let (first, second) = batch.split_at(batch.iter().take_while(in_first_half).count());
    thread::scope(|scope| {
        let second = scope.spawn(|| all(second));
        all(first).into_iter().chain(second.join().expect("parsing does not panic")).collect()
    })
}

/// One line of a file, with its number for errors.
struct NumberedLine {
    number: usize,
    bytes: Vec<u8>,
}

impl NumberedLine {
    /// The error for a line that does not parse, with its place in `file`.
    fn malformed(&self, file: &str, error: &serde_json::Error) -> InputError {
        // The parser saw only this line, so its own line number is always 1.
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        InputError::new(format!("not a line of a driftsim recording: {cause}")).at(
            file,
            self.number,
            error.column().max(1),
        )
    }
}

/// The lines that are not blank. They stay bytes, because a cut may fall inside a character.
struct LineReader<'a, R> {
    file: &'a str,
    input: R,
    number: usize,
}

impl<R: BufRead> LineReader<'_, R> {
    fn next(&mut self) -> Result<Option<NumberedLine>, InputError> {
        let mut bytes = Vec::new();
        while bytes.is_empty() {
            self.number += 1;
            let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
            match read.map_err(|error| InputError::new(format!("cannot read it: {error}")).in_file(self.file))? {
                0 => return Ok(None),
                count if count as u64 == MAX_LINE_BYTES => {
                    let message = format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
                    return Err(InputError::new(message).at(self.file, self.number, 1));
                }
                _ => {}
            }
            if bytes.starts_with(BOM) {
                bytes.drain(..BOM.len());
            }
            bytes.truncate(bytes.trim_ascii_end().len());
        }
        Ok(Some(NumberedLine { number: self.number, bytes }))
    }

    /// The next lines, up to about [`BATCH_BYTES`]. Empty at the end of the file.
    fn batch(&mut self) -> Result<Vec<NumberedLine>, InputError> {
        let mut lines = Vec::new();
        let mut size = 0;
        while size < BATCH_BYTES
            && let Some(line) = self.next()?
        {
            size += line.bytes.len();
            lines.push(line);
        }
        Ok(lines)
    }
}
