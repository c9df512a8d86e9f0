//! Follows each release through the steps: what it has been given so far, and what a step changes.

use std::{path::Path, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Delivery, Settings, Source, Unit, copied,
    mistake::{below, mistake},
    source,
};
use crate::{
    InputError,
    copy::ClusterCopy,
    recording::StepKind,
    scenario::{Deliver, Release, engines::Mistake},
    values,
};

/// One release, as the steps that have been planned so far leave it.
pub(super) struct ReleaseTracker<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    /// What the scenario says of it under `releases`.
    block: &'a Release,
    /// The copy of a cluster that the scenario runs on.
    copy: Option<&'a Arc<ClusterCopy>>,
    /// The deliveries since the install.
    deliveries: Vec<Delivery>,
    /// What a reader of the report should know about its steps.
    pub remarks: Vec<String>,
}

impl<'a> ReleaseTracker<'a> {
    pub fn new(name: &'a str, block: &'a Release, copy: Option<&'a Arc<ClusterCopy>>) -> Result<Self, Mistake> {
        let namespace = block.namespace.as_deref().unwrap_or(name);
        check_release_name(name).map_err(|error| (String::new(), error))?;
        check_namespace(namespace).map_err(|error| ("namespace".to_string(), error))?;
        let track = Self { name, namespace, block, copy, deliveries: Vec::new(), remarks: Vec::new() };
        track.settings(&Deliver::default())?;
        Ok(track)
    }

    /// Plans the install, upgrade or interrupt that is named `name`. Paths start from `dir`.
    pub fn deliver(&mut self, kind: StepKind, name: &str, step: &Deliver, dir: &Path) -> Result<Delivery, Mistake> {
        let previous = match kind {
            StepKind::Install if self.deliveries.is_empty() => None,
            StepKind::Install => {
                return Err(mistake("", format!("release `{}` is installed already", self.name), "use `upgrade`"));
            }
            _ => Some(self.current()?),
        };
        let settings = self.settings(step)?;
        let previous = previous.map(|previous| &previous.source);
        let source = source::of(step, previous, &settings, dir)?;
        let dropped = source::dropped_values(step, previous, &source);
        if !dropped.is_empty() && !settings.reuses_values() {
            let key = if step.set.is_empty() { "setString" } else { "set" };
            self.remarks.push(format!(
                "Step `{name}` gives only `{key}`, which replaces all earlier values as `helm upgrade --set` does. \
                 So it drops {}; give them again to keep them.",
                dropped.join(", ")
            ));
        }
        let unit = Unit { name: self.name.into(), namespace: self.namespace.into(), settings };
        let mut delivery =
            Delivery { unit, kind, source, released: step.released, copied: false, restores: None, step: name.into() };
        copied::complete(&mut delivery, &self.deliveries, self.copy)?;
        self.deliveries.push(delivery.clone());
        Ok(delivery)
    }

    /// Plans a rollback. It goes back past repeated deliveries, to the last one that differs from the current. Right
    /// after a copy, it goes back to the copied revision, past any that has failed or is pending.
    pub fn roll_back(&mut self, name: &str) -> Result<Delivery, Mistake> {
        let current = self.current()?;
        let differs = |earlier: &&Delivery| !earlier.source.repeats(&current.source);
        let mut earlier = self.deliveries.iter().rev().skip(1);
        let target = earlier
            .clone()
            .find(differs)
            .or_else(|| earlier.next())
            .or(Some(current).filter(|current| current.copied))
            .ok_or_else(|| {
                mistake(
                    "",
                    format!("release `{}` has nothing to roll back to", self.name),
                    "put an `upgrade` before this step",
                )
            })?;
        let mut delivery = Delivery {
            kind: StepKind::Rollback,
            restores: Some(target.step.clone()),
            step: name.into(),
            released: false,
            copied: false,
            ..target.clone()
        };
        if let Source::Chart(source) = &mut delivery.source {
            source.same_as = None;
        }
        self.deliveries.push(delivery.clone());
        Ok(delivery)
    }

    /// Plans an uninstall, which has the release's own settings and none of a step's.
    pub fn uninstall(&mut self) -> Result<Unit, Mistake> {
        let release = Unit { settings: self.settings(&Deliver::default())?, ..self.current()?.unit.clone() };
        self.deliveries.clear();
        Ok(release)
    }

    /// The latest delivery. It is a mistake to ask while the release is not installed.
    pub fn current(&self) -> Result<&Delivery, Mistake> {
        self.deliveries.last().ok_or_else(|| {
            mistake("", format!("release `{}` is not installed at this step", self.name), "put an `install` before it")
        })
    }

    /// The engines' settings for one step, checked.
    fn settings(&self, step: &Deliver) -> Result<Settings, Mistake> {
        let block = self.block;
        let settings = Settings {
            helm: overlay(&block.helm, &step.helm).map_err(below("helm"))?,
            argocd: overlay(&block.argocd, &step.argocd).map_err(below("argocd"))?,
            flux: overlay(&block.flux, &step.flux).map_err(below("flux"))?,
            terraform: overlay(&block.terraform, &step.terraform).map_err(below("terraform"))?,
            helm_operator: overlay(&block.helm_operator, &step.helm_operator).map_err(below("helmOperator"))?,
        };
        settings.helm.check().map_err(below("helm"))?;
        settings.argocd.check().map_err(below("argocd"))?;
        settings.flux.check().map_err(below("flux"))?;
        settings.terraform.check().map_err(below("terraform"))?;
        settings.helm_operator.check().map_err(below("helmOperator"))?;
        Ok(settings)
    }
}

/// Refuses a name that Helm would refuse for a release.
pub fn check_release_name(name: &str) -> Result<(), InputError> {
    check_label(name, "release name", 53)
}

/// Refuses a name that Kubernetes would refuse for a namespace.
pub fn check_namespace(name: &str) -> Result<(), InputError> {
    check_label(name, "namespace", 63)
}

/// Refuses a name that is no DNS label of at most `longest` characters. `what` says what it names.
fn check_label(name: &str, what: &str, longest: usize) -> Result<(), InputError> {
    let is_label = (1..=longest).contains(&name.len())
        && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
        && name.trim_matches('-') == name;
    let error = InputError::new(format!("`{name}` is not a valid {what}"));
    if is_label {
        Ok(())
    } else {
        Err(error.help(format!("use up to {longest} lower-case letters, digits and dashes")))
    }
}

/// The release's block with the fields that the step sets merged over it.
fn overlay<T: Clone + Default + Serialize + DeserializeOwned>(
    base: &Option<T>,
    over: &Option<T>,
) -> Result<T, Mistake> {
    fn drop_unset(value: &mut Value) {
        if let Value::Object(map) = value {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_unset);
        }
    }

    let (Some(base), Some(over)) = (base, over) else { return Ok(base.clone().or(over.clone()).unwrap_or_default()) };
    let merged = || {
        let mut base = serde_json::to_value(base)?;
        let mut over = serde_json::to_value(over)?;
        drop_unset(&mut over);
        values::merge(&mut base, &over);
        serde_json::from_value(base)
    };
    merged()
        .map_err(|error| (String::new(), InputError::new(format!("this does not fit the release's block: {error}"))))
}
