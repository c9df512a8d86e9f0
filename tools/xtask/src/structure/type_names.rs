//! The rule that no two `pub` or `pub(crate)` types of the workspace share a name.

use std::{collections::BTreeMap, path::Path};

use syn::{
    Item, Visibility,
    visit::{self, Visit},
};

use super::{SourceFiles, SourceLine};

/// One message for each name that several public types have, with the place of each.
pub(super) fn violations(files: &SourceFiles) -> Vec<String> {
    let mut definitions = BTreeMap::new();
    for (file, syntax) in files {
        TypeFinder { file, definitions: &mut definitions }.visit_file(syntax);
    }
    let mut violations = Vec::new();
    for (name, lines) in definitions {
        if lines.len() > 1 {
            let places: String = lines.iter().map(|line| format!("\n    {line}")).collect();
            violations.push(format!("{} public types are named `{name}`:{places}", lines.len()));
        }
    }
    violations
}

/// Walks one file and notes where each public type is defined.
struct TypeFinder<'a> {
    file: &'a Path,
    definitions: &'a mut BTreeMap<String, Vec<SourceLine>>,
}

impl Visit<'_> for TypeFinder<'_> {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Struct(item) if is_public(&item.vis) => &item.ident,
            Item::Enum(item) if is_public(&item.vis) => &item.ident,
            Item::Union(item) if is_public(&item.vis) => &item.ident,
            Item::Trait(item) if is_public(&item.vis) => &item.ident,
            Item::Type(item) if is_public(&item.vis) => &item.ident,
            _ => return visit::visit_item(self, item),
        };
        self.definitions.entry(name.to_string()).or_default().push(SourceLine::of(self.file, name.span()));
    }
}

fn is_public(visibility: &Visibility) -> bool {
    match visibility {
        Visibility::Public(_) => true,
        Visibility::Restricted(restricted) => restricted.path.is_ident("crate"),
        Visibility::Inherited => false,
    }
}
