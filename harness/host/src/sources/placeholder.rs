//! Tells a version that packaging replaces from one that somebody forgot to raise.

use std::path::Path;

use driftsim_core::chart_ref::ChartRef;
use semver::Version;

use super::{Naming, Sources, metadata::Metadata, tags::version_in};

/// The versions that `helm create` and people write where the number does not matter.
const USUAL: [(u64, u64, u64); 3] = [(0, 0, 1), (0, 1, 0), (1, 0, 0)];

impl Sources {
    /// Whether the chart in the git tag `reference` has a version that the repository does not mean to keep up.
    /// A repository that cannot be asked gives no such sign.
    pub(super) fn is_placeholder(&self, reference: &ChartRef, own: &Metadata) -> bool {
        let ChartRef::Git { repository, path, revision } = reference else { return false };
        let Some(tagged) = version_in(revision) else { return false };
        let Some(held) = version_in(&own.version) else { return false };
        let app = own.app_version.as_deref().and_then(version_in);
        if numbers(&held) == numbers(&tagged) {
            return false;
        }
        let prefix = revision.strip_suffix(&tagged.to_string()).map(String::from);
        let naming = Naming { chart: Some(own.name.clone()), prefix };
        let releases = self.released(reference, &naming).unwrap_or_default();
        let is_earlier_release =
            |version: &Version| *version < tagged && releases.iter().any(|one| one.version == *version);
        if app.is_some_and(|app| app != held && is_earlier_release(&app)) {
            return false;
        }
        let holds_it = |revision: &str| {
            let root = self.checkout_part(repository, revision, Path::new(path)).ok();
            let chart = root.and_then(|root| Metadata::in_folder(&root.join(path)));
            chart.is_some_and(|other| other.version == own.version)
        };
        let in_next_tag = || {
            let others = || releases.iter().filter(|one| one.version != held);
            let before = others().rfind(|one| one.version < tagged);
            let after = others().find(|one| one.version > tagged);
            before.into_iter().chain(after).any(|one| one.chart.version().is_some_and(holds_it))
        };
        let is_usual = USUAL.contains(&numbers(&held));
        if numbers(&held) == (0, 0, 0) {
            true
        } else if is_earlier_release(&held) {
            // The first release may well have had the placeholder's number.
            is_usual && in_next_tag() && holds_it("HEAD")
        } else {
            in_next_tag() || ((is_usual || !held.pre.is_empty() || held > tagged) && holds_it("HEAD"))
        }
    }
}

fn numbers(version: &Version) -> (u64, u64, u64) {
    (version.major, version.minor, version.patch)
}
