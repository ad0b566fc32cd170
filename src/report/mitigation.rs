//! A way to stop the throttling of others at once, as text for a person to review. apihog changes nothing itself.

use serde::Serialize;
use serde_json::{Value, json};

use super::escape;
use crate::model::evidence::Credential;
use crate::model::{Dim, Finding, Provider, SERVICE_ACCOUNT};
use crate::words::{about, some_of};

/// Where IAM's prefix for a service is not CloudTrail's name for it.
const ACTION_PREFIXES: [(&str, &str); 3] = [("monitoring", "cloudwatch"), ("tagging", "tag"), ("email", "ses")];
/// No policy can refuse this operation.
const ALWAYS_ALLOWED: &str = "sts.GetCallerIdentity";
const CALLERS_NAMED: usize = 3;
/// Kubernetes uses the matching FlowSchema with the lowest number. This number yields to the built-in schemas for
/// leader election (up to 200), and beats those for nodes, controllers and service accounts in general (400 and up).
const FLOW_SCHEMA_PRECEDENCE: u32 = 300;

/// Field names are JSON keys.
#[derive(Serialize)]
pub struct Mitigation {
    pub action: String,
    /// A policy or manifest, as one line of JSON.
    pub document: Option<String>,
    pub breaks: String,
}

/// `None` unless one credential's calls are still getting others throttled.
pub fn of(finding: &Finding) -> Option<Mitigation> {
    let is_hurting = !finding.victims.is_empty() && finding.ongoing != Some(false) && !finding.culprit.is_empty();
    if !is_hurting {
        return None;
    }
    let credential = finding.figures.credential.as_ref()?;
    let Credential { principal, .. } = credential;
    Some(match Provider::named(&finding.provider)? {
        Provider::Aws => deny(finding, credential)?,
        Provider::Kubernetes => deprioritise(credential),
        Provider::Azure | Provider::Gcp => Mitigation {
            action: format!("Remove the role that allows {} from {principal}.", finding.operation),
            document: None,
            breaks: format!("Its other calls that need this role will fail too.{}", other_callers_hit(credential)),
        },
    })
}

/// An IAM policy that denies the finding's operation, to one session if the culprit is a session of a role.
fn deny(finding: &Finding, credential: &Credential) -> Option<Mitigation> {
    let Credential { principal, is_role, .. } = credential;
    let takes_no_policy = principal == "root" || principal.ends_with(".amazonaws.com");
    if takes_no_policy || finding.operation == ALWAYS_ALLOWED {
        return None;
    }
    let session = if *is_role { finding.culprit.get(&Dim::Session) } else { None };
    let policy = deny_policy(&finding.operation, session.map(String::as_str))?;

    let holder = format!("the {} {principal}", if *is_role { "role" } else { "user" });
    let (who, others) = match session {
        Some(session) => (format!("the session {session}"), String::new()),
        None => (holder.clone(), other_callers_hit(credential)),
    };
    let usual = match finding.expected_per_hour {
        Some(rate) if rate >= 1.0 => format!(", even the {} an hour that it usually makes", about(rate)),
        _ => String::new(),
    };
    Some(Mitigation {
        action: format!("Review this policy, and attach it to {holder}."),
        document: Some(one_line(policy)),
        breaks: format!(
            "Every {} call of {who} will fail{usual}.{others} If it retries denials, it must be stopped too.",
            finding.operation
        ),
    })
}

/// The IAM policy document. `None` if text from a log would become a wildcard or a policy variable in it.
fn deny_policy(operation: &str, session: Option<&str>) -> Option<Value> {
    let action = iam_action(operation)?;
    let mut statement = json!({"Effect": "Deny", "Action": action, "Resource": "*"});
    if let Some(session) = session {
        if session.contains(['*', '?', '$']) {
            return None;
        }
        statement["Condition"] = json!({"StringLike": {"aws:userid": format!("*:{session}")}});
    }
    Some(json!({"Version": "2012-10-17", "Statement": [statement]}))
}

/// `cloudwatch:GetMetricData` for `monitoring.GetMetricData`. `None` for anything but one action's name.
fn iam_action(operation: &str) -> Option<String> {
    let (service, name) = operation.rsplit_once('.')?;
    let prefix = ACTION_PREFIXES.iter().find(|(source, _)| *source == service).map_or(service, |(_, prefix)| prefix);
    let is_plain = prefix.chars().chain(name.chars()).all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_plain.then(|| format!("{prefix}:{name}"))
}

/// A Kubernetes FlowSchema that puts the principal's requests in the priority level `catch-all`.
/// Every cluster has that level, and it serves few requests at once and queues none.
fn deprioritise(credential: &Credential) -> Mitigation {
    let principal = &credential.principal;
    let subject = match principal.strip_prefix(SERVICE_ACCOUNT).and_then(|account| account.split_once(':')) {
        Some((namespace, name)) => {
            json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}})
        }
        None => json!({"kind": "User", "user": {"name": principal}}),
    };
    let everything =
        json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true});
    let schema = json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "metadata": {"name": "runaway"},
        "spec": {
            "matchingPrecedence": FLOW_SCHEMA_PRECEDENCE, "priorityLevelConfiguration": {"name": "catch-all"},
            "rules": [{"subjects": [subject], "resourceRules": [everything]}],
        },
    });
    Mitigation {
        action: format!("Review this FlowSchema, and apply it to give {principal} the server's lowest priority."),
        document: Some(one_line(schema)),
        breaks: format!(
            "Many of its requests, of every kind, will be refused with 429.{}",
            other_callers_hit(credential)
        ),
    }
}

/// A sentence on the other callers that the mitigation would hit, with a space before it. Empty if there are none.
fn other_callers_hit(Credential { shared_with, .. }: &Credential) -> String {
    if shared_with.is_empty() {
        return String::new();
    }
    format!(" It also affects {}, as the credential is shared.", some_of(shared_with, CALLERS_NAMED))
}

fn one_line(document: Value) -> String {
    escape::json(document.to_string())
}
