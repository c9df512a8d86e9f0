//! What the HTML page shows of a recording beyond its findings. It is small, however long the recording is.

mod events;
mod fields;
mod lanes;
mod services;

pub(super) use events::MarkKind;
pub(super) use fields::Comparison;
pub(super) use lanes::{Lane, Mark, Timeline};
pub(super) use services::ServiceLane;

use crate::{history::History, judge::Reported, recording::Recording};

/// Findings after this many get no field diff.
const COMPARED: usize = 100;

/// The timeline of a trial, and the field diffs of its findings.
#[derive(Debug)]
pub(super) struct Evidence {
    pub timeline: Timeline,
    /// The field diffs of each finding, in the order of the findings.
    pub comparisons: Vec<Vec<Comparison>>,
}

impl Evidence {
    pub fn of(recording: &Recording, history: &History, findings: &[Reported]) -> Self {
        let compare = |found: &Reported| fields::compare(history, &found.finding);
        Self {
            timeline: Timeline::of(recording, history, findings),
            comparisons: findings.iter().take(COMPARED).map(compare).collect(),
        }
    }
}
