//! What a repository says of the Flux that delivers it: its version, its CRDs and the flags of its controllers.

use driftsim_core::object::{Object, items, text};

use super::objects::{HELM_GROUP, KUSTOMIZE_GROUP, is_flux_crd};
use crate::repository::{Declarations, declared_of_kind};

const STRICT_GATE: &str = "StrictPostBuildSubstitutions";

/// The parts of the user's Flux that a repository declares.
#[derive(Clone, Default)]
pub struct Setup {
    /// Flux's own CRDs, as far as the repository has them.
    pub crds: Vec<Object>,
    /// The Deployment of kustomize-controller.
    kustomize_controller: Option<Object>,
    /// The Deployment of helm-controller.
    helm_controller: Option<Object>,
    /// The FluxInstance from which the Flux Operator installs Flux.
    instance: Option<Object>,
}

/// The `N` of `vMAJOR.N.PATCH`.
fn minor_of(version: &str, major: &str) -> Option<u32> {
    let mut numbers = version.trim_start_matches('v').split('.');
    numbers.next().filter(|own| *own == major)?;
    numbers.next()?.parse().ok()
}

/// Returns the container that runs the controller in one of Flux's Deployments.
fn manager(deployment: &Object) -> &serde_json::Value {
    let containers = &deployment["spec"]["template"]["spec"]["containers"];
    items(containers).iter().find(|container| container["name"] == "manager").unwrap_or(&containers[0])
}

impl Setup {
    pub fn of(declared: &Declarations) -> Self {
        let is_fluxs = |deployment: &&Object| {
            deployment.label("app.kubernetes.io/part-of") == Some("flux")
                || text(&manager(deployment)["image"]).contains("flux")
        };
        let controller = |name: &str| {
            let mut named =
                declared_of_kind(declared, "apps", "Deployment").filter(|deployment| deployment.name() == name);
            named.find(is_fluxs).cloned()
        };
        let crds = declared_of_kind(declared, "apiextensions.k8s.io", "CustomResourceDefinition");
        Self {
            crds: crds.filter(|crd| is_flux_crd(crd)).cloned().collect(),
            kustomize_controller: controller("kustomize-controller"),
            helm_controller: controller("helm-controller"),
            instance: declared_of_kind(declared, "fluxcd.controlplane.io", "FluxInstance").next().cloned(),
        }
    }

    /// The `N` of Flux 2.N, if the repository tells. kustomize-controller 1.N belongs to that version.
    pub fn minor(&self) -> Option<u32> {
        let image = self.kustomize_controller.as_ref().map(|deployment| text(&manager(deployment)["image"]));
        let tag = image.and_then(|image| image.split('@').next()?.rsplit(':').next());
        let labelled = || self.crds.iter().find_map(|crd| minor_of(crd.label("app.kubernetes.io/version")?, "2"));
        let asked = || minor_of(text(&self.instance.as_ref()?["spec"]["distribution"]["version"]), "2");
        tag.and_then(|tag| minor_of(tag, "1")).or_else(labelled).or_else(asked)
    }

    /// The namespace that Flux runs in.
    pub fn namespace(&self) -> &str {
        let mut parts = self.kustomize_controller.iter().chain(&self.instance);
        parts.find_map(Object::namespace).unwrap_or("flux-system")
    }

    /// Whether the Flux Operator installs Flux.
    pub fn has_operator(&self) -> bool {
        self.instance.is_some()
    }

    pub fn crd(&self, group: &str, kind: &str) -> Option<&Object> {
        self.crds.iter().find(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind)
    }

    /// The schema of a kind's `spec` in one API version, if the repository's CRD spells it out.
    pub fn spec_schema(&self, group: &str, kind: &str, version: &str) -> Option<&serde_json::Value> {
        let own = items(&self.crd(group, kind)?["spec"]["versions"]).iter().find(|own| own["name"] == version)?;
        Some(&own["schema"]["openAPIV3Schema"]["properties"]["spec"]).filter(|spec| spec["properties"].is_object())
    }

    /// Whether the user's cluster may serve one of Flux's kinds in an API version, such as `v2beta2`.
    pub fn serves(&self, group: &str, kind: &str, version: &str) -> bool {
        if let Some(crd) = self.crd(group, kind) {
            return items(&crd["spec"]["versions"]).iter().any(|own| own["name"] == version && own["served"] == true);
        }
        // Flux 2.7 removed the first beta versions, and 2.8 the second.
        let removals = [("beta1", 7), ("beta2", 8)];
        !removals.iter().any(|(ending, minor)| version.ends_with(ending) && self.minor() >= Some(*minor))
    }

    /// The account that the controller of the units in `group` acts as, for those that name none.
    pub fn default_account(&self, group: &str) -> Option<&str> {
        let of_tenants = || {
            let cluster = &self.instance.as_ref().filter(|_| self.is_multitenant())?["spec"]["cluster"];
            Some(cluster["tenantDefaultServiceAccount"].as_str().unwrap_or("default"))
        };
        self.flag(group, "default-service-account").pop().filter(|name| !name.is_empty()).or_else(of_tenants)
    }

    /// Whether the controller of the units in `group` refuses a source in another namespace.
    pub fn refuses_other_namespaces(&self, group: &str) -> bool {
        self.flag(group, "no-cross-namespace-refs").pop().map_or(self.is_multitenant(), |value| !is_false(value))
    }

    /// Whether a variable with no value and no default fails its Kustomization. That is the default since Flux 2.9.
    pub fn is_strict(&self) -> bool {
        let patches = self.instance.iter().flat_map(|instance| items(&instance["spec"]["kustomize"]["patches"]));
        let lists =
            self.flag(KUSTOMIZE_GROUP, "feature-gates").into_iter().chain(patches.map(|patch| text(&patch["patch"])));
        let mut settings = lists.filter_map(|list| list.rsplit_once(STRICT_GATE)?.1.strip_prefix('='));
        let last = settings.next_back().and_then(|rest| rest.split(|letter: char| !letter.is_alphanumeric()).next());
        last.map_or(self.minor() >= Some(9), |value| !is_false(value))
    }

    fn is_multitenant(&self) -> bool {
        self.instance.as_ref().is_some_and(|instance| instance["spec"]["cluster"]["multitenant"] == true)
    }

    /// Each value of a flag, for the controller of the units in `group`. A bare switch has an empty one.
    fn flag(&self, group: &str, name: &str) -> Vec<&str> {
        let controller = if group == HELM_GROUP { &self.helm_controller } else { &self.kustomize_controller };
        let args = Vec::from_iter(controller.iter().flat_map(|own| items(&manager(own)["args"])).map(text));
        let value = |index: usize| match args[index].strip_prefix("--")?.strip_prefix(name)? {
            "" => Some(args.get(index + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or_default()),
            rest => rest.strip_prefix('='),
        };
        (0..args.len()).filter_map(value).collect()
    }
}

/// Whether Go reads the value of a boolean flag as false.
fn is_false(value: &str) -> bool {
    ["false", "f", "0"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::repository::bootstrap_key;

    pub fn declarations(objects: &[Value]) -> Declarations {
        objects.iter().cloned().map(Object::from).map(|object| (object.key(), (object, bootstrap_key()))).collect()
    }

    pub fn controller(name: &str, tag: &str, args: &[&str]) -> Value {
        let container =
            json!({"name": "manager", "image": format!("registry.test:5000/fluxcd/{name}:{tag}"), "args": args});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "flux-system"},
            "spec": {"template": {"spec": {"containers": [container]}}},
        })
    }

    /// The CRD of HelmReleases, with these versions.
    pub fn release_crd(versions: Value) -> Value {
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("helmreleases.{HELM_GROUP}")},
            "spec": {"group": HELM_GROUP, "names": {"kind": "HelmRelease"}, "versions": versions},
        })
    }

    fn instance(spec: Value) -> Setup {
        let instance = json!({
            "apiVersion": "fluxcd.controlplane.io/v1", "kind": "FluxInstance", "metadata": {"name": "flux"}, "spec": spec,
        });
        Setup::of(&declarations(&[instance]))
    }

    fn with_flags(tag: &str, args: &[&str]) -> Setup {
        Setup::of(&declarations(&[controller("kustomize-controller", tag, args)]))
    }

    #[test]
    fn substitution_is_strict_by_version_unless_the_gate_is_set() {
        let on = "--feature-gates=Other=false,StrictPostBuildSubstitutions=true";
        let off = "--feature-gates=StrictPostBuildSubstitutions=false,Other=true";
        for (tag, args, strict) in [
            ("v1.8.5", &[][..], false),
            ("v1.9.0@sha256:00", &[], true),
            ("v1.8.5", &[on], true),
            ("v1.10.1", &[off], false),
            ("latest", &[], false),
        ] {
            assert_eq!(with_flags(tag, args).is_strict(), strict, "{tag} {args:?}");
        }
        assert!(instance(json!({"distribution": {"version": "2.9.x"}})).is_strict());
        assert!(!instance(json!({"distribution": {"version": "2.x"}})).is_strict());
    }

    #[test]
    fn a_flag_holds_for_its_own_controller_in_each_spelling() {
        let setup = with_flags("v1.8.5", &["--no-cross-namespace-refs", "--default-service-account", "tenant"]);
        assert_eq!(setup.default_account(KUSTOMIZE_GROUP), Some("tenant"));
        assert!(setup.refuses_other_namespaces(KUSTOMIZE_GROUP));
        assert_eq!(setup.default_account(HELM_GROUP), None);
        assert!(!setup.refuses_other_namespaces(HELM_GROUP));
        let setup = with_flags("v1.8.5", &["--no-cross-namespace-refs=false", "--default-service-account-x=tenant"]);
        assert!(!setup.refuses_other_namespaces(KUSTOMIZE_GROUP) && setup.default_account(KUSTOMIZE_GROUP).is_none());
        let setup = instance(json!({"cluster": {"multitenant": true}}));
        assert!(setup.refuses_other_namespaces(HELM_GROUP) && setup.default_account(HELM_GROUP) == Some("default"));
    }

    #[test]
    fn a_beta_version_is_served_unless_the_crd_or_the_version_says_otherwise() {
        let served =
            |setup: Setup| ["v2beta1", "v2beta2", "v2"].map(|name| setup.serves(HELM_GROUP, "HelmRelease", name));
        assert_eq!(served(Setup::default()), [true, true, true]);
        assert_eq!(served(with_flags("v1.7.3", &[])), [false, true, true]);
        let crd = release_crd(json!([{"name": "v2beta1", "served": false}, {"name": "v2beta2", "served": true}]));
        assert_eq!(served(Setup::of(&declarations(&[crd]))), [false, true, false]);
    }
}
