//! The sentences about one rate limit, for `limits` and for a finding.

use super::document::LabelledLines;
use super::labels;
use crate::model::HOUR;
use crate::model::limits::{Bucket, BucketCaller, Highest};
use crate::words::{self, about, count, percent, plural};

const CALLERS_SHOWN: usize = 3;
const OPERATIONS_SHOWN: usize = 4;
/// A burst that takes less of what is allowed does not explain any throttling.
const BURST_NEAR_THE_LIMIT: f64 = 0.5;
/// Days that vary by less than this would be said to vary by 0%.
const SCATTER_WORTH_SAYING: f64 = 0.005;

/// `ec2.DescribeInstances`, `ssm.GetParameter and 2 more`, or `kms.Sign (RSA keys)`.
pub fn name(bucket: &Bucket) -> String {
    let operations = words::some_of(&bucket.operations, 1);
    match &bucket.name {
        Some(name) => format!("{operations} ({name})"),
        None => operations,
    }
}

pub fn place(bucket: &Bucket) -> String {
    let mut parts = vec![labels::account(&bucket.account, bucket.account_name.as_deref())];
    parts.extend(bucket.region.clone());
    parts.extend(bucket.principal.clone());
    parts.join(" ")
}

/// A rate, with the decimals that tell 18.5 from its limit of 20, and 0.17 from 0.2.
pub fn rate(per_second: f64) -> String {
    let decimals = match per_second {
        // Above zero, but two decimals would show it as 0.
        f64::MIN_POSITIVE..0.005 => return "<0.01".into(),
        0.005..1.0 => 2,
        10.0..100.0 => 1,
        // Zero, 1 to 10, and 100 or more. `about` gives one decimal below 10, and none from there on.
        _ => return about(per_second),
    };
    format!("{per_second:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `18.5 calls a second`, `1 call a second`.
fn calls_a_second(per_second: f64) -> String {
    let rate = rate(per_second);
    let calls = if rate == "1" { "call" } else { "calls" };
    format!("{rate} {calls} a second")
}

/// A percentage that can be over 100%, unlike [`percent`].
pub fn share_of_limit(used: f64) -> String {
    if used > 1.0 { format!("{}%", count((used * 100.0).round() as u64)) } else { percent(used) }
}

pub fn summary(bucket: &Bucket) -> String {
    let mut summary = current_use(bucket);
    if let Some(used) = bucket.used_if_unfiltered {
        let used = share_of_limit(used);
        summary +=
            &format!(" It would be {used} if its calls have no filter; this input does not show whether they do.");
    }
    if bucket.throttled == 0
        && let Some(Highest { time, used }) = bucket.earlier_high()
    {
        let length = words::duration(time.length());
        summary += &format!(" It reached {} for {length} from {}.", share_of_limit(used), time.start.readable());
    }
    summary
}

/// Says how much of the limit is used, whether calls were throttled, and what is forecast.
fn current_use(bucket: &Bucket) -> String {
    let name = name(bucket);
    let throttled = plural(bucket.throttled, "throttled call");
    let (Some(limit), Some(used)) = (bucket.per_second, bucket.used) else {
        let sustained = calls_a_second(bucket.sustained_per_second);
        return format!("{name} had {throttled} at {sustained}, and no limit is published.");
    };
    let kind = if bucket.observed.is_some() { "observed limit" } else { "limit" };
    let sustained = rate(bucket.sustained_per_second);
    let level = format!("{} of its {kind}, with {sustained} of {}", share_of_limit(used), calls_a_second(limit));
    if bucket.throttled > 0 && !bucket.is_full() {
        let is_explained_by_bursts = bucket.peak_used.is_none_or(|used| used >= BURST_NEAR_THE_LIMIT);
        let when =
            if is_explained_by_bursts { " during bursts" } else { ", though its logged calls stay within the limit" };
        return format!(
            "{name} had {throttled}{when}. Averaged over its busiest hour of the latest day, it used {level}{}.",
            forecast(bucket)
        );
    }
    format!("{name} is at {level}{}.", forecast(bucket))
}

/// What lies ahead, as a clause that ends the sentence on the limit's use. It may be empty.
fn forecast(bucket: &Bucket) -> String {
    if bucket.seems_raised() {
        return ", yet is not throttled, so the limit has probably been raised".into();
    }
    if bucket.is_full() {
        return String::new();
    }
    let mut ahead = Vec::new();
    if let Some(at) = bucket.bursts_throttled_sooner() {
        ahead.push(format!("throttles bursts from {}", at.date()));
    }
    if let Some(at) = bucket.full_at {
        ahead.push(format!("reaches the limit on {}", at.date()));
    }
    if ahead.is_empty() {
        return String::new();
    }
    format!(", and at its present growth {}", ahead.join(" and "))
}

/// `18.5 calls a second in the latest day's busiest hour, from 2026-03-18 14:00Z`.
pub fn sustained(bucket: &Bucket) -> String {
    let when = match bucket.busiest.length() {
        HOUR => "in the latest day's busiest hour,".into(),
        length => format!("over the {}", words::duration(length)),
    };
    format!("{} {when} from {}", calls_a_second(bucket.sustained_per_second), bucket.busiest.start.readable())
}

/// Where the limit comes from, as a phrase.
pub fn limit(bucket: &Bucket) -> String {
    let burst = bucket.burst.map(|size| format!(", in bursts of {}", count(size))).unwrap_or_default();
    let documented = match bucket.documented_per_second {
        Some(limit) => format!("the documented limit is {}{burst}", calls_a_second(limit)),
        None => "none is published".into(),
    };
    let Some(observed) = bucket.observed else { return documented };
    let limit = calls_a_second(observed.per_second);
    if observed.is_floor {
        format!("throttling shows a limit of at least {limit}, as counts hide bursts; {documented}")
    } else {
        format!("throttling shows a limit of {limit}; {documented}")
    }
}

fn peak(bucket: &Bucket) -> Option<String> {
    let peak = format!("{} in one second", plural(bucket.peak_per_second?.into(), "call"));
    // What was really throttled has a line of its own.
    if bucket.throttled > 0 {
        return Some(peak);
    }
    Some(match (bucket.peak_used, bucket.would_throttle) {
        (Some(used), Some(0)) => format!("{peak}; its worst burst took {} of what is allowed", share_of_limit(used)),
        (Some(_), Some(calls)) => format!("{peak}; this limit would have throttled {}", plural(calls, "call")),
        _ => peak,
    })
}

fn growth(bucket: &Bucket) -> String {
    match bucket.growth {
        Some(it) if it.compounds => {
            let continuous_rate = it.per_day / it.level;
            format!("its busiest hour grows by {} a day", percent(continuous_rate.exp_m1()))
        }
        Some(it) => format!("its busiest hour gains {} each week", calls_a_second(7.0 * it.per_day)),
        None if bucket.has_days => "no steady growth".into(),
        None => "not known, as that takes four whole days of data".into(),
    }
}

/// Explains why the forecast date is earlier than the day on which the trend reaches the limit.
pub fn why_forecast_is_early(bucket: &Bucket) -> Option<String> {
    let scatter = bucket.growth?.scatter;
    if bucket.full_at.is_none() || bucket.is_full() || scatter < SCATTER_WORTH_SAYING {
        return None;
    }
    Some(format!("days vary by about {}, so a busy one throttles before the trend reaches the limit", percent(scatter)))
}

/// `karpenter`, or `nodes (6 members)`.
pub fn user(it: &BucketCaller) -> String {
    match it.members {
        0 | 1 => it.caller.clone(),
        members => format!("{} ({})", it.caller, plural(members as u64, "member")),
    }
}

/// Says what one more member of the largest fleet would add, and how many more fit under the limit.
fn headroom(bucket: &Bucket) -> Option<String> {
    // A limit that throttles has no room, whatever its average.
    if bucket.throttled > 0 {
        return None;
    }
    let member = bucket.one_more_member.as_ref()?;
    let mut line = format!("one more member of {} adds {}", member.caller, calls_a_second(member.per_second));
    if let (Some(used), Some(room)) = (member.used, member.room_for) {
        line += &format!(", {} of the limit; there is room for {} more", share_of_limit(used), count(room));
    }
    Some(line)
}

/// The labelled lines on a bucket's peak, throttling, users, room and growth.
pub fn details(bucket: &Bucket) -> LabelledLines {
    let mut fields = LabelledLines::default();
    if bucket.operations.len() > 1 {
        fields.add("shared by", words::some_of(&bucket.operations, OPERATIONS_SHOWN));
    }
    fields.add("peak", peak(bucket));
    if bucket.throttled > 0 {
        fields.add("throttled", format!("{} of {}", count(bucket.throttled), plural(bucket.calls, "call")));
    }
    let users: Vec<String> = bucket.callers.iter().map(|it| format!("{} {}", user(it), percent(it.share))).collect();
    if !users.is_empty() {
        fields.add("used by", words::some_of(&users, CALLERS_SHOWN));
    }
    fields.add("room", headroom(bucket));
    fields.add("growth", growth(bucket));
    fields.add("forecast", why_forecast_is_early(bucket));
    if bucket.exempt_calls > 0 {
        fields.add("left out", format!("{} that AWS made for the account", plural(bucket.exempt_calls, "call")));
    }
    fields
}

/// The same details as sentences, for a finding.
pub fn evidence(bucket: &Bucket) -> Vec<String> {
    details(bucket).lines.iter().map(|field| words::sentence(&format!("{}: {}", field.label, field.value))).collect()
}
