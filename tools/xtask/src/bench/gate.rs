//! The repository of charts whose gate is planned.

use std::{
    fmt::Write,
    fs::{self, File},
    path::Path,
    process::Command,
};

use anyhow::{Result, ensure};

use super::{
    inputs,
    measure::{Sample, run, watched},
};

/// The versions that each chart has released, which are as many as a gate upgrades from by default.
const RELEASED: [&str; 3] = ["1.0.0", "1.1.0", "1.2.0"];

/// The text of a Chart.yaml.
fn metadata(name: &str, version: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: {version}\n")
}

/// Writes a repository in which each release has a commit and a tag of its own, as with chart-releaser, and then gives
/// every chart its next version.
pub fn write(dir: &Path, charts: usize) -> Result<()> {
    let names = Vec::from_iter((0..charts).map(|number| format!("app-{number}")));
    let git = |args: &str| {
        let mut git = Command::new("git");
        git.args(args.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(dir);
        git
    };
    for name in &names {
        let chart = dir.join("charts").join(name);
        inputs::chart(&chart, "2.0.0", 1, inputs::NO_IMAGE)?;
        fs::write(chart.join("Chart.yaml"), metadata(name, "2.0.0"))?;
    }
    let stream = tempfile::NamedTempFile::new()?;
    fs::write(&stream, history(dir, &names)?)?;
    run(&mut git("init --initial-branch=main"))?;
    ensure!(git("fast-import --quiet").stdin(File::open(&stream)?).status()?.success(), "git fast-import failed");
    // A clone has its refs packed, and an index.
    run(&mut git("pack-refs --all"))?;
    run(&mut git("reset")).map(drop)
}

/// The releases of the charts in `dir`, as input for `git fast-import`.
fn history(dir: &Path, names: &[String]) -> Result<String> {
    let mut stream = String::new();
    for version in RELEASED {
        for name in names {
            writeln!(stream, "commit refs/heads/main\ncommitter bench <bench@example.invalid> 0 +0000\ndata 0")?;
            for file in ["Chart.yaml", "values.yaml", "templates/all.yaml"] {
                let path = format!("charts/{name}/{file}");
                let text =
                    if file == "Chart.yaml" { metadata(name, version) } else { fs::read_to_string(dir.join(&path))? };
                writeln!(stream, "M 100644 inline {path}\ndata {}\n{text}", text.len())?;
            }
            writeln!(stream, "reset refs/tags/{name}-{version}\nfrom refs/heads/main")?;
        }
    }
    Ok(stream)
}

/// Plans the gate of the repository in `dir` and runs no trial.
pub fn dry_run(driftsim: &Path, dir: &Path) -> Result<Sample> {
    watched(Command::new(driftsim).args(["gate", "--dry-run"]).current_dir(dir).env_remove("GITHUB_BASE_REF"))
}
