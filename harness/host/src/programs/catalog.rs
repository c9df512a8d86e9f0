//! What each program is called, where it comes from and how it tells its version.

use std::path::PathBuf;

/// A program that is ready to run.
#[derive(Clone, Debug)]
pub struct Installed {
    pub path: PathBuf,
    /// The version, such as `3.19.0`, or `unknown` for a user's binary that cannot say.
    pub version: String,
}

/// A program that trials run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Kubectl,
    Kind,
    Helm,
    Helmfile,
    Kustomize,
    ArgoCd,
    Redis,
    RedisCli,
    Flux,
    OpenTofu,
    HelmProvider,
    SourceController,
    HelmController,
    KustomizeController,
    HelmOperator,
}

/// The form in which driftsim can obtain a program.
#[derive(Clone, Copy)]
pub(super) enum Distribution {
    /// A conda-forge package, with the packages of the shared libraries that it links.
    Conda { package: &'static str, libraries: &'static [&'static str] },
    /// An image in Flux's registry. Its tag is `v` and the version.
    Image { repository: &'static str, version: &'static str },
    /// Only the user can supply the program.
    User,
}

impl Program {
    pub(super) const ALL: [Self; 19] = [
        Self::Etcd,
        Self::KubeApiserver,
        Self::KubeControllerManager,
        Self::KubeScheduler,
        Self::Kubectl,
        Self::Kind,
        Self::Helm,
        Self::Helmfile,
        Self::Kustomize,
        Self::ArgoCd,
        Self::Redis,
        Self::RedisCli,
        Self::Flux,
        Self::OpenTofu,
        Self::HelmProvider,
        Self::SourceController,
        Self::HelmController,
        Self::KustomizeController,
        Self::HelmOperator,
    ];

    /// The name of the program's binary.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Kind => "kind",
            Self::Helm => "helm",
            Self::Helmfile => "helmfile",
            Self::Kustomize => "kustomize",
            Self::ArgoCd => "argocd",
            Self::Redis => "redis-server",
            Self::RedisCli => "redis-cli",
            Self::KustomizeController => "kustomize-controller",
            Self::Flux => "flux",
            Self::OpenTofu => "tofu",
            Self::HelmProvider => "terraform-provider-helm",
            Self::SourceController => "source-controller",
            Self::HelmController => "helm-controller",
            Self::HelmOperator => "helm-operator",
        }
    }

    /// The environment variable that names the user's own binary.
    pub fn setting(self) -> String {
        format!("DRIFTSIM_{}", self.name().to_uppercase().replace('-', "_"))
    }

    pub(super) fn origin(self) -> Distribution {
        let conda = |package| Distribution::Conda { package, libraries: &[] };
        match self {
            Self::Etcd => conda("etcd"),
            Self::KubeApiserver | Self::KubeControllerManager | Self::KubeScheduler => conda("kubernetes-server"),
            Self::Kubectl => conda("kubernetes-client"),
            Self::Kind => conda("kubernetes-kind"),
            Self::Helm => conda("kubernetes-helm"),
            Self::Helmfile => conda("helmfile"),
            Self::Kustomize => conda("kustomize"),
            Self::ArgoCd => conda("argocd-cli"),
            Self::Redis | Self::RedisCli => Distribution::Conda { package: "redis-server", libraries: &["openssl"] },
            Self::Flux => conda("flux"),
            Self::OpenTofu => conda("opentofu"),
            Self::HelmProvider => conda("terraform-provider-helm"),
            Self::SourceController => Distribution::Image { repository: "fluxcd/source-controller", version: "1.8.5" },
            Self::HelmController => Distribution::Image { repository: "fluxcd/helm-controller", version: "1.5.5" },
            Self::KustomizeController => {
                Distribution::Image { repository: "fluxcd/kustomize-controller", version: "1.8.5" }
            }
            Self::HelmOperator => Distribution::User,
        }
    }

    /// The arguments that make the program print its version, if it can.
    pub(super) fn version_args(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Etcd
            | Self::KubeApiserver
            | Self::KubeControllerManager
            | Self::KubeScheduler
            | Self::Redis
            | Self::RedisCli
            | Self::Flux
            | Self::Helmfile
            | Self::Kind => Some(&["--version"]),
            Self::Kubectl => Some(&["version", "--client"]),
            Self::Helm => Some(&["version", "--short"]),
            Self::ArgoCd => Some(&["version", "--client", "--short"]),
            Self::Kustomize | Self::OpenTofu | Self::HelmOperator => Some(&["version"]),
            Self::HelmProvider | Self::SourceController | Self::HelmController | Self::KustomizeController => None,
        }
    }
}
