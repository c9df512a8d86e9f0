//! Waits until a mirror holds every write that the server has made.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_core::object::{Object, text};
use driftsim_host::{clock::Wait, runtime::runtime};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Request;

use super::{
    Mirror, Notice, Snapshot,
    state::{KindWatch, MirrorState, WatchedKind, is_events},
};
use crate::api::Resource;

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const CATCH_UP: Duration = Wait::WatchCatchUp.unscaled();
/// How long a barrier waits for the next watch event. One that comes later only costs the lists.
const EVENT_DELAY: Duration = Duration::from_millis(60);
const LISTS_AT_ONCE: usize = 8;

/// What the server held of one kind at one resource version.
struct KindListing {
    kind: WatchedKind,
    /// The resource version of the list.
    position: u64,
    objects: Vec<Object>,
}

impl Mirror {
    /// Returns once the copy holds every write made before the call. A watch
    /// that does not catch up starts afresh, and the journal gets a gap.
    ///
    /// A kind that cannot be listed in any version keeps its last known objects: that is a fault of the CRD, for the probes to report.
    pub fn barrier(&self) -> Result<()> {
        if let Some(outcome) = self.catch_up_view() {
            return outcome;
        }
        // Any list names the revision of the whole store. If that has not moved, there is nothing to wait for.
        let revision =
            text(&self.api().get_path("/api/v1/namespaces?limit=1")??["metadata"]["resourceVersion"]).parse()?;
        if self.state().complete_at == revision {
            return Ok(());
        }
        if self.has_seen_all_up_to(revision)? {
            self.state().complete_at = revision;
            return Ok(());
        }
        // CRDs come first, because they decide which other kinds there are.
        for crds in [true, false] {
            let kinds: Vec<(WatchedKind, Vec<Resource>)> = (self.state().watches.iter())
                .filter(|(kind, _)| crds == (kind.1 == "CustomResourceDefinition") && !is_events(kind))
                .map(|(kind, watch)| (kind.clone(), watch.versions.clone()))
                .collect();
            let lists = stream::iter(kinds).map(|(kind, versions)| self.listing(kind, versions));
            let listings: Vec<_> = runtime().block_on(lists.buffer_unordered(LISTS_AT_ONCE).try_collect())?;
            let mut behind: Vec<KindListing> = listings.into_iter().flatten().collect();
            self.wait_for(CATCH_UP, || {
                let state = self.state();
                behind.retain(|listing| !listing.is_reached(&state));
                Ok(behind.is_empty().then_some(()))
            })?;
            for listing in behind {
                self.restart(listing.kind);
            }
        }
        self.state().complete_at = revision;
        Ok(())
    }

    /// Returns a revision, and the objects as they were at that revision. It is for a cluster in which nothing is being
    /// deleted.
    pub(crate) fn consistent_snapshot(&self) -> Result<(u64, Snapshot)> {
        loop {
            self.barrier()?;
            let MirrorState { complete_at, objects, .. } = &*self.state();
            if objects.all().all(|object| object.resource_version() <= *complete_at) {
                return Ok((*complete_at, objects.clone()));
            }
        }
    }

    /// Whether the watches show every write up to `revision`. Waits for as long as they keep coming.
    fn has_seen_all_up_to(&self, revision: u64) -> Result<bool> {
        let missing = || {
            let mut state = self.state();
            let complete = Some(state.complete_at).filter(|complete| *complete > 0)?;
            Some(state.revisions.as_mut()?.missing(complete, revision))
        };
        let mut last = u64::MAX;
        let mut since = Instant::now();
        while let Some(now) = missing() {
            if now == 0 {
                return Ok(true);
            } else if now < last {
                last = now;
                since = Instant::now();
            } else if since.elapsed() > EVENT_DELAY {
                break;
            }
            driftsim_host::process::pause(Duration::from_millis(2))?;
        }
        Ok(false)
    }

    /// Lists one kind's metadata in the first version that can be read. Returns `None` if none can.
    async fn listing(&self, kind: WatchedKind, versions: Vec<Resource>) -> Result<Option<KindListing>> {
        for resource in versions {
            let request = Request::get(resource.list_path(None)).header("accept", METADATA_ONLY).body(Vec::new())?;
            match self.api().send_async(request).await? {
                Ok(list) => {
                    let position = text(&list["metadata"]["resourceVersion"]).parse()?;
                    return Ok(Some(KindListing { kind, position, objects: resource.items_of(list) }));
                }
                // 503 is an aggregated API that is down.
                Err(refusal) if [404, 503].contains(&refusal.code) || refusal.message.contains("conver") => {}
                Err(refusal) => anyhow::bail!("cannot list {}: {refusal}", resource.plural),
            }
        }
        Ok(None)
    }

    /// Replaces a watch that has fallen behind, and notes the gap.
    fn restart(&self, kind: WatchedKind) {
        let mut state = self.state();
        let gap = format!("the watch on {} was still behind the server after {} s", kind.1, CATCH_UP.as_secs());
        self.note(&mut state, Notice::Gap(gap));
        if let Some(old) = state.watches.remove(&kind) {
            state.watches.insert(kind, KindWatch::start(self, old.versions.clone(), None));
        }
    }
}

impl KindListing {
    /// Whether the mirror has come as far as this list.
    fn is_reached(&self, state: &MirrorState) -> bool {
        let Some(watch) = state.watches.get(&self.kind) else { return true };
        let held = state.objects.of_kind(&self.kind.0, &self.kind.1);
        watch.position.is_some_and(|seen| seen >= self.position || versions(held) == versions(self.objects.iter()))
    }
}

/// Returns each object's resource version by its UID.
fn versions<'a>(objects: impl Iterator<Item = &'a Object>) -> BTreeMap<&'a str, u64> {
    objects.map(|object| (object.uid(), object.resource_version())).collect()
}
