//! Installs from a conda channel: in parallel, after faults and over a damaged cache.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::LazyLock,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{
    assert_says, failure, hidden, programs,
    servers::{ENCODED_LOGIN, TestServer, reply},
};
use crate::programs::{Program, conda::PackageSet, download::Downloader, pins::Pin};

/// A .tar.bz2 whose bin/etcd holds `test`.
static PACKAGE: LazyLock<Vec<u8>> = LazyLock::new(|| BASE64_STANDARD.decode(PACKED).unwrap());
const PACKED: &str = "QlpoOTFBWSZTWaJ5gZ8AAG37gMmAAAFAAM6AAEB+IR4ACAggAFRBAAAAAkk1NGgAxNB91iQQg8uQhGltpD5SvQIYGL\
    auJ2EcwQGq2RVOhIxoWStnet96BvegIiAfF3JFOFCQonmBnw==";

fn install(cache: &TempDir, server: &TestServer) -> Result<PathBuf> {
    let pin = Pin {
        platform: "linux-64".into(),
        package: "etcd".into(),
        version: "1.0.0".into(),
        file: "etcd-1.0.0-0.tar.bz2".into(),
        size: PACKAGE.len() as u64,
        sha256: hex::encode(Sha256::digest(&*PACKAGE)),
    };
    let bundle = PackageSet { main: &pin, libraries: Vec::new() };
    let channel = format!("http://{}/channel/", server.address).parse()?;
    let fill = |into: &_, scratch: &_| bundle.unpack(&Downloader::new(&hidden())?, &channel, into, scratch);
    bundle.entry(cache.path(), Program::Etcd).install(|| (), fill)
}

fn folders(cache: &TempDir) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache.path().join("programs")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

fn whole() -> Vec<u8> {
    reply(200, "", &PACKAGE)
}

fn cut() -> Vec<u8> {
    whole()[..whole().len() - 20].into()
}

#[test]
fn parallel_installs_download_once() {
    let cache = TempDir::new().unwrap();
    let server = TestServer::start(|_, _| whole());
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(fs::read(install(&cache, &server).unwrap()).unwrap(), b"test"));
        }
    });
    assert_eq!((server.count("/channel/linux-64/etcd-1.0.0-0.tar.bz2"), folders(&cache).len()), (1, 1));
}

#[test]
fn a_cut_a_busy_server_and_a_stall_are_retried() {
    let server = TestServer::start(|_, earlier| [cut(), reply(503, "", b""), Vec::new(), whole()][earlier].clone());
    let cache = TempDir::new().unwrap();
    assert_eq!(fs::read(install(&cache, &server).unwrap()).unwrap(), b"test");
    assert_eq!(server.count("/"), 4);
}

#[test]
fn a_bad_download_installs_nothing() {
    for (answer, requests, message) in [
        (cut(), 4, "gave up after 4 attempts: the connection broke after"),
        (reply(200, "", &PACKAGE[..10]), 4, "sent only 10 of"),
        (reply(200, "", &vec![0; PACKAGE.len()]), 1, "its SHA-256 is"),
        (reply(200, "", &[&PACKAGE, &b"more"[..]].concat()), 1, "its SHA-256 is"),
        (reply(404, "", b""), 1, "404 Not Found"),
    ] {
        let cache = TempDir::new().unwrap();
        let server = TestServer::start(move |_, _| answer.clone());
        assert_says(&failure(install(&cache, &server)), message);
        assert_eq!((server.count("/"), folders(&cache)), (requests, Vec::new()), "{message}");
    }
}

#[test]
fn what_a_killed_run_left_is_replaced() {
    let cache = TempDir::new().unwrap();
    let server = TestServer::start(|_, _| whole());
    let binary = install(&cache, &server).unwrap();
    let folder = folders(&cache).remove(0);
    let partial = folder.with_added_extension("partial");
    fs::write(&binary, "te").unwrap();
    fs::create_dir(&partial).unwrap();
    fs::rename(&folder, partial.join("content")).unwrap();
    assert_eq!(fs::read(install(&cache, &server).unwrap()).unwrap(), b"test");
    assert_eq!(folders(&cache), [folder]);
}

#[test]
fn a_damaged_program_is_replaced() {
    let cache = TempDir::new().unwrap();
    let server = TestServer::start(|_, _| whole());
    let binary = install(&cache, &server).unwrap();
    for (content, mode) in [("", 0o755), ("te", 0o755), ("best", 0o755), ("test", 0o644)] {
        fs::write(&binary, content).unwrap();
        fs::set_permissions(&binary, fs::Permissions::from_mode(mode)).unwrap();
        fs::File::open(&binary).unwrap().set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
        assert_eq!(fs::read(install(&cache, &server).unwrap()).unwrap(), b"test");
    }
    assert_eq!(server.count("/"), 5);
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "needs a platform with pins")]
fn a_damaged_program_is_named_offline_and_by_doctor() {
    let cache = TempDir::new().unwrap();
    let programs = programs(cache.path(), true, &[]);
    let entry = programs.pinned(Program::Etcd, None).unwrap().entry(cache.path(), Program::Etcd);
    let binary = entry.dir().join("bin/etcd");
    fs::create_dir_all(binary.parent().unwrap()).unwrap();
    fs::write(&binary, "").unwrap();
    let empty = format!("{} is damaged: it is empty", binary.display());
    assert_says(&failure(programs.get(Program::Etcd, None)), &empty);
    assert_says(&failure(programs.find(Program::Etcd)), &empty);
    assert_says(&programs.doctor().0, &empty);

    fs::remove_file(&binary).unwrap();
    std::os::unix::fs::symlink("/bin/false", &binary).unwrap();
    let (text, _) = programs.doctor();
    assert_says(&text, &format!("`{} --version` failed", binary.display()));
    assert_says(&text, "it lacks etcd, ");
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "needs a platform with pins")]
fn a_mirror_gets_its_password_and_offline_asks_it_nothing() {
    let cache = TempDir::new().unwrap();
    let server = TestServer::with_password(|_| reply(404, "", b""));
    let mirror = format!("http://{ENCODED_LOGIN}@{}/t/same-token", server.address);
    let get = |offline| {
        programs(cache.path(), offline, &[("DRIFTSIM_CONDA_MIRROR", &mirror)]).get(Program::Helm, Some("3.17"))
    };

    let offline = failure(get(true));
    assert_says(&offline, "helm 3.17.3 is not in");
    assert_says(&offline, "run once without --offline");
    assert_eq!(server.count("/"), 0);

    let online = failure(get(false));
    assert_says(&online, "404 Not Found");
    assert!(!online.contains("same"), "{online}");
    assert_eq!(server.count("/t/same-token/linux-64/kubernetes-helm-3.17.3-"), 1);
}
