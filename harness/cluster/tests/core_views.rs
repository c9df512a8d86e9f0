//! Holds every key of core's typed views against Kubernetes' own types, which core does not depend on. A misspelt key
//! would read as absent, and in a check that is a silent pass.

use driftsim_core::object::views::*;
use k8s_openapi::{
    api::{
        admissionregistration::v1 as admission, apps::v1 as apps, autoscaling::v2 as autoscaling, batch::v1 as batch,
        core::v1 as core, networking::v1 as networking, policy::v1 as policy, rbac::v1 as rbac,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1 as extensions,
    apimachinery::pkg::apis::meta::v1 as meta,
    kube_aggregator::pkg::apis::apiregistration::v1 as aggregator,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Whether the type `T` has a field at `path`. A type passes over an unknown key. At a known one, it refuses the
/// probe for its type, or keeps it if the field is free JSON.
fn has_field<T: DeserializeOwned + PartialEq>(path: &[&str]) -> bool {
    let (last, above) = path.split_last().unwrap();
    let parse =
        |leaf: Value| serde_json::from_value::<T>(above.iter().rev().fold(leaf, |inner, key| json!({*key: inner})));
    let Ok(without) = parse(json!({})) else { return false };
    parse(json!({*last: [[0.5]]})).ok() != Some(without)
}

/// Asserts for each view that each of its paths is a field of one of the types.
macro_rules! assert_fields {
    ($($view:ident: $($type:ty),+;)*) => {$(
        for path in $view::PATHS {
            assert!([$(has_field::<$type>(path)),+].contains(&true), "{}: {path:?}", stringify!($view));
        }
    )*};
}

#[test]
fn a_misspelt_or_misplaced_key_is_no_field() {
    assert!(has_field::<core::Pod>(&["spec", "hostNetwork"]));
    for path in [&["spec", "hostnetwork"][..], &["spek", "hostNetwork"], &["hostNetwork"], &["spec", "volumes", "name"]]
    {
        assert!(!has_field::<core::Pod>(path), "{path:?}");
    }
}

#[test]
fn every_key_of_a_view_is_a_field_of_kubernetes() {
    assert_fields! {
        ObjectView: core::Pod;
        OwnerView: meta::OwnerReference;
        ManagedFieldsView: meta::ManagedFieldsEntry;
        ConditionView: core::PodCondition;
        ReferenceView: core::ObjectReference, admission::ServiceReference;
        PodView: core::Pod;
        ContainerView: core::Container;
        ContainerPortView: core::ContainerPort;
        MountView: core::VolumeMount, core::VolumeDevice;
        VolumeView: core::Volume;
        ProjectionView: core::VolumeProjection;
        KeyedSourceView: core::SecretVolumeSource;
        KeyToPathView: core::KeyToPath;
        AffinityTermView: core::PodAffinityTerm;
        WorkloadView: apps::Deployment, apps::StatefulSet, apps::DaemonSet;
        StrategyView: apps::DeploymentStrategy;
        JobView: batch::Job;
        AutoscalerView: autoscaling::HorizontalPodAutoscaler;
        BudgetView: policy::PodDisruptionBudget;
        ServiceView: core::Service;
        ServicePortView: core::ServicePort;
        IngressView: networking::Ingress;
        IngressRuleView: networking::IngressRule;
        IngressPathView: networking::HTTPIngressPath;
        IngressBackendView: networking::IngressServiceBackend;
        NetworkPolicyView: networking::NetworkPolicy;
        PolicyRuleView: networking::NetworkPolicyIngressRule;
        PolicyPortView: networking::NetworkPolicyPort;
        ClaimView: core::PersistentVolumeClaim;
        PersistentVolumeView: core::PersistentVolume;
        DataView: core::ConfigMap;
        BindingView: rbac::RoleBinding;
        RoleView: rbac::ClusterRole;
        RuleView: rbac::PolicyRule, admission::RuleWithOperations;
        WebhookConfigurationView: admission::ValidatingWebhookConfiguration;
        WebhookView: admission::ValidatingWebhook;
        ClientConfigView: admission::WebhookClientConfig;
        ApiServiceView: aggregator::APIService;
        CrdView: extensions::CustomResourceDefinition;
        CrdVersionView: extensions::CustomResourceDefinitionVersion;
        SchemaView: extensions::JSONSchemaProps;
        ValidationView: extensions::ValidationRule;
    }
}
