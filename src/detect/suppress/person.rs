//! The suppression of what a person does by hand.

use super::suspect::Suspect;
use crate::caller::people;
use crate::detect::params;
use crate::model::evidence::SuppressionReason;

pub fn person(suspect: &Suspect) -> Option<SuppressionReason> {
    let traffic = suspect.context.traffic;
    let span = suspect.candidate.span();
    let by_people = traffic.share(suspect.points, span, |label_set| people::is_signed_in(traffic.facts, label_set));
    (suspect.length() <= params::LONGEST_RUN_BY_HAND && by_people > Some(0.5)).then_some(SuppressionReason::Person)
}
