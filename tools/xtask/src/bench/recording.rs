//! A long recording, made from a real one by multiplying its ConfigMaps.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufReader, BufWriter},
    path::Path,
};

use anyhow::{Result, ensure};
use driftsim_core::{
    object::Object,
    recording::{Declared, Entry, Event, Item, Recording, probe::Probe},
};

use super::inputs::ITEM;

/// Writes a recording of at least `events` events. Manifests, probes and inventories grow with the objects, as real ones do.
pub fn multiply(from: &Path, to: &Path, events: usize) -> Result<()> {
    let Recording { header, entries } = Recording::read(&from.to_string_lossy(), BufReader::new(File::open(from)?))?;
    let items = entries.iter().filter(|entry| copy_of(entry, 0).is_some()).count();
    ensure!(items > 0, "the recording holds no {ITEM} object");
    let copies = events.saturating_sub(entries.len()).div_ceil(items);
    let mut uids = BTreeSet::new();
    let mut grown = Vec::new();
    for mut entry in entries {
        match &mut entry.event {
            Event::Change { object, .. } if object.name().starts_with(ITEM) => {
                uids.insert(object.uid().to_string());
            }
            Event::Manifest(manifest) => grow(&mut manifest.objects, copies, |declared, number| {
                Some(Declared { object: renamed(&declared.object, number)?, ..declared.clone() })
            }),
            Event::Probe(Probe::Fresh(fresh)) => grow(&mut fresh.admitted, copies, renamed),
            Event::StepEnd { inventory, .. } => grow(inventory, copies, |item, number| {
                uids.contains(&item.uid).then(|| Item { uid: format!("{}-{number}", item.uid), ..*item })
            }),
            _ => {}
        }
        grown.extend((0..copies).map_while(|number| copy_of(&entry, number)));
        grown.push(entry);
    }
    Ok(Recording { header, entries: grown }.write(BufWriter::new(File::create(to)?))?)
}

/// Appends `copies` numbered copies of each item that `copy` accepts.
fn grow<T>(list: &mut Vec<T>, copies: usize, copy: impl Fn(&T, usize) -> Option<T>) {
    let copy = &copy;
    let more: Vec<T> = list.iter().flat_map(|one| (0..copies).map_while(move |number| copy(one, number))).collect();
    list.extend(more);
}

/// A numbered copy of a change or a request, if it is about one of the chart's ConfigMaps.
fn copy_of(entry: &Entry, number: usize) -> Option<Entry> {
    let event = match &entry.event {
        Event::Change { verb, object } => Event::Change { verb: *verb, object: renamed(object, number)? },
        Event::Request(request) if request.object.name.starts_with(ITEM) => {
            let mut request = request.clone();
            request.object.name += &format!("-{number}");
            Event::Request(request)
        }
        _ => return None,
    };
    Some(Entry { at: entry.at, event })
}

/// The object with `number` added to its name and UID, if it is one of the chart's ConfigMaps.
fn renamed(object: &Object, number: usize) -> Option<Object> {
    let mut value = object.name().starts_with(ITEM).then(|| object.to_value())?;
    for field in ["name", "uid"] {
        if let Some(old) = object["metadata"][field].as_str() {
            value["metadata"][field] = format!("{old}-{number}").into();
        }
    }
    Some(value.into())
}
