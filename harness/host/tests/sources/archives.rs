//! Packaged charts, whole and faulty.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

use super::{Machine, snapshot};

const METADATA: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";

/// An entry written byte by byte, because `tar::Builder` refuses the faults that these tests need.
fn entry(name: &str, kind: EntryType, size: u64, link: &str) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_link_name_literal(link).unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().into()
}

fn file(name: &str, content: &str) -> Vec<u8> {
    let mut bytes = entry(name, EntryType::Regular, content.len() as u64, "");
    bytes.extend(content.as_bytes());
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn link(name: &str, target: &str) -> Vec<u8> {
    entry(name, EntryType::Symlink, 0, target)
}

/// Chart.yaml and then `entries`.
fn packed(entries: &[Vec<u8>]) -> Vec<u8> {
    let mut archive = GzEncoder::new(Vec::new(), Compression::fast());
    archive.write_all(&[file("app/Chart.yaml", METADATA), entries.concat()].concat()).unwrap();
    archive.finish().unwrap()
}

#[test]
fn links_inside_an_archive_become_files() {
    let machine = Machine::new();
    let entries =
        [link("app/crds", "apis"), link("app/apis/b", "../apis/a"), file("./app/apis/a", "A"), file("._app", "")];
    let charts = machine.write("app.tgz", packed(&entries)).sources();
    let files = snapshot(&machine.get(&charts, "app.tgz").unwrap().dir);
    assert!(files.keys().eq(["Chart.yaml", "apis/a", "apis/b", "crds/a", "crds/b"]), "{files:?}");
    assert_eq!(files["crds/b"], b"A");
}

#[test]
fn faulty_archives_are_refused() {
    let machine = Machine::new();
    let whole = packed(&[]);
    for (bytes, message) in [
        (packed(&[file("app/../../out", "x")]), "lies outside the chart's folder"),
        (packed(&[file(machine.path("out").to_str().unwrap(), "x")]), "lies outside the chart's folder"),
        (packed(&[link("app/a", "../../out")]), "is a link out of the chart"),
        (packed(&[link("app/a", "/out")]), "is a link out of the chart"),
        (packed(&[link("app/a", "b"), link("app/b", "a")]), "makes a loop"),
        (packed(&[link("app/a", "b")]), "leads to nothing"),
        (packed(&[file("app/a", ""), file("app/a/b", "")]), "for a file and for a folder"),
        (packed(&[entry("app/a", EntryType::Fifo, 0, "")]), "neither a file nor a folder"),
        (packed(&[entry("app/a", EntryType::Regular, 1 << 32, "")]), "past the limit of 100 MiB"),
        (packed(&vec![entry("app/a", EntryType::Directory, 0, ""); 20_000]), "more than the limit of 20000 files"),
        (whole[..whole.len() - 10].into(), "not a whole gzipped tar archive"),
        ("<html>".into(), "not a whole gzipped tar archive"),
        (Vec::new(), "not a whole gzipped tar archive"),
    ] {
        machine.write("app.tgz", bytes).refuses("app.tgz", message);
    }
    assert!(!machine.path("out").exists());
}
