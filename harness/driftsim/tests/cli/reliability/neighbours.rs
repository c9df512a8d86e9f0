//! Several runs on one machine share its cache and its limit on clusters.

use std::{fs, os::unix::fs::symlink};

use super::{project, spawn};
use crate::support::Execution;

#[test]
#[ignore = "nightly: its trials wait for each other"]
fn two_runs_share_one_cache_and_take_turns_within_its_limit() {
    let project = project();
    let usual =
        std::env::var_os("DRIFTSIM_CACHE").map_or_else(|| dirs::cache_dir().unwrap().join("driftsim"), Into::into);
    // The programs are shared with the other tests, so that they are downloaded once; the slots are not.
    let cache = project.path().join("cache");
    fs::create_dir_all(&cache).unwrap();
    fs::create_dir_all(usual.join("programs")).unwrap();
    symlink(std::path::absolute(usual.join("programs")).unwrap(), cache.join("programs")).unwrap();
    let start =
        || spawn(project.command("run fine.yaml").env("DRIFTSIM_CACHE", &cache).env("DRIFTSIM_MAX_CLUSTERS", "1"));
    let runs = [start(), start()].map(|child| Execution::from(child.wait_with_output().unwrap()).exits(0));
    let waited = runs.iter().filter(|run| run.stderr.contains("waiting for another trial's cluster"));
    assert_eq!(waited.count(), 1, "{runs:?}");
}
