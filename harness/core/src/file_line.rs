//! A line of one of the user's files.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A file, and a line in it. It is shown as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileLine {
    pub file: String,
    /// The number of the line, counted from 1.
    pub line: usize,
}

impl fmt::Display for FileLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
