//! Versions without a pin, from a server with the layout of each release site.

use std::{collections::BTreeMap, fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{
    assert_says, failure, programs,
    servers::{TestServer, reply},
};
use crate::programs::{Program, Programs};

/// The files of a mirror, by their paths.
type SiteFiles = BTreeMap<String, Vec<u8>>;

fn serve(files: SiteFiles) -> TestServer {
    TestServer::start(move |request, _| {
        files.get(&request.path).map_or(reply(404, "", b""), |file| reply(200, "", file))
    })
}

fn mirrored(cache: &TempDir, server: &TestServer, variables: &[(&str, &str)]) -> Programs {
    let address = format!("http://{}", server.address);
    programs(cache.path(), false, &[&[("DRIFTSIM_RELEASE_MIRROR", &*address)], variables].concat())
}

/// A release whose binary holds `binary`. The file at `path` is an archive if `member` is not empty.
fn release(path: &str, checksums: &str, member: &str, binary: &str) -> SiteFiles {
    let mut file = binary.as_bytes().to_vec();
    if !member.is_empty() {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.len() as u64);
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header, member, &file[..]).unwrap();
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&archive.into_inner().unwrap()).unwrap();
        file = packed.finish().unwrap();
    }
    let (folder, name) = path.rsplit_once('/').unwrap();
    let hash = hex::encode(Sha256::digest(&file));
    let list =
        if checksums.ends_with(".sha256") { hash } else { format!("{}  other\n{hash}  {name}\n", "0".repeat(64)) };
    [(format!("/{path}"), file), (format!("/{folder}/{checksums}"), list.into())].into()
}

fn kind(version: &str) -> SiteFiles {
    release(&format!("kind/v{version}/kind-linux-amd64"), "kind-linux-amd64.sha256sum", "", version)
}

#[test]
fn each_site_gives_its_program_for_both_processors() {
    let layouts = [
        (Program::KubeScheduler, "kubernetes/v9.1.0/bin/linux/ARCH/kube-scheduler", "kube-scheduler.sha256", ""),
        (Program::Etcd, "etcd/v9.1.0/etcd-v9.1.0-linux-ARCH.tar.gz", "SHA256SUMS", "etcd-v9.1.0-linux-ARCH/etcd"),
        (
            Program::Helm,
            "helm/helm-v9.1.0-linux-ARCH.tar.gz",
            "helm-v9.1.0-linux-ARCH.tar.gz.sha256sum",
            "linux-ARCH/helm",
        ),
        (Program::ArgoCd, "argocd/v9.1.0/argocd-linux-ARCH", "cli_checksums.txt", ""),
        (Program::Flux, "flux/v9.1.0/flux_9.1.0_linux_ARCH.tar.gz", "flux_9.1.0_checksums.txt", "flux"),
        (
            Program::Kustomize,
            "kustomize/kustomize%2Fv9.1.0/kustomize_v9.1.0_linux_ARCH.tar.gz",
            "checksums.txt",
            "kustomize",
        ),
        (Program::Kind, "kind/v9.1.0/kind-linux-ARCH", "kind-linux-ARCH.sha256sum", ""),
        (
            Program::Helmfile,
            "helmfile/v9.1.0/helmfile_9.1.0_linux_ARCH.tar.gz",
            "helmfile_9.1.0_checksums.txt",
            "helmfile",
        ),
    ];
    let cache = TempDir::new().unwrap();
    for (platform, architecture) in [("linux-64", "amd64"), ("linux-aarch64", "arm64")] {
        for (program, path, checksums, member) in layouts {
            let [path, checksums, member] = [path, checksums, member].map(|text| text.replace("ARCH", architecture));
            let mut programs = mirrored(&cache, &serve(release(&path, &checksums, &member, &path)), &[]);
            programs.settings.platform = platform.into();
            assert_eq!(fs::read_to_string(programs.get(program, Some("9.1.0")).unwrap().path).unwrap(), path);
        }
    }
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "needs a platform with pins")]
fn a_minor_version_is_its_newest_patch_and_stays_in_the_cache() {
    let cache = TempDir::new().unwrap();
    let server = serve(["0.40.0", "0.40.1", "0.40.3"].into_iter().flat_map(kind).collect());
    let online = mirrored(&cache, &server, &[("DRIFTSIM_KIND_VERSION", "0.40")]);
    assert_eq!(online.get(Program::Kind, None).unwrap().version, "0.40.3");
    assert_says(
        &online.check_version(Program::Kind, "0.41").unwrap_err().to_string(),
        "has no release of kind 0.41 for linux/amd64",
    );

    let offline = programs(cache.path(), true, &[]);
    assert_eq!(offline.get(Program::Kind, Some("0.40")).unwrap().version, "0.40.3");
    assert_says(&failure(offline.get(Program::Kind, None)), "kind 0.31.0 is not in");
    assert_says(&failure(offline.get(Program::Kind, Some("0.40.1"))), "no package of kind 0.40.1");
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "needs a platform with pins")]
fn a_download_with_a_wrong_checksum_is_not_installed() {
    let cache = TempDir::new().unwrap();
    let mut files = kind("0.40.0");
    files.insert("/kind/v0.40.0/kind-linux-amd64".into(), b"tampered".into());
    let server = serve(files);
    let own_mirror = format!("http://{}/kind", server.address);
    let programs = programs(cache.path(), false, &[("DRIFTSIM_KIND_MIRROR", &own_mirror)]);
    assert_says(&failure(programs.get(Program::Kind, Some("0.40.0"))), "nothing was installed");
    assert!(!programs.has_version(Program::Kind, "0.40.0"));
}

#[test]
fn arm_has_the_same_default_versions_from_the_makers() {
    let cache = TempDir::new().unwrap();
    let server = serve(release("kind/v0.31.0/kind-linux-arm64", "kind-linux-arm64.sha256sum", "", "for Arm"));
    let mut programs = mirrored(&cache, &server, &[]);
    programs.settings.platform = "linux-aarch64".into();
    assert_eq!(fs::read_to_string(programs.get(Program::Kind, None).unwrap().path).unwrap(), "for Arm");
}
