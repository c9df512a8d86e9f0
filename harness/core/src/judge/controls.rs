//! The control trials of a recording, as the judge reads them.

use crate::{
    history::History,
    recording::{Control, ControlPurpose, Header},
};

/// The histories of the control trials that have this purpose and a recording.
pub(super) fn histories<'r>(header: &'r Header, purpose: &ControlPurpose) -> Vec<History<'r>> {
    let wanted = header.controls.iter().filter(|control| control.purpose == *purpose);
    wanted.filter_map(|control| control.recording.as_deref()).map(History::new).collect()
}

/// For each control trial without a recording, the question that it leaves open.
pub(super) fn not_checked(header: &Header) -> Vec<String> {
    let open_question = |control: &Control| {
        let question = match &control.purpose {
            ControlPurpose::TargetBranch => "whether the target branch has these findings too".into(),
            ControlPurpose::RepositoryBase => "whether the base has these findings too".into(),
            ControlPurpose::WithoutMove(title) => format!("which findings come with the move from {title}"),
            ControlPurpose::OtherValues => "whether the chart has objects with other values".into(),
            ControlPurpose::ReusedControlPlane => "what failed on the reused control plane".into(),
            ControlPurpose::FreshInstall => "whether a fresh install fails too".into(),
        };
        let missing = || format!("the recording {} is missing", control.file.as_deref().unwrap_or_default());
        format!("{question}: {}", control.obstacle.clone().unwrap_or_else(missing))
    };
    header.controls.iter().filter(|control| control.recording.is_none()).map(open_question).collect()
}
