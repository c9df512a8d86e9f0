//! The Terraform files for one release.

use std::{path::Path, time::Duration};

use driftsim_core::{plan::Unit, values::Values};
use driftsim_host::{clock::Wait, sources::Chart};
use serde_json::{Map, Value, json};

use crate::timeout::EngineTimeout;

/// The Helm provider's address. It is under a reserved domain, so that nothing could find the provider anywhere but in
/// our plugin folder.
pub const PROVIDER: &str = "driftsim.invalid/hashicorp/helm";

/// `helm_release`'s attributes, and the provider's one setting that changes what a plan sees.
#[derive(Clone, Debug, PartialEq)]
pub struct Configuration {
    attributes: Map<String, Value>,
    /// Whether the provider's `manifest` experiment is on.
    compares_manifests: bool,
}

/// The `timeout` of a unit's `helm_release`.
pub fn timeout(unit: &Unit) -> EngineTimeout {
    EngineTimeout::new(
        unit.settings.terraform.timeout.map(|seconds| Duration::from_secs(seconds.0)),
        Wait::TerraformWait,
    )
    .with_rollback(unit.settings.terraform.atomic == Some(true))
}

impl Configuration {
    /// The configuration that delivers `chart` with `values` to a unit.
    pub fn of(unit: &Unit, chart: &Chart, values: &Values) -> Self {
        let options = &unit.settings.terraform;
        // The provider joins name and value with `=` again, so an expression may be cut at any of them.
        let set = values.set().iter().filter_map(|expression| expression.split_once('='));
        let set = set.map(|(name, value)| json!({"name": name, "value": value}));
        let strings = values.set_string().iter().filter_map(|expression| expression.split_once('='));
        let strings = strings.map(|(name, value)| json!({"name": name, "value": value, "type": "string"}));
        let set: Vec<Value> = set.chain(strings).collect();
        let ours = [
            ("name", json!(unit.name)),
            ("namespace", json!(unit.namespace)),
            ("chart", json!(chart.dir.to_string_lossy())),
            ("version", json!(chart.info.version)),
            ("values", json!(values.files())),
            ("set", if set.is_empty() { Value::Null } else { set.into() }),
            ("timeout", json!(timeout(unit).length().as_secs())),
        ];
        let mut attributes = json!(options).as_object().cloned().unwrap_or_default();
        attributes.extend(ours.map(|(name, value)| (name.into(), value)));
        attributes.retain(|name, value| name != "experiments" && !value.is_null());
        Self { attributes, compares_manifests: options.compares_manifests() }
    }

    /// Makes the upgrade start from the chart's defaults.
    pub fn reset_values(&mut self) {
        self.attributes.insert("reset_values".into(), true.into());
    }

    /// Whether only the chart's folder tells the two configurations apart. A user's folder or repository would have
    /// stayed the same, so their plan would be empty.
    pub fn looks_like(&self, other: &Self) -> bool {
        let visible = |configuration: &Self| {
            let mut attributes = configuration.attributes.clone();
            attributes.remove("chart");
            attributes
        };
        !self.compares_manifests && !other.compares_manifests && visible(self) == visible(other)
    }

    /// Each file's name and content. Every string in a `.tf.json` file is a template, but those in a `.tfvars.json`
    /// file are plain text, so the first only refers to the second.
    pub fn files(&self, kubeconfig: &Path) -> [(&'static str, Value); 2] {
        let references: Map<_, _> =
            self.attributes.keys().map(|name| (name.clone(), format!("${{var.release.{name}}}").into())).collect();
        let main = json!({
            "terraform": {"required_providers": {"helm": {"source": PROVIDER}}},
            "variable": {"release": {}, "kubeconfig": {}},
            "provider": {"helm": {
                "kubernetes": {"config_path": "${var.kubeconfig}"},
                "experiments": {"manifest": self.compares_manifests},
                // The client's own rate limit would only slow a private cluster down.
                "qps": 1000,
                "burst_limit": 2000,
            }},
            "resource": {"helm_release": {"this": references}},
        });
        let variables = json!({"release": self.attributes, "kubeconfig": kubeconfig.to_string_lossy()});
        [("main.tf.json", main), ("terraform.tfvars.json", variables)]
    }
}
