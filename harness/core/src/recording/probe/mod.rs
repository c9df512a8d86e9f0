//! Questions put to the cluster or to the chart after a step, and their answers. Every write among them is a dry run.

mod containers;
mod images;
mod values;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::{
    containers::{ContainerFailure, DeniedRequest, RequestTarget, ServiceGap, UnrunWorkload},
    images::{FoundImage, ImageAnswer, ImageLookup},
    values::{IgnoredValue, RefusedValue, ShapingValue, UnreadValue, ValueEffects},
};
use super::Declared;
use crate::object::{FieldPath, Object, ObjectKey};

/// One question with its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// Asked after every step, for each CRD that has objects.
    Resources(Resources),
    /// Asked after every step, for each admission webhook that nothing serves, if a write that it matches could be
    /// found.
    Webhook(WebhookWrite),
    /// Asked after an upgrade to another chart or to other values, if there are any values.
    Values(ValueEffects),
    /// Asked after an upgrade that keeps the previous chart's defaults, as `--reuse-values` does. These are the new
    /// chart's defaults that it therefore goes without.
    UnusedDefaults(Vec<ShapingValue>),
    /// Asked after a delivery that was refused, if one of the user's values is the cause.
    RefusedValue(RefusedValue),
    /// Asked after an upgrade to a chart whose `kubeVersion` refuses a vendor's suffix, which the previous chart accepted.
    KubeVersion(KubeVersion),
    /// Asked before a delivery that is under test, for each image of a pod that it starts.
    Image(ImageLookup),
    /// Asked after an upgrade or rollback that succeeded and was not a mere repeat.
    Fresh(Fresh),
    /// Asked after a delivery that renders Secrets and was not a mere repeat.
    Secrets(SecretOrigins),
    /// Asked after a delivery that has `sameAs`.
    Twin(Twin),
    /// Asked after an upgrade of Kubernetes, for each kind in a version that it no longer serves.
    RemovedApi(RemovedApi),
    /// Asked of each real container that has failed in a step.
    Failure(ContainerFailure),
    /// Noted in the step in which a real workload is given up on.
    Unrun(UnrunWorkload),
    /// Asked after a step with real pods, for each request of theirs that was refused in it.
    Denied(DeniedRequest),
    /// Measured on kind throughout an upgrade or rollback, for each Service that stopped answering.
    Gap(ServiceGap),
}

/// The versions of Kubernetes that a chart says it runs on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubeVersion {
    /// The chart's name.
    pub chart: String,
    pub constraint: String,
}

/// A kind in an API version that Kubernetes has stopped serving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemovedApi {
    pub api_version: String,
    pub kind: String,
    /// The first version of Kubernetes that the trial ran without it.
    pub kubernetes: String,
    /// The API version in which the kind is served now.
    pub successor: Option<String>,
}

/// How a step's chart compares with another copy that should be the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Twin {
    /// The other copy, without credentials.
    pub reference: String,
    /// The files that differ, by their path in the chart, each with how.
    pub differences: Vec<(String, String)>,
}

/// What can still be done with one CRD's objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub crd: ObjectKey,
    /// One list for each served version.
    pub reads: Vec<Read>,
    pub writes: Vec<DryRun>,
}

/// A list of a CRD's objects in one version. The server prunes as it reads, which no watch shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub version: String,
    pub objects: Vec<Object>,
    pub refusal: Option<String>,
}

/// One write to a custom resource, tried as a dry run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DryRun {
    pub object: ObjectKey,
    /// The version that the object was last written in if that is still served, else the storage version.
    pub version: String,
    pub operation: Operation,
    pub refusal: Option<String>,
    /// For an accepted `Update`: the fields that would not survive the trip to the storage version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<FieldPath>,
}

/// The write that a dry run tries, from the most common to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// An update that changes nothing.
    Update,
    /// The update with which a deletion ends.
    RemoveFinalizers,
    Delete,
    /// For an object that exists, a validation of its whole content: an update is validated only where it changes.
    Create,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Update => "update",
            Self::RemoveFinalizers => "remove the finalizers of",
            Self::Delete => "delete",
            Self::Create => "create",
        })
    }
}

/// A write that matches the rules and selectors of an admission webhook with no Service, port or ready pod behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WebhookWrite {
    pub configuration: ObjectKey,
    /// The webhook's name within the configuration.
    pub webhook: String,
    pub operation: Operation,
    pub object: ObjectKey,
    /// The server's failure to call this very webhook. `None` if the write went through, as with `failurePolicy:
    /// Ignore`.
    pub refusal: Option<String>,
}

/// What a cluster that never held the previous version would get.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fresh {
    /// Each delivered object as the server would store it from its template alone: with defaults, in canonical form,
    /// without empty fields. CRDs, hooks and objects for which no dry run got through are left out.
    pub admitted: Vec<Object>,
    /// The templates that come out differently, or only, when the chart is rendered as an install into an empty
    /// cluster.
    pub on_install: Vec<Declared>,
    /// The objects that such an install does not render.
    pub upgrade_only: Vec<ObjectKey>,
}

/// What the digests in a recording cannot tell about the values of a chart's Secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretOrigins {
    /// Values that an empty cluster would get anew, and that only `lookup` keeps steady.
    pub looked_up: Vec<(ObjectKey, FieldPath)>,
    /// Salted hashes and dates: they differ in each rendering, though no credential does.
    pub harmless: Vec<(ObjectKey, FieldPath)>,
}
