use anyhow::Result;

use super::{Context, Engine};

pub(super) fn start(_context: Context) -> Result<Box<dyn Engine>> {
    anyhow::bail!("not written yet")
}
