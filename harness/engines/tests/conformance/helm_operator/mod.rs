//! What the real helm-operator has been seen to do, as cases that run unchanged against the model and against it.
//!
//! The cases assert states and counts, never rates. results/helm-operator-conformance.md lists them.

mod bench;
mod charts;
mod failures;
mod incidents;
mod loops;
mod objects;

/// Makes two tests of each case: one against the model, with the given attributes, and one against the real program.
macro_rules! cases {
    ($($(#[$tier:meta])* $file:ident::$case:ident),* $(,)?) => {
        mod model {
            $(#[test]
            $(#[$tier])*
            fn $case() {
                super::$file::$case(&mut super::bench::OperatorBench::new(stringify!($case), false));
            })*
        }

        mod real {
            $(#[test]
            #[ignore = "needs the helm-operator program, on PATH or in DRIFTSIM_HELM_OPERATOR"]
            fn $case() {
                super::$file::$case(&mut super::bench::OperatorBench::new(stringify!($case), true));
            })*
        }
    };
}

cases![
    loops::row_01_a_stable_chart_rests_at_the_first_revision,
    loops::row_02_a_random_template_upgrades_back_to_back,
    loops::row_03_a_lookup_or_generate_secret_upgrades_in_every_pass,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    loops::row_04_a_server_dry_run_ends_the_quiet_loop,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    loops::row_05_a_timestamp_rests_until_the_next_trigger,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    loops::row_06_only_the_manifests_text_makes_a_revision,
    failures::row_07_a_failed_install_is_uninstalled_and_tried_again,
    failures::row_08_a_failed_upgrade_is_rolled_back_and_tried_again,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    failures::row_09_the_rollback_fails_if_the_upgrade_drops_an_object,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    failures::row_10_a_forced_rollback_fails_on_a_claim_and_a_job,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    failures::row_11_what_a_failed_rollback_left_leaks_if_cluster_scoped,
    objects::row_12_watched_objects_are_restored_at_once,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    objects::row_13_other_objects_wait_for_the_next_pass,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    objects::row_14_hooks_and_the_crds_folder_are_never_restored,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    objects::row_15_an_upgrade_ignores_the_crds_folder,
    objects::row_16_a_deletion_leaves_kept_objects_cluster_hooks_and_crds,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    objects::row_17_only_uninstall_wait_waits_for_a_finalizer,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    incidents::row_18_an_immutable_selector_is_retried_for_ever,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    incidents::row_19_a_generated_password_changes_in_every_revision,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    incidents::row_20_a_job_with_a_ttl_is_created_again_and_again,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    incidents::row_21_a_webhook_made_by_a_hook_outlives_its_service,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    incidents::row_22_a_crd_in_the_crds_folder_keeps_its_schema,
    #[ignore = "nightly: a sample of these cases runs in every `cargo test`"]
    incidents::row_23_every_pass_undoes_the_autoscaler,
];
