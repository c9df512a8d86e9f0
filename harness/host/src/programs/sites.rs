//! The release sites of the programs' makers, for the versions and processors that no pin serves.

use super::Program;

/// Where one project publishes its releases. In the templates, `{name}` is the program's, `{version}` is X.Y.Z, and
/// `{arch}` is `amd64` or `arm64`.
#[derive(Debug)]
pub(super) struct ReleaseSite {
    /// The project's name in the variable for its mirror, and its folder in a mirror of all sites.
    pub project: &'static str,
    programs: &'static [Program],
    /// The address that a mirror replaces.
    pub address: &'static str,
    /// The folder of one release, below that address.
    folder: &'static str,
    /// The binary, or an archive with it.
    file: &'static str,
    /// The file with the SHA-256, in which `{file}` is the name above.
    checksums: &'static str,
    /// The binary's path in the archive, if the file is one.
    member: Option<&'static str>,
}

pub(super) static SITES: [ReleaseSite; 8] = [
    ReleaseSite {
        project: "kubernetes",
        programs: &[Program::KubeApiserver, Program::KubeControllerManager, Program::KubeScheduler, Program::Kubectl],
        address: "https://dl.k8s.io/release",
        folder: "v{version}/bin/linux/{arch}/",
        file: "{name}",
        checksums: "{file}.sha256",
        member: None,
    },
    ReleaseSite {
        project: "etcd",
        programs: &[Program::Etcd],
        address: "https://github.com/etcd-io/etcd/releases/download",
        folder: "v{version}/",
        file: "etcd-v{version}-linux-{arch}.tar.gz",
        checksums: "SHA256SUMS",
        member: Some("etcd-v{version}-linux-{arch}/etcd"),
    },
    ReleaseSite {
        project: "helm",
        programs: &[Program::Helm],
        address: "https://get.helm.sh",
        folder: "",
        file: "helm-v{version}-linux-{arch}.tar.gz",
        checksums: "{file}.sha256sum",
        member: Some("linux-{arch}/helm"),
    },
    ReleaseSite {
        project: "argocd",
        programs: &[Program::ArgoCd],
        address: "https://github.com/argoproj/argo-cd/releases/download",
        folder: "v{version}/",
        file: "argocd-linux-{arch}",
        checksums: "cli_checksums.txt",
        member: None,
    },
    ReleaseSite {
        project: "flux",
        programs: &[Program::Flux],
        address: "https://github.com/fluxcd/flux2/releases/download",
        folder: "v{version}/",
        file: "flux_{version}_linux_{arch}.tar.gz",
        checksums: "flux_{version}_checksums.txt",
        member: Some("flux"),
    },
    ReleaseSite {
        project: "kustomize",
        programs: &[Program::Kustomize],
        address: "https://github.com/kubernetes-sigs/kustomize/releases/download",
        folder: "kustomize%2Fv{version}/",
        file: "kustomize_v{version}_linux_{arch}.tar.gz",
        checksums: "checksums.txt",
        member: Some("kustomize"),
    },
    ReleaseSite {
        project: "kind",
        programs: &[Program::Kind],
        address: "https://github.com/kubernetes-sigs/kind/releases/download",
        folder: "v{version}/",
        file: "kind-linux-{arch}",
        checksums: "{file}.sha256sum",
        member: None,
    },
    ReleaseSite {
        project: "helmfile",
        programs: &[Program::Helmfile],
        address: "https://github.com/helmfile/helmfile/releases/download",
        folder: "v{version}/",
        file: "helmfile_{version}_linux_{arch}.tar.gz",
        checksums: "helmfile_{version}_checksums.txt",
        member: Some("helmfile"),
    },
];

/// One program in one version and for one processor, as its makers publish it.
#[derive(Clone, Debug)]
pub(super) struct ReleasedBinary {
    pub site: &'static ReleaseSite,
    pub program: Program,
    pub architecture: &'static str,
    pub version: String,
}

impl ReleaseSite {
    /// The environment variable that names this site's mirror.
    pub fn setting(&self) -> String {
        format!("DRIFTSIM_{}_MIRROR", self.project.to_uppercase())
    }
}

impl ReleasedBinary {
    /// `None` if the program's makers publish no binary for `platform`, which is named as conda does.
    pub fn of(program: Program, platform: &str, version: &str) -> Option<Self> {
        let architecture = match platform {
            "linux-64" => "amd64",
            "linux-aarch64" => "arm64",
            _ => return None,
        };
        let site = SITES.iter().find(|site| site.programs.contains(&program))?;
        Some(Self { site, program, architecture, version: version.into() })
    }

    /// The name of the file to download.
    pub fn file_name(&self) -> String {
        self.filled(self.site.file)
    }

    /// That file's path below the site's address.
    pub fn file_path(&self) -> String {
        self.filled(self.site.folder) + &self.file_name()
    }

    /// The path of the file with its SHA-256.
    pub fn checksums_path(&self) -> String {
        self.filled(self.site.folder) + &self.filled(self.site.checksums).replace("{file}", &self.file_name())
    }

    /// The binary's path in the file, if that is an archive.
    pub fn member(&self) -> Option<String> {
        self.site.member.map(|member| self.filled(member))
    }

    /// The start of the name of its folder in the cache, which ends in the version.
    pub fn cache_prefix(&self) -> String {
        format!("{}-{}-", self.program.name(), self.architecture)
    }

    fn filled(&self, template: &str) -> String {
        template
            .replace("{name}", self.program.name())
            .replace("{version}", &self.version)
            .replace("{arch}", self.architecture)
    }
}
