//! The rule that no two modules of a crate import each other, directly or by way of others.
//!
//! An import counts between the two siblings under which the importer and the imported item lie: when `a::x` uses
//! `b::y`, `a` imports `b`. A module and its ancestors may use each other's own items freely.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    SourceFiles,
    module_tree::{ModulePath, ModuleTree, PathMention},
};

/// For each module, the siblings that it imports, each with the first mention that does so.
type SiblingImports<'a> = BTreeMap<ModulePath, BTreeMap<ModulePath, &'a PathMention>>;

/// One message for each circle in any crate.
pub(super) fn violations(files: &SourceFiles) -> Vec<String> {
    let roots = files.keys().filter(|file| file.ends_with("src/lib.rs") || file.ends_with("src/main.rs"));
    roots.flat_map(|root| circles_of_crate(files, root)).collect()
}

/// One message for each group of modules that all reach each other, with the imports that tie the group together.
fn circles_of_crate(files: &SourceFiles, root: &Path) -> Vec<String> {
    let tree = ModuleTree::read(files, root);
    let imports = sibling_imports(&tree);
    let mut groups = BTreeSet::new();
    for module in imports.keys() {
        let mut group = reachable(&imports, module);
        group.retain(|other| reachable(&imports, other).contains(module));
        if !group.is_empty() {
            groups.insert(group);
        }
    }
    groups.iter().map(|group| describe(root, &imports, group)).collect()
}

/// Works out from every mentioned path which sibling imports which.
fn sibling_imports(tree: &ModuleTree) -> SiblingImports<'_> {
    let mut imports = SiblingImports::new();
    for (importer, mention) in tree.mentions() {
        for imported in tree.modules_behind(importer, &mention.segments) {
            // The two paths never differ when one module is an ancestor of the other.
            if let Some(fork) = importer.iter().zip(&imported).position(|(left, right)| left != right) {
                let siblings = imports.entry(importer[..=fork].to_vec()).or_default();
                siblings.entry(imported[..=fork].to_vec()).or_insert(mention);
            }
        }
    }
    imports
}

/// The modules that `start` reaches through one import or more.
fn reachable<'a>(imports: &'a SiblingImports, start: &'a ModulePath) -> BTreeSet<&'a ModulePath> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        let Some(siblings) = imports.get(module) else { continue };
        for sibling in siblings.keys() {
            if reached.insert(sibling) {
                pending.push(sibling);
            }
        }
    }
    reached
}

/// The message for one group: its modules, and a line for each import between two of them.
fn describe(root: &Path, imports: &SiblingImports, group: &BTreeSet<&ModulePath>) -> String {
    let names: Vec<String> = group.iter().map(|module| module.join("::")).collect();
    let mut message = format!("modules of {} import each other: {}", root.display(), names.join(", "));
    for importer in group {
        for (imported, mention) in &imports[*importer] {
            if group.contains(imported) {
                message += &format!(
                    "\n    {}: {} imports {} (`{}`)",
                    mention.line,
                    importer.join("::"),
                    imported.join("::"),
                    mention.segments.join("::")
                );
            }
        }
    }
    message
}
