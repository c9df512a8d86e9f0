//! The small charts that the cases deliver.

use driftsim_engines::flux_internals::Package;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

/// A Service that the API server refuses, until a ConfigMap named `cure` exists.
pub const BAD_SERVICE: &str = r#"
apiVersion: v1
kind: Service
metadata: {name: bad}
spec:
  ports:
    - port: {{ if lookup "v1" "ConfigMap" .Release.Namespace "cure" }}80{{ else }}99999{{ end }}
"#;

/// A chart that is built in memory.
#[derive(Clone)]
pub struct TestChart {
    pub name: &'static str,
    pub version: String,
    files: Vec<(String, String)>,
}

/// A chart of version `major`.0.0, with the ConfigMap `main` whose key `v` is `major`.
pub fn chart(major: u8) -> TestChart {
    let main = config_map("main", json!({"v": major.to_string()}));
    TestChart { name: "app", version: format!("{major}.0.0"), files: Vec::new() }.with(main)
}

/// Like `chart`, with a Service that the API server refuses.
pub fn bad(major: u8) -> TestChart {
    chart(major).with(BAD_SERVICE)
}

impl TestChart {
    /// Adds a template.
    pub fn with(self, template: impl ToString) -> Self {
        let path = format!("templates/{}.yaml", self.files.len());
        self.file(&path, template)
    }

    /// Adds or replaces any file.
    pub fn file(mut self, path: &str, content: impl ToString) -> Self {
        self.files.retain(|(old, _)| old != path);
        self.files.push((path.into(), content.to_string()));
        self
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn package(&self) -> Package {
        let metadata = json!({"apiVersion": "v2", "name": self.name, "version": self.version});
        let mut files = self.files.clone();
        if !files.iter().any(|(path, _)| path == "Chart.yaml") {
            files.insert(0, ("Chart.yaml".into(), metadata.to_string()));
        }
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, content) in &files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("{}/{path}", self.name), content.as_bytes()).unwrap();
        }
        let archive = archive.into_inner().unwrap().finish().unwrap();
        Package { name: self.name.into(), version: self.version.clone(), archive }
    }
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn merged(mut object: Value, patch: Value) -> Value {
    driftsim_core::values::merge(&mut object, &patch);
    object
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn hook(object: Value, events: &str) -> Value {
    annotated(object, "helm.sh/hook", events)
}

/// A hook that the API server refuses.
pub fn failing_hook(events: &str) -> Value {
    hook(config_map("failing", json!({"not a key": ""})), events)
}

/// A pod template. `pods` says how its pods fare on the simulated node: `ready`, `unready` or `fail`.
fn pod(label: &str, pods: &str) -> Value {
    let annotations = if pods == "ready" { json!({}) } else { json!({"driftsim/pod": pods}) };
    json!({
        "metadata": {"labels": {"app": label}, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "example.invalid/app"}]},
    })
}

pub fn deployment(label: &str, pods: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": label}}, "template": pod(label, pods)},
    })
}

pub fn job(pods: &str) -> Value {
    let template = merged(pod("job", pods), json!({"spec": {"restartPolicy": "Never"}}));
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "task"},
        "spec": {"backoffLimit": 0, "template": template},
    })
}

/// A CRD whose schema has `edition` as its description, which tells one edition from another.
pub fn crd(group: &str, kind: &str, edition: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "description": edition, "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
