//! A recording as a grid, with a lane for each object. Columns keep the order of events and not their times: a
//! recreate takes milliseconds of a trial that takes seconds.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    events::{LaneSubject, MarkKind, TimelineEvent, events},
    services::{ServiceLane, service_lanes},
};
use crate::{
    history::{History, Step},
    judge::Reported,
    object::ObjectKey,
    recording::Recording,
};

/// How many lanes of objects are drawn.
const LANES: usize = 40;
/// How many lanes of Services are drawn.
const SERVICES: usize = 12;

/// How many marks a lane shows of one pass. A fight between two controllers can have thousands.
const MARKS: usize = 12;

/// One event in a lane.
#[derive(Debug)]
pub struct Mark {
    pub column: usize,
    pub kind: MarkKind,
    pub description: String,
}

/// What happened to one object, or what the engine did for one release.
#[derive(Debug, Default)]
pub struct Lane {
    pub label: String,
    /// The object, unless it is the engine's lane.
    pub object: Option<ObjectKey>,
    /// Whether the object was there before the first step.
    pub existed: bool,
    /// Whether a finding is on the object.
    pub faulty: bool,
    pub recreations: usize,
    /// In how many forced passes the object was written, although nothing had changed.
    pub repeated_writes: usize,
    pub marks: Vec<Mark>,
}

/// A step's own action, or one of its forced passes.
#[derive(Debug)]
pub struct TimelinePass {
    pub step: String,
    pub failed: bool,
    pub round: u32,
    pub columns: std::ops::Range<usize>,
}

/// A trial as lanes of marks, with the columns of each pass.
#[derive(Debug, Default)]
pub struct Timeline {
    pub passes: Vec<TimelinePass>,
    pub lanes: Vec<Lane>,
    pub services: Vec<ServiceLane>,
    pub hidden_lanes: usize,
    pub hidden_marks: usize,
}

impl Timeline {
    pub fn of(recording: &Recording, history: &History, findings: &[Reported]) -> Self {
        let faulty: BTreeSet<&ObjectKey> = findings.iter().map(|found| &found.finding.object).collect();
        let passes = events(recording, history, &faulty);
        let mut lanes: BTreeMap<&LaneSubject, Lane> = BTreeMap::new();
        for (pass, events) in &passes {
            let mut written = BTreeSet::new();
            for TimelineEvent { subject, kind, .. } in events {
                let lane = lanes.entry(subject).or_insert_with(|| Lane::new(subject, history, &faulty));
                lane.recreations += usize::from(*kind == MarkKind::Recreated);
                let writes = matches!(kind, MarkKind::Changed | MarkKind::Recreated | MarkKind::Acted);
                lane.repeated_writes += usize::from(writes && pass.forced && written.insert(subject));
            }
        }
        let mut ranked: Vec<_> = lanes.into_iter().collect();
        ranked.sort_by_key(|(_, lane)| {
            (lane.object.is_some(), !lane.faulty, lane.recreations + lane.repeated_writes == 0)
        });
        let hidden_lanes = ranked.len().saturating_sub(LANES);
        ranked.truncate(LANES);
        let rows: BTreeMap<&LaneSubject, usize> = ranked.iter().map(|(subject, _)| *subject).zip(0..).collect();
        let mut timeline =
            Self { lanes: ranked.into_iter().map(|(_, lane)| lane).collect(), hidden_lanes, ..Self::default() };
        for (pass, events) in &passes {
            let start = timeline.columns();
            let end =
                timeline.place(start, events.iter().filter_map(|event| Some((*rows.get(&event.subject)?, event))));
            let step = pass.step.clone();
            let failed = pass.failed;
            let round = pass.round;
            timeline.passes.push(TimelinePass { step, failed, round, columns: start..end });
        }
        let passes: Vec<_> = timeline.passes.iter().map(|pass| (pass.step.as_str(), pass.round)).collect();
        let services = service_lanes(history, &passes);
        timeline.hidden_lanes += services.len().saturating_sub(SERVICES);
        timeline.services = services.into_iter().take(SERVICES).collect();
        timeline
    }

    pub fn columns(&self) -> usize {
        self.passes.last().map_or(0, |pass| pass.columns.end)
    }

    /// Puts the events of one pass into their lanes. Marks share a column until one meets another in its lane. Returns
    /// the first free column.
    fn place<'a>(&mut self, mut column: usize, events: impl Iterator<Item = (usize, &'a TimelineEvent)>) -> usize {
        let mut events: Vec<_> = events.collect();
        // The last marks are kept, so that a lane ends as its object did.
        let mut counts = vec![0; self.lanes.len()];
        let before = events.len();
        events.reverse();
        events.retain(|(row, _)| {
            counts[*row] += 1;
            counts[*row] <= MARKS
        });
        self.hidden_marks += before - events.len();
        for (row, event) in events.into_iter().rev() {
            let marks = &mut self.lanes[row].marks;
            column += usize::from(marks.last().is_some_and(|last| last.column == column));
            marks.push(Mark { column, kind: event.kind, description: event.description.clone() });
        }
        column + 1
    }
}

impl Lane {
    fn new(subject: &LaneSubject, history: &History, faulty: &BTreeSet<&ObjectKey>) -> Self {
        match subject {
            LaneSubject::Engine(release) => {
                let own = history.steps.iter().filter(|step| step.unit.as_ref() == Some(release));
                let mut engines: Vec<&str> = own.map(Step::engine_name).collect();
                engines.dedup();
                Self { label: format!("{}: {release}", engines.join(", then ")), ..Self::default() }
            }
            LaneSubject::Object(key) => Self {
                label: key.to_string(),
                object: Some(key.clone()),
                existed: history.baseline.contains_key(key),
                faulty: faulty.contains(key),
                ..Self::default()
            },
        }
    }
}
