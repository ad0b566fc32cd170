//! Reasons to think that something unusual is no bug. Each needs evidence of its own, and only ever lowers a finding.
//! A rule says which of them apply to it.

mod history;
mod members;
mod moved;
mod person;
mod size;
mod suspect;

pub use suspect::Suspect;

use super::candidate::Candidate;
use crate::model::evidence::SuppressionReason;

/// In the order in which they are tried, whatever the rule. The one that tells a reader most comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suppression {
    Schedule,
    Habit,
    Person,
    Move,
    NewlyLogged,
    OldNews,
    BusyDay,
    ShortHistory,
    NewTool,
    Brief,
    ScaleOut,
    Small,
    BiggerMember,
    EvenFleet,
    ShortLivedMembers,
    Teardown,
}

impl Suppression {
    fn check(self, suspect: &Suspect) -> Option<SuppressionReason> {
        match self {
            Suppression::Schedule => history::schedule(suspect),
            Suppression::Habit => history::habit(suspect),
            Suppression::Person => person::person(suspect),
            Suppression::Move => moved::moved(suspect),
            Suppression::NewlyLogged => history::newly_logged(suspect),
            Suppression::OldNews => history::old_news(suspect),
            Suppression::BusyDay => history::busy_day(suspect),
            Suppression::ShortHistory => history::short_history(suspect),
            Suppression::NewTool => history::new_tool(suspect),
            Suppression::Brief => size::brief(suspect),
            Suppression::ScaleOut => members::scale_out(suspect),
            Suppression::Small => size::small(suspect),
            Suppression::BiggerMember => members::bigger_member(suspect),
            Suppression::EvenFleet => members::even_fleet(suspect),
            Suppression::ShortLivedMembers => members::short_lived_members(suspect),
            Suppression::Teardown => members::teardown(suspect),
        }
    }
}

impl Suspect<'_> {
    /// The reason from the first of `suppressions` that applies, in the order of [`Suppression`].
    pub fn suppression(&self, suppressions: &[Suppression]) -> Option<SuppressionReason> {
        let mut in_order = suppressions.to_vec();
        in_order.sort_unstable();
        in_order.into_iter().find_map(|suppression| suppression.check(self))
    }

    /// The candidate, suppressed if any of these applies. This also fills in `far_exceeds_past_peak`, by which a
    /// candidate that is suppressed as brief can still be read by the minute and judged again.
    pub fn apply_suppressions(&self, suppressions: &[Suppression]) -> Candidate {
        Candidate {
            suppression: self.suppression(suppressions),
            far_exceeds_past_peak: self.far_exceeds_past_peak(),
            ..self.candidate.clone()
        }
    }
}
