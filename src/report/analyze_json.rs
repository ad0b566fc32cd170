//! Results as JSON: their plain data, with their sentences beside it.

use serde::Serialize;

use super::json::MergedJson;
use super::summary::summary;
use super::{evidence, fix, mitigation, not_alerting, trigger, unknowns, verdict, waste_finding, wording};
use crate::model::Finding;
use crate::model::report::{Account, Report};

pub fn finding(finding: &Finding) -> impl Serialize {
    let extra = serde_json::json!({
        "summary": summary(finding),
        "observed": wording::observed(finding),
        "normal": wording::normal(finding),
        "evidence": evidence::evidence(finding),
        "not_known": unknowns::not_known(finding),
        "fixed_when": wording::fixed_when(finding),
        "why_it_began": trigger::sentence(finding),
        "fix": fix::of(finding),
        "mitigation": mitigation::of(finding),
        "waste": finding.waste.as_ref().map(waste_finding::as_json),
        "muted": not_alerting::muted(finding),
    });
    MergedJson { data: finding, extra }
}

pub fn report(report: &Report) -> impl Serialize {
    #[derive(Serialize)]
    struct Parts<F, A> {
        verdict: String,
        findings: Vec<F>,
        accounts: Vec<A>,
    }
    let extra = |account: &Account| serde_json::json!({"verdict": verdict::of_account(report, account)});
    let parts = Parts {
        verdict: verdict::of_report(report),
        findings: report.findings.iter().map(finding).collect(),
        accounts: report.accounts.iter().map(|account| MergedJson { data: account, extra: extra(account) }).collect(),
    };
    MergedJson { data: report, extra: parts }
}
