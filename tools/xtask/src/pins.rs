//! Pins the conda-forge packages that driftsim installs. To add a version, list it here and run `cargo xtask pins`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const FILE: &str = "harness/host/src/programs/pins.json";

/// The platforms to pin for. The first must have every package. Another is pinned as far as the channel serves it, if
/// it has a control plane.
const PLATFORMS: [&str; 2] = ["linux-64", "linux-aarch64"];

/// Each package with the programs that we run from it, and its versions. Oldest first: the last version is the default.
const WANTED: [(&str, &[&str], &str); 13] = [
    ("argocd-cli", &["argocd"], "2.12.3 3.1.9 3.3.6 3.4.3"),
    ("etcd", &["etcd"], "3.4.16"),
    ("flux", &["flux"], "2.8.8"),
    ("helmfile", &["helmfile"], "1.5.2"),
    ("kubernetes-client", &["kubectl"], "1.34.3"),
    (
        "kubernetes-helm",
        &["helm"],
        "3.14.4 3.15.1 3.15.4 3.16.4 3.17.1 3.17.3 3.18.5 3.19.0 4.0.0 4.0.1 4.0.2 4.0.4 4.0.5 4.1.0 4.1.1 4.1.3 4.2.0",
    ),
    ("kubernetes-kind", &["kind"], "0.31.0"),
    (
        "kubernetes-server",
        &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
        "1.29.4 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3",
    ),
    ("kustomize", &["kustomize"], "5.4.3 5.7.1 5.8.1"),
    ("openssl", &[], "3.5.9"),
    ("opentofu", &["tofu"], "1.11.5"),
    // The last line under the BSD licence. It links no package but openssl.
    ("redis-server", &["redis-server"], "7.2.11"),
    ("terraform-provider-helm", &["terraform-provider-helm"], "3.1.2"),
];

fn path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(FILE)
}

/// The pinned versions of each program, in Markdown.
pub fn table() -> Result<String> {
    let pins: Vec<Value> = serde_json::from_slice(&fs::read(path()).with_context(|| format!("cannot read {FILE}"))?)?;
    let mut table = String::from("| Program | Versions | Your own binary |\n|---|---|---|\n");
    for (package, programs, _) in WANTED {
        let own = pins.iter().filter(|pin| pin["package"] == package && pin["platform"] == PLATFORMS[0]);
        let versions = own.filter_map(|pin| pin["version"].as_str()).collect::<Vec<_>>().join(", ");
        for program in programs {
            table += &format!("| {program} | {versions} | `DRIFTSIM_{}` |\n", program.to_uppercase().replace('-', "_"));
        }
    }
    Ok(table)
}

/// Writes the pins from what `micromamba search` finds. With `check`, only compares the file with the list above.
pub fn run(check: bool) -> Result<()> {
    let path = path();
    if check {
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {FILE}"))?;
        return verify(&text).with_context(|| format!("{FILE} is stale; run `cargo xtask pins`"));
    }
    let mut lines = Vec::new();
    for platform in PLATFORMS {
        let pins = served(platform)?;
        if pins.iter().any(|pin| pin["package"] == "kubernetes-server") {
            lines.extend(pins.iter().map(|pin| format!("  {pin}")));
        }
    }
    let text = format!("[\n{}\n]\n", lines.join(",\n"));
    verify(&text).context("the channel does not serve all that is wanted")?;
    fs::write(&path, text).with_context(|| format!("cannot write {FILE}"))
}

/// The newest build of each wanted version that the channel serves for `platform`.
fn served(platform: &str) -> Result<Vec<Value>> {
    let mut pins = Vec::new();
    for (package, _, versions) in WANTED {
        let mut search = Command::new("micromamba");
        search.args([
            "search",
            "--json",
            "--override-channels",
            "--channel=conda-forge",
            "--platform",
            platform,
            package,
        ]);
        let output = search.output().context("cannot start micromamba; is it on PATH?")?;
        let answer: Value = serde_json::from_slice(&output.stdout)
            .with_context(|| format!("{search:?} failed: {}", String::from_utf8_lossy(&output.stderr)))?;
        let builds = answer["result"]["pkgs"].as_array().with_context(|| format!("{search:?} listed no packages"))?;
        for version in versions.split(' ') {
            let fitting = builds.iter().filter(|build| build["version"] == version && build["subdir"] == platform);
            pins.extend(fitting.max_by_key(|build| build["build_number"].as_u64()).map(|build| {
                json!({
                    "platform": platform, "package": package, "version": version,
                    "file": build["fn"], "size": build["size"], "sha256": build["sha256"],
                })
            }));
        }
    }
    Ok(pins)
}

/// Checks that the text of the pins' file holds exactly the wanted versions, each with its hash and size.
fn verify(text: &str) -> Result<()> {
    let pins: Vec<Value> = serde_json::from_str(text)?;
    let wanted: Vec<(&str, &str)> = WANTED
        .iter()
        .flat_map(|(package, _, versions)| versions.split(' ').map(|version| (*package, version)))
        .collect();
    let mut complete = Vec::new();
    for pin in &pins {
        let [platform, package, version, file, sha256] =
            ["platform", "package", "version", "file", "sha256"].map(|key| pin[key].as_str().unwrap_or_default());
        ensure!(PLATFORMS.contains(&platform) && wanted.contains(&(package, version)), "{file} is not wanted");
        ensure!(file.starts_with(&format!("{package}-{version}-")), "{file} is no build of {package} {version}");
        let hashed = sha256.len() == 64 && sha256.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        ensure!(hashed && pin["size"].as_u64() > Some(0), "{file} lacks its SHA-256 or its size");
        if platform == PLATFORMS[0] {
            complete.push((package, version));
        }
    }
    for pin @ (package, version) in &wanted {
        ensure!(complete.contains(pin), "{package} {version} is not pinned for {}", PLATFORMS[0]);
    }
    ensure!(complete == wanted, "the pins are repeated or out of order");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_accepts_the_pins_and_notices_edits() {
        let text = include_str!("../../../harness/host/src/programs/pins.json");
        verify(text).unwrap();
        let refusal = |edited: String| verify(&edited).unwrap_err().to_string();
        let without_etcd = text.lines().filter(|line| !line.contains("etcd")).collect();
        assert_eq!(refusal(without_etcd), "etcd 3.4.16 is not pinned for linux-64");
        assert!(refusal(text.replace("3.4.16", "3.4.15")).ends_with("is not wanted"));
        assert!(refusal(text.replace(r#""sha256":""#, r#""sha256":"0"#)).contains("lacks its SHA-256"));
    }
}
