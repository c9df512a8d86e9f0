//! Mistakes that the types let through, and that Flux would report late or never.

use super::{ActionStrategyName, FluxOptions, Selector};
use crate::{InputError, scenario::engines::Mistake};

impl FluxOptions {
    /// Returns the first mistake in the block, with the path to it.
    pub fn check(&self) -> Result<(), Mistake> {
        self.check_reserved()?;
        self.check_actions()?;
        for (index, rule) in self.drift_detection.iter().flat_map(|drift| drift.ignore.iter().flatten()).enumerate() {
            let place = format!("driftDetection.ignore.{index}");
            if let Some(path) = rule.paths.iter().find(|path| !path.is_empty() && !path.starts_with('/')) {
                let error = InputError::new(format!("`{path}` is not a JSON Pointer"));
                return Err((format!("{place}.paths"), error.help("write it with slashes, such as /spec/replicas")));
            }
            check_target(&place, rule.target.as_ref())?;
        }
        for (round, renderer) in self.post_renderers.iter().flatten().enumerate() {
            for (index, patch) in renderer.kustomize.patches.iter().enumerate() {
                check_target(&format!("postRenderers.{round}.kustomize.patches.{index}"), patch.target.as_ref())?;
            }
        }
        Ok(())
    }

    /// Refuses the fields that driftsim sets itself, and says where each belongs instead.
    fn check_reserved(&self) -> Result<(), Mistake> {
        let chart = "give `chart` in the step";
        let namespace = "give `namespace` in the release's block";
        let reserved = [
            ("chart", self.chart.is_some(), chart),
            ("chartRef", self.chart_ref.is_some(), chart),
            ("values", self.values.is_some(), "give `values` in the step"),
            ("releaseName", self.release_name.is_some(), "the release's name is its key under `releases`"),
            ("targetNamespace", self.target_namespace.is_some(), namespace),
            ("storageNamespace", self.storage_namespace.is_some(), namespace),
            ("kubeConfig", self.kube_config.is_some(), "remove it: Flux delivers to the trial's cluster"),
        ];
        match reserved.into_iter().find(|(_, given, _)| *given) {
            Some((key, _, help)) => {
                Err((key.into(), InputError::new(format!("driftsim decides the HelmRelease's `{key}`")).help(help)))
            }
            None => Ok(()),
        }
    }

    /// Refuses settings of the install and the upgrade that Flux does not take.
    fn check_actions(&self) -> Result<(), Mistake> {
        let install = self.install.clone().unwrap_or_default();
        let upgrade = self.upgrade.clone().unwrap_or_default();
        if install.remediation.is_some_and(|remediation| remediation.strategy.is_some()) {
            let error = InputError::new("an install's remediation has no `strategy`");
            return Err(("install.remediation.strategy".into(), error.help("a failed install is always uninstalled")));
        }
        for (action, strategy) in [("install", install.strategy), ("upgrade", upgrade.strategy)] {
            if strategy.is_some_and(|strategy| {
                strategy.name != ActionStrategyName::RetryOnFailure && strategy.retry_interval.is_some()
            }) {
                let error = InputError::new("Flux takes `retryInterval` only with `name: RetryOnFailure`");
                return Err((format!("{action}.strategy.retryInterval"), error));
            }
        }
        Ok(())
    }
}

/// Checks the `target` selector of the rule or patch at the dotted path `place`.
fn check_target(place: &str, target: Option<&Selector>) -> Result<(), Mistake> {
    target.map_or(Ok(()), Selector::check).map_err(|(key, error)| (format!("{place}.target.{key}"), error))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn mistake(options: Value) -> Option<String> {
        serde_json::from_value::<FluxOptions>(options).unwrap().check().err().map(|(path, _)| path)
    }

    #[test]
    fn each_mistake_is_placed_at_its_key() {
        let ignoring = |rule| json!({"driftDetection": {"ignore": [{"paths": [""]}, rule]}});
        for (options, path) in [
            (json!({"targetNamespace": "other"}), "targetNamespace"),
            (json!({"install": {"remediation": {"strategy": "rollback"}}}), "install.remediation.strategy"),
            (
                json!({"upgrade": {"strategy": {"name": "RemediateOnFailure", "retryInterval": "1s"}}}),
                "upgrade.strategy.retryInterval",
            ),
            (ignoring(json!({"paths": ["spec.replicas"]})), "driftDetection.ignore.1.paths"),
            (ignoring(json!({"paths": [""], "target": {"name": "(web"}})), "driftDetection.ignore.1.target.name"),
        ] {
            assert_eq!(mistake(options).as_deref(), Some(path));
        }
    }

    #[test]
    fn flux_spelling_of_abbreviations_is_taken() {
        assert_eq!(mistake(json!({"install": {"skipCRDs": true, "disableOpenAPIValidation": true}})), None);
    }
}
