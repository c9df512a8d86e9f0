//! Readies the two charts of an upgrade for experiments with their values.

use std::{collections::BTreeMap, sync::OnceLock};

use anyhow::Result;
use driftsim_core::{
    object::ObjectKey,
    recording::{
        Declared,
        probe::{Probe, ValueEffects},
    },
    values::{self, ChartKeys, Values},
};
use driftsim_engines::helm::{Renderer, Template};
use driftsim_host::process::Workspace;
use serde_json::Value;

use super::{change::ValuesChange, experiment::ProbedChart, reuse, search::search};

/// The key of a CRD's schema.
const SCHEMA: &str = "openAPIV3Schema:";

/// The search for what the upgrade of a unit from `old` to `new` does to the effect of its values.
pub struct ValuesProbe {
    pub renderer: Renderer,
    pub unit: Option<ObjectKey>,
    pub old: Template,
    pub new: Template,
    /// The new values as the user wrote them, where an engine has since merged them.
    pub written: Option<Values>,
}

impl ValuesProbe {
    pub fn run(&self) -> Result<Vec<Probe>> {
        let Self { renderer, unit, old, new, written } = self;
        if old.chart.info.digest == new.chart.info.digest && old.values == new.values {
            return Ok(Vec::new());
        }
        let new_files = reading_files(new)?;
        let makes_units = unit.is_some() && new_files.values().any(|text| text.contains("kind: Application"));
        let chart_differs = match makes_units {
            true => reading_files(old)? != new_files,
            false => old.chart.info.digest != new.chart.info.digest,
        };
        let old_copy = ChartCopy::of(renderer, old)?;
        let new_copy = ChartCopy::of(renderer, new)?;
        let before =
            ProbedChart { render: &|values| old_copy.render(values), keys: &old_copy.keys, values: old_copy.values() };
        let after =
            ProbedChart { render: &|values| new_copy.render(values), keys: &new_copy.keys, values: new_copy.values() };
        let change = ValuesChange {
            old: &before,
            new: &after,
            chart_differs,
            makes_units,
            given: new.values.tree(),
            anchors: [written.as_ref().unwrap_or(&new.values).anchors(), new_copy.keys.anchors.clone()].concat(),
        };
        let mut probes = Vec::new();
        probes.extend(search(&change)?.map(|effects| Probe::Values(ValueEffects { unit: unit.clone(), ..effects })));
        if new.keeps_old_defaults && chart_differs {
            probes.push(Probe::UnusedDefaults(reuse::unused_defaults(&change)?));
        }
        Ok(probes)
    }
}

/// The files of a chart that say how it reads its values. That leaves out its data, such as a file with an image's tag, and
/// the values files of other environments that it keeps beside its own.
fn reading_files(template: &Template) -> Result<BTreeMap<&str, &str>> {
    let is_data = |path: &str, text: &str| {
        let is_structure = ["Chart.yaml", "values.yaml"].iter().any(|name| path.ends_with(name));
        path.starts_with("values-") || !(is_structure || path.contains("templates/") || text.contains("{{"))
    };
    let texts = template.chart.texts()?.iter().map(|(path, text)| (path.as_str(), text.as_str()));
    Ok(texts.filter(|(path, text)| !is_data(path, text)).collect())
}

/// A copy of a chart whose values are free to vary. It has no schema, and what a wrapper chart sets for its subcharts
/// comes with the user's values instead.
struct ChartCopy<'a> {
    renderer: &'a Renderer,
    original: &'a Template,
    keys: ChartKeys,
    /// The copy and its folder, once it has been rendered.
    written: OnceLock<(Template, Workspace)>,
}

impl<'a> ChartCopy<'a> {
    fn of(renderer: &'a Renderer, original: &'a Template) -> Result<Self> {
        let keys = ChartKeys::of(original.chart.texts()?);
        Ok(Self { renderer, original, keys, written: OnceLock::new() })
    }

    /// The user's values, over those that the chart sets for its subcharts.
    fn values(&self) -> Value {
        let mut all = self.keys.for_subcharts.clone();
        values::merge(&mut all, self.original.values.tree());
        all
    }

    fn render(&self, values: &Value) -> Result<Option<Vec<Declared>>> {
        let (copy, _) = match self.written.get() {
            Some(written) => written,
            None => {
                let written = self.write()?;
                self.written.get_or_init(|| written)
            }
        };
        Ok(self.renderer.render(&Template { values: values.clone().into(), ..copy.clone() })?.ok())
    }

    fn write(&self) -> Result<(Template, Workspace)> {
        let scratch = Workspace::new()?;
        let original = &self.original.chart;
        let mut changed = BTreeMap::from([("values.yaml".to_string(), self.keys.for_itself.to_string())]);
        for (path, text) in
            original.texts()?.iter().filter(|(path, text)| text.contains(SCHEMA) && !path.ends_with("values.yaml"))
        {
            changed.insert(path.clone(), without_schemas(text));
        }
        let changed = changed.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
        let chart = original.edited(&changed, scratch.path().join("chart"))?.into();
        // As an install without `lookup`, so that nothing in the cluster can stand in for a value.
        Ok((Template { chart, lookups: false, is_upgrade: false, skip_crds: true, ..self.original.clone() }, scratch))
    }
}

/// A file of CRDs without the content of those schemas that no template touches. They are most of what a chart with CRDs
/// renders, and no value can change them.
fn without_schemas(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let mut kept = String::new();
    let mut rest = &lines[..];
    while let [line, after @ ..] = rest {
        kept += line;
        rest = after;
        if line.trim() == SCHEMA {
            let length = after.iter().take_while(|own| own.trim().is_empty() || indent(own) > indent(line)).count();
            let (schema, beyond) = after.split_at(length);
            // An action at the margin may stand in the middle of a schema.
            let goes_on = beyond
                .iter()
                .find(|own| !own.trim_start().starts_with("{{"))
                .is_some_and(|next| indent(next) > indent(line));
            if !goes_on && !schema.iter().any(|own| own.contains("{{")) {
                rest = beyond;
            }
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_goes_only_if_no_template_touches_it() {
        let plain = "schema:\n  openAPIV3Schema:\n    type: object\n\n    description: a\nserved: true\n{{- end }}\n";
        assert_eq!(without_schemas(plain), "schema:\n  openAPIV3Schema:\nserved: true\n{{- end }}\n");
        for templated in [
            "openAPIV3Schema:\n  default: {{ .Values.a }}\n",
            "openAPIV3Schema:\n  a: 1\n{{- if .Values.b }}\n  b: 1\n{{- end }}\n",
        ] {
            assert_eq!(without_schemas(templated), templated);
        }
    }
}
