//! Events as they may be shown: in a list, or as the trigger of a finding.

use crate::caller::agents::{Agent, program};
use crate::caller::people::{Actor, register_target_users};
use crate::detect::trigger::LinkedWrite;
use crate::model::trigger::Trigger;
use crate::model::{Dim, Facts, ShownCall, StoredCall, UNKNOWN};
use crate::redact::Redactor;

/// An event may name a person who is in no rollup, so each event's names are registered before it is shown.
pub struct CallRedactor<'a> {
    pub facts: &'a Facts,
    pub redactor: &'a Redactor,
}

impl CallRedactor<'_> {
    /// Registers the names in `call` with the redactor. Returns whether the call's session names whoever made it.
    pub fn register_names(&self, call: &StoredCall) -> bool {
        let agent = Agent::parse(&call[Dim::UserAgent]).label();
        let actor = Actor {
            principal: &call[Dim::Principal],
            principal_id: &call[Dim::PrincipalId],
            session: &call[Dim::Session],
            via: &call[Dim::Via],
            program: program(&agent),
        };
        actor.register_names(self.redactor);
        for dim in [Dim::Resource, Dim::Related] {
            register_target_users(self.redactor, &call[Dim::Operation], &call[dim]);
        }
        actor.is_named_by_session()
    }

    fn show(&self, text: &str) -> Option<String> {
        (!text.is_empty()).then(|| self.facts.show_value(text))
    }

    /// An event with its text redacted for showing. `account` and `caller` must be redacted already.
    pub fn call(&self, call: &StoredCall, account: &str, caller: &str) -> ShownCall {
        self.register_names(call);
        let field = |dim: Dim| self.show(&call[dim]);
        ShownCall {
            time: call.time,
            id: call.id.as_deref().and_then(|id| self.show(id)),
            account: account.to_owned(),
            region: field(Dim::Region),
            caller: caller.to_owned(),
            principal: field(Dim::Principal),
            session: field(Dim::Session),
            source_ip: field(Dim::SourceIp),
            operation: field(Dim::Operation).unwrap_or_default(),
            resource: field(Dim::Resource),
            request: field(Dim::Request),
            error: field(Dim::Error),
            message: field(Dim::Message),
            seconds: call.seconds,
        }
    }

    /// The write that came just before a finding, with its text redacted for showing.
    pub fn trigger(&self, LinkedWrite { write, link, resource, is_removal, delay }: &LinkedWrite) -> Trigger {
        let is_named_by_session = self.register_names(write);
        let field = |dim: Dim| self.show(&write[dim]);
        Trigger {
            id: write.id.as_deref().and_then(|id| self.show(id)),
            time: write.time,
            account: field(Dim::Account).unwrap_or_default(),
            operation: field(Dim::Operation).unwrap_or_default(),
            principal: field(Dim::Principal).unwrap_or(UNKNOWN.into()),
            session: field(Dim::Session),
            resource: self.show(resource),
            link: *link,
            is_named_by_session,
            is_removal: *is_removal,
            delay: *delay,
        }
    }
}
