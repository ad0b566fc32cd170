//! Who made an AWS call: a principal and a session from any kind of `userIdentity`.

use std::borrow::Cow;

use crate::format::json::Node;
use crate::format::record::{Field, Record, numbers};
use crate::model::is_account_id;

/// The members of `userIdentity` that name a caller. Exports have any subset of them.
#[derive(Debug, Default, PartialEq)]
pub struct Identity<'a> {
    pub kind: Cow<'a, str>,
    pub arn: Cow<'a, str>,
    pub account: Cow<'a, str>,
    pub user_name: Cow<'a, str>,
    pub principal_id: Cow<'a, str>,
    pub invoked_by: Cow<'a, str>,
    pub issuer_arn: Cow<'a, str>,
    pub issuer_name: Cow<'a, str>,
    pub on_behalf_of: Cow<'a, str>,
}

#[derive(Debug, Default, PartialEq)]
pub struct ResolvedIdentity<'a> {
    pub principal: &'a str,
    /// The full ARN or id.
    pub principal_id: &'a str,
    pub session: &'a str,
    /// The service that acted for the principal.
    pub via: &'a str,
}

/// The account and the resource of an ARN.
fn split_arn(arn: &str) -> Option<(&str, &str)> {
    // Nearly every ARN starts like this and goes on with a 12-digit account, so it can be cut without a search.
    if let Some(rest) = arn.strip_prefix("arn:aws:sts::").or_else(|| arn.strip_prefix("arn:aws:iam::"))
        && rest.as_bytes().get(12) == Some(&b':')
    {
        return Some((&rest[..12], &rest[13..]));
    }
    // arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE
    let after_region = arn.strip_prefix("arn:")?.splitn(4, ':').nth(3)?;
    after_region.split_once(':')
}

fn is_caller_arn(text: &str) -> bool {
    let kind = split_arn(text).and_then(|(_, resource)| resource.split('/').next());
    matches!(kind, Some("assumed-role" | "role" | "user" | "federated-user" | "root"))
}

/// The field's value, passing over any that is a caller's ARN, since that is read as the identity's ARN instead.
fn value_other_than_arn(record: &Record, field: Field) -> &str {
    let preferred = record.get(field);
    if !is_caller_arn(preferred) {
        return preferred;
    }
    record.all(field).find(|value| !is_caller_arn(value)).unwrap_or("")
}

pub fn last_segment(path: &str) -> &str {
    &path[path.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1)..]
}

/// The first that is not empty.
pub fn first_of<const N: usize>(choices: [&str; N]) -> &str {
    choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or("")
}

impl<'a> Identity<'a> {
    pub fn from_json(node: Node<'a>) -> Identity<'a> {
        let mut identity = Identity::default();
        for (key, value) in node.byte_members() {
            match key {
                b"type" => value.read_into(&mut identity.kind),
                b"arn" => value.read_into(&mut identity.arn),
                b"accountId" => value.read_into(&mut identity.account),
                b"userName" => value.read_into(&mut identity.user_name),
                b"principalId" => value.read_into(&mut identity.principal_id),
                b"invokedBy" => value.read_into(&mut identity.invoked_by),
                b"onBehalfOf" => identity.on_behalf_of = value.field("userId"),
                b"sessionContext" => identity.issuer_arn = value.get("sessionIssuer").field("arn"),
                _ => {}
            }
        }
        identity
    }

    pub fn of(record: &'a Record) -> Identity<'a> {
        // Schemas and people put the ARN where a name or an id belongs.
        let misplaced = record.all(Field::Principal).chain(record.all(Field::PrincipalId)).find(|it| is_caller_arn(it));
        Identity {
            kind: record.get(Field::Type).into(),
            arn: first_of([record.get(Field::Arn), misplaced.unwrap_or("")]).into(),
            account: numbers::account(record.get(Field::CallerAccount)).unwrap_or_default(),
            user_name: value_other_than_arn(record, Field::Principal).into(),
            principal_id: value_other_than_arn(record, Field::PrincipalId).into(),
            invoked_by: record.get(Field::InvokedBy).into(),
            issuer_arn: record.get(Field::IssuerArn).into(),
            issuer_name: record.get(Field::IssuerName).into(),
            on_behalf_of: record.get(Field::OnBehalfOf).into(),
        }
    }

    /// The account that owns the credentials, if the identity says.
    pub fn owner(&self) -> &str {
        if is_account_id(&self.account) {
            return &self.account;
        }
        let in_arns = [&self.arn, &self.issuer_arn].into_iter().filter_map(|arn| split_arn(arn));
        in_arns.map(|(account, _)| account).find(|account| is_account_id(account)).unwrap_or("")
    }

    pub fn resolve(&self) -> ResolvedIdentity<'_> {
        let (_, resource) = split_arn(&self.arn).unwrap_or(("", &self.arn));
        let (principal, session) = self.principal_and_session(resource);
        ResolvedIdentity {
            principal,
            principal_id: self.full_id(resource, session),
            session,
            via: if principal == self.invoked_by { "" } else { &self.invoked_by },
        }
    }

    /// The names of the principal and of its session, if it has one. `resource` is the last part of the identity's ARN,
    /// such as `assumed-role/ROLE/SESSION`.
    #[inline]
    fn principal_and_session<'s>(&'s self, resource: &'s str) -> (&'s str, &'s str) {
        if let Some(role_and_session) = resource.strip_prefix("assumed-role/") {
            return match memchr::memchr(b'/', role_and_session.as_bytes()) {
                Some(slash) => (&role_and_session[..slash], &role_and_session[slash + 1..]),
                None => (role_and_session, ""),
            };
        }
        if let Some(federated) = resource.strip_prefix("federated-user/") {
            return (first_of([self.issuer(), federated]), federated);
        }
        if resource == "root" || self.kind == "Root" {
            return ("root", "");
        }
        if !resource.is_empty() {
            return (last_segment(resource), "");
        }
        self.principal_and_session_without_arn()
    }

    /// The best names for the principal and its session that the other fields give. A role's `principalId` is like
    /// `AROA…:SESSION`.
    fn principal_and_session_without_arn(&self) -> (&str, &str) {
        let principal_id: &str = &self.principal_id;
        let (id, session) = principal_id.split_once(':').unwrap_or((principal_id, ""));
        let issuer = self.issuer();
        if !issuer.is_empty() {
            return (issuer, session);
        }
        let user_name: &str = if self.user_name == "HIDDEN_DUE_TO_SECURITY_REASONS" { "" } else { &self.user_name };
        let is_role = self.kind == "AssumedRole" || principal_id.starts_with("AROA");
        let is_nameless_role = is_role && user_name.is_empty();
        if self.kind == "AWSAccount" || is_nameless_role {
            // Only the opaque id of the user or role is known.
            return (first_of([id, &self.invoked_by, &self.account]), session);
        }
        (first_of([user_name, &self.on_behalf_of, &self.invoked_by, principal_id]), "")
    }

    /// The name of the role or user that the session's credentials came from.
    fn issuer(&self) -> &str {
        match split_arn(&self.issuer_arn) {
            Some((_, resource)) => last_segment(resource),
            None => &self.issuer_name,
        }
    }

    /// The principal's ARN or id, with no session in it.
    #[inline]
    fn full_id(&self, resource: &str, session: &str) -> &str {
        if !self.issuer_arn.is_empty() {
            return &self.issuer_arn;
        }
        let arn: &str = &self.arn;
        // A role's STS ARN has the session in it, and would make every session a principal of its own.
        if !session.is_empty() && resource.starts_with("assumed-role/") {
            return &arn[..arn.len() - session.len() - "/".len()];
        }
        if !arn.is_empty() {
            return arn;
        }
        // The id of a role's session has the session in it too, so it cannot stand in for the ARN.
        if session.is_empty() { &self.principal_id } else { "" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::json::Tape;

    #[test]
    fn every_identity_type_has_a_principal() {
        let cases = [
            (r#"{"type":"IAMUser","arn":"arn:aws:iam::111122223333:user/bots/builder"}"#, "builder", ""),
            (r#"{"type":"IAMUser","userName":"HIDDEN_DUE_TO_SECURITY_REASONS"}"#, "", ""),
            (r#"{"type":"AssumedRole","arn":"arn:aws:sts::111122223333:assumed-role/sync/a=b,c"}"#, "sync", "a=b,c"),
            (
                r#"{"type":"AssumedRole","principalId":"AROA1:run","sessionContext":{"sessionIssuer":{"arn":"arn:aws:iam::111122223333:role/x/sync"}}}"#,
                "sync",
                "run",
            ),
            (r#"{"type":"Root","userName":"alias","accountId":"111122223333"}"#, "root", ""),
            (
                r#"{"type":"FederatedUser","arn":"arn:aws:sts::111122223333:federated-user/guest","sessionContext":{"sessionIssuer":{"arn":"arn:aws:iam::111122223333:user/broker"}}}"#,
                "broker",
                "guest",
            ),
            (r#"{"type":"AWSService","invokedBy":"lambda.amazonaws.com"}"#, "lambda.amazonaws.com", ""),
            (r#"{"type":"AWSAccount","principalId":"AROA2:signer","accountId":"444455556666"}"#, "AROA2", "signer"),
            (
                r#"{"type":"WebIdentityUser","principalId":"oidc:sts:x","userName":"system:serviceaccount:a:b"}"#,
                "system:serviceaccount:a:b",
                "",
            ),
            (r#"{"type":"IdentityCenterUser","arn":"","onBehalfOf":{"userId":"a5a379c5"}}"#, "a5a379c5", ""),
            (r#"{"type":"Unknown","principalId":"","arn":""}"#, "", ""),
        ];
        for (json, principal, session) in cases {
            let mut tape = Tape::default();
            let identity = Identity::from_json(tape.parse_whole(json).unwrap());
            assert_eq!((identity.resolve().principal, identity.resolve().session), (principal, session), "{json}");
        }
    }
}
