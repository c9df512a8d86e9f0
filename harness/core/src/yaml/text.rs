//! Reads the text of a user's file or pipe, in any encoding that editors and shells save.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Mutex, PoisonError},
};

use super::MAX_FILE_BYTES;
use crate::InputError;

/// What each pipe gave, by device and inode. A pipe can be read only once, and several plans may name it.
static PIPES: Mutex<BTreeMap<(u64, u64), String>> = Mutex::new(BTreeMap::new());

/// Reads a text file or a pipe. A pipe gives the same text each time.
pub fn read_text(path: &Path) -> Result<String, InputError> {
    let Some(pipe) = fs::metadata(path).ok().filter(|metadata| !metadata.is_file()) else { return read(path) };
    let id = (pipe.dev(), pipe.ino());
    let mut pipes = PIPES.lock().unwrap_or_else(PoisonError::into_inner);
    let text = pipes.get(&id).cloned().map_or_else(|| read(path), Ok)?;
    pipes.insert(id, text.clone());
    Ok(text)
}

/// Reads and decodes a file that is within the size limit.
fn read(path: &Path) -> Result<String, InputError> {
    let refuse = |message: String| InputError::new(message).in_file(path.display());
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("cannot read it: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(refuse(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    decode(&path.display().to_string(), &bytes)
}

/// Decodes text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark. All line ends become `\n`.
/// `file` names the text in errors.
pub fn decode(file: &str, bytes: &[u8]) -> Result<String, InputError> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if malformed {
        let (line, column) = place_of(&text, |c| c == char::REPLACEMENT_CHARACTER);
        let error = InputError::new(format!("this is not {} text", encoding.name()));
        return Err(error.at(file, line, column).help("save the file as UTF-8"));
    }
    Ok(text)
}

/// The line and column of the first character that is `wanted`.
pub(super) fn place_of(text: &str, wanted: impl Fn(char) -> bool) -> (usize, usize) {
    let lines = || text.split(&wanted).next().unwrap_or_default().split('\n');
    (lines().count(), lines().next_back().map_or(0, |line| line.chars().count()) + 1)
}

#[cfg(test)]
mod tests {
    use std::{io::Write, os::fd::AsRawFd};

    use super::*;

    #[test]
    fn a_pipe_gives_its_text_to_every_reader() {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"a: 1\r\n").unwrap();
        drop(writer);
        let path = format!("/dev/fd/{}", reader.as_raw_fd());
        assert_eq!([(); 2].map(|()| read_text(path.as_ref()).unwrap()), ["a: 1\n"; 2]);
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding_and_a_bad_byte_is_placed() {
        for bytes in [&b"\xff\xfea\0\xe9\0"[..], b"\xfe\xff\0a\0\xe9", b"\xef\xbb\xbfa\xc3\xa9"] {
            assert_eq!(decode("f", bytes).unwrap(), "aé");
        }
        assert!(decode("f", b"a\nbc\xe9").unwrap_err().to_string().starts_with("f:2:3: this is not UTF-8 text"));
    }
}
