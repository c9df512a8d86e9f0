//! How a request ended, and a short way to say how it should have.
//!
//! `Ready=F/UpgradeFailed` is a condition with its status and reason. `[1 superseded, 2 deployed]` is Helm's
//! storage. `f=1/0/1` is `failures`, `installFailures` and `upgradeFailures`.

use driftsim_engines::flux_internals::{ROUNDS, ReleaseStatus, Truth};

/// What the HelmRelease and Helm's storage showed when a request had ended.
#[derive(Debug)]
pub struct Observation {
    pub status: ReleaseStatus,
    /// Whether Flux was still retrying, and would never have stopped.
    pub endless: bool,
    /// The stored revisions, such as `[1 superseded, 2 deployed]`.
    pub storage: String,
    /// The reasons of the events that Flux sent since the previous request.
    pub events: Vec<String>,
}

impl Observation {
    /// Asserts the whole state: all conditions, then the storage, then the counters unless they are 0.
    /// `OK(x)` is Ready and Released both true for the reason x, `Fail(x)` both false, and `Stalled` is for spent retries.
    #[track_caller]
    pub fn is(self, expected: &str) -> Self {
        let ReleaseStatus { failures, install_failures, upgrade_failures, .. } = self.status;
        let counters = format!(" f={failures}/{install_failures}/{upgrade_failures}").replace(" f=0/0/0", "");
        let actual = format!("{} {}{counters}", self.conditions().join(" "), self.storage);
        assert_eq!(actual, expected, "{}", self.status.summary());
        self
    }

    /// Asserts that Flux has not finished, and that it has at least these conditions.
    #[track_caller]
    pub fn goes_on(self, expected: &str) -> Self {
        let actual = self.conditions();
        let has = |wanted: &str| actual.iter().any(|condition| condition.starts_with(wanted));
        assert!(self.endless && has("Reconciling=T") && expected.split_whitespace().all(has), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn with_storage(self, expected: &str) -> Self {
        assert_eq!(self.storage, expected);
        self
    }

    #[track_caller]
    pub fn with_events(self, expected: &str) -> Self {
        assert_eq!(self.events.join(" "), expected);
        self
    }

    /// Asserts the reason of a failure.
    /// In an endless case Ready may be Unknown for the next attempt already, so the reason is taken from Released.
    #[track_caller]
    pub fn failed_with(self, reason: &str) -> Self {
        assert!(self.status.is("Released", Truth::False) && self.status.reason("Released") == reason, "{self:#?}");
        self
    }

    /// Asserts the counters of an endless case. `n` in `expected` stands for `failures`, which must be at least 3.
    #[track_caller]
    pub fn with_counters(self, expected: &str) -> Self {
        let ReleaseStatus { failures, install_failures, upgrade_failures, .. } = self.status;
        assert!(failures >= ROUNDS, "{self:#?}");
        assert_eq!(
            format!("{failures}/{install_failures}/{upgrade_failures}"),
            expected.replace('n', &failures.to_string())
        );
        self
    }

    /// The conditions in the short form that `is` takes.
    fn conditions(&self) -> Vec<String> {
        let mut all: Vec<String> = (self.status.conditions.iter())
            .map(|condition| {
                let letter = &format!("{:?}", condition.status)[..1];
                format!("{}={letter}/{}", condition.kind, condition.reason)
            })
            .map(|short| short.replace("Stalled=T/RetriesExceeded", "Stalled"))
            .collect();
        all.sort();
        let reason = self.status.reason("Ready");
        for (word, letter) in [("OK", 'T'), ("Fail", 'F')] {
            let pair = ["Ready", "Released"].map(|kind| format!("{kind}={letter}/{reason}"));
            if pair.iter().all(|one| all.contains(one)) {
                all.retain(|one| !pair.contains(one));
                all.insert(0, format!("{word}({reason})"));
            }
        }
        all
    }
}
