//! The settings of the `terraform` engine.

use std::fmt;

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, Visitor},
};

use super::Mistake;
use crate::{InputError, scenario::Span};

/// Attributes of `helm_release`, spelt as in Terraform. The scenario's own keys give `name`, `namespace`, `chart`,
/// `version`, `values` and `set`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TerraformOptions {
    /// Wait until the objects are ready, and on destroy until they are gone. The default is true.
    pub wait: Option<bool>,
    /// With `wait`, wait for Jobs too.
    pub wait_for_jobs: Option<bool>,
    /// Seconds for each hook and each wait. The default is 30, where the provider's own is 300.
    pub timeout: Option<Seconds>,
    /// Undo a failed install or upgrade.
    pub atomic: Option<bool>,
    /// Delete the objects that a failed upgrade created.
    pub cleanup_on_fail: Option<bool>,
    /// Replace objects, as Helm's `--force` does.
    pub force_update: Option<bool>,
    /// Delete the release's pods on an upgrade.
    pub recreate_pods: Option<bool>,
    /// Adopt objects that exist already.
    pub take_ownership: Option<bool>,
    /// Start every upgrade from the chart's defaults.
    pub reset_values: Option<bool>,
    /// Merge the values over those of the previous revision.
    pub reuse_values: Option<bool>,
    /// How many revisions to keep. The default is 0, which keeps all.
    pub max_history: Option<u32>,
    /// Leave `crds/` out.
    pub skip_crds: Option<bool>,
    /// Run no hooks. Despite its name, it has nothing to do with webhooks.
    pub disable_webhooks: Option<bool>,
    /// Skip the `crd-install` hooks of Helm 2 charts.
    pub disable_crd_hooks: Option<bool>,
    /// Do not validate objects against the cluster's OpenAPI schema.
    pub disable_openapi_validation: Option<bool>,
    /// Upgrade a release that exists but is not in the state.
    pub upgrade_install: Option<bool>,
    /// Install over a failed or uninstalled release of the same name.
    pub replace: Option<bool>,
    /// Create the namespace. driftsim has always done so already.
    pub create_namespace: Option<bool>,
    /// Lint the chart in every plan.
    pub lint: Option<bool>,
    /// Render the notes of subcharts.
    pub render_subchart_notes: Option<bool>,
    /// The description that Helm stores with the revision.
    pub description: Option<String>,
    /// The provider's `experiments` block.
    pub experiments: Option<TerraformExperiments>,
}

/// Features of the Helm provider that are off by default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TerraformExperiments {
    /// Make every plan render the chart and compare it with the release and the live objects.
    pub manifest: Option<bool>,
}

/// A whole number of seconds, as in Terraform, or a time with its unit, such as `2m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(inline, extend("type" = ["integer", "string"]))]
pub struct Seconds(pub u64);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecondsVisitor)
    }
}

/// Reads [`Seconds`] from a number or from a time with its unit.
struct SecondsVisitor;

impl Visitor<'_> for SecondsVisitor {
    type Value = Seconds;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number of seconds")
    }

    fn visit_u64<E: Error>(self, seconds: u64) -> Result<Seconds, E> {
        self.visit_str(&format!("{seconds}s"))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Seconds, E> {
        Span::try_from(text.to_string()).map(|span| Seconds(span.0.as_secs())).map_err(E::custom)
    }
}

impl TerraformOptions {
    /// Refuses a timeout of zero, and attributes that exclude each other.
    pub fn check(&self) -> Result<(), Mistake> {
        if self.timeout == Some(Seconds(0)) {
            return Err(("timeout".into(), InputError::new("`timeout` must be at least one second")));
        }
        if self.reset_values == Some(true) && self.reuse_values == Some(true) {
            return Err(("reuse_values".into(), InputError::new("give only one of `reuse_values` and `reset_values`")));
        }
        Ok(())
    }

    /// Whether the provider's `manifest` experiment is on.
    pub fn compares_manifests(&self) -> bool {
        self.experiments.as_ref().is_some_and(|experiments| experiments.manifest == Some(true))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_timeout_is_seconds_or_a_time_and_never_nothing() {
        let read = |timeout| {
            let options: TerraformOptions = serde_json::from_value(json!({"timeout": timeout})).ok()?;
            options.check().ok().and(options.timeout).map(|seconds| seconds.0)
        };
        assert_eq!([json!(45), json!("2m")].map(read), [Some(45), Some(120)]);
        assert_eq!([json!(0), json!(-1), json!("5ms"), json!("soon"), json!(u64::MAX)].map(read), [None; 5]);
    }
}
