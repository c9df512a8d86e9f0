//! A delivery's charts and values, as sources of an Application and as input for `helm template`.

use std::{fs, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    plan::{ChartSource, Delivery},
    scenario::engines::{
        ArgoCdOptions,
        argocd::{HelmParameter, SourceHelm},
    },
    values::Values,
};
use driftsim_host::sources::{Chart, Sources};
use serde_json::{Value, json};

use crate::helm::{Helm, Template};

/// One chart of an Application, with its values and its `helm` block.
pub(super) struct HelmSource {
    /// The chart's place in the repository.
    pub folder: String,
    pub chart: Arc<Chart>,
    /// The values, which are committed as the last values files. In the Application itself, Argo CD's own patches would
    /// drop every `null`.
    values: Values,
    helm: SourceHelm,
}

impl HelmSource {
    /// Returns a source for each of the release's charts, its own first.
    pub fn all_of(options: &ArgoCdOptions, own: &ChartSource, charts: &Sources) -> Result<Vec<Self>> {
        let further = options.sources.iter().flatten();
        let further = further.map(|source| (&own.other_charts[&source.chart], source.helm.as_ref()));
        let mut sources = Vec::new();
        for (index, (chart, helm)) in std::iter::once((&own.chart, options.own_helm())).chain(further).enumerate() {
            let mut helm = helm.cloned().unwrap_or_default();
            let mut values = helm.inline_values()?;
            helm.values = None;
            helm.values_object = None;
            if index == 0 {
                values.push_as_files(&own.values);
                let given = helm.parameters.take().unwrap_or_default();
                let numbers = own.values.set_integers().into_iter();
                let parameter =
                    |(name, number): (_, i64)| HelmParameter { name, value: number.to_string(), force_string: false };
                let mut parameters: Vec<_> = numbers.map(parameter).collect();
                parameters.retain(|number| given.iter().all(|parameter| parameter.name != number.name));
                helm.parameters = Some([parameters, given].concat());
            }
            sources.push(Self { folder: format!("chart-{index}"), chart: charts.chart(chart)?, values, helm });
        }
        Ok(sources)
    }

    /// Returns each values file's place in the repository, with its text.
    pub fn values_files(&self) -> impl Iterator<Item = (String, &str)> {
        let files = self.values.files().iter().enumerate();
        files.map(|(index, text)| (format!("{}.values-{index}.yaml", self.folder), &**text))
    }

    /// Returns the entry of `spec.sources`, still without its repository and revision.
    pub fn spec(&self) -> Value {
        let mut helm = self.helm.clone();
        helm.value_files.get_or_insert_default().extend(self.values_files().map(|(path, _)| format!("../{path}")));
        json!({"path": self.folder, "helm": helm})
    }

    /// Returns the template that renders as this `version` of Argo CD does: never as an upgrade, and without `lookup`.
    pub fn template(&self, program: &Helm, delivery: &Delivery, version: &str) -> Result<Template> {
        let helm = &self.helm;
        let mut template = Template::of(program, delivery, self.chart.clone(), Values::default());
        template.is_upgrade = false;
        template.lookups = false;
        template.skip_crds = helm.skip_crds == Some(true);
        template.release = helm.release_name.clone().unwrap_or(template.release);
        for path in helm.value_files.iter().flatten().map(|file| self.chart.dir.join(file)) {
            match template.values.push_file(&path) {
                Ok(()) => {}
                Err(_) if !path.exists() && helm.ignore_missing_value_files == Some(true) => {}
                // Helm then refuses the file as it does for Argo CD.
                Err(_) => template.args.push(format!("--values={}", path.display())),
            }
        }
        template.values.push_as_files(&self.values);
        for parameter in helm.parameters.iter().flatten() {
            match parameter.force_string {
                true => template.values.push_strings_as_file(&parameter.expression())?,
                false => template.values.push_set(&parameter.expression())?,
            }
        }
        for parameter in helm.file_parameters.iter().flatten() {
            let path = self.chart.dir.join(&parameter.path);
            let escaped = fs::read_to_string(&path).map(|text| text.replace('\\', r"\\").replace(',', r"\,"));
            match escaped {
                Ok(text) => {
                    template.values.push_strings_as_file(&format!("{}={}", parameter.name, text.replace('{', r"\{")))?
                }
                Err(_) => template.args.push(format!("--set-file={}={}", parameter.name, path.display())),
            }
        }
        let skips = [(helm.skip_tests, "--skip-tests"), (helm.skip_schema_validation, "--skip-schema-validation")];
        let honoured = skips.into_iter().filter(|(skip, _)| *skip == Some(true) && !version.starts_with("2.12."));
        template.args.extend(honoured.map(|(_, flag)| flag.into()));
        Ok(template)
    }
}
