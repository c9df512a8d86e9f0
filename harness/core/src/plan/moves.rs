//! What the `platform` step of a cell changes.

use std::ops::RangeInclusive;

use super::{Action, Cell, Plan, Selection};
use crate::{
    InputError,
    scenario::{ends, is_range},
};

/// One change of the platform, which one range of a cell asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// The move as reports name it, such as `Helm 3 to 4`.
    pub title: String,
    /// The same cell, with this range held at its start.
    pub control: Cell,
}

impl Cell {
    /// The moves that the cell's `platform` step makes.
    pub fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        let mut add = |program: &str, axis: fn(&mut Cell) -> &mut Option<String>| {
            let mut control = self.clone();
            if let Some(range) = axis(&mut control).take_if(|version| is_range(version)) {
                let [from, to] = ends(&range);
                *axis(&mut control) = Some(from.into());
                moves.push(Move { title: format!("{program} {from} to {to}"), control });
            }
        };
        add("Kubernetes", |cell| &mut cell.kubernetes);
        add("Helm", |cell| &mut cell.helm);
        add("Argo CD", |cell| &mut cell.argocd);
        if self.engine.is_handover() {
            let title = format!("{} to {}", self.engine.first.title(), self.engine.last.title());
            moves.push(Move { title, control: Self { engine: self.engine.first.into(), ..self.clone() } });
        }
        moves
    }

    /// The versions of Kubernetes that the `platform` step goes through.
    pub fn kubernetes_upgrades(&self) -> Vec<String> {
        self.kubernetes.as_deref().map(kubernetes_upgrades).unwrap_or_default()
    }

    /// Refuses a range that is malformed, or that Kubernetes or this kind of cluster cannot follow.
    pub(super) fn check_ranges(&self) -> Result<(), InputError> {
        for range in
            [&self.helm, &self.argocd, &self.kubernetes].into_iter().flatten().filter(|version| is_range(version))
        {
            let [from, to] = ends(range);
            if from.is_empty() || to.is_empty() || is_range(to) || from == to {
                return Err(InputError::new(format!("`{range}` is no range of versions"))
                    .help("write two different ones, such as 3..4"));
            }
        }
        match self.kubernetes.as_deref().filter(|version| is_range(version)) {
            Some(range) if minors(range).is_none() => {
                Err(InputError::new(format!("Kubernetes cannot make the move `{range}`"))
                    .help("write a minor version and a later one, such as 1.31..1.34"))
            }
            Some(_) if self.cluster.runs_pods() => {
                Err(InputError::new(format!("driftsim cannot upgrade Kubernetes on `{}`", self.cluster.id()))
                    .help("use `--cluster local`, or one version of Kubernetes"))
            }
            _ => Ok(()),
        }
    }
}

/// One version for each minor version after the start of `range`. A plain version has none.
pub fn kubernetes_upgrades(range: &str) -> Vec<String> {
    let Some(minors) = minors(range) else { return Vec::new() };
    (minors.start() + 1..*minors.end()).map(|minor| format!("1.{minor}")).chain([ends(range)[1].into()]).collect()
}

/// The minor versions that a range of Kubernetes versions spans, or `None` unless it is a range that goes up.
fn minors(range: &str) -> Option<RangeInclusive<u8>> {
    let minor = |version: &str| version.trim_start_matches('v').strip_prefix("1.")?.split('.').next()?.parse().ok();
    let [from, to] = ends(range).map(minor);
    from.zip(to).filter(|(from, to)| from < to).map(|(from, to)| from..=to)
}

impl Selection {
    /// Whether the selection asks for a move of the platform.
    pub fn has_range(&self) -> bool {
        let mut versions = [&self.helm, &self.argocd, &self.kubernetes].into_iter().flatten();
        versions.any(|version| is_range(version)) || self.engines.iter().any(|engine| engine.is_handover())
    }

    /// The selection with the start of each range in its place.
    pub fn before_moves(&self) -> Self {
        self.at(0)
    }

    /// The selection with the end of each range in its place.
    pub fn after_moves(&self) -> Self {
        self.at(1)
    }

    /// The selection with one `end` of each range in its place: 0 is the start, and 1 the end.
    fn at(&self, end: usize) -> Self {
        let at = |versions: &[String]| versions.iter().map(|version| ends(version)[end].into()).collect();
        Self {
            engines: self.engines.iter().map(|engine| [engine.first, engine.last][end].into()).collect(),
            helm: at(&self.helm),
            argocd: at(&self.argocd),
            kubernetes: at(&self.kubernetes),
            ..self.clone()
        }
    }
}

impl Plan {
    /// Whether the plan has a `platform` step.
    pub fn moves_platform(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Platform))
    }

    /// Refuses a range in a plan without a `platform` step, which would pass without testing what it says.
    pub(super) fn check_moves(&self, cells: &[Cell]) -> Result<(), InputError> {
        cells.iter().try_for_each(Cell::check_ranges)?;
        match cells.iter().flat_map(Cell::moves).next() {
            Some(Move { title, .. }) if !self.moves_platform() => {
                Err(InputError::new(format!("{} has no `platform` step to move from {title}", self.file.name))
                    .help("a scenario needs that step; `upgrade`, `gate`, `bump`, `repo` and `fix` add it"))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::ClusterKind;

    fn cell(engine: &str, helm: Option<&str>, kubernetes: &str) -> Cell {
        let helm = helm.map(Into::into);
        let kubernetes = Some(kubernetes.into());
        Cell { engine: engine.parse().unwrap(), helm, argocd: None, kubernetes, cluster: ClusterKind::Local }
    }

    #[test]
    fn each_move_has_a_control_that_makes_only_the_others() {
        let told = |cell: Cell| {
            Vec::from_iter(cell.moves().iter().map(|one| format!("{}: {}", one.title, one.control.label())))
        };
        assert_eq!(
            told(cell("helm", Some("4..3"), "1.31..1.34")),
            ["Kubernetes 1.31 to 1.34: helm-4..3,k8s-1.31", "Helm 4 to 3: helm-4,k8s-1.31..1.34"]
        );
        assert_eq!(told(cell("helm..flux", Some("3"), "1.34")), ["Helm to Flux: helm-3,k8s-1.34"]);
    }

    #[test]
    fn kubernetes_goes_up_one_minor_version_at_a_time() {
        assert_eq!(cell("helm", None, "v1.31.4..1.34.3").kubernetes_upgrades(), ["1.32", "1.33", "1.34.3"]);
        assert_eq!(cell("helm", None, "1.34").kubernetes_upgrades(), [""; 0]);
        for range in ["1.34..1.33", "1.33.1..1.33.4", "1..1.34", "1.33..", "1.32..1.33..1.34", "1.33..1.999999"] {
            assert!(cell("helm", None, range).check_ranges().is_err(), "{range}");
        }
        assert!(Cell { cluster: ClusterKind::Kind, ..cell("helm", None, "1.33..1.34") }.check_ranges().is_err());
    }
}
