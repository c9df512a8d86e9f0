//! The user's own binaries and settings.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use tempfile::TempDir;

use super::{assert_says, failure, hidden, programs};
use crate::programs::{Program, Programs, catalog::Distribution, own::UserBinary, settings::ProgramSettings};

/// The path of a script in `dir` that tells its version as Helm 3 does.
fn own_helm(dir: &TempDir) -> String {
    let path = dir.path().join("own-helm");
    fs::write(&path, "#!/bin/sh\necho v3.19.0+g3d8990f\n").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

#[test]
#[ignore = "CI: downloads every program"]
fn every_packaged_program_runs_and_tells_the_version_that_we_report() {
    let programs = Programs::from_env(false, hidden()).unwrap();
    for program in Program::ALL.into_iter().filter(|program| matches!(program.origin(), Distribution::Conda { .. })) {
        let installed = programs.get(program, None).unwrap();
        let own = UserBinary::from_setting(program, installed.path.as_os_str(), "".as_ref()).unwrap();
        assert_eq!(own.installed().version, installed.version, "{program:?}");
    }
}

#[test]
fn an_override_serves_only_the_versions_that_it_fits() {
    let cache = TempDir::new().unwrap();
    let helm = own_helm(&cache);
    let programs = programs(cache.path(), true, &[("DRIFTSIM_HELM", &helm)]);
    for version in [None, Some("3")] {
        assert_eq!(programs.get(Program::Helm, version).unwrap().path, Path::new(&helm));
    }
    assert_says(&failure(programs.get(Program::Helm, Some("4.1"))), "helm 4.1.3 is not in");
    programs.check_version(Program::Helm, "4.1").unwrap();
    let refusal = programs.check_version(Program::Helm, "3.1").unwrap_err().to_string();
    assert_says(&refusal, &format!("no package of helm 3.1, and {helm} is 3."));
    assert_says(&refusal, "use one of 3.14.4, ");
}

#[test]
fn path_supplies_only_what_no_package_holds() {
    let dir = TempDir::new().unwrap();
    for name in ["helm", "helm-controller"] {
        symlink("/bin/sh", dir.path().join(name)).unwrap();
    }
    let programs = programs(dir.path(), true, &[("PATH", dir.path().to_str().unwrap())]);
    let found = programs.get(Program::HelmController, None).unwrap();
    assert_eq!((found.path, &*found.version), (dir.path().join("helm-controller"), "unknown"));
    assert!(programs.find(Program::Helm).unwrap().is_none());
    assert!(programs.find(Program::SourceController).unwrap().is_none());
    assert_says(&failure(programs.get(Program::HelmOperator, None)), "put it on PATH, or set DRIFTSIM_HELM_OPERATOR");
}

#[test]
fn a_platform_without_packages_is_told_what_to_set() {
    let cache = TempDir::new().unwrap();
    let helm = own_helm(&cache);
    let mut programs = programs(cache.path(), false, &[("DRIFTSIM_HELM", &helm)]);
    programs.settings.platform = "osx-aarch64".into();
    assert_says(
        &failure(programs.get(Program::Etcd, None)),
        "no package of etcd for osx-aarch64\n  help: use `--cluster kind`, which needs Docker and no such package, or set DRIFTSIM_ETCD",
    );
    let (text, ready) = programs.doctor();
    assert_says(&text, "it lacks etcd, kube-apiserver, kube-controller-manager, kube-scheduler.");
    assert!(!ready);
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (name, value, message) in [
        ("DRIFTSIM_KUBE_APISERVER", "/nonexistent", "does not exist"),
        ("DRIFTSIM_ETCD", "/", "is not an executable file"),
        ("DRIFTSIM_CONDA_MIRROR", "conda-forge", "is not an http or https address"),
        ("DRIFTSIM_IMAGE_MIRROR", "me:secret@example.invalid", "without a login"),
    ] {
        let refusal = ProgramSettings::read(|asked| (asked == name).then(|| value.into())).err().unwrap().to_string();
        assert!(refusal.starts_with(name) && refusal.contains(message) && !refusal.contains("secret"), "{refusal}");
    }
}
