//! Which files and folders are taken for bootstraps.

use super::*;
use crate::gitops::find_bootstraps;

fn found(site: &RepositoryFixture) -> Vec<String> {
    let programs = Arc::new(Programs::from_env(true, indicatif::MultiProgress::new()).unwrap());
    let sources = Sources::new(programs).unwrap();
    let tree = sources.tree(Some(site.0.path()), None).unwrap();
    find_bootstraps(&tree).into_keys().map(|path| path.display().to_string()).collect()
}

#[test]
fn a_folder_that_manages_itself_is_one_and_an_app_that_is_switched_off_is_none() {
    let site = RepositoryFixture::new();
    site.unit("apps", "", &kustomization("shop", "")).write("retired/wiki.yaml", &kustomization("wiki", ""));
    assert_eq!(found(&site), ["cluster"]);
    site.write("staging/sync.yaml", &kustomization("staging", ""));
    assert_eq!(found(&site), ["cluster", "staging"]);
}

#[test]
fn the_folder_that_flux_operator_syncs_is_one() {
    let site = RepositoryFixture::for_argo_cd(&kustomization("apps", ""));
    site.write("apps/flux/values.yaml", "instance: {sync: {path: ./cluster}}");
    site.write("retired/wiki.yaml", &kustomization("wiki", ""));
    assert_eq!(found(&site), ["cluster"]);
}

#[test]
fn an_application_that_no_other_reads_is_one_with_its_folder_if_it_has_company() {
    let site = RepositoryFixture::for_argo_cd(&application("apps", "in-cluster"));
    site.write("apps/shop.yaml", &application("shop", "in-cluster"));
    site.write(".github/sample.yaml", &application("sample", "in-cluster"));
    assert_eq!(found(&site), ["cluster/sync.yaml"]);
    site.write("cluster/more/tools.yaml", &application("tools", "in-cluster"));
    assert_eq!(found(&site), ["cluster"]);
}

#[test]
fn a_folder_that_is_called_a_bootstrap_is_taken_whole_even_if_it_is_hidden() {
    let site = RepositoryFixture::for_argo_cd("");
    site.write(".bootstrap/root.yaml", &application("apps", "in-cluster"));
    assert_eq!(found(&site), [".bootstrap"]);
}
