//! What a pull request's own edits to driftsim.yaml count for. A pull request is a stranger's input, and must not
//! weaken its own test.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use driftsim_core::{InputError, config::ConfigFile, yaml};
use driftsim_host::sources::WorkTree;

use super::{Config, ConfigLayer, ConfigPlace, NAMES, file_in, folders_around, layer::PathConfinement, shown};

/// A repository, and the commit that its `HEAD` is compared with. Edits that are not committed are the user's own.
pub type TreeAndBase<'a> = (&'a WorkTree, &'a str);

impl Config {
    /// Reads the file at a repository's root. A pull request may accept findings in it, but may not point driftsim at
    /// files or hosts: where `HEAD` has another file than the base, or none, all other keys are the base's.
    pub fn of_repository(root: &Path, change: Option<TreeAndBase>) -> Result<Self, InputError> {
        let own = file_in(root);
        let Some(old) = change.and_then(|change| replaced_text(change, root)) else {
            return Self::read(own.as_slice());
        };
        let mut old = ConfigLayer::parse(own.as_ref().unwrap_or(&root.join(NAMES[0])), old)?;
        old.keys.allow.clear();
        let allow = own.map(|file| ConfigLayer::only_allow(&file, yaml::read_text(&file)?)).transpose()?;
        Ok(Self([old].into_iter().chain(allow).collect()))
    }
}

/// The settings files of a gate, each read once. A pull request may say how its chart is installed, while the base
/// says what is tested and how strictly.
#[derive(Default)]
pub struct GatedSettings {
    /// The layer of each folder that has been looked at, if it has one.
    layers: BTreeMap<PathBuf, Option<ConfigLayer>>,
    /// A sentence for each file whose edits wait for the merge.
    pub remarks: Vec<String>,
}

impl GatedSettings {
    /// The settings in the files around a chart.
    pub fn of_chart(&mut self, change: TreeAndBase, chart: &Path) -> Result<Config, InputError> {
        let (tree, _) = change;
        let mut layers = Vec::new();
        for folder in folders_around(Some(&tree.root), chart) {
            if !self.layers.contains_key(folder) {
                let layer = self.read(change, folder)?;
                self.layers.insert(folder.into(), layer);
            }
            layers.extend(self.layers[folder].clone());
        }
        Ok(Config(layers))
    }

    /// Reads the file in `folder`, with the base's keys where those count.
    fn read(&mut self, change: TreeAndBase, folder: &Path) -> Result<Option<ConfigLayer>, InputError> {
        let (tree, _) = change;
        let own = file_in(folder);
        let text = own.as_deref().map(yaml::read_text).transpose()?;
        let file = own.unwrap_or_else(|| shown(&folder.join(NAMES[0])));
        let Some(old) = replaced_text(change, folder) else {
            return text.map(|text| ConfigLayer::parse(&file, text)).transpose();
        };
        let confinement = PathConfinement { root: tree.root.clone(), trusted: old.clone() };
        let place = ConfigPlace::new(&file, &text.unwrap_or_default()).confined(confinement);
        // A broken file on the target branch must not stop the change that mends it.
        let old = ConfigPlace::new(&file, &old).read().unwrap_or_default();
        let mut is_overruled = false;
        let layer = ConfigLayer::amended(place, |keys| is_overruled = restore(keys, old))?;
        if is_overruled {
            self.remarks.push(format!(
                "The change edits what {} tests, or how strictly. That counts once it is merged.",
                file.display()
            ));
        }
        Ok(Some(layer))
    }
}

/// The text of the base's file in `folder`, if `HEAD` has another. The text is empty where the base has no file.
fn replaced_text((git, base): TreeAndBase, folder: &Path) -> Option<String> {
    let folder = git.inside(folder).ok()?;
    let text_at = |commit| NAMES.iter().find_map(|name| git.file_at(commit, &format!("./{folder}/{name}")));
    let old = text_at(base);
    (old != text_at("HEAD")).then(|| old.unwrap_or_default())
}

/// Puts back the `old` keys that say what is tested and how strictly. Returns whether any differed.
fn restore(keys: &mut ConfigFile, mut old: ConfigFile) -> bool {
    let mut old_charts = std::mem::take(&mut old.charts);
    let edited = std::mem::take(keys);
    let written = edited.clone();
    *keys = ConfigFile {
        release: edited.release,
        namespace: edited.namespace,
        values_files: edited.values_files,
        values: edited.values,
        set: edited.set,
        old_values_files: edited.old_values_files,
        old_values: edited.old_values,
        old_set: edited.old_set,
        server_side: edited.server_side,
        objects: edited.objects,
        prerequisites: edited.prerequisites,
        images: edited.images,
        variables: edited.variables,
        allow: edited.allow,
        upgrades: edited.upgrades,
        ct_config: edited.ct_config,
        // A chart that is no longer skipped is tested at once.
        skip: if edited.skip == Some(true) { old.skip } else { edited.skip },
        charts: edited.charts,
        ..old
    };
    for name in old_charts.keys() {
        keys.charts.entry(name.clone()).or_default();
    }
    for (name, own) in &mut keys.charts {
        restore(own, old_charts.remove(name).unwrap_or_default());
    }
    keys.charts.retain(|name, own| written.charts.contains_key(name) || *own != ConfigFile::default());
    *keys != written
}
