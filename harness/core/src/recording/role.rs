//! What a step is for in the scenario that a command builds.

use serde::{Deserialize, Serialize};

/// The part that a step plays in a command's scenario. Commands find their steps by role, because a name is only a label.
///
/// A scenario file cannot state roles, so each of its steps is [`Other`](Self::Other).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepRole {
    /// Installs the version that the change starts from.
    Baseline,
    /// Delivers the installed version again, after the platform has moved.
    Redeliver,
    /// Upgrades to a version on the way to the one under test.
    Hop,
    /// Does by hand what the upgrade notes ask for, before or after the change.
    Note,
    /// Delivers the change under test.
    Change,
    /// Delivers the change under test a second time, with nothing altered.
    Repeat,
    /// Installs the version under test where no earlier version runs.
    FreshInstall,
    /// The step's kind says all there is to say, as for a rollback or a move of the platform.
    #[default]
    Other,
}
