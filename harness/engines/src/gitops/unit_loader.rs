//! Finds the units of a repository, and loads each at most once in a run.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    object::{Object, ObjectKey},
    plan::RepositorySource,
    recording::{Declared, Role, unit_name},
    scenario::EngineKind,
};
use driftsim_host::{
    process::Network,
    process::check_interrupted,
    programs::{Program, Programs},
    sources::{Inputs, Sources},
};
use serde_json::json;

use super::{bootstrap::built_from, file_kinds::FileDifference};
use crate::{
    argocd, flux,
    helm::Helm,
    repository::{
        Content, Declarations, KUSTOMIZE_GROUP, MAX_UNITS, NOT_EXPANDED, Problem, RepositoryOrigin, SourceGateway,
        UnitDefinition, UnitGraph, bootstrap_key, declarations_of, digest, engine_of, key_of, placed,
    },
};

/// How often the units are searched for at most. Units that take variables from each other need several rounds to
/// agree.
const ROUNDS: usize = 8;
/// How many units may lie one inside the other.
const MAX_NESTING: usize = 12;

/// Finds and builds the units of repositories. A run's workflow and its trials share one, so that nothing is built
/// twice.
pub struct UnitLoader {
    pub(super) programs: Arc<Programs>,
    pub(super) sources: Arc<Sources>,
    /// The tools and results, made on first use because they start a server.
    state: Mutex<Option<LoaderState>>,
    /// The changed files between two trees, by `OLD..NEW` of their commits.
    pub(super) differences: Mutex<BTreeMap<String, Arc<[FileDifference]>>>,
    /// The Kustomization that stands for each ResourceSet, by a digest of the set and its inputs.
    pub(super) expanded_sets: Mutex<BTreeMap<String, Object>>,
    /// The objects in each bootstrap's files, by a digest of the tree, the path and what is done by hand.
    pub(super) bootstraps: Mutex<BTreeMap<String, Vec<Object>>>,
    /// Gives each unit's content in table tests, which run neither Flux nor Argo CD.
    #[cfg(test)]
    pub(super) hand_built: Option<fn(&UnitDefinition) -> Content>,
}

/// The tools that build units, and what they have built.
struct LoaderState {
    gateway: Arc<SourceGateway>,
    builder: Arc<flux::KustomizationBuilder>,
    flux: flux::units::FluxLoader,
    argocd: Option<ArgoCdRenderer>,
    /// The unit graphs, by a digest of their source and engine.
    unit_graphs: BTreeMap<String, Arc<UnitGraph>>,
    /// The built units, by their fingerprint and the version of Argo CD.
    contents: BTreeMap<String, Arc<Content>>,
}

/// A running Argo CD that renders Applications.
struct ArgoCdRenderer {
    /// The version that was asked for.
    version: Option<String>,
    loader: argocd::units::ArgoCdLoader,
}

impl UnitLoader {
    pub fn new(programs: Arc<Programs>, sources: Arc<Sources>) -> Self {
        Self {
            programs,
            sources,
            state: Mutex::default(),
            differences: Mutex::default(),
            expanded_sets: Mutex::default(),
            bootstraps: Mutex::default(),
            #[cfg(test)]
            hand_built: None,
        }
    }

    /// Runs `work` on the state, which is made first if need be. Only one thread builds at a time.
    fn with<T>(&self, work: impl FnOnce(&mut LoaderState) -> Result<T>) -> Result<T> {
        let mut state = self.lock();
        if state.is_none() {
            let gateway = Arc::new(SourceGateway::start(self.sources.clone())?);
            let builder = Arc::new(flux::KustomizationBuilder::new(
                self.programs.clone(),
                self.sources.clone(),
                gateway.network(),
            ));
            let flux = flux::units::FluxLoader::new(builder.clone());

            *state = Some(LoaderState {
                gateway,
                builder,
                flux,
                argocd: None,
                unit_graphs: BTreeMap::new(),
                contents: BTreeMap::new(),
            });
        }
        work(state.as_mut().expect("it has just been made"))
    }

    fn lock(&self) -> MutexGuard<'_, Option<LoaderState>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops the Argo CD that renders. The next load starts another.
    pub fn rest(&self) {
        if let Some(state) = self.lock().as_mut() {
            state.argocd = None;
        }
    }

    /// The way to the network for any program of this run that reads a chart.
    pub fn network(&self) -> Result<Network> {
        self.with(|state| Ok(state.gateway.network()))
    }

    /// The Helm of this version, to render charts without a cluster. Its downloads go through the gateway.
    pub fn helm(&self, version: Option<&str>) -> Result<Helm> {
        Ok(Helm::without_cluster(self.programs.get(Program::Helm, version)?, &self.sources)?.through(&self.network()?))
    }

    /// Why the gateway withheld a file that a program's `message` names.
    pub fn withheld(&self, message: &str) -> Option<String> {
        self.lock().as_ref()?.gateway.withheld(message)
    }

    /// The gateway and the builder of Kustomizations, which a trial's engine shares with the loader.
    pub(super) fn tools(&self) -> Result<(Arc<SourceGateway>, Arc<flux::KustomizationBuilder>)> {
        self.with(|state| Ok((state.gateway.clone(), state.builder.clone())))
    }

    /// What a Kustomization's `postBuild` with these variables makes of `objects`.
    pub fn substitute(&self, objects: &[Object], variables: &[(String, String)]) -> Result<Vec<Object>> {
        let built = flux::units::substitute(objects, variables, &self.sources, &self.tools()?.1)?;
        Ok(built.map_err(|error| InputError::new(format!("the variables cannot be substituted: {error}")))?)
    }

    /// Finds all units of one state of a repository. `argocd` is the version of Argo CD that renders.
    pub fn unit_graph(
        &self,
        source: &RepositorySource,
        engine: EngineKind,
        argocd: Option<&str>,
    ) -> Result<Arc<UnitGraph>> {
        let name = digest(&format!("{:?}", (RepositorySource { units: None, ..source.clone() }, engine, argocd)));
        if let Some(unit_graph) = self.with(|state| Ok(state.unit_graphs.get(&name).cloned()))? {
            return Ok(unit_graph);
        }
        let (tree, objects) = self.bootstrap(source)?;
        let usual = if engine == EngineKind::Flux { "flux-system" } else { "argocd" };
        let namespace = source.by_hand.namespace.as_deref().unwrap_or(usual);
        let bootstrap: Vec<Object> = objects.iter().map(|object| placed(object.to_value(), Some(namespace))).collect();
        let origin = RepositoryOrigin::new(&self.sources, source, tree, &bootstrap)?;

        let of_cluster = source.copy.as_deref().map(declarations_of).unwrap_or_default();
        let mut unit_graph = UnitGraph {
            engine,
            argocd: argocd.map(Into::into),
            origin,
            units: BTreeMap::new(),
            declared: of_cluster.clone(),
            bootstrap: bootstrap.clone(),
            expanded: BTreeMap::new(),
        };
        for round in 1..=ROUNDS {
            let before = unit_graph.declared.clone();
            self.search(&mut unit_graph)?;
            for (key, entry) in &of_cluster {
                unit_graph.declared.entry(key.clone()).or_insert_with(|| entry.clone());
            }
            let (expanded, units) = self.expand(&unit_graph)?;
            let with_units = [bootstrap.clone(), units].concat();
            if round == ROUNDS || (unit_graph.declared == before && unit_graph.bootstrap == with_units) {
                break;
            }
            unit_graph.bootstrap = with_units;
            unit_graph.expanded = expanded;
        }
        let values_files = source.by_hand.values_files.iter().map(Path::new);
        let read = source.path.as_deref().map(built_from).into_iter().chain(values_files);
        let by_hand = read.map(|path| Inputs::despite_refusals(&unit_graph.origin.tree, path));
        unit_graph.units.entry(bootstrap_key()).and_modify(|unit| unit.inputs = by_hand.collect());
        self.with(|state| Ok(state.unit_graphs.entry(name).or_insert(unit_graph.into()).clone()))
    }

    /// Finds the units by going down from the bootstrap. What the search has not come to yet is looked up in the last
    /// round's declarations.
    fn search(&self, unit_graph: &mut UnitGraph) -> Result<()> {
        let top = bootstrap_key();
        let mut found: Declarations =
            unit_graph.bootstrap.iter().map(|object| (key_of(object), (object.clone(), top.clone()))).collect();
        unit_graph.declared = found.clone().into_iter().chain(std::mem::take(&mut unit_graph.declared)).collect();
        let mut waiting: VecDeque<_> =
            found.keys().filter(|key| engine_of(key).is_some()).map(|key| (key.clone(), top.clone())).collect();
        // The Kustomizations that have been built ahead of their turn.
        let mut looked_at = BTreeSet::new();
        unit_graph.units.clear();
        while let Some((key, parent)) = waiting.pop_front() {
            check_interrupted()?;
            if unit_graph.units.len() + waiting.len() >= MAX_UNITS {
                return Err(
                    InputError::new(format!("the repository has more than the limit of {MAX_UNITS} units")).into()
                );
            } else if unit_graph.units.contains_key(&key) {
                continue;
            }
            let lineage = [&parent].into_iter().chain(unit_graph.ancestors(&parent));
            let above = Vec::from_iter(lineage.filter_map(|unit| unit_graph.units.get(unit)));
            if above.len() >= MAX_NESTING {
                let message = format!("{} is nested deeper than the limit of {MAX_NESTING} units", unit_name(&key));
                return Err(InputError::new(message)
                    .help("look for a unit that declares a renamed copy of itself")
                    .into());
            }
            let definition = UnitDefinition {
                parent: Some(parent.clone()),
                ..self.describe(&unit_graph.declared[&key].0, unit_graph)?
            };
            // A unit that is built from the same files as one above it may go on so for ever. Going down first finds that soon.
            let may_recur = !definition.inputs.is_empty() && above.iter().any(|other| other.has_inputs_of(&definition));
            if unit_graph.engine == EngineKind::Flux
                && key.group == KUSTOMIZE_GROUP
                && !looked_at.contains(&key)
                && !self.is_built(&definition, unit_graph)?
            {
                let siblings = waiting.iter().map(|(key, _)| key).filter(|key| key.group == KUSTOMIZE_GROUP);
                let due =
                    Vec::from_iter([&key].into_iter().chain(siblings).filter(|key| looked_at.insert((*key).clone())));
                self.build_ahead(&due, unit_graph)?;
            }
            let content =
                definition.may_be_parent.then(|| self.load_definition(&definition, unit_graph)).transpose()?;
            unit_graph.units.insert(key.clone(), definition);
            for object in content.iter().flat_map(|content| content.all()) {
                let own = key_of(object);
                let entry = (object.clone(), key.clone());
                if found.get(&own).is_none_or(|(_, unit)| *unit == top) {
                    match engine_of(&own) {
                        Some(_) if may_recur => waiting.push_front((own.clone(), key.clone())),
                        Some(_) => waiting.push_back((own.clone(), key.clone())),
                        None => {}
                    }
                    unit_graph.declared.insert(own.clone(), entry.clone());
                    found.insert(own, entry);
                }
            }
        }
        // What is applied by hand and by a unit is that unit's, unless that would make a unit its own ancestor.
        for (key, (_, unit)) in found.iter().filter(|(key, _)| engine_of(key).is_some()) {
            if unit != key && unit_graph.ancestors(unit).all(|above| above != key) {
                unit_graph.units.entry(key.clone()).and_modify(|definition| definition.parent = Some(unit.clone()));
            }
        }
        let by_hand = Vec::from_iter(found.values().filter(|(_, unit)| *unit == top).map(|(object, _)| object));
        let definition =
            UnitDefinition::new(&json!({"apiVersion": "v1", "kind": top.kind, "metadata": {"name": top.name}}).into());
        unit_graph.units.insert(top, UnitDefinition { fingerprint: digest(&by_hand), ..definition });
        unit_graph.declared = found;
        Ok(())
    }

    fn is_built(&self, unit: &UnitDefinition, unit_graph: &UnitGraph) -> Result<bool> {
        #[cfg(test)]
        if self.hand_built.is_some() {
            return Ok(true);
        }
        self.with(|state| Ok(state.contents.contains_key(&content_name(unit, unit_graph))))
    }

    /// Builds those of the Kustomizations that are not built yet, as far as the units found so far give their variables.
    fn build_ahead(&self, keys: &[&ObjectKey], unit_graph: &UnitGraph) -> Result<()> {
        let mut units = Vec::new();
        for key in keys {
            let unit = self.describe(&unit_graph.declared[key].0, unit_graph)?;
            units.extend((!self.is_built(&unit, unit_graph)?).then_some(unit));
        }
        self.with(|state| state.flux.build_ahead(&units, &unit_graph.origin, &unit_graph.declared))
    }

    /// What can be told of a unit without building it.
    fn describe(&self, unit: &Object, unit_graph: &UnitGraph) -> Result<UnitDefinition> {
        let of_other_engine = engine_of(&unit.key()).filter(|engine| *engine != unit_graph.engine).map(|other| {
            format!("it is {}'s, and a trial runs one engine; bootstrap from its own file to test it", other.title())
        });
        Ok(match of_other_engine.or(unit.annotation(NOT_EXPANDED).map(String::from)) {
            Some(why) => UnitDefinition {
                problem: Some(Problem::Unavailable(why)),
                fingerprint: digest(unit),
                ..UnitDefinition::new(unit)
            },
            None if unit_graph.engine == EngineKind::Flux => {
                self.with(|state| Ok(state.flux.describe(unit, &unit_graph.origin, &unit_graph.declared)))?
            }
            None => {
                argocd::units::refuse_oversized(unit, &unit_graph.origin, &unit_graph.declared)?;
                argocd::units::describe(unit, &unit_graph.origin, &unit_graph.declared)
            }
        })
    }

    /// What a unit of the graph delivers.
    pub fn load(&self, unit_graph: &UnitGraph, unit: &ObjectKey) -> Result<Arc<Content>> {
        self.load_definition(&unit_graph.units[unit], unit_graph)
    }

    /// What a unit delivers, or `None` if the graph does not have it.
    pub(super) fn load_if_declared(&self, unit_graph: &UnitGraph, unit: &ObjectKey) -> Result<Option<Arc<Content>>> {
        unit_graph.units.get(unit).map(|definition| self.load_definition(definition, unit_graph)).transpose()
    }

    /// Builds a unit, or takes what an earlier unit with the same fingerprint built.
    fn load_definition(&self, unit: &UnitDefinition, unit_graph: &UnitGraph) -> Result<Arc<Content>> {
        check_interrupted()?;
        if let Some(problem) = &unit.problem {
            return Ok(Arc::new(problem.clone().into()));
        } else if unit.parent.is_none() {
            return Ok(Arc::new(bootstrap_content(unit_graph)));
        }
        #[cfg(test)]
        if let Some(build) = self.hand_built {
            return Ok(Arc::new(build(unit)));
        }
        let UnitGraph { origin, declared, argocd: version, .. } = unit_graph;
        let name = content_name(unit, unit_graph);
        self.with(|state| {
            if let Some(content) = state.contents.get(&name) {
                return Ok(content.clone());
            }
            let content = if unit_graph.engine == EngineKind::Flux {
                state.flux.load(unit, origin, declared, &self.programs, &state.gateway)?
            } else {
                let renderer = match state.argocd.take().filter(|renderer| renderer.version == *version) {
                    Some(running) => running,
                    None => ArgoCdRenderer {
                        version: version.clone(),
                        loader: argocd::units::ArgoCdLoader::start(&self.programs, version.as_deref(), &state.gateway)?,
                    },
                };
                state.argocd.insert(renderer).loader.load(unit, origin, declared, &state.gateway)?
            };
            Ok(state.contents.entry(name).or_insert(content.into()).clone())
        })
    }
}

/// The name under which a unit's content is remembered.
fn content_name(unit: &UnitDefinition, unit_graph: &UnitGraph) -> String {
    format!("{} {:?}", unit.fingerprint, unit_graph.argocd)
}

/// The objects that are applied by hand and that no unit declares.
fn bootstrap_content(unit_graph: &UnitGraph) -> Content {
    let top = bootstrap_key();
    let mut content = Content::default();
    for (object, _) in unit_graph.declared.values().filter(|(_, unit)| *unit == top) {
        if unit_graph.engine == EngineKind::Flux && flux::is_flux_crd(object) {
            content.withheld.push(object.clone());
        } else {
            content.objects.push(Declared::new(object.clone(), "the bootstrap", Role::Resource));
        }
    }
    content
}
