//! Values with which a chart has no object, as the defaults of a chart that only wraps its user's objects.

use driftsim_core::{history::History, judge::empty_releases, recording::Recording};

use super::{drafts::GateCase, subject::GatedChart};
use crate::trial::Trial;

impl GatedChart<'_> {
    /// An empty trial proves nothing, but is no reason for doubt if other values give the chart objects.
    /// Their trials may be another shard's, so one is rehearsed.
    pub fn excuse_emptiness(&self, trial: &Trial, recording: &mut Recording) {
        let has_objects = |case: GateCase| {
            let Ok(plan) = self.drafts.plan(&case) else { return false };
            let recording = self.drafts.runner.rehearse(&Trial { plan, ..trial.clone() });
            let history = History::new(&recording);
            history.flaws.is_empty() && empty_releases(&history).is_empty()
        };
        let installs = self
            .cases
            .iter()
            .filter_map(|(case, _)| Some(GateCase { upgrade: None, fresh: Some(case.fresh.clone()?) }));
        recording.header.may_be_empty = installs.clone().count() > 1
            && !empty_releases(&History::new(recording)).is_empty()
            && *self.has_objects.get_or_init(|| installs.clone().any(has_objects));
    }
}
