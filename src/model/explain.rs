//! The result of `explain`. Field names are JSON keys.

use serde::Serialize;

use super::evidence::Cadence;
use super::findings::Announcement;
use super::{Dim, Finding, Window};

#[derive(Serialize)]
pub struct Explanation {
    pub subject: String,
    pub account: String,
    pub account_name: Option<String>,
    pub team: Option<String>,
    /// The time that was examined.
    pub window: Window,
    pub calls: u64,
    pub per_hour: f64,
    pub past_per_hour: Option<f64>,
    pub dimensions: Vec<Contrast>,
    /// For counts, the command that asks Athena for minutes and addresses.
    pub drill_down: Option<String>,
    /// What runs have said of the finding that was asked for.
    pub history: Vec<Announcement>,
    pub notes: Vec<String>,
    /// The finding that was asked for by id.
    #[serde(skip)]
    pub finding: Option<Finding>,
    /// Every finding that a caller is part of, the suppressed ones too, and those that it is a victim of.
    #[serde(skip)]
    pub part_of: Vec<Finding>,
    #[serde(skip)]
    pub victim_of: Vec<Finding>,
    /// How far a caller's main operation is from being flagged. `None` if it has no past to be judged by.
    #[serde(skip)]
    pub margin: Option<Margin>,
    /// The fleet whose other members are the subject's peers. Without one, they are the other callers of its operations.
    #[serde(skip)]
    pub fleet: Option<String>,
    #[serde(skip)]
    pub growth: Growth,
    /// The cadence of the subject's busiest member, with the operation.
    #[serde(skip)]
    pub cadence: Option<(Cadence, String)>,
    #[serde(skip)]
    pub has: InputFields,
    /// What the drill-down would search for.
    #[serde(skip)]
    pub drill_down_name: Option<String>,
}

/// What the input offers.
pub struct InputFields {
    pub events: bool,
    pub errors: bool,
    pub addresses: bool,
}

/// In calls an hour.
pub struct Margin {
    pub operation: String,
    pub highest: f64,
    pub threshold: f64,
    /// Without any, the first half of the time sets the threshold for the second.
    pub has_history: bool,
}

/// Members active at a time, and the calls an hour of each.
#[derive(Clone, Copy)]
pub struct MemberLoad {
    pub members: f64,
    pub per_hour_each: f64,
}

pub struct Growth {
    pub now: MemberLoad,
    pub then: MemberLoad,
    /// With no past, `then` is that of its peers.
    pub against_peers: bool,
    pub more_members: bool,
    pub busier_members: bool,
}

#[derive(Serialize)]
pub struct Contrast {
    pub dimension: Dim,
    pub value: Option<String>,
    pub share: f64,
    pub peers_share: Option<f64>,
    pub past_share: Option<f64>,
    pub stands_out: bool,
}
