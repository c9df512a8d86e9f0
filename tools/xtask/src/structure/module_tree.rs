//! The modules of one crate without its tests, the paths that each of them mentions, and where those paths lead.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::{
    Attribute, Item, UseTree,
    visit::{self, Visit},
};

use super::{SourceFiles, SourceLine};

/// A module's path from the root of its crate. The root's own is empty.
pub(super) type ModulePath = Vec<String>;

/// A path as the code spells it, in a `use` or anywhere else.
pub(super) struct PathMention {
    pub segments: Vec<String>,
    pub line: SourceLine,
}

/// The names that one module brings into scope, and the paths that it mentions.
#[derive(Default)]
struct ModuleScope {
    /// The path behind each name that a `use` binds.
    imports: BTreeMap<String, Vec<String>>,
    /// The path before the `*` of each glob import.
    globs: Vec<Vec<String>>,
    /// The names of the module's own types, functions and constants.
    items: BTreeSet<String>,
    mentions: Vec<PathMention>,
}

/// The modules of one crate, each with its scope.
pub(super) struct ModuleTree {
    modules: BTreeMap<ModulePath, ModuleScope>,
}

impl ModuleTree {
    /// Reads the crate whose `lib.rs` or `main.rs` is `root`.
    pub fn read(files: &SourceFiles, root: &Path) -> Self {
        let mut modules = BTreeMap::from([(ModulePath::new(), ModuleScope::default())]);
        let folder = root.with_file_name("");
        ScopeReader { files, modules: &mut modules, module: Vec::new(), file: root, folder }.visit_file(&files[root]);
        Self { modules }
    }

    /// Every path that is mentioned, with the module that mentions it.
    pub fn mentions(&self) -> impl Iterator<Item = (&ModulePath, &PathMention)> {
        self.modules.iter().flat_map(|(module, scope)| scope.mentions.iter().map(move |mention| (module, mention)))
    }

    /// The modules of this crate that a path passes through, re-exports included, on its way from `from` to its item.
    pub fn modules_behind(&self, from: &ModulePath, segments: &[String]) -> BTreeSet<ModulePath> {
        let mut resolver = PathResolver { tree: self, passed: BTreeSet::new(), in_progress: Vec::new() };
        resolver.follow(from, segments);
        resolver.passed
    }
}

/// What a path or a name stands for.
enum Resolved {
    Module(ModulePath),
    /// Anything else that is in scope, be it of this crate or of another.
    Item,
}

/// Follows one path through the imports and re-exports of a crate.
struct PathResolver<'a> {
    tree: &'a ModuleTree,
    passed: BTreeSet<ModulePath>,
    /// The look-ups that are under way. Globs that import each other would repeat them without end.
    in_progress: Vec<(ModulePath, String)>,
}

impl PathResolver<'_> {
    /// Resolves a path as the module `from` spells it. Returns `None` if a name on the way is not in this crate.
    fn follow(&mut self, from: &ModulePath, segments: &[String]) -> Option<Resolved> {
        let mut module = from.clone();
        for segment in segments {
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => module.truncate(module.len().saturating_sub(1)),
                name => match self.look_up(&module, name)? {
                    Resolved::Module(next) => module = next,
                    Resolved::Item => return Some(Resolved::Item),
                },
            }
            self.passed.insert(module.clone());
        }
        Some(Resolved::Module(module))
    }

    /// Resolves one name in a module, unless that very look-up is already under way.
    fn look_up(&mut self, module: &ModulePath, name: &str) -> Option<Resolved> {
        let key = (module.clone(), name.to_owned());
        if self.in_progress.contains(&key) {
            return None;
        }
        self.in_progress.push(key);
        let resolved = self.look_up_in_scope(module, name);
        self.in_progress.pop();
        resolved
    }

    /// Looks for a name among a module's children, its own items, its imports and its globs, in that order.
    fn look_up_in_scope(&mut self, module: &ModulePath, name: &str) -> Option<Resolved> {
        let tree = self.tree;
        let child = [module.as_slice(), &[name.to_owned()]].concat();
        if tree.modules.contains_key(&child) {
            return Some(Resolved::Module(child));
        }
        let scope = &tree.modules[module];
        if scope.items.contains(name) {
            return Some(Resolved::Item);
        }
        if let Some(path) = scope.imports.get(name) {
            return self.follow(module, path).or(Some(Resolved::Item));
        }
        for glob in &scope.globs {
            let passed_before = self.passed.clone();
            let resolved = self.follow(module, &[glob.as_slice(), &[name.to_owned()]].concat());
            if resolved.is_some() {
                return resolved;
            }
            self.passed = passed_before;
        }
        None
    }
}

/// Walks one module, fills in its scope, and starts a reader for each of its children.
struct ScopeReader<'a> {
    files: &'a SourceFiles,
    modules: &'a mut BTreeMap<ModulePath, ModuleScope>,
    module: ModulePath,
    file: &'a Path,
    /// The folder that holds the files of the module's children.
    folder: PathBuf,
}

impl ScopeReader<'_> {
    fn scope(&mut self) -> &mut ModuleScope {
        self.modules.entry(self.module.clone()).or_default()
    }

    /// Notes that the module mentions a path.
    fn mention(&mut self, path: &[Ident]) {
        let Some(last) = path.last() else { return };
        let mention = PathMention { segments: names(path), line: SourceLine::of(self.file, last.span()) };
        self.scope().mentions.push(mention);
    }

    /// Notes a path outside a `use`. A single lower-case word is left out, since it may be a local variable.
    fn mention_in_code(&mut self, path: &[Ident]) {
        if path.len() > 1 || path.iter().any(|word| word.to_string().starts_with(char::is_uppercase)) {
            self.mention(path);
        }
    }

    /// Notes that a `use` binds `name` to `path`.
    fn import(&mut self, name: &Ident, path: &[Ident]) {
        self.scope().imports.insert(name.to_string(), names(path));
        self.mention(path);
    }

    /// Notes each name and glob of a `use` tree that stands after `prefix`.
    fn read_use(&mut self, prefix: &[Ident], tree: &UseTree) {
        let extended = |segment: &Ident| [prefix, std::slice::from_ref(segment)].concat();
        match tree {
            UseTree::Path(path) => self.read_use(&extended(&path.ident), &path.tree),
            UseTree::Name(leaf) => match prefix.last() {
                Some(module) if leaf.ident == "self" => self.import(module, prefix),
                _ => self.import(&leaf.ident, &extended(&leaf.ident)),
            },
            UseTree::Rename(leaf) => self.import(&leaf.rename, &extended(&leaf.ident)),
            UseTree::Glob(_) => {
                self.scope().globs.push(names(prefix));
                self.mention(prefix);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use(prefix, tree);
                }
            }
        }
    }

    /// Reads a child module, be it written in place or in a file of its own.
    fn read_child(&mut self, child: &syn::ItemMod) {
        let name = child.ident.to_string();
        let folder = self.folder.join(&name);
        let module = [self.module.as_slice(), &[name]].concat();
        let candidates = [folder.with_extension("rs"), folder.join("mod.rs")];
        let own_file = candidates.iter().find_map(|path| self.files.get_key_value(path));
        let (file, items) = match (&child.content, own_file) {
            (Some((_, items)), _) => (self.file, items),
            (None, Some((path, syntax))) => (path.as_path(), &syntax.items),
            (None, None) => return,
        };
        self.modules.entry(module.clone()).or_default();
        let mut reader = ScopeReader { files: self.files, modules: self.modules, module, file, folder };
        for item in items {
            reader.visit_item(item);
        }
    }

    /// A macro's arguments have no syntax tree, so each run of identifiers joined by `::` counts as a path.
    fn scan_macro_arguments(&mut self, tokens: TokenStream) {
        let mut path = Vec::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if colons != 2 {
                self.mention_in_code(&path);
                path.clear();
            }
            colons = 0;
            match token {
                TokenTree::Ident(segment) => path.push(segment),
                TokenTree::Group(group) => self.scan_macro_arguments(group.stream()),
                _ => {}
            }
        }
        self.mention_in_code(&path);
    }
}

impl Visit<'_> for ScopeReader<'_> {
    fn visit_item(&mut self, item: &Item) {
        if is_for_tests(attributes(item)) {
            return;
        }
        if let Some(name) = defined_name(item) {
            self.scope().items.insert(name.to_string());
        }
        match item {
            Item::Mod(child) => self.read_child(child),
            Item::Use(import) => self.read_use(&[], &import.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_for_tests(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<Ident> = path.segments.iter().map(|segment| segment.ident.clone()).collect();
        self.mention_in_code(&segments);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan_macro_arguments(call.tokens.clone());
    }
}

fn names(path: &[Ident]) -> Vec<String> {
    path.iter().map(Ident::to_string).collect()
}

/// The name of a type, function or constant that the item defines.
fn defined_name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

/// Whether one of the attributes is `#[cfg(test)]` or `#[cfg(all(test, ..))]`.
fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            condition == "test" || condition.starts_with("all(test,")
        }
        _ => false,
    })
}
