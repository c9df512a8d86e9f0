//! Which units read each changed file, and which blind spots put it in doubt.

use super::*;

/// Each changed file with its readers, and with the object that puts it in doubt.
fn files(site: &RepositoryFixture) -> Vec<String> {
    let SiteChange { unit_loader, old, new } = site.change();
    let line = |file: crate::ChangedFile| {
        let readers =
            file.readers.iter().filter(|key| key.kind != "Bootstrap").map(|key| format!(" read by {}", key.name));
        let doubt = file.doubt.iter().map(|doubt| format!(" doubted by {}", doubt.split(' ').next().unwrap()));
        format!("{}{}", file.path.display(), readers.chain(doubt).collect::<String>())
    };
    unit_loader.changed_files(&old.origin.tree, Some(&old), &new).unwrap().into_iter().map(line).collect()
}

/// Makes a unit one that cannot be loaded.
const PLUGIN: &str = "generators: ['{apiVersion: example.test/v1, kind: Decrypt}']\n";

#[test]
fn a_unit_that_does_not_load_puts_in_doubt_only_what_it_could_read() {
    let site = RepositoryFixture::new();
    site.unit("shop", "", "").write("shop/kustomization.yaml", &format!("{PLUGIN}resources: [../common]"));
    site.write("common/kustomization.yaml", "resources: [all.yaml]").write("common/all.yaml", &settings("shop", "red"));
    site.unit("wiki", "", &settings("wiki", "red")).commit();
    site.write("shop/README.md", "Words.").write("other/all.yaml", &settings("other", "red"));
    let change = site.change();
    assert!(change.unit_loader.reach(Some(&change.old), &change.new, false).unwrap().changed.is_empty());

    site.replace("common/all.yaml", "red", "blue").replace("wiki/all.yaml", "red", "blue");
    let expected = [
        "common/all.yaml doubted by Kustomization/flux-system/shop",
        "other/all.yaml",
        "shop/README.md",
        "wiki/all.yaml read by wiki",
    ];
    assert_eq!(files(&site), expected);
}

#[test]
fn a_unit_that_hides_further_units_puts_every_unread_manifest_in_doubt() {
    let site = RepositoryFixture::new();
    site.unit("apps", "", &kustomization("shop", ""))
        .write("apps/kustomization.yaml", &format!("{PLUGIN}resources: [all.yaml]"));
    site.commit().write("shop/all.yaml", &settings("shop", "red"));
    for inert in ["README.md", ".github/workflows/ci.yml", "renovate.json", "scripts/backup.sh"] {
        site.write(inert, "{}");
    }
    let doubted = Vec::from_iter(files(&site).into_iter().filter(|line| line.contains("doubted")));
    assert_eq!(doubted, ["shop/all.yaml doubted by Kustomization/flux-system/apps"]);
}

#[test]
fn a_folder_that_only_a_resource_set_deploys_is_in_doubt() {
    let template = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}, \
        spec: {path: './teams/<< inputs.team >>', sourceRef: {kind: GitRepository, name: platform}}}";
    let set = object(
        "fluxcd.controlplane.io/v1",
        "ResourceSet",
        "flux-system/teams",
        &format!("spec: {{resources: [{template}]}}"),
    );
    let site = RepositoryFixture::new();
    site.write("cluster/teams.yaml", &set).write("teams/a/all.yaml", &settings("a", "red")).commit();
    site.replace("teams/a/all.yaml", "red", "blue").write("staging/all.yaml", &settings("a", "red"));
    assert_eq!(files(&site), ["staging/all.yaml", "teams/a/all.yaml doubted by ResourceSet/flux-system/teams"]);
}

#[test]
fn a_base_that_is_fetched_by_the_repositorys_own_address_is_in_doubt() {
    let site = RepositoryFixture::new();
    let bases = format!("resources: ['{ORIGIN}//common?ref=main', '{ORIGIN}//pinned?ref=v1.0.0']");
    site.unit("shop", "", "").write("shop/kustomization.yaml", &bases).commit();
    site.write("common/all.yaml", &settings("shop", "red")).write("pinned/all.yaml", &settings("shop", "red"));
    assert_eq!(files(&site), ["common/all.yaml doubted by Kustomization/flux-system/shop", "pinned/all.yaml"]);
}

#[test]
fn a_root_that_comes_from_a_bucket_may_be_this_repository() {
    let site = RepositoryFixture::new();
    site.replace("cluster/sync.yaml", "GitRepository", "Bucket")
        .replace("cluster/sync.yaml", "./cluster", "./")
        .commit();
    site.write("README.md", "Words.").write("shop/all.yaml", &settings("shop", "red"));
    assert_eq!(files(&site), ["README.md", "shop/all.yaml doubted by Kustomization/flux-system/cluster"]);
}

#[test]
fn a_file_that_a_generator_looks_at_is_in_doubt_if_a_deployer_reads_it() {
    let generator = format!("{{git: {{repoURL: '{ORIGIN}', revision: HEAD, directories: [{{path: 'apps/*'}}]}}}}");
    let set = object(
        "argoproj.io/v1alpha1",
        "ApplicationSet",
        "argocd/apps",
        &format!("spec: {{generators: [{generator}]}}"),
    );
    let deployer = format!("spec: {{repo: '{ORIGIN}', paths: [apps/edge]}}");
    let site = RepositoryFixture::for_argo_cd(
        &(set + &object("fleet.cattle.io/v1alpha1", "GitRepo", "fleet/edge", &deployer)),
    );
    site.write("apps/edge/all.yaml", &settings("edge", "red")).commit();
    site.replace("apps/edge/all.yaml", "red", "blue").write("apps/shop/config.json", "{}");
    assert_eq!(
        files(&site),
        ["apps/edge/all.yaml doubted by GitRepo/fleet/edge", "apps/shop/config.json read by apps"]
    );
}

#[test]
fn the_bootstrap_takes_an_upper_case_ending_only_from_a_file_that_is_named() {
    let site = RepositoryFixture::new();
    site.commit().write("extra/a.yaml", &settings("lower", "red")).write("extra/b.YAML", &settings("upper", "red"));
    let SiteChange { unit_loader, new, .. } = site.change();
    for (path, namespace) in [("extra", "lower"), ("extra/b.YAML", "upper")] {
        let objects = unit_loader.objects(&new.origin.tree, path.as_ref()).unwrap();
        assert_eq!(Vec::from_iter(objects.iter().map(|object| object.namespace())), [Some(namespace)]);
    }
}

#[test]
fn an_object_without_a_manifest_of_its_own_is_placed_at_the_edit_that_follows_its_units_name() {
    let site = RepositoryFixture::new();
    let notes = "# wiki: red\n# name: shop\n# size: 1\n# colour: red\n";
    site.unit("shop", "", &(notes.to_string() + &settings("shop", "red"))).commit();
    site.write("shop/all.yaml", &(notes.replace("red", "blue") + &settings("shop", "red")));
    let SiteChange { old, new, .. } = site.change();
    let file = std::path::Path::new("shop/all.yaml");
    let edited = crate::gitops::EditedFiles { paths: vec![file], before: Some(&old.origin.tree) };
    let lines = ["shop", "unnamed"].map(|name| edited.line_for(&new.origin.tree, file, name));
    assert_eq!(lines, [Some(4), Some(1)]);
}
