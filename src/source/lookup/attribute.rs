//! The one condition of a filter that LookupEvents can apply itself.

use aws_sdk_cloudtrail::types::LookupAttributeKey;

use crate::model::{Dim, Filter};

/// These log their operations with the date of their API, which apihog leaves off.
const DATED_SERVICES: [&str; 2] = ["lambda", "cloudfront"];

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub key: LookupAttributeKey,
    pub value: String,
}

/// The text, unless it is empty or a glob.
fn literal(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty() && !text.contains(['*', '?']))
}

/// Whether the user's `name` for an operation can be trusted to match the log exactly: it is in mixed case, like
/// `GetUser`, and its service adds no date to it.
fn is_as_logged(name: &str, service: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase) && !DATED_SERVICES.contains(&service)
}

/// The one service that the filter asks for, in an operation such as `iam.Get*` or by itself.
fn service_of(filter: &Filter) -> Option<String> {
    let in_operation = filter.sole(Dim::Operation).and_then(|it| it.rsplit_once('.')).map(|(service, _)| service);
    literal(in_operation).or(literal(filter.sole(Dim::Service))).map(str::to_lowercase)
}

/// The `GetUser` of `operation=iam.GetUser`, if the log is sure to spell it so.
fn event_name_of(filter: &Filter) -> Option<&str> {
    let (_, name) = filter.sole(Dim::Operation)?.rsplit_once('.')?;
    let service = service_of(filter)?;
    literal(Some(name)).filter(|name| is_as_logged(name, &service))
}

impl Attribute {
    /// The narrowest attribute that covers the filter. LookupEvents has no globs and, unlike the filter, minds case.
    pub fn of(filter: &Filter) -> Option<Attribute> {
        if let Some(name) = event_name_of(filter) {
            return Some(Attribute { key: LookupAttributeKey::EventName, value: name.to_owned() });
        }
        if let Some(session) = literal(filter.sole(Dim::Session)) {
            return Some(Attribute { key: LookupAttributeKey::Username, value: session.to_owned() });
        }
        if filter.sole(Dim::Access) == Some("write") {
            return Some(Attribute { key: LookupAttributeKey::ReadOnly, value: "false".to_owned() });
        }
        let service = service_of(filter)?;
        Some(Attribute { key: LookupAttributeKey::EventSource, value: format!("{service}.amazonaws.com") })
    }

    /// The caveat that a report must show when only these events were fetched.
    pub fn note(&self) -> String {
        let Attribute { key, value } = self;
        format!(
            "Only events with {key} {value} (case matters) were fetched from the event history, so shares are of those alone, and nobody is judged by their share."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_loses_nothing_is_pushed_down() {
        let cases: [(&[&str], &str); 11] = [
            (&["access=write"], "ReadOnly=false"),
            (&["operation=iam.GetUser", "outcome!=ok"], "EventName=GetUser"),
            (&["operation=IAM.getuser"], "EventSource=iam.amazonaws.com"),
            (&["operation=ec2.Describe*"], "EventSource=ec2.amazonaws.com"),
            (&["operation=lambda.ListFunctions"], "EventSource=lambda.amazonaws.com"),
            (&["service=kms", "session=i-0abc"], "Username=i-0abc"),
            (&["operation=*.GetUser"], ""),
            (&["operation!=iam.GetUser"], ""),
            (&["service=iam", "service=sts"], ""),
            (&["principal=deployer"], ""),
            (&[], ""),
        ];
        for (conditions, wanted) in cases {
            let attribute = Attribute::of(&Filter::parse(conditions).unwrap());
            assert_eq!(attribute.map(|it| format!("{}={}", it.key, it.value)).unwrap_or_default(), wanted);
        }
    }
}
