//! The tasks that follow each kind, and the starting and ending of them as CRDs come and go.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use driftsim_core::{
    object::{Object, text},
    recording::Verb,
};
use driftsim_host::{clock::Wait, runtime::runtime};
use futures_util::{AsyncBufReadExt, TryStreamExt};
use http::Request;
use serde_json::Value;

use super::{
    Mirror, Notice,
    state::{KindWatch, MirrorState, WatchedKind, is_events},
};
use crate::api::Resource;

const RETRY: Duration = Duration::from_millis(100);
const NEW_CACHE: Duration = Wait::NewWatchCache.unscaled();

impl KindWatch {
    /// Starts the task that follows one kind, from `position` or else from a list.
    pub fn start(mirror: &Mirror, versions: Vec<Resource>, position: Option<u64>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let mirror = mirror.clone();
        let turns = versions.clone();
        let task = runtime().spawn(async move {
            for resource in turns.iter().cycle() {
                let kind = (resource.group.clone(), resource.kind.clone());
                let follower = WatchTask { mirror: &mirror, resource, kind, id };
                // A failure here is retried; the barrier reports one that lasts.
                while follower.follow().await.is_ok() {}
                tokio::time::sleep(RETRY).await;
            }
        });
        Self { versions, position, crd_changed: None, id, task: task.abort_handle() }
    }
}

/// One attempt of a [`KindWatch`] to follow its kind in one version.
struct WatchTask<'a> {
    mirror: &'a Mirror,
    resource: &'a Resource,
    kind: WatchedKind,
    id: u64,
}

impl WatchTask<'_> {
    /// Lists the kind if the watch has no position, and otherwise follows it until the stream ends or loses its place.
    async fn follow(&self) -> Result<()> {
        let api = self.mirror.api();
        let path = self.resource.path(None);
        let position = self.mirror.state().watches.get(&self.kind).and_then(|watch| watch.position);
        let Some(position) = position else {
            let list = api.send_async(Request::get(self.resource.list_path(None)).body(Vec::new())?).await??;
            let position = text(&list["metadata"]["resourceVersion"]).parse()?;
            let listed = self.resource.items_of(list);
            self.advance(Some(position), |state| self.mirror.replace_kind(state, &self.kind, listed))?;
            self.mirror.wake();
            return Ok(());
        };
        let stream =
            api.stream(&format!("{path}?watch=true&allowWatchBookmarks=true&resourceVersion={position}")).await?;
        let mut lines = std::pin::pin!(stream.lines());
        while let Some(line) = lines.try_next().await? {
            let mut event: Value = serde_json::from_str(&line)?;
            let object = Object::from(event["object"].take());
            let verb = match text(&event["type"]) {
                "ADDED" => Verb::Added,
                "MODIFIED" => Verb::Modified,
                "DELETED" => Verb::Deleted,
                // A bookmark keeps a quiet watch's place on a cluster that compacts its history.
                "BOOKMARK" => {
                    self.advance(Some(object.resource_version()), |_| {})?;
                    continue;
                }
                _ if object["code"] == 410 && (self.has_new_cache() || is_events(&self.kind)) => {
                    return self.advance(None, |_| {});
                }
                _ if object["code"] == 410 => {
                    let gap = format!("the watch on {} lost its place: {}", self.kind.1, text(&object["message"]));
                    return self.advance(None, |state| self.mirror.note(state, Notice::Gap(gap)));
                }
                _ => bail!("{}", object["message"]),
            };
            let position = object.resource_version();
            self.advance(Some(position), |state| {
                if let Some(revisions) = &mut state.revisions {
                    revisions.insert(position);
                }
                self.mirror.note_watched(state, Notice::Change(verb, object));
            })?;
        }
        bail!("the server closed the watch")
    }

    /// Whether the kind's CRD is new or has just changed. A server with a watch cache then builds it anew, and the
    /// cache knows nothing from before. A watch that is told so lists again, and that is no gap.
    fn has_new_cache(&self) -> bool {
        let changed = self.mirror.state().watches.get(&self.kind).and_then(|watch| watch.crd_changed);
        changed.is_some_and(|time| time.elapsed() < NEW_CACHE)
    }

    /// Moves the watch to `position` and calls `apply` under the same lock. Fails if the watch has been replaced.
    fn advance(&self, position: Option<u64>, apply: impl FnOnce(&mut MirrorState)) -> Result<()> {
        let mut state = self.mirror.state();
        let Some(watch) = state.watches.get_mut(&self.kind).filter(|watch| watch.id == self.id) else {
            bail!("the watch was replaced");
        };
        watch.position = position;
        apply(&mut state);
        Ok(())
    }
}

impl Mirror {
    /// Notes what a watch has seen. A change to a CRD first starts or ends the watch on its kind.
    fn note_watched(&self, state: &mut MirrorState, notice: Notice) {
        if let Notice::Change(verb, crd) = &notice
            && crd.key().is_crd()
        {
            let previous = state.objects.get(&crd.key()).cloned();
            self.follow_crd(state, *verb, previous.as_ref(), crd);
        }
        self.note(state, notice);
    }

    /// Makes the copy of one kind equal to a fresh list.
    fn replace_kind(&self, state: &mut MirrorState, (group, kind): &WatchedKind, listed: Vec<Object>) {
        let mut held: BTreeMap<String, Object> =
            state.objects.of_kind(group, kind).map(|object| (object.uid().into(), object.clone())).collect();
        let mut changes = Vec::new();
        for object in listed {
            match held.remove(object.uid()) {
                None => changes.push(Notice::Change(Verb::Added, object)),
                Some(old) if old.resource_version() != object.resource_version() => {
                    changes.push(Notice::Change(Verb::Modified, object));
                }
                Some(_) => {}
            }
        }
        for notice in held.into_values().map(|object| Notice::Change(Verb::Deleted, object)).chain(changes) {
            self.note_watched(state, notice);
        }
    }

    /// Starts, replaces or ends the watch on a CRD's kind.
    fn follow_crd(&self, state: &mut MirrorState, verb: Verb, previous: Option<&Object>, crd: &Object) {
        let spec = &crd["spec"];
        let kind: WatchedKind = (text(&spec["group"]).into(), text(&spec["names"]["kind"]).into());
        let serving = |crd: &Object| crd.condition_is_true("Established");
        if state.stopped || !(serving(crd) || previous.is_some_and(serving)) {
            return;
        }
        if verb == Verb::Deleted {
            // The server removes a deleted CRD's objects itself, and may stop serving before the watch has said so.
            state.watches.remove(&kind);
            self.replace_kind(state, &kind, Vec::new());
        } else if previous.is_none_or(|old| !serving(old) || old["spec"] != *spec) {
            // A new CRD is watched from its own creation, so that none of its objects is missed.
            let position = match state.watches.get(&kind) {
                Some(watch) => watch.position,
                None => previous.map(Object::resource_version),
            };
            let mut watch = KindWatch::start(self, Resource::served_by(crd), position);
            watch.crd_changed = Some(Instant::now());
            state.watches.insert(kind, watch);
        }
    }
}
