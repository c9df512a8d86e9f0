//! When the next pass starts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use driftsim_cluster::mirror::Mirror;
use driftsim_core::object::{Object, ObjectKey};
use serde_json::Value;

use super::pass::PassSummary;
use crate::helm_operator::{resource, setup::WatchEntry};

/// The delay after a first failed pass. It doubles with each further failure, up to `LONGEST_RETRY`.
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1000);

/// The model's own rest after a pass that upgraded or failed. Each such pass starts helm up to three times.
const THROTTLE: Duration = Duration::from_millis(250);

/// Decides when the modelled operator makes its next pass.
pub struct PassSchedule<'a> {
    watch: &'a WatchEntry,
    due: Instant,
    throttled_until: Instant,
    /// How many passes in a row have failed.
    failures: u32,
    /// The custom resource's version when the last pass began.
    version: u64,
    /// The group and name of each kind that the operator watches for changes to its objects.
    kinds: BTreeSet<(String, String)>,
    /// The watched objects as last seen. One that should exist and has not been seen yet is null.
    dependents: BTreeMap<ObjectKey, Value>,
}

impl<'a> PassSchedule<'a> {
    pub fn new(watch: &'a WatchEntry) -> Self {
        let now = Instant::now();
        Self {
            watch,
            due: now,
            throttled_until: now,
            failures: 0,
            version: 0,
            kinds: BTreeSet::new(),
            dependents: BTreeMap::new(),
        }
    }

    /// Takes note of changes, and tells whether a pass should start now.
    pub fn is_due(&mut self, mirror: &Mirror) -> bool {
        let Some(resource) = mirror.get(&self.watch.resource) else { return false };
        let now = Instant::now();
        if self.dependents_changed(mirror, &resource) || resource.resource_version() > self.version {
            self.due = now;
        }
        now >= self.due.max(self.throttled_until)
    }

    /// Takes note of a finished pass over `resource`, and sets the time of the next.
    pub fn after(&mut self, resource: &Object, summary: PassSummary) {
        let now = Instant::now();
        self.version = resource.resource_version();
        self.failures = if summary.failed { self.failures + 1 } else { 0 };
        self.due = now + delay(self.failures, self.watch.period());
        if summary.failed || summary.upgraded {
            self.throttled_until = now + THROTTLE;
        }
        if self.watch.options.watch_dependent_resources != Some(false) {
            for key in summary.watched {
                self.kinds.insert((key.group.clone(), key.kind.clone()));
                self.dependents.entry(key).or_default();
            }
        }
    }

    /// Whether a watched object has been edited or deleted since the last call. A creation or a new status does not
    /// count.
    fn dependents_changed(&mut self, mirror: &Mirror, resource: &Object) -> bool {
        let objects = self.kinds.iter().flat_map(|(group, kind)| mirror.of_kind(group, kind));
        let owned = objects.filter(|object| resource::owns(resource, object));
        let current: BTreeMap<_, _> = owned.map(|object| (object.key(), without_status(&object))).collect();
        let changed =
            |(key, old): (&ObjectKey, &Value)| current.get(key).is_none_or(|new| !old.is_null() && new != old);
        let any = self.dependents.iter().any(changed);
        self.dependents = current;
        any
    }
}

/// The time until the next pass: the reconcile period, or the back-off after `failures` failed passes.
fn delay(failures: u32, period: Duration) -> Duration {
    let retry = |earlier| FIRST_RETRY.saturating_mul(2_u32.saturating_pow(earlier)).min(LONGEST_RETRY);
    failures.checked_sub(1).map_or(period, retry)
}

/// The object without the fields that change when only its status does.
fn without_status(object: &Object) -> Value {
    let mut value = object.to_value();
    value["status"].take();
    value["metadata"]["resourceVersion"].take();
    value["metadata"]["managedFields"].take();
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_from_five_milliseconds_and_never_end() {
        let delays = [0, 1, 2, 11, 500].map(|failures| delay(failures, Duration::from_secs(60)).as_millis());
        assert_eq!(delays, [60_000, 5, 10, 5_120, 1_000_000]);
    }
}
