//! Keeps secrets out of recordings and logs, and so out of reports.

use std::collections::BTreeSet;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Traces,
    credentials::is_secret,
    fields::{Field, Usage, visit},
    scrubber::{Medium, Scrubber},
};
use crate::{
    object::Object,
    recording::{Entry, Event, Recording, probe::Probe},
};

/// Replaces secrets by digests under a key that is never written down.
///
/// Every value of a Secret is replaced where it stands (`stringData` moves to `data`). So is every field that a secret
/// touches, and whatever stands under a credential's key. Their content is then replaced wherever else it occurs.
pub struct Redactor {
    key: [u8; 32],
    traces: Traces,
}

impl Redactor {
    pub fn new(key: [u8; 32], traces: Traces) -> Self {
        Self { key, traces }
    }

    /// Learns the credentials in any JSON, such as a scenario.
    pub fn learn_credentials(&mut self, document: &Value) {
        self.traces.known.learn_values(document);
    }

    /// Learns the values that the user gives a chart.
    pub fn learn_values(&mut self, values: &Value) {
        self.traces.known.learn_users_values(values);
    }

    /// Learns the secrets in an object that the user's own step applies.
    pub fn learn_object(&mut self, object: &Object) {
        self.traces.known.learn_object(object);
    }

    /// Redacts a recording, and `logs` with what it learns from the recording.
    pub fn redact<'a>(mut self, mut recording: Recording, logs: impl Iterator<Item = &'a mut String>) -> Recording {
        let shown = self.learn_recording(&mut recording);
        let unused: Vec<_> =
            self.traces.known.values.iter().filter(|value| !shown.iter().any(|text| text.contains(*value))).collect();
        let scrubber = Scrubber::new(self.key, &self.traces.known, &unused);
        logs.for_each(|log| *log = scrubber.text(log, Medium::Log));
        scrub(&scrubber, &mut recording.header);
        for Entry { event, .. } in &mut recording.entries {
            // Set aside, because an object's fields have meanings that those of an event do not.
            let take = |object: &mut Object| std::mem::replace(object, Value::Null.into());
            let taken: Vec<Object> = objects(event).into_iter().map(take).collect();
            scrub(&scrubber, event);
            for (place, mut object) in objects(event).into_iter().zip(taken) {
                scrubber.object(&mut object);
                *place = object;
            }
        }
        recording
    }

    /// Learns the secrets and the public words in a recording. Returns all the text that its objects show.
    fn learn_recording(&mut self, recording: &mut Recording) -> BTreeSet<String> {
        let Traces { known, places, .. } = &mut self.traces;
        let header = &recording.header;
        header.units.keys().chain(&header.steps).for_each(|name| known.public.learn_name(name));
        let untraced_from = untraced_from(&recording.entries);
        let mut shown = BTreeSet::new();
        for (index, entry) in recording.entries.iter_mut().enumerate() {
            if let Event::StepStart(start) = &entry.event
                && let Some(chart) = &start.chart
            {
                let words = [&chart.name, &chart.version].into_iter().chain(&chart.app_version);
                words.for_each(|word| known.public.learn_name(word));
            }
            for object in objects(&mut entry.event) {
                known.learn_object(object);
                let names = [Some(object.name().to_string()), None];
                let touched = names.map(|name| places.get(&(object.kind().into(), name)));
                visit(object, Field::top(object), &mut |path, field, text| {
                    if is_secret(object) && !path.is_under(&["metadata"]) {
                        return;
                    }
                    let is_new = !shown.contains(text) && shown.insert(text.to_string());
                    let is_doubtful = index >= untraced_from && is_new && field.usage == Usage::Text;
                    if (is_doubtful && !path.is_under(&["status"]) && !known.public.has(text))
                        || touched.iter().flatten().any(|paths| paths.contains(path))
                    {
                        known.learn_content(field.key, text);
                    }
                });
            }
        }
        shown
    }
}

/// The index at which a delivery that was cut short starts. Its secrets have not been traced, so any new text may hold
/// one.
fn untraced_from(entries: &[Entry]) -> usize {
    let last = entries.iter().rposition(|entry| matches!(entry.event, Event::StepStart(_) | Event::StepEnd { .. }));
    let delivers = |at: &usize| matches!(&entries[*at].event, Event::StepStart(start) if start.kind.delivers());
    last.filter(delivers).unwrap_or(entries.len())
}

/// The Kubernetes objects that an event holds.
fn objects(event: &mut Event) -> Vec<&mut Object> {
    match event {
        Event::Change { object, .. } => vec![object],
        Event::Manifest(manifest) => manifest.objects.iter_mut().map(|declared| &mut declared.object).collect(),
        Event::Probe(Probe::Fresh(fresh)) => {
            fresh.admitted.iter_mut().chain(fresh.on_install.iter_mut().map(|declared| &mut declared.object)).collect()
        }
        Event::Probe(Probe::Resources(found)) => found.reads.iter_mut().flat_map(|read| &mut read.objects).collect(),
        _ => Vec::new(),
    }
}

/// Scrubs the messages in one of our own types, and the names everywhere in it.
fn scrub<T: Serialize + DeserializeOwned>(scrubber: &Scrubber, item: &mut T) {
    const MESSAGES: [&str; 8] = ["message", "refusal", "summary", "state", "reason", "error", "remarks", "not_checked"];

    fn strings(scrubber: &Scrubber, value: &mut Value, medium: Medium) {
        match value {
            Value::String(text) => *text = scrubber.text(text, medium),
            Value::Array(list) => list.iter_mut().for_each(|item| strings(scrubber, item, medium)),
            Value::Object(map) => {
                for (key, item) in map.iter_mut().filter(|(key, _)| *key != "uid") {
                    let medium = match key.as_str() {
                        "log" => Medium::Log,
                        key if MESSAGES.contains(&key) => Medium::Message,
                        _ => medium,
                    };
                    strings(scrubber, item, medium);
                }
            }
            _ => {}
        }
    }

    let mut value = serde_json::to_value(&*item).expect("recorded types are plain JSON");
    strings(scrubber, &mut value, Medium::Name);
    // Only a name that spells one of our own words can fail this, and that word is no secret.
    if let Ok(scrubbed) = serde_json::from_value(value) {
        *item = scrubbed;
    }
}
