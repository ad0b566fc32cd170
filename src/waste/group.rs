//! Avoidable calls that have one fix.

use super::assessment::Avoidable;
use crate::model::waste::{MemberAverages, Pattern};
use crate::model::{Sym, Tenant, Window};

/// A group is worth a row from this many avoidable calls,
const LEAST_CALLS: u64 = 100;
/// or from this share of its server's time, if that is this long.
const LEAST_SERVER_SHARE: f64 = 0.05;
const LEAST_MICROS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GroupKey {
    pub tenant: Tenant,
    pub caller: Sym,
    pub operation: Sym,
    pub pattern: Pattern,
    pub is_suspected: bool,
}

/// The caller's own avoidable calls in one region and hour.
#[derive(Clone, Copy, Debug)]
pub struct WasteHour {
    pub span: Window,
    pub region: Sym,
    pub calls: u64,
}

#[derive(Clone, Debug)]
pub struct WasteGroup {
    pub key: GroupKey,
    /// How much of the period that it was added up over has data.
    pub logged_hours: f64,
    /// As in [`crate::model::waste::WasteRow`].
    pub calls: u64,
    pub avoidable_calls: u64,
    pub on_behalf_calls: u64,
    pub micros: u64,
    /// Everyone's, in its account.
    pub server_micros: u64,
    pub usd_per_month: f64,
    pub per_member: MemberAverages,
    /// In order of time.
    pub hours: Vec<WasteHour>,
    /// The row that says most about it.
    pub example: Avoidable,
    /// The group's label sets in the example's hour.
    pub label_sets: Vec<u32>,
}

impl WasteGroup {
    pub fn share_of_server_time(&self) -> Option<f64> {
        (self.micros > 0 && self.server_micros > 0).then(|| (self.micros as f64 / self.server_micros as f64).min(1.0))
    }

    pub fn is_worth_listing(&self) -> bool {
        let has_large_share = self.share_of_server_time().is_some_and(|share| share >= LEAST_SERVER_SHARE);
        let burdens_server = self.micros >= LEAST_MICROS && has_large_share;
        self.avoidable_calls >= LEAST_CALLS || burdens_server
    }
}
