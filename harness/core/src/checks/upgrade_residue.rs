use super::Check;

pub(super) const CHECK: Check = Check { summary: "", explanation: "", run: |_, _| {} };
