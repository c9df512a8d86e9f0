//! The mirror's objects and journal, and the ways to read and wait for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern},
    recording::Verb,
};
use tokio::task::AbortHandle;

use super::{revisions::Revisions, snapshot::Snapshot};
use crate::api::{Api, Resource};

/// A group and a kind.
pub(super) type WatchedKind = (String, String);

/// Whether this is the core group's kind Event.
pub(super) fn is_events((group, kind): &WatchedKind) -> bool {
    group.is_empty() && kind == "Event"
}

/// The task that follows one kind. Dropping it ends the task.
pub(super) struct KindWatch {
    /// The versions to try in turn, because a dead conversion webhook can leave only one of them readable.
    pub versions: Vec<Resource>,
    /// The last resource version seen, or `None` until the first list.
    pub position: Option<u64>,
    /// When the kind's CRD was created or changed, if that started this watch.
    pub crd_changed: Option<Instant>,
    /// The number that tells this task from an aborted one that is still delivering its last event.
    pub id: u64,
    pub task: AbortHandle,
}

impl Drop for KindWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// An entry of the journal.
pub enum Notice {
    Change(Verb, Object),
    /// Changes may have been missed; the text says which and why.
    Gap(String),
}

/// A handle on the live copy of a cluster's objects, which is cheap to clone. Events (the kind) are [kept
/// apart](Self::take_events).
///
/// The copy trails the server by a moment: after a write, wait for the state that you need or call [`Mirror::barrier`].
#[derive(Clone)]
pub struct Mirror(Arc<Shared>);

/// What the clones of a [`Mirror`] share.
struct Shared {
    api: Api,
    state: Mutex<MirrorState>,
    changed: Condvar,
    /// The function that brings a view up to date. A view has no watches.
    catch_up: Option<CatchUp>,
}

type CatchUp = Box<dyn Fn(&Mirror) -> Result<()> + Send + Sync>;

/// Everything of a mirror that is behind its lock.
#[derive(Default)]
pub(super) struct MirrorState {
    pub objects: Snapshot,
    pub watches: BTreeMap<WatchedKind, KindWatch>,
    /// Whether no further watch may start.
    pub stopped: bool,
    /// The store's revision when the last completed barrier began.
    pub complete_at: u64,
    /// The revisions seen so far. They are kept only where every revision is known to reach a watch.
    pub revisions: Option<Revisions>,
    events: Vec<Object>,
    /// The resource version of the newest Event that has been handed over.
    events_taken: u64,
    /// The UID of every object that has been seen to go.
    deleted: BTreeSet<String>,
    journal: Vec<(SystemTime, Notice)>,
    generation: u64,
}

impl Mirror {
    /// Returns a mirror that has neither objects nor watches yet.
    pub(super) fn empty(api: &Api) -> Self {
        Self(Arc::new(Shared { api: api.clone(), state: Mutex::default(), changed: Condvar::new(), catch_up: None }))
    }

    /// Returns a mirror of just the notices that it is [fed](Self::feed). Its barrier is `catch_up`.
    pub fn view(api: &Api, catch_up: impl Fn(&Self) -> Result<()> + Send + Sync + 'static) -> Self {
        let state = Mutex::new(MirrorState { stopped: true, ..MirrorState::default() });
        Self(Arc::new(Shared { api: api.clone(), state, changed: Condvar::new(), catch_up: Some(Box::new(catch_up)) }))
    }

    /// Applies one notice to a view.
    pub fn feed(&self, notice: Notice) {
        self.note(&mut self.state(), notice);
    }

    /// Hands over the journal so far, for a view.
    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.state().journal).into_iter().map(|(_, notice)| notice).collect()
    }

    /// Brings a view up to date. Returns `None` for a mirror that has watches of its own.
    pub(super) fn catch_up_view(&self) -> Option<Result<()>> {
        self.0.catch_up.as_ref().map(|catch_up| catch_up(self))
    }

    /// Ends the watches, which keep the mirror alive until then.
    pub fn stop(&self) {
        let mut state = self.state();
        state.stopped = true;
        state.watches.clear();
        state.revisions = None;
    }

    pub fn snapshot(&self) -> Snapshot {
        self.state().objects.clone()
    }

    /// Returns each new state of an Event since the last call, oldest first. Events are in no snapshot and count as no
    /// change.
    pub fn take_events(&self) -> Vec<Object> {
        let mut state = self.state();
        let mut events = std::mem::take(&mut state.events);
        // A watch that lost its place lists them all again.
        events.retain(|event| event.resource_version() > state.events_taken);
        events.sort_by_key(Object::resource_version);
        events.dedup_by_key(|event| event.resource_version());
        state.events_taken = events.last().map_or(state.events_taken, Object::resource_version);
        events
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Object> {
        self.state().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Object> {
        self.state().objects.all().cloned().collect()
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> Vec<Object> {
        self.state().objects.of_kind(group, kind).cloned().collect()
    }

    pub fn matching(&self, pattern: &ObjectPattern) -> Vec<Object> {
        self.state().objects.iter().filter(|(key, _)| pattern.matches(key)).map(|(_, object)| object.clone()).collect()
    }

    /// Returns the UID of every object that has been seen to go.
    pub fn deleted(&self) -> BTreeSet<String> {
        self.state().deleted.clone()
    }

    /// Returns a number that grows with every change.
    pub fn generation(&self) -> u64 {
        self.state().generation
    }

    /// Wakes the threads that wait for a change, because something outside the cluster that they depend on has changed.
    pub fn wake(&self) {
        self.state().generation += 1;
        self.0.changed.notify_all();
    }

    /// Blocks until the generation has passed `seen`, or for `limit`. Returns the generation.
    pub fn wait_for_change(&self, seen: u64, limit: Duration) -> u64 {
        self.0.changed.wait_timeout_while(self.state(), limit, |state| state.generation == seen).unwrap().0.generation
    }

    /// Asks `look` after every change until it answers. Returns `None` if `limit` passes first.
    pub fn wait_for<T>(&self, limit: Duration, mut look: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        let deadline = Instant::now() + limit;
        loop {
            let seen = self.generation();
            let answer = look()?;
            if answer.is_some() || Instant::now() > deadline {
                return Ok(answer);
            }
            driftsim_host::process::pause(Duration::from_millis(5))?;
            self.wait_for_change(seen, Duration::from_millis(100));
        }
    }

    /// Hands over the journal so far, and the objects as it leaves them. Only the recorder calls this.
    pub fn drain(&self) -> (Vec<(SystemTime, Notice)>, Vec<Object>) {
        let mut state = self.state();
        (std::mem::take(&mut state.journal), state.objects.all().cloned().collect())
    }

    pub(super) fn api(&self) -> &Api {
        &self.0.api
    }

    pub(super) fn state(&self) -> MutexGuard<'_, MirrorState> {
        self.0.state.lock().unwrap()
    }

    /// Applies a notice to the objects, adds it to the journal, and wakes those who wait.
    pub(super) fn note(&self, state: &mut MirrorState, notice: Notice) {
        if let Notice::Change(verb, object) = &notice {
            if object.kind() == "Event" && object.group().is_empty() {
                if *verb != Verb::Deleted {
                    state.events.push(object.clone());
                }
                return;
            }
            if *verb == Verb::Deleted {
                state.deleted.insert(object.uid().into());
                state.objects.remove(&object.key());
            } else {
                state.objects.insert(object.clone());
            }
        }
        state.journal.push((SystemTime::now(), notice));
        state.generation += 1;
        self.0.changed.notify_all();
    }
}
