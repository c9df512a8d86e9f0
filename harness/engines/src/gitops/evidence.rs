//! Sources, projects and branches that driftsim would stand in for, held against what the repository and its base show.

use std::collections::BTreeSet;

use driftsim_core::{is_misspelling, object::ObjectKey, recording::unit_name};

use crate::repository::{GitUse, Problem, SOURCE_GROUP, UnitDefinition, UnitGraph, has_variable, is_pinned, key_of};

/// What a step's sources, projects and branches are compared with.
#[derive(Clone, Copy)]
pub(super) enum Precedent<'a> {
    /// The state before the step. Whatever that names exists on the user's cluster.
    Base(&'a UnitGraph),
    /// There is no earlier state, and the step is all that the run tests.
    None,
    /// Another trial compares the step with a base, so only a plain misspelling counts here.
    Elsewhere,
}

impl<'a> Precedent<'a> {
    fn base(self) -> Option<&'a UnitGraph> {
        if let Self::Base(base) = self { Some(base) } else { None }
    }
}

/// What a repository and its base show about the things that its units name and it does not declare.
pub(super) struct ReferenceEvidence<'a> {
    unit_graph: &'a UnitGraph,
    precedent: Precedent<'a>,
    /// Every unit that may declare a source could be loaded.
    is_complete: bool,
    /// The branches that the clone has.
    known_branches: Vec<String>,
    /// The branches of the repository itself that the base's units follow.
    used_branches: BTreeSet<String>,
    /// What the base's units need, and the user's cluster therefore has.
    needed_by_base: Vec<&'a ObjectKey>,
}

/// A source or a project that a unit names, and that neither the repository declares nor its base needs.
struct UndeclaredNeed {
    /// The word for it in messages: `source` or `project`.
    noun: &'static str,
    name: String,
    /// The known name that it is a misspelling of.
    meant: Option<String>,
    /// The repository declares others like it, so it is expected to declare this one too.
    is_expected: bool,
    /// That expectation is firm enough to call the unit broken.
    is_required: bool,
}

impl<'a> ReferenceEvidence<'a> {
    pub fn new(unit_graph: &'a UnitGraph, precedent: Precedent<'a>, is_complete: bool) -> Self {
        let base = precedent.base();
        Self {
            unit_graph,
            precedent,
            is_complete,
            known_branches: unit_graph.origin.branches(),
            used_branches: base.map(branches_in).unwrap_or_default(),
            needed_by_base: base
                .into_iter()
                .flat_map(|base| base.units.values())
                .flat_map(|unit| &unit.needs)
                .collect(),
        }
    }

    /// Why a unit cannot have the source, the project or the branch that it names.
    pub fn against(&self, unit: &UnitDefinition) -> Option<Problem> {
        let is_unknown =
            |need: &&ObjectKey| !self.unit_graph.declared.contains_key(need) && !self.needed_by_base.contains(need);
        let of_need = |need: &ObjectKey| self.judge(self.as_source(need).or_else(|| self.as_project(need, unit))?);
        let uses = self.unit_graph.git_uses(&unit.object);
        let mut own = uses.iter().filter(|found| {
            !found.is_handed_on && found.plain_url().is_some_and(|url| self.unit_graph.origin.is_own(url))
        });
        (unit.needs.iter().filter(is_unknown).find_map(of_need))
            .or_else(|| own.find_map(|found| self.against_address(found).or_else(|| self.against_branch(found))))
    }

    /// The objects that are known to exist: first those that the repository declares, then those that its base needs.
    fn known(&self) -> impl Iterator<Item = &ObjectKey> {
        self.unit_graph.declared.keys().chain(self.needed_by_base.iter().copied())
    }

    /// `None` if the need is no project.
    fn as_project(&self, need: &ObjectKey, unit: &UnitDefinition) -> Option<UndeclaredNeed> {
        if !is_project(need) {
            return None;
        }
        let is_custom = |key: &ObjectKey| is_project(key) && key.name != "default";
        let mut names = self.known().filter(|key| is_custom(key)).map(|key| key.name.as_str()).chain(["default"]);
        // A root needs its project before it can deliver the others.
        let is_root = self.unit_graph.bootstrap.iter().any(|object| key_of(object) == unit.key);
        let is_made_by_hand = is_root && matches!(self.precedent, Precedent::None);
        Some(UndeclaredNeed {
            noun: "project",
            name: need.name.clone(),
            meant: names.find(|name| is_misspelling(&need.name, name)).map(Into::into),
            is_expected: self.unit_graph.declared.keys().any(is_custom) && !is_made_by_hand,
            is_required: true,
        })
    }

    /// `None` if the need is no source, or is the one that `flux bootstrap` and flux-operator make.
    fn as_source(&self, need: &ObjectKey) -> Option<UndeclaredNeed> {
        if !is_source(need)
            || *need == ObjectKey::new(SOURCE_GROUP, "GitRepository", Some("flux-system"), "flux-system")
        {
            return None;
        }
        let is_meant = |key: &&ObjectKey| {
            is_source(key)
                && (key.name == need.name || (key.kind == need.kind && is_misspelling(&need.name, &key.name)))
        };
        Some(UndeclaredNeed {
            noun: "source",
            name: unit_name(need),
            meant: self.known().find(is_meant).map(unit_name),
            is_expected: self.unit_graph.declared.keys().any(is_source),
            is_required: self.precedent.base().is_some(),
        })
    }

    /// `None` if the user's cluster may well have what the repository lacks.
    fn judge(&self, need: UndeclaredNeed) -> Option<Problem> {
        let UndeclaredNeed { noun, name, meant, is_expected, is_required } = need;
        let lack = format!("its {noun} {name} is not in the repository");
        match meant {
            Some(meant) if self.is_complete => Some(Problem::Broken(format!("{lack}; did you mean {meant}?"))),
            _ if matches!(self.precedent, Precedent::Elsewhere) => None,
            None if !is_expected => None,
            _ if self.is_complete && is_required => {
                Some(Problem::Broken(format!("{lack}, which declares its other {noun}s")))
            }
            _ => Some(Problem::Unavailable(lack)),
        }
    }

    /// The problem of a unit whose address the change makes new. An address is taken for the repository's own if the
    /// bootstrap's folders are here, which holds for a mistyped one too.
    fn against_address(&self, found: &GitUse) -> Option<Problem> {
        let url = found.plain_url()?;
        let is_new = !self.precedent.base()?.origin.is_own(url) && !self.unit_graph.origin.is_remote(url);
        is_new.then(|| Problem::Unavailable("the change gives it an address that is no remote of this clone".into()))
    }

    /// The problem of a unit that follows a branch which does not exist, or which has other files than those under
    /// test.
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
            let is_switched =
                self.precedent.base().is_some_and(|base| origin.follows(branch) && !base.origin.follows(branch));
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
        if self.precedent.base().is_none() {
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
    key.group == SOURCE_GROUP
}

fn is_project(key: &ObjectKey) -> bool {
    key.is("argoproj.io", "AppProject")
}

fn branch_of(found: &GitUse) -> &str {
    found.revision.trim().trim_start_matches("refs/heads/")
}

/// The branches of the repository itself that its units follow.
fn branches_in(unit_graph: &UnitGraph) -> BTreeSet<String> {
    let uses = unit_graph.units.values().flat_map(|unit| unit_graph.git_uses(&unit.object));
    let own = uses.filter(|found| found.plain_url().is_some_and(|url| unit_graph.origin.is_own(url)));
    own.map(|found| branch_of(&found).into()).collect()
}
