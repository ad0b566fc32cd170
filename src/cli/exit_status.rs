//! Exit codes.

/// How a command that did its job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Done = 0,
    Findings = 1,
    Incomplete = 3,
}

pub const FAILED: u8 = 2;
