//! The settings of the `helm-operator` engine.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Mistake;
use crate::{InputError, scenario::Span, values};

/// Fields of the operator's `watches.yaml`, and the annotations of its custom resource. An annotation can be written
/// in camel case, by its own name, or with its prefix `helm.sdk.operatorframework.io/`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HelmOperatorOptions {
    /// Start a pass when one of the release's objects changes. The default is true.
    pub watch_dependent_resources: Option<bool>,
    /// Strings that replace the release's values, by keys such as `image.tag`.
    pub override_values: Option<BTreeMap<String, String>>,
    /// The time between passes that nothing has asked for. The default is `1m`.
    #[serde(alias = "reconcile-period", alias = "helm.sdk.operatorframework.io/reconcile-period")]
    pub reconcile_period: Option<Span>,
    /// How the operator renders the chart to see whether an upgrade is due. The default is `client`.
    pub dry_run_option: Option<DryRunOption>,
    /// The annotation `upgrade-force`: replace objects in an upgrade. The default is false.
    #[serde(alias = "upgrade-force", alias = "helm.sdk.operatorframework.io/upgrade-force")]
    pub upgrade_force: Option<bool>,
    /// The annotation `rollback-force`: replace objects in the rollback of a failed upgrade. The default is true.
    #[serde(alias = "rollback-force", alias = "helm.sdk.operatorframework.io/rollback-force")]
    pub rollback_force: Option<bool>,
    /// The annotation `uninstall-wait`: keep the custom resource until its objects are gone. The default is false.
    #[serde(alias = "uninstall-wait", alias = "helm.sdk.operatorframework.io/uninstall-wait")]
    pub uninstall_wait: Option<bool>,
    /// How long driftsim waits for one pass. The operator itself waits for a hook without limit. The default is `60s`.
    pub timeout: Option<Span>,
}

/// Whether the operator's dry run reads the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DryRunOption {
    /// `lookup` finds nothing.
    Client,
    /// `lookup` reads the cluster, as in the upgrade itself.
    Server,
}

impl HelmOperatorOptions {
    /// Refuses a time of zero, and overrides that the operator would expand or could not parse.
    pub fn check(&self) -> Result<(), Mistake> {
        for (key, time) in [("reconcilePeriod", self.reconcile_period), ("timeout", self.timeout)] {
            if time.is_some_and(|time| time.0 < Duration::from_millis(1)) {
                return Err((key.into(), InputError::new(format!("`{key}` must be longer than zero"))));
            }
        }
        let mut overrides = self.override_values.iter().flatten();
        if let Some((key, _)) = overrides.find(|(_, value)| value.contains('$') || value.contains("{{")) {
            let error =
                InputError::new(format!("helm-operator would expand the `$` or `{{{{` in the value of `{key}`"));
            return Err((
                "overrideValues".into(),
                error.help("write the text that it stands for, or move it to `values`"),
            ));
        }
        self.overrides().map(drop).map_err(|error| ("overrideValues".into(), error))
    }

    /// `overrideValues` as a tree of values.
    pub fn overrides(&self) -> Result<Value, InputError> {
        let mut tree = json!({});
        for (key, value) in self.override_values.iter().flatten() {
            values::set(&mut tree, &format!("{key}={value}"), true)?;
        }
        Ok(tree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overriding(key: &str, value: &str) -> HelmOperatorOptions {
        HelmOperatorOptions { override_values: Some([(key.into(), value.into())].into()), ..Default::default() }
    }

    #[test]
    fn overrides_are_always_strings() {
        assert_eq!(overriding("image.tag", "12").overrides().unwrap(), json!({"image": {"tag": "12"}}));
    }

    #[test]
    fn overrides_that_the_operator_would_expand_or_could_not_parse_are_refused() {
        for (key, value) in [("a", "$HOME"), ("a", "{{ env \"HOME\" }}"), ("a", "x,y"), ("a..b", "x")] {
            assert_eq!(overriding(key, value).check().unwrap_err().0, "overrideValues", "{key}={value}");
        }
    }
}
