//! The changes that one receiver has yet to accept. Each stays until it is known to have arrived.

use serde::{Deserialize, Serialize};

use crate::model::{MINUTE, Notice, SECOND, Set, Time};

/// While one process sends, another leaves the outbox alone for this long. If the first was killed, the second then
/// takes over.
const CLAIM_DURATION: i64 = 45 * SECOND;
/// A claim that ends later than this from now was made by a wrong clock.
const LONGEST_PLAUSIBLE_CLAIM: i64 = 5 * MINUTE;

/// What a process does with its claim on an outbox.
#[derive(Clone, Copy)]
pub enum ClaimAction {
    RenewFrom(Time),
    Release,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outbox {
    /// Oldest first.
    #[serde(rename = "outbox")]
    waiting: Vec<Notice>,
    sending_until: Option<Time>,
    /// Stores of format 2 kept apart what a watch had begun to send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unconfirmed: Vec<Notice>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.unconfirmed.is_empty()
    }

    /// The waiting notices, with any `unconfirmed` ones of an older store moved to the front.
    pub fn notices(&mut self) -> &mut Vec<Notice> {
        self.waiting.splice(..0, std::mem::take(&mut self.unconfirmed));
        &mut self.waiting
    }

    /// Reserves the outbox for this process, and gives all its notices. `None` while another process is sending.
    pub fn claim(&mut self, now: Time) -> Option<Vec<Notice>> {
        if self.is_empty() {
            return Some(Vec::new());
        }
        if self.is_claimed(now) {
            return None;
        }
        self.sending_until = Some(now + CLAIM_DURATION);
        Some(self.notices().clone())
    }

    fn is_claimed(&self, now: Time) -> bool {
        let Some(until) = self.sending_until else { return false };
        if until <= now {
            return false;
        }
        // A claim by a process whose clock was far ahead is ignored, or it would block the outbox for that long.
        let is_from_wrong_clock = until - now > LONGEST_PLAUSIBLE_CLAIM;
        !is_from_wrong_clock
    }

    /// Adds notices that this process will send at once, and claims the outbox for it.
    pub fn add_claimed(&mut self, notices: &[Notice], now: Time) {
        if !notices.is_empty() {
            self.waiting.extend_from_slice(notices);
            self.sending_until = Some(now + CLAIM_DURATION);
        }
    }

    /// Puts the changes of these findings last, so that the others are tried first next time.
    pub fn postpone(&mut self, ids: &Set<String>) {
        self.notices().sort_by_key(|notice| ids.contains(&notice.id));
    }

    /// Removes the notices that are `done`, and renews or releases the claim.
    pub fn remove(&mut self, done: &[Notice], claim_action: ClaimAction) {
        self.notices().retain(|notice| !done.contains(notice));
        self.sending_until = match claim_action {
            ClaimAction::RenewFrom(now) => Some(now + CLAIM_DURATION),
            ClaimAction::Release => None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{DAY, Status};

    fn notices(names: &[&str]) -> Vec<Notice> {
        names.iter().map(|name| Notice::of_source(Status::Stale, name, String::new(), Time(0))).collect()
    }

    fn outbox(names: &[&str]) -> Outbox {
        Outbox { waiting: notices(names), ..Outbox::default() }
    }

    #[test]
    fn a_claim_keeps_others_off_until_it_lapses() {
        let mut outbox = outbox(&["a", "b"]);
        let claimed = outbox.claim(Time(0));
        assert_eq!(outbox.claim(Time(CLAIM_DURATION - 1)), None);
        assert_eq!(outbox.claim(Time(CLAIM_DURATION)), claimed);
    }

    #[test]
    fn a_claim_from_the_future_keeps_nobody_off() {
        let mut outbox = outbox(&["a"]);
        outbox.claim(Time(DAY));
        assert_eq!(outbox.claim(Time(0)), Some(notices(&["a"])));
    }

    #[test]
    fn what_was_not_removed_keeps_its_order() {
        let mut outbox = Outbox { unconfirmed: notices(&["a"]), ..outbox(&["b", "c"]) };
        outbox.claim(Time(0));
        outbox.remove(&notices(&["b"]), ClaimAction::Release);
        assert_eq!(outbox.claim(Time(1)), Some(notices(&["a", "c"])));
    }
}
