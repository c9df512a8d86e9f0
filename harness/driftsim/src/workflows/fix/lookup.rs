//! Finds the value of a chart that decides a field, by rendering it with markers.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    names_a_credential,
    object::{FieldPath, Object, items, text},
    plan::{Delivery, Plan},
    pods::pod_of,
    recording::{Recording, StepRole},
    scenario::ends,
    values::{self, ChartKeys},
    yaml,
};
use serde_json::Value;

use super::shape::{ShapeSearch, is_plain};
use crate::runner::Runner;

/// How many values are tried by themselves, if the chart does not render with all of them set.
const MOST_RENDERINGS: usize = 24;

/// What a value of the chart is to decide.
#[derive(Clone, Copy, Debug)]
pub enum WantedValue<'a> {
    Credential {
        secret: &'a str,
        key: &'a str,
    },
    /// The name of a claim that a workload mounts.
    Claim,
}

/// Finds values of the new chart. Tests have one that renders nothing.
pub trait Lookup {
    /// The path of the value that decides what is `wanted`. It has only keys that `--set` takes as they are.
    fn value_for(&self, wanted: WantedValue) -> Option<FieldPath>;

    /// The fewest `--set` expressions that were found to bring the chart's objects nearer to the `old` ones.
    fn values_for_shape(&self, old: &[&Object]) -> Option<Vec<String>>;
}

/// The chart and the values that a plan upgrades to.
pub struct NewChart<'a> {
    pub runner: &'a Runner,
    pub plan: &'a Plan,
    /// The recording of the trial, which says which Helm rendered the chart.
    pub recording: &'a Recording,
}

impl Lookup for NewChart<'_> {
    fn value_for(&self, wanted: WantedValue) -> Option<FieldPath> {
        let delivery = self.plan.delivery(StepRole::Change)?;
        let source = delivery.source.as_chart()?;
        let chart = self.runner.sources().chart(&source.chart).ok()?;
        let is_unset = |path: &FieldPath| path.get(source.values.tree()).is_none_or(is_empty);
        let mut paths = Vec::from_iter(open_values(&ChartKeys::of(chart.texts().ok()?)));
        paths.retain(|path| wanted.may_be_under(path) && is_unset(path));
        paths.sort_by_key(|path| path.0.len());
        let find = |paths: &[FieldPath]| {
            let marker = |index: usize| format!("driftsim-marker-{index:016}");
            let mut values = source.values.tree().clone();
            for (index, path) in paths.iter().enumerate() {
                *path.entry(&mut values)? = marker(index).into();
            }
            let objects = self.render(delivery, &chart.dir, &values)?;
            let lands = |index: &usize| objects.iter().any(|object| wanted.is_in(object, &marker(*index)));
            Some(Vec::from_iter((0..paths.len()).filter(lands).map(|index| paths[index].clone())))
        };
        let one_by_one = || paths.chunks(1).take(MOST_RENDERINGS).filter_map(find).flatten().collect();
        paths.first()?;
        // Which of several claims a value is for cannot be told.
        match &find(&paths).filter(|found| !found.is_empty()).unwrap_or_else(one_by_one)[..] {
            [only] => Some(only.clone()),
            [first, ..] if matches!(wanted, WantedValue::Credential { .. }) => Some(first.clone()),
            _ => None,
        }
    }

    fn values_for_shape(&self, old: &[&Object]) -> Option<Vec<String>> {
        let delivery = self.plan.delivery(StepRole::Change)?;
        let source = delivery.source.as_chart()?;
        let sources = self.runner.sources();
        let chart = sources.chart(&source.chart).ok()?;
        let earlier = self.plan.deliveries().take_while(|earlier| earlier.step != delivery.step);
        let previous = earlier.filter(|earlier| earlier.unit.name == delivery.unit.name).last()?;
        let previous = sources.chart(&previous.source.as_chart()?.chart).ok()?;
        ShapeSearch {
            old,
            old_keys: &ChartKeys::of(previous.texts().ok()?),
            files: chart.texts().ok()?,
            given: source.values.tree(),
            render: &|values| self.render(delivery, &chart.dir, values),
        }
        .run()
    }
}

impl NewChart<'_> {
    fn render(&self, delivery: &Delivery, chart: &std::path::Path, values: &Value) -> Option<Vec<Object>> {
        let version = self.recording.header.programs.get("helm").map(|version| ends(version)[1]);
        let helm = self.runner.unit_loader().helm(version).ok()?;
        let unit = &delivery.unit;
        let text = helm.template(&unit.name, &unit.namespace, chart, &values.clone().into(), &[]).ok()?.ok()?;
        Some(yaml::objects("", &text).ok()?.into_iter().map(|document| document.value.into()).collect())
    }
}

impl WantedValue<'_> {
    /// Whether the value at `path` is worth a rendering, by its name.
    fn may_be_under(self, path: &FieldPath) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let last = path.last_key().unwrap_or_default();
        match self {
            Self::Credential { key, .. } => names_a_credential(last) || letters(key).ends_with(&letters(last)),
            Self::Claim => ["claim", "claimname", "pvc", "pvcname"]
                .iter()
                .any(|ending| letters(&path.to_string()).ends_with(ending)),
        }
    }

    /// Whether `marker` has landed in `object` where it is wanted.
    fn is_in(self, object: &Object, marker: &str) -> bool {
        match self {
            Self::Credential { secret, key } => {
                let holds =
                    text(&object["data"][key]) == BASE64_STANDARD.encode(marker) || object["stringData"][key] == marker;
                object.kind() == "Secret" && object.name() == secret && holds
            }
            Self::Claim => pod_of(object).is_some_and(|(_, pod)| {
                items(&pod["spec"]["volumes"])
                    .iter()
                    .any(|volume| volume["persistentVolumeClaim"]["claimName"] == marker)
            }),
        }
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// The values that the chart or a subchart leaves empty, or that its templates name without a default.
fn open_values(keys: &ChartKeys) -> BTreeSet<FieldPath> {
    let defaults = keys.defaults();
    let listed = values::nodes(&defaults).into_iter().map(|(path, _)| path);
    let is_open = |path: &FieldPath| path.get(&defaults).is_none_or(is_empty);
    listed.chain(keys.named.iter().cloned()).filter(|path| is_open(path) && is_plain(path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_values_are_the_empty_ones_and_those_that_only_a_template_names() {
        let files = [
            ("values.yaml", "auth: {user: admin, password: ''}\n'a.b': ''"),
            ("templates/secret.yaml", "{{ .Values.auth.token | default .Values.auth.user }}{{ with .Values.auth }}"),
            ("charts/db/Chart.yaml", "name: db"),
            ("charts/db/values.yaml", "rootPassword:"),
        ];
        let open = open_values(&ChartKeys::of(&files.map(|(file, text)| (file.into(), text.into())).into()));
        let open: Vec<String> = open.iter().map(ToString::to_string).collect();
        assert_eq!(open, ["auth.password", "auth.token", "db.rootPassword"]);
    }
}
