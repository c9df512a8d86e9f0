//! Sources, projects and branches that driftsim would stand in for, held against what the repository and its base show.

use std::collections::BTreeSet;

use driftsim_core::{is_misspelling, object::ObjectKey, recording::unit_name};

use crate::repository::{GitUse, Problem, UnitDefinition, UnitGraph, has_variable, is_pinned, key_of};

/// What a step is compared with.
#[derive(Clone, Copy)]
pub(super) enum Precedent<'a> {
    /// The state before it. Whatever that names exists on the user's cluster.
    Base(&'a UnitGraph),
    /// There is none, and the step is all that the run tests.
    None,
    /// Another trial compares it with a base, so only a plain misspelling counts here.
    Elsewhere,
}

pub(super) struct ReferenceEvidence<'a> {
    unit_graph: &'a UnitGraph,
    precedent: Precedent<'a>,
    /// Every unit that may declare a source could be loaded.
    is_complete: bool,
    /// The branches that the clone has.
    known_branches: Vec<String>,
    /// The branches of the repository itself that the base's units follow.
    used_branches: BTreeSet<String>,
}

impl<'a> ReferenceEvidence<'a> {
    pub fn new(unit_graph: &'a UnitGraph, precedent: Precedent<'a>, is_complete: bool) -> Self {
        let used_branches = if let Precedent::Base(base) = precedent { branches_in(base) } else { BTreeSet::new() };
        Self { unit_graph, precedent, is_complete, known_branches: unit_graph.origin.branches(), used_branches }
    }

    /// Why a unit cannot have the source, the project or the branch that it names.
    pub fn against(&self, unit: &UnitDefinition) -> Option<Problem> {
        let mut sources =
            unit.needs.iter().filter(|need| is_source(need) && !self.unit_graph.declared.contains_key(need));
        let uses = self.unit_graph.git_uses(&unit.object);
        let mut own = uses.iter().filter(|found| {
            !found.is_handed_on && found.plain_url().is_some_and(|url| self.unit_graph.origin.is_own(url))
        });
        sources
            .find_map(|source| self.against_source(source))
            .or_else(|| self.against_project(unit))
            .or_else(|| own.find_map(|found| self.against_address(found).or_else(|| self.against_branch(found))))
    }

    fn base(&self) -> Option<&UnitGraph> {
        if let Precedent::Base(base) = self.precedent { Some(base) } else { None }
    }

    fn needed_by_base(&self) -> Vec<&ObjectKey> {
        self.base().into_iter().flat_map(|base| base.units.values()).flat_map(|unit| &unit.needs).collect()
    }

    fn against_project(&self, unit: &UnitDefinition) -> Option<Problem> {
        let project =
            unit.needs.iter().find(|need| is_project(need) && !self.unit_graph.declared.contains_key(need))?;
        let used = self.needed_by_base();
        if used.contains(&project) {
            return None;
        }
        let declared =
            Vec::from_iter(self.unit_graph.declared.keys().filter(|key| is_project(key) && key.name != "default"));
        let known = declared.iter().chain(&used).filter(|key| is_project(key)).map(|key| key.name.as_str());
        let lack = format!("its project {} is not in the repository", project.name);
        // A root needs its project before it can deliver the others.
        let is_root = self.unit_graph.bootstrap.iter().any(|object| key_of(object) == unit.key);
        match (known.chain(["default"]).find(|name| is_misspelling(&project.name, name)), self.precedent) {
            (Some(meant), _) if self.is_complete => Some(Problem::Broken(format!("{lack}; did you mean {meant}?"))),
            (_, Precedent::Elsewhere) => None,
            (None, _) if declared.is_empty() => None,
            (None, Precedent::None) if is_root => None,
            _ if self.is_complete => Some(Problem::Broken(format!("{lack}, which declares its other projects"))),
            _ => Some(Problem::Unavailable(lack)),
        }
    }

    fn against_source(&self, source: &ObjectKey) -> Option<Problem> {
        let used = self.needed_by_base();
        let declared = Vec::from_iter(self.unit_graph.declared.keys().filter(|key| is_source(key)));
        // `flux bootstrap` and flux-operator make this one.
        let is_usual = source.kind == "GitRepository"
            && source.name == "flux-system"
            && source.namespace.as_deref() == Some("flux-system");
        if is_usual || used.contains(&source) {
            return None;
        }
        let is_meant = |key: &&&ObjectKey| {
            is_source(key)
                && (key.name == source.name || (key.kind == source.kind && is_misspelling(&source.name, &key.name)))
        };
        let lack = format!("its source {} is not in the repository", unit_name(source));
        match (declared.iter().chain(&used).find(is_meant), self.precedent) {
            (Some(meant), _) if self.is_complete => {
                Some(Problem::Broken(format!("{lack}; did you mean {}?", unit_name(meant))))
            }
            (_, Precedent::Elsewhere) => None,
            (None, _) if declared.is_empty() => None,
            (_, Precedent::Base(_)) if self.is_complete => {
                Some(Problem::Broken(format!("{lack}, which declares its other sources")))
            }
            _ => Some(Problem::Unavailable(lack)),
        }
    }

    /// An address is taken for the repository's own if the bootstrap's folders are here, which holds for a mistyped one too.
    fn against_address(&self, found: &GitUse) -> Option<Problem> {
        let url = found.plain_url()?;
        let is_new = !self.base()?.origin.is_own(url) && !self.unit_graph.origin.is_remote(url);
        is_new.then(|| Problem::Unavailable("the change gives it an address that is no remote of this clone".into()))
    }

    fn against_branch(&self, found: &GitUse) -> Option<Problem> {
        let origin = &self.unit_graph.origin;
        let branch = branch_of(found);
        if ["", "HEAD"].contains(&branch) || is_pinned(branch) || has_variable(branch) || branch.starts_with("refs/") {
            return None;
        }
        if self.used_branches.contains(branch) {
            return None;
        }
        let known = &self.known_branches;
        if known.iter().any(|own| own == branch) {
            let is_switched = self.base().is_some_and(|base| origin.follows(branch) && !base.origin.follows(branch));
            return (is_switched && !origin.is_at(branch)).then(|| {
                Problem::Unavailable(format!(
                    "the change moves it to the branch `{branch}`, which has other files than those under test"
                ))
            });
        }
        let is_default = |name: &str| ["main", "master"].contains(&name);
        let misspelt = known.iter().chain(&self.used_branches).find(|own| is_misspelling(branch, own));
        let missing = |meant: &String| {
            Problem::Missing(format!("the repository has no branch `{branch}`; did you mean `{meant}`?"))
        };
        if self.base().is_none() {
            return misspelt.map(missing);
        }
        let meant = misspelt.or(known.iter().find(|own| is_default(own) && is_default(branch)));
        if meant.is_none() && is_default(branch) {
            return None;
        }
        match origin.fetch(found.plain_url()?, branch) {
            Ok(_) if is_default(branch) => None,
            Ok(_) => Some(Problem::Unavailable(format!(
                "it follows the branch `{branch}`, which this clone lacks; fetch it first"
            ))),
            Err(Problem::Unavailable(why)) => Some(meant.map_or_else(
                || {
                    Problem::Unavailable(format!(
                        "this clone has no branch `{branch}`, and its remote cannot be asked: {why}"
                    ))
                },
                missing,
            )),
            Err(problem) => Some(problem),
        }
    }
}

fn is_source(key: &ObjectKey) -> bool {
    key.group == "source.toolkit.fluxcd.io"
}

fn is_project(key: &ObjectKey) -> bool {
    key.is("argoproj.io", "AppProject")
}

fn branch_of(found: &GitUse) -> &str {
    found.revision.trim().trim_start_matches("refs/heads/")
}

fn branches_in(unit_graph: &UnitGraph) -> BTreeSet<String> {
    let uses = unit_graph.units.values().flat_map(|unit| unit_graph.git_uses(&unit.object));
    let own = uses.filter(|found| found.plain_url().is_some_and(|url| unit_graph.origin.is_own(url)));
    own.map(|found| branch_of(&found).into()).collect()
}
