//! Installation against servers on loopback.

mod downloads;
mod images;
mod overrides;
mod releases;
#[allow(dead_code, reason = "the tests of sources use the rest")]
pub mod servers;

use std::path::Path;

use indicatif::{MultiProgress, ProgressDrawTarget};

use super::{Programs, settings::ProgramSettings};

/// Programs with their own cache. Unless `variables` says otherwise, all mirrors are a closed port.
fn programs(cache: &Path, offline: bool, variables: &[(&str, &str)]) -> Programs {
    let defaults = [
        ("DRIFTSIM_CACHE", cache.to_str().unwrap()),
        ("DRIFTSIM_CONDA_MIRROR", "http://127.0.0.1:1"),
        ("DRIFTSIM_IMAGE_MIRROR", "127.0.0.1:1"),
        ("DRIFTSIM_RELEASE_MIRROR", "http://127.0.0.1:1"),
    ];
    let variable = |name: &str| Some(variables.iter().chain(&defaults).find(|(key, _)| *key == name)?.1.into());
    Programs::new(ProgramSettings::read(variable).unwrap(), offline, hidden())
}

pub fn hidden() -> MultiProgress {
    MultiProgress::with_draw_target(ProgressDrawTarget::hidden())
}

/// The whole message of a failure.
#[track_caller]
pub fn failure<T: std::fmt::Debug>(result: anyhow::Result<T>) -> String {
    format!("{:#}", result.unwrap_err())
}

#[track_caller]
pub fn assert_says(text: &str, piece: &str) {
    assert!(text.contains(piece), "`{piece}` is not in: {text}");
}
