//! Turns each line of an older recording into one of today's. Nothing else knows of older recordings.

use serde_json::{Value, json};

use super::{EngineFacts, Entry, Event, FORMAT_VERSION, Fidelity, Header, StepKind, StepRole};

/// Format 1 has one engine for the whole trial, in its header.
pub(super) struct Format1 {
    engine: Value,
}

impl Format1 {
    /// Reads a header of format 1. Also returns what the other lines need of it.
    pub fn header(line: &[u8]) -> serde_json::Result<(Header, Self)> {
        let mut header: Value = serde_json::from_slice::<serde_json::Map<_, _>>(line)?.into();
        let has = |name: &str| header["traits"][name] == true;
        let usual = if has("helm_storage") { EngineFacts::HELM } else { EngineFacts::ARGO_CD };
        let facts = EngineFacts { reconciles: has("reconciles"), deletes_crds: has("deletes_crds"), ..usual };
        let engine = json!({"kind": header["engine"], "facts": facts, "programs": header["programs"]});
        let simulated = crate::object::items(&header["simulated"]).iter().any(|part| part["name"] == "kubelet");
        header["fidelity"] = json!(if simulated { Fidelity::SimulatedPods } else { Fidelity::RealPods });
        header["format"] = FORMAT_VERSION.into();
        rename(&mut header, "releases", "units");
        Ok((serde_json::from_value(header)?, Self { engine }))
    }

    /// Reads any other line of format 1.
    pub fn entry(&self, line: &[u8]) -> serde_json::Result<Entry> {
        let mut entry: Value = serde_json::from_slice(line)?;
        if let Some(Value::Object(start)) = entry.pointer_mut("/event/step_start") {
            start.insert("engine".into(), self.engine.clone());
        }
        for kind in ["step_start", "manifest", "engine", "drift"] {
            if let Some(event) = entry.pointer_mut(&format!("/event/{kind}")) {
                rename(event, "release", "unit");
            }
        }
        serde_json::from_value(entry)
    }
}

/// Gives a step that was recorded without a role the one that its name stood for. `line` is what `entry` was read from.
pub(super) fn with_role(mut entry: Entry, line: &[u8]) -> serde_json::Result<Entry> {
    if let Event::StepStart(start) = &mut entry.event
        && serde_json::from_slice::<Value>(line)?.pointer("/event/step_start/role").is_none()
    {
        start.role = match (start.kind, start.name.as_str()) {
            (StepKind::Install, "install") => StepRole::Baseline,
            (StepKind::Install, "fresh-install") => StepRole::FreshInstall,
            (StepKind::Upgrade, "redeliver") => StepRole::Redeliver,
            (StepKind::Upgrade, "upgrade") => StepRole::Change,
            (StepKind::Upgrade, "repeat") => StepRole::Repeat,
            (StepKind::Upgrade, name) if name.starts_with("via-") => StepRole::Hop,
            (_, name) if name.starts_with("notes-") => StepRole::Note,
            _ => StepRole::Other,
        };
    }
    Ok(entry)
}

fn rename(map: &mut Value, old: &str, new: &str) {
    if let Value::Object(map) = map
        && let Some(value) = map.remove(old)
    {
        map.insert(new.into(), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{history::fixture::Fixture, recording::Recording};

    #[test]
    fn only_a_step_that_was_recorded_without_a_role_gets_one_from_its_name() {
        let mut fixture = Fixture::helm();
        fixture.install(&[]);
        for name in ["via-2.0.0", "upgrade", "roll-forward"] {
            fixture.deliver(StepKind::Upgrade, name, &[]).end();
        }
        let mut written = Vec::new();
        fixture.finished().write(&mut written).unwrap();
        let written = String::from_utf8(written).unwrap();
        let roles = |text: &str| {
            let entries = Recording::read("recording", text.as_bytes()).unwrap().entries;
            Vec::from_iter(entries.into_iter().filter_map(|entry| match entry.event {
                Event::StepStart(start) => Some(start.role),
                _ => None,
            }))
        };

        assert_eq!(roles(&written), [StepRole::Other; 4]);
        let older = written.replace(r#""role":"other","#, "");
        assert_eq!(roles(&older), [StepRole::Baseline, StepRole::Hop, StepRole::Change, StepRole::Other]);
    }
}
