//! The cells of a scenario's matrix, and what the command line selects of them.

use super::{EngineSpec, Plan};
use crate::{
    InputError,
    config::ControllerChoice,
    scenario::{ClusterKind, EngineKind, EngineRange, Matrix, ends, is_range},
};

/// The most cells that one matrix may have.
pub const MAX_CELLS: usize = 256;

/// One combination of a matrix. A version is a prefix or a range of two; `None` is the newest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub engine: EngineRange,
    pub helm: Option<String>,
    pub argocd: Option<String>,
    pub kubernetes: Option<String>,
    pub cluster: ClusterKind,
}

/// What the command line and driftsim.yaml choose of a matrix. Engines and clusters narrow it, and versions replace its own.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub engines: Vec<EngineRange>,
    pub helm: Vec<String>,
    pub argocd: Vec<String>,
    pub kubernetes: Vec<String>,
    pub clusters: Vec<ClusterKind>,
    pub controllers: Option<ControllerChoice>,
    pub deny_warnings: bool,
}

/// Whether `version` begins with the whole numbers of `prefix`: `1.3` does not fit `1.30.3`.
pub fn version_fits(prefix: &str, version: &str) -> bool {
    let rest = version.trim_start_matches('v').strip_prefix(prefix.trim_start_matches('v'));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

impl Cell {
    /// The engine for every step that names no other, before the `platform` step and after it.
    pub fn engine_specs(&self) -> [EngineSpec; 2] {
        let spec = |end: usize, kind| {
            let at_end = |version: &Option<String>| version.as_deref().map(|version| ends(version)[end].into());
            EngineSpec { kind, helm: at_end(&self.helm), argocd: at_end(&self.argocd) }
        };
        [spec(0, self.engine.first), spec(1, self.engine.last)]
    }

    /// The cell in which `auto` runs the containers. There is none if Kubernetes is upgraded, which kind cannot do.
    pub fn on_kind(&self) -> Option<Self> {
        let is_wanted = self.cluster == ClusterKind::Auto && !self.kubernetes.as_deref().is_some_and(is_range);
        is_wanted.then(|| Self { cluster: ClusterKind::Kind, ..self.clone() })
    }

    /// The version of Kubernetes that the cluster starts with.
    pub fn first_kubernetes(&self) -> Option<&str> {
        self.kubernetes.as_deref().map(|version| ends(version)[0])
    }

    /// The cell's name, such as `helm-3,k8s-1.30,kind`. It holds only what the matrix chose, so that it stays the same when pins move.
    pub fn label(&self) -> String {
        let versioned = |engine| match (engine, &self.helm, &self.argocd) {
            (EngineKind::Helm, Some(version), _) | (EngineKind::ArgoCd, _, Some(version)) => {
                format!("{engine}-{version}")
            }
            _ => engine.to_string(),
        };
        let successor = self.engine.is_handover().then(|| format!("..{}", versioned(self.engine.last)));
        let kubernetes = self.kubernetes.as_ref().map(|version| format!(",k8s-{version}"));
        let cluster = self.cluster.runs_pods().then(|| format!(",{}", self.cluster.id()));
        [Some(versioned(self.engine.first)), successor, kubernetes, cluster].into_iter().flatten().collect()
    }
}

impl Plan {
    /// The cells in the order written; the first is the scenario's quick cell. Empty if the selection leaves no engine
    /// or no cluster, or replaces the ranges that the scenario is about.
    pub fn cells(&self, selection: &Selection) -> Result<Vec<Cell>, InputError> {
        let cells = self.combinations(selection)?;
        self.check_moves(&cells)?;
        self.check_copy(&cells)?;
        if cells.is_empty() || !self.moves_platform() || cells.iter().any(|cell| !cell.moves().is_empty()) {
            return Ok(cells);
        }
        let Matrix { engine, helm, argocd, kubernetes, .. } = &self.file.scenario.matrix;
        let mut versions = helm.iter().chain(argocd.iter()).chain(kubernetes.iter());
        if versions.any(|version| is_range(version)) || engine.iter().any(|engine| engine.is_handover()) {
            return Ok(Vec::new());
        }
        Err(InputError::new(format!("no trial of {} has a range for its platform to move by", self.file.name)).help(
            "give one, such as `--kubernetes 1.33..1.34`; `--helm` holds only for the helm engine, and `--argocd` for argocd",
        ))
    }

    /// Refuses the cells that cannot start from the plan's copy of a cluster.
    fn check_copy(&self, cells: &[Cell]) -> Result<(), InputError> {
        if self.copy.is_some() && cells.iter().any(|cell| cell.cluster != ClusterKind::Local) {
            let help = "leave out --cluster: no container may run with what was copied";
            return Err(InputError::new("a copy of a cluster runs only on `local`").help(help));
        }
        let has_release = self.deliveries().any(|delivery| delivery.copied && delivery.source.as_chart().is_some());
        match cells.iter().find(|cell| has_release && cell.engine.first != EngineKind::Helm) {
            Some(cell) => Err(InputError::new(format!("`release:` names a release of Helm, not of `{}`", cell.engine))
                .help("use `--engine helm`, or `repo --live` or `bump --live` for what Argo CD or Flux deploys")),
            None => Ok(()),
        }
    }

    /// Every cell that the matrix and the selection allow, whether or not it has a move for a `platform` step.
    pub(super) fn combinations(&self, selection: &Selection) -> Result<Vec<Cell>, InputError> {
        let matrix = &self.file.scenario.matrix;
        let clusters = self.clusters_with_versions(selection);
        let mut cells = Vec::new();
        let mut count = 0;
        for engine in self.engines(selection) {
            for helm in engine_versions(engine, EngineKind::Helm, &matrix.helm, &selection.helm) {
                for argocd in engine_versions(engine, EngineKind::ArgoCd, &matrix.argocd, &selection.argocd) {
                    for (cluster, kubernetes) in clusters.iter().cloned() {
                        count += 1;
                        if count > MAX_CELLS {
                            let error =
                                InputError::new(format!("the matrix has more than the limit of {MAX_CELLS} cells"));
                            return Err(self.file.place("matrix", error));
                        }
                        let cell = Cell { engine, helm: helm.clone(), argocd: argocd.clone(), kubernetes, cluster };
                        if !cells.contains(&cell) {
                            cells.push(cell);
                        }
                    }
                }
            }
        }
        Ok(cells)
    }

    /// The engines that both the matrix and the selection allow. If neither names one, that is Helm.
    fn engines(&self, selection: &Selection) -> Vec<EngineRange> {
        match (&*self.file.scenario.matrix.engine, &*selection.engines) {
            ([], []) => vec![EngineKind::Helm.into()],
            (only, []) | ([], only) => only.to_vec(),
            // A handover also counts as the engine that takes over.
            (own, chosen) => {
                own.iter().copied().filter(|own| chosen.contains(own) || chosen.contains(&own.last.into())).collect()
            }
        }
    }

    /// The kinds of cluster that both the scenario and the selection allow, each with every version of Kubernetes for it.
    fn clusters_with_versions(&self, selection: &Selection) -> Vec<(ClusterKind, Option<String>)> {
        let scenario = &self.file.scenario;
        let mut clusters = match (scenario.clusters(), &*selection.clusters) {
            ([], []) if scenario.companions.is_empty() => vec![ClusterKind::Local],
            ([], []) => vec![ClusterKind::Kind],
            ([], [ClusterKind::Auto]) if !scenario.companions.is_empty() => vec![ClusterKind::Kind],
            (only, [] | [ClusterKind::Auto]) if !only.is_empty() => only.to_vec(),
            ([], only) => only.to_vec(),
            // A scenario that wants real pods gets them on an existing cluster too.
            (own, chosen) => {
                let fits = |cluster: &ClusterKind| own.iter().any(|own| own.runs_pods() == cluster.runs_pods());
                chosen.iter().copied().filter(fits).collect()
            }
        };
        clusters.retain(|cluster| scenario.companions.is_empty() || *cluster == ClusterKind::Kind);
        let mut pairs = Vec::new();
        for cluster in clusters {
            let has_choice = cluster != ClusterKind::Existing;
            // Only a local cluster can be upgraded. A run of many scenarios on another leaves this one's range out.
            let drops_ranges = cluster.runs_pods() && !selection.clusters.is_empty() && selection.kubernetes.is_empty();
            for version in versions(has_choice, &scenario.matrix.kubernetes, &selection.kubernetes) {
                if !(drops_ranges && version.as_deref().is_some_and(is_range)) {
                    pairs.push((cluster, version));
                }
            }
        }
        pairs
    }
}

/// One axis of a matrix: the `chosen` versions, or else the matrix's `own`. It is the single `None` if there is no version, or
/// if none `applies`.
fn versions(applies: bool, own: &[String], chosen: &[String]) -> Vec<Option<String>> {
    let listed = if chosen.is_empty() { own } else { chosen };
    if applies && !listed.is_empty() { listed.iter().cloned().map(Some).collect() } else { vec![None] }
}

/// The versions of the program `kind` in the cells of `engine`.
fn engine_versions(engine: EngineRange, kind: EngineKind, own: &[String], chosen: &[String]) -> Vec<Option<String>> {
    let mut all = versions(engine.has(kind), own, chosen);
    // In a handover, each engine runs on one side of the move only.
    if engine.is_handover() {
        let side = usize::from(kind == engine.last);
        for range in all.iter_mut().flatten() {
            *range = ends(range)[side].to_string();
        }
    }
    all
}
