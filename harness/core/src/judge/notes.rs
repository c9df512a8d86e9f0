//! A view of a recording in which the steps of upgrade notes are the engine's own work.

use crate::recording::{Actor, Entry, Event, Recording, StepRole, probe::Probe};

/// The trial as if the engine had taken the last `count` steps of the notes at the start of the upgrade.
///
/// The checks excuse what the user does, so a step could pass by doing the harm itself. Judging this view finds that out,
/// and needs no second set of rules. The view is never saved.
pub fn with_notes_in_upgrade(recording: &Recording, count: usize) -> Recording {
    let starts = recording.entries.iter().enumerate().filter_map(|(index, entry)| match &entry.event {
        Event::StepStart(start) => Some((index, start.role)),
        _ => None,
    });
    let mut backwards = starts.rev().skip_while(|(_, role)| *role != StepRole::Change);
    let mut joined = recording.clone();
    let Some((upgrade, _)) = backwards.next() else { return joined };
    let notes = backwards.take_while(|(_, role)| *role == StepRole::Note);
    let Some((first, _)) = notes.take(count).last() else { return joined };
    let mut entries = vec![recording.entries[upgrade].clone()];
    for Entry { at, event } in &recording.entries[first..upgrade] {
        let event = match event.clone() {
            Event::StepStart(start) => {
                joined.header.steps.retain(|name| *name != start.name);
                continue;
            }
            Event::Request(mut request) if request.actor == Actor::User => {
                request.actor = Actor::Engine;
                Event::Request(request)
            }
            Event::StepEnd { .. } | Event::Stuck(_) | Event::Unsettled { .. } => continue,
            Event::Probe(Probe::Resources(_) | Probe::Webhook(_)) => continue,
            event => event,
        };
        entries.push(Entry { at: *at, event });
    }
    joined.entries.splice(first..=upgrade, entries);
    joined
}
