//! Collects the events of a trial in the order in which they happened.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::resume_unwind,
    thread::{self, JoinHandle},
    time::SystemTime,
};

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Resource, mirror::Notice};
use driftsim_core::{
    object::{Object, ObjectKey, text},
    recording::{Actor, Entry, Event, KubernetesEvent, Revision, Verb, probe::DeniedRequest},
    stored_release::StoredRelease,
};

use super::audit::{AuditLog, Kinds};

/// Collects a trial's events. They hold secrets until the recording is redacted.
pub struct Recorder {
    started: SystemTime,
    entries: Vec<Entry>,
    /// The audit log, which is opened at the first [`Self::catch_up`].
    audit: Option<AuditLog>,
    kinds: Kinds,
    pending: Vec<PendingEvents>,
}

/// Events that a thread is still working out, with the place and the time at which they belong.
struct PendingEvents {
    index: usize,
    time: SystemTime,
    thread: JoinHandle<Result<Vec<Event>>>,
}

/// What has happened between two calls of [`Recorder::catch_up`].
#[derive(Default)]
pub struct Activity {
    /// The recorded objects that were added, modified or deleted.
    pub changed: BTreeSet<ObjectKey>,
    /// The engine changed an object or wrote a revision.
    pub engine_acted: bool,
}

impl Recorder {
    pub fn new() -> Self {
        Self { started: SystemTime::now(), entries: Vec::new(), audit: None, kinds: Kinds::new(), pending: Vec::new() }
    }

    pub fn record(&mut self, event: Event) {
        self.entries.push(self.entry(SystemTime::now(), event));
    }

    pub fn record_all(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.record(event);
        }
    }

    /// Starts `work` on a thread. [`Self::await_pending`] records its events as if they had come now.
    pub fn record_when_done(&mut self, work: impl FnOnce() -> Result<Vec<Event>> + Send + 'static) {
        self.pending.push(PendingEvents {
            index: self.entries.len(),
            time: SystemTime::now(),
            thread: thread::spawn(work),
        });
    }

    /// Waits for all the work of [`Self::record_when_done`], and returns the error of any that has failed.
    pub fn await_pending(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        // From the last to the first, so that no insertion moves the place of another.
        while let Some(PendingEvents { index, time, thread }) = self.pending.pop() {
            match thread.join().unwrap_or_else(|panic| resume_unwind(panic)) {
                Ok(events) => {
                    let entries = Vec::from_iter(events.into_iter().map(|event| self.entry(time, event)));
                    self.entries.splice(index..index, entries);
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Every kind that the cluster has served at some time in the trial.
    pub fn kinds(&self) -> impl Iterator<Item = &Resource> {
        self.kinds.values()
    }

    /// Records all that has happened up to now, except to the objects that `is_own` names. Returns a summary of that, and
    /// the recorded objects as they now stand.
    pub fn catch_up(
        &mut self,
        cluster: &Cluster,
        is_own: &dyn Fn(&ObjectKey) -> bool,
    ) -> Result<(Activity, Vec<Object>)> {
        cluster.mirror().barrier()?;
        let (journal, mut objects) = cluster.mirror().drain();
        objects.retain(|object| !is_own(&object.key()) && StoredRelease::of(object).is_none());
        let mut audit = match self.audit.take() {
            Some(audit) => audit,
            None => {
                self.learn_kinds(cluster.api(Actor::Harness).discover()?);
                AuditLog::open(&cluster.audit_log())?
            }
        };
        let mut entries = Vec::new();
        let mut activity = Activity::default();
        for (time, notice) in in_stored_order(journal) {
            if let Some(event) = self.event_of(notice, is_own, &mut activity) {
                entries.push(self.entry(time, event));
            }
        }
        for (time, request) in audit.read(&self.kinds, cluster)? {
            let is_storage = request.object.kind == "Secret" && request.object.name.starts_with("sh.helm.release.");
            // driftsim's own writes are dry runs, which a deletion's log entry does not show.
            if is_own(&request.object) || request.actor == Actor::Harness || (is_storage && request.succeeded()) {
                continue;
            }
            activity.engine_acted |=
                request.actor == Actor::Engine && request.succeeded() && activity.changed.contains(&request.object);
            entries.push(self.entry(time, Event::Request(request)));
        }
        for event in cluster.take_events().iter().map(kubernetes_event).filter(|event| !is_own(&event.object)) {
            entries.push(self.entry(SystemTime::now(), Event::Kubernetes(event)));
        }
        self.audit = Some(audit);
        entries.sort_by_key(|entry| entry.at);
        self.entries.append(&mut entries);
        Ok((activity, objects))
    }

    /// The event for one notice of the mirror, which is also counted in `activity`. An object that `is_own` names has none.
    fn event_of(
        &mut self,
        notice: Notice,
        is_own: &dyn Fn(&ObjectKey) -> bool,
        activity: &mut Activity,
    ) -> Option<Event> {
        let (verb, object) = match notice {
            Notice::Gap(reason) => return Some(Event::Gap { reason }),
            Notice::Change(verb, object) => (verb, object),
        };
        let key = object.key();
        if key.is_crd() {
            self.learn_kinds(Resource::served_by(&object));
        }
        if let Some(stored) = StoredRelease::of(&object) {
            activity.engine_acted = true;
            let status = if verb == Verb::Deleted { "purged".into() } else { stored.status };
            return Some(Event::Revision(Revision { release: stored.name, number: stored.revision, status }));
        }
        if is_own(&key) {
            return None;
        }
        activity.changed.insert(key);
        Some(Event::Change { verb, object })
    }

    /// The requests of pods that were refused in this step, as of the last [`Self::catch_up`], and that still would be.
    pub fn denied_requests(&self, cluster: &Cluster) -> Result<Vec<DeniedRequest>> {
        self.audit.as_ref().map_or(Ok(Vec::new()), |audit| audit.refusals.lasting(cluster))
    }

    /// Starts the count of refused requests anew, for the next step.
    pub fn forget_refusals(&mut self) {
        if let Some(audit) = &mut self.audit {
            audit.refusals = Default::default();
        }
    }

    /// Ends the recording. `error` says why the trial could not be finished.
    pub fn finish(mut self, error: Option<String>) -> Vec<Entry> {
        self.record(Event::End { error });
        self.entries
    }

    /// Adds kinds that the cluster serves. The audit log names only their plurals.
    pub fn learn_kinds(&mut self, resources: Vec<Resource>) {
        self.kinds.extend(
            resources.into_iter().map(|resource| ((resource.group.clone(), resource.plural.clone()), resource)),
        );
    }

    fn entry(&self, time: SystemTime, event: Event) -> Entry {
        Entry { at: time.duration_since(self.started).unwrap_or_default().as_millis() as u64, event }
    }
}

/// Sorts the mirror's notices as the cluster stored them. Each kind has a watch of its own, so changes to different kinds
/// arrive out of order. The times keep their own order.
fn in_stored_order(journal: Vec<(SystemTime, Notice)>) -> impl Iterator<Item = (SystemTime, Notice)> {
    let (mut times, notices): (Vec<_>, Vec<_>) = journal.into_iter().unzip();
    times.sort();
    // Within a kind the order of arrival stands: a deletion that only a listing revealed has an old version.
    let mut newest = BTreeMap::new();
    let mut place = |notice: &Notice| match notice {
        Notice::Gap(_) => 0,
        Notice::Change(_, object) => {
            let of_kind = newest.entry((object.group().to_string(), object.kind().to_string())).or_insert(0);
            *of_kind = object.resource_version().max(*of_kind);
            *of_kind
        }
    };
    let mut placed: Vec<_> = notices.into_iter().map(|notice| (place(&notice), notice)).collect();
    placed.sort_by_key(|(place, _)| *place);
    times.into_iter().zip(placed.into_iter().map(|(_, notice)| notice))
}

/// The recorded form of an object of the kind Event.
fn kubernetes_event(event: &Object) -> KubernetesEvent {
    let about = &event["involvedObject"];
    let group = text(&about["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    KubernetesEvent {
        object: ObjectKey::new(group, text(&about["kind"]), about["namespace"].as_str(), text(&about["name"])),
        warning: event["type"] == "Warning",
        reason: text(&event["reason"]).into(),
        message: text(&event["message"]).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_of_a_thread_stand_where_it_was_started_and_its_error_comes_back() {
        let gap = |reason: &str| Event::Gap { reason: reason.into() };
        let mut recorder = Recorder::new();
        recorder.record_when_done(move || Ok(vec![gap("a"), gap("b")]));
        recorder.record(gap("c"));
        recorder.record_when_done(|| anyhow::bail!("no Helm"));
        recorder.record_when_done(move || Ok(vec![gap("d")]));
        recorder.record(gap("e"));
        assert_eq!(recorder.await_pending().unwrap_err().to_string(), "no Helm");
        let events = Vec::from_iter(recorder.entries.into_iter().map(|entry| entry.event));
        assert_eq!(events, ["a", "b", "c", "d", "e"].map(gap));
    }

    #[test]
    fn kinds_interleave_as_they_were_stored_and_each_keeps_its_own_order() {
        let arrived = [("Pod", 5), ("Pod", 9), ("Pod", 2), ("Service", 4), ("Service", 7)].map(|(kind, version)| {
            let object =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"resourceVersion": version.to_string()}});
            (SystemTime::now(), Notice::Change(Verb::Modified, object.into()))
        });
        let version = |(_, notice)| if let Notice::Change(_, object) = notice { object.resource_version() } else { 0 };
        assert_eq!(Vec::from_iter(in_stored_order(arrived.into()).map(version)), [4, 5, 7, 9, 2]);
    }
}
