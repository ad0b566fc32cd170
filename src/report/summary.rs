//! A finding in one sentence, as it leads a notice, a comment and a chart.

use super::wording::{self, correlated};
use super::{limits_sentences, waste_finding};
use crate::model::evidence::{BudgetUse, DetectionRule};
use crate::model::{Correlation, Dim, Finding, Kind, Release};
use crate::words::{self, about, count, percent};

pub fn summary(finding: &Finding) -> String {
    if let Some(bucket) = &finding.bucket {
        return limits_sentences::summary(bucket);
    }
    if let Some(budget) = &finding.figures.budget {
        return over_budget(budget);
    }
    let phrases = Phrases::of(finding);
    if let Some(waste) = waste_finding::of(finding) {
        return waste_finding::summary(finding, waste, &phrases.who, &phrases.accounts);
    }
    if let Some(release) = &finding.release
        && let Some(times) = release.ratio_to_previous
    {
        return phrases.release(release, times);
    }
    let has_rivals = !correlated(finding, Correlation::Fight).is_empty();
    let is_fight = has_rivals && (finding.kind == Kind::Runaway || finding.rule == DetectionRule::Fight);
    if is_fight {
        return phrases.fight();
    }
    if finding.rule == DetectionRule::StuckNamespace {
        return phrases.stuck_namespace();
    }
    by_kind(finding, &phrases)
}

/// The sentence for a finding that is none of the special cases in [`summary`].
fn by_kind(finding: &Finding, phrases: &Phrases) -> String {
    let is_outage = !correlated(finding, Correlation::Outage).is_empty();
    match finding.kind {
        Kind::Runaway | Kind::Errors if is_outage => phrases.outage(),
        Kind::Runaway if !finding.figures.has_times => phrases.runaway_without_times(),
        Kind::Runaway => phrases.runaway(),
        Kind::Errors => phrases.errors(),
        // Silences are joined into an outage when Kubernetes leaders stop renewing their leases together.
        Kind::Silence if is_outage => phrases.lapsed_leases(),
        Kind::Silence => phrases.silence(),
        Kind::Fleet => phrases.fleet(),
        Kind::Throttling => phrases.throttling(),
        // `summary` words these kinds from their `waste`, `budget` or `bucket`. These arms are only fallbacks.
        Kind::Waste => phrases.runaway(),
        Kind::Budget | Kind::Limit => phrases.throttling(),
    }
}

fn over_budget(budget: &BudgetUse) -> String {
    let name = &budget.name;
    if !budget.used.is_finite() {
        return format!("The budget \"{name}\" cannot be judged.");
    }
    let used = wording::budget_used(budget.used);
    let max = wording::configured_maximum(budget.max);
    format!("The budget \"{name}\" is exceeded: {used} {} against {max}.", wording::budget_unit(budget))
}

/// What the sentences are made of. A phrase that does not apply is empty.
struct Phrases<'f> {
    finding: &'f Finding,
    /// The culprit with its details: `worker (session i-03, running syncer/1.1)`.
    who: String,
    operation: &'f str,
    /// Calls an hour.
    rate: String,
    /// Verbs in the finding's tense.
    makes: &'static str,
    is: &'static str,
    /// `, in 22 of 32 accounts`.
    accounts: String,
    /// `, 99% failing with AccessDenied`.
    failing: String,
    /// `; karpenter is 64% throttled`.
    victim: String,
}

impl<'f> Phrases<'f> {
    fn of(finding: &'f Finding) -> Self {
        let (makes, is) = if is_over(finding) { ("made", "was") } else { ("makes", "is") };
        let victim = finding.victims.first();
        Phrases {
            finding,
            who: wording::culprit(finding),
            operation: &finding.operation,
            rate: about(wording::rate(finding)),
            makes,
            is,
            accounts: accounts(finding),
            failing: wording::failing(finding).map(|phrase| format!(", {phrase}")).unwrap_or_default(),
            victim: victim
                .map(|it| format!("; {} {is} {} throttled", it.caller, percent(it.throttled_share)))
                .unwrap_or_default(),
        }
    }

    fn runaway(&self) -> String {
        let Phrases { who, makes, rate, operation, accounts, failing, victim, .. } = self;
        let usual = usual(self.finding);
        // An hourly rate alone would overstate something that lasted less than an hour.
        let hours = self.finding.figures.hours;
        let length =
            if is_over(self.finding) && hours < 1.0 { format!(" for {}", words::hours(hours)) } else { String::new() };
        format!("{who} {makes} {rate} {operation} calls an hour{length}{usual}{accounts}{failing}{victim}.")
    }

    fn runaway_without_times(&self) -> String {
        let Phrases { finding, who, operation, accounts, failing, victim, .. } = self;
        let calls = count(finding.calls);
        let share = percent(finding.share);
        let peers = if finding.peers.is_some() { format!("; {}", wording::normal(finding)) } else { String::new() };
        format!("{who} made {calls} {operation} calls{accounts}, {share} of all such calls{failing}{peers}{victim}.")
    }

    /// The sentence for a version that makes more calls than the one before. `average_ratio` is the ratio of their
    /// average rates. If the sentence gives the latest rate instead, the ratio is scaled to match.
    fn release(&self, release: &Release, average_ratio: f64) -> String {
        let Phrases { finding, makes, rate, operation, accounts, failing, victim, .. } = self;
        let Release { agent, previous, .. } = release;
        let name = self.release_name(agent);
        let latest_over_average = wording::rate_now(finding).map_or(1.0, |now| now / finding.per_hour);
        let times = about((average_ratio * latest_over_average).round());
        format!(
            "{name} {makes} {times} times the {operation} calls of {previous}{accounts}: {rate} an hour{failing}{victim}."
        )
    }

    /// `balancer/2.9.0` if the new version is the whole culprit, and otherwise `balancer/2.9.0 in ads-ingress`.
    fn release_name(&self, agent: &str) -> String {
        let is_whole_culprit = self.who == agent;
        if is_whole_culprit {
            return agent.to_owned();
        }
        // A release's culprit always has a name: its principal, its caller or else its agent.
        let name_without_details = self.finding.who().unwrap_or("");
        format!("{agent} in {name_without_details}")
    }

    fn fleet(&self) -> String {
        let Phrases { who, makes, rate, operation, accounts, victim, .. } = self;
        let usual = usual(self.finding);
        format!(
            "The {who} fleet {makes} {rate} {operation} calls an hour{usual}{accounts}, with no single culprit{victim}."
        )
    }

    fn fight(&self) -> String {
        let Phrases { finding, who, rate, operation, victim, .. } = self;
        let fight = if is_over(finding) { "fought" } else { "are fighting" };
        let objects =
            if finding.resources.is_empty() { "the same objects".into() } else { finding.resources.join(", ") };
        format!("{who} {fight} over {objects}, with {rate} {operation} calls an hour between them{victim}.")
    }

    fn stuck_namespace(&self) -> String {
        let Phrases { finding, who, is, makes, rate, .. } = self;
        let namespace = finding.culprit.get(&Dim::Namespace).map_or("", String::as_str);
        format!("The namespace {namespace} {is} stuck terminating: {who} {makes} {rate} calls an hour to empty it.")
    }

    fn errors(&self) -> String {
        let Phrases { finding, who, is, operation, accounts, .. } = self;
        let share = percent(finding.figures.failure_share);
        let error = self.error();
        let normal = wording::normal(finding);
        format!("{who} {is} failing {share} of its {operation} calls with {error}{accounts}; {normal}.")
    }

    fn outage(&self) -> String {
        let Phrases { operation, accounts, .. } = self;
        format!("Several callers began failing together{accounts}, most of all on {operation} with {}.", self.error())
    }

    fn silence(&self) -> String {
        let Phrases { finding, who, accounts, .. } = self;
        let is_silent = match (finding.rule, is_over(finding)) {
            (DetectionRule::Lease, false) => "has not renewed its lease",
            (DetectionRule::Lease, true) => "did not renew its lease",
            (_, false) => "has been silent",
            (_, true) => "was silent",
        };
        let length = words::hours(finding.figures.hours);
        let usual = about(finding.expected_per_hour.unwrap_or(0.0));
        format!("{who} {is_silent} for {length}{accounts}; it usually makes {usual} calls an hour.")
    }

    fn lapsed_leases(&self) -> String {
        let length = words::hours(self.finding.figures.hours);
        format!("Several leaders stopped renewing their leases together, for {length}.")
    }

    fn throttling(&self) -> String {
        let Phrases { finding, who, is, operation, accounts, .. } = self;
        let share = percent(finding.figures.failure_share);
        let normal = wording::normal(finding);
        if finding.kind == Kind::Throttling && finding.who().is_some() {
            format!(
                "{who} {is} throttled on {share} of its {operation} calls{accounts}, and nobody else {is}; {normal}."
            )
        } else {
            format!("{operation} {is} {share} throttled{accounts}, with no single culprit; {normal}.")
        }
    }

    fn error(&self) -> &str {
        self.finding.error.as_deref().unwrap_or("errors")
    }
}

fn is_over(finding: &Finding) -> bool {
    finding.ongoing == Some(false)
}

/// `, in 3 accounts`, or `, in 22 of 32 accounts` if more of them run the program. Otherwise empty for one account.
fn accounts(finding: &Finding) -> String {
    let affected = finding.accounts.len();
    let running = finding.release.as_ref().map_or(0, |release| release.accounts_running);
    if running > affected {
        format!(", in {affected} of {running} accounts")
    } else if affected == 1 {
        String::new()
    } else {
        format!(", in {affected} accounts")
    }
}

/// What the rate is compared with, such as ` (usually 40)`.
fn usual(finding: &Finding) -> String {
    if let Some(peers) = &finding.peers {
        return format!(" (peers: {})", about(peers.median_per_hour));
    }
    if let Some(usual) = wording::usual_rate(finding).filter(|usual| *usual > 0.0) {
        return format!(" (usually {})", about(usual));
    }
    match &finding.figures.past {
        Some(past) if past.calls == 0 => " (before: none)".into(),
        Some(_) => " (usually none)".into(),
        None => format!(", {} of all such calls", percent(finding.share)),
    }
}
