//! The limits that keep a repository from filling the memory or nesting for ever.

use driftsim_core::InputError;

use super::*;

#[test]
fn a_unit_whose_files_pass_a_limit_is_not_built() {
    let level = |depth: usize| format!("l{depth}: &l{depth} [{}]\n", format!("*l{},", depth - 1).repeat(9));
    let aliases = format!("l0: &l0 [a]\n{}", (1..10).map(level).collect::<String>());
    let many = settings("shop", "red").repeat(15_000);
    let site = RepositoryFixture::new();
    site.commit().unit("aliases", "", &aliases).unit("documents", "", &many).write("documents/more.yaml", &many);
    let SiteChange { unit_loader, old, new: unit_graph } = site.change();
    let refusal = unit_loader.changed_files(&old.origin.tree, Some(&old), &unit_graph).unwrap_err();
    assert!(refusal.is::<InputError>() && refusal.to_string().starts_with("aliases/all.yaml:"), "{refusal}");
    let problems = Vec::from_iter(
        unit_graph.units.values().filter_map(|definition| Some(definition.problem.as_ref()?.to_string())),
    );
    assert!(
        problems[0].starts_with("aliases/all.yaml:") && problems[0].contains("aliases repeat more"),
        "{problems:?}"
    );
    assert!(problems[1].contains("limit of 20000 documents"), "{problems:?}");
}

#[test]
fn a_kustomization_that_declares_renamed_copies_of_itself_is_refused() {
    let copy = |letter: &str| {
        let name = format!("'${{NAME}}{letter}'");
        kustomization("loop", &format!(", postBuild: {{substitute: {{NAME: {name}}}}}"))
            .replace("{name: loop", &format!("{{name: {name}"))
    };
    let site = RepositoryFixture::new();
    site.commit().unit("loop", ", postBuild: {substitute: {NAME: a}}", &["a", "b", "c"].map(copy).concat());
    let error = site.try_change().err().unwrap().to_string();
    assert!(error.contains("nested deeper than the limit of 12 units"), "{error}");
}

#[test]
fn files_with_the_same_bytes_are_measured_under_their_own_names() {
    let two_documents = "twin: 1\n---\ntwin: 2\n";
    let site = RepositoryFixture::new();
    site.commit().write("twins/a.txt", two_documents).write("twins/b.yaml", two_documents);
    let change = site.change();
    let count = |file: &str| change.new.origin.tree.documents_in(file.as_ref());
    assert_eq!(count("twins/a.txt"), Ok(0));
    assert_eq!(count("twins/b.yaml"), Ok(2));
}
