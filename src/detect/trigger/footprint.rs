//! What a culprit was, and what it touched, as its incident began. A *binding* is a Kubernetes RBAC role binding, which
//! grants a caller its permissions.

use crate::caller::agents::program;
use crate::detect::candidate::Candidate;
use crate::detect::params;
use crate::model::{Dim, Kind, LabelSet, Provider, Window};
use crate::traffic::{CallQuery, DataPoint, Samples, Traffic, ranked};

/// Names are as logged. Each list has only the values with a real share of its calls.
pub struct Footprint<'a> {
    pub account: &'a str,
    pub region: &'a str,
    pub namespaces: Vec<&'a str>,
    pub caller: &'a str,
    pub principals: Vec<&'a str>,
    pub sessions: Vec<&'a str>,
    /// True too if they are too many to be listed.
    pub has_sessions: bool,
    pub program: &'a str,
    pub user_agent: &'a str,
    /// The main operation first.
    pub uses: Vec<OperationUse<'a>>,
    /// In a cluster, the RBAC role bindings that allowed its calls before.
    pub bindings: Vec<&'a str>,
}

pub struct OperationUse<'a> {
    pub operation: &'a str,
    pub service: &'a str,
    pub resources: Vec<&'a str>,
    /// The messages of its errors, which may be all that names the target of a denied call.
    pub messages: Vec<&'a str>,
}

/// The queries for the events that a footprint is made from.
pub struct FootprintPlan<'a> {
    traffic: &'a Traffic<'a>,
    culprit: &'a Candidate,
    /// One data point of each operation that is queried, which gives its name and service.
    operation_points: Vec<&'a DataPoint>,
    /// One query for each of `operation_points`, and then one for the bindings.
    pub queries: Vec<CallQuery>,
}

/// The time in which a culprit's first calls are looked for or, if it stopped, its last.
pub fn onset_window(traffic: &Traffic, culprit: &Candidate) -> Window {
    let first_interval = traffic.timeline.intervals[culprit.span().start];
    if culprit.kind == Kind::Silence {
        let interval_before = traffic.timeline.intervals[culprit.span().start - 1];
        return interval_before.hull(first_interval);
    }
    let end = first_interval.end.max(first_interval.start + params::ONSET_WINDOW);
    Window::new(first_interval.start, end.min(culprit.time.end))
}

impl<'a> FootprintPlan<'a> {
    /// Plans the queries that show what the culprit depends on.
    pub fn of(traffic: &'a Traffic<'a>, culprit: &'a Candidate) -> FootprintPlan<'a> {
        let mut plan = FootprintPlan { traffic, culprit, operation_points: Vec::new(), queries: Vec::new() };
        let onset_window = onset_window(traffic, culprit);
        // The main operation's first calls date the incident, and name what it is aimed at.
        let main_operation = culprit.slice.operation();
        let mut counted_points = culprit.counted_points(traffic);
        counted_points.retain(|point| point.operation == main_operation);
        plan.add_query(onset_window, &counted_points);

        // What else it called just before may be what changed its behaviour, such as a setting that it reads.
        let all_points = points_at_any_version(traffic, culprit);
        let lead_up = Window::new(onset_window.start - params::TRIGGER_WITHIN, onset_window.end);
        let busiest_first =
            traffic.split(all_points.iter().copied(), &traffic.timeline.during(lead_up), Dim::Operation);
        let other_operations = busiest_first.into_iter().filter(|(operation, _)| *operation != main_operation);
        for (operation, _) in other_operations.take(params::OPERATIONS_LINKED) {
            let points: Vec<&DataPoint> =
                all_points.iter().copied().filter(|point| point.operation == operation).collect();
            plan.add_query(lead_up, &points);
        }

        // A cluster logs the RBAC role binding that allowed each call. This looks further back, for slow callers.
        let bindings_query = if traffic.is_of(Provider::Kubernetes) {
            CallQuery::new(
                Window::new(onset_window.start - params::BINDINGS_SEEN_WITHIN, onset_window.end),
                &all_points,
            )
        } else {
            // An empty query, so that the last answer is always that for the bindings.
            CallQuery::default()
        };
        plan.queries.push(bindings_query);
        plan
    }

    /// Adds a query for `points`, which are of one operation, unless there are none.
    fn add_query(&mut self, during: Window, points: &[&'a DataPoint]) {
        let Some(&first) = points.first() else { return };
        self.operation_points.push(first);
        self.queries.push(CallQuery::new(during, points));
    }

    /// Builds the footprint from `answers`, which has one entry for each of `queries`.
    pub fn footprint(&self, answers: &'a [Samples]) -> Footprint<'a> {
        let traffic = self.traffic;
        let facts = self.traffic.facts;
        let points = self.culprit.counted_points(traffic);
        let span = self.culprit.active_span();
        let top_name = |dim: Dim| facts.name(traffic.top_value(points.iter().copied(), &span, dim));
        let all_calls = Traffic::calls(points.iter().copied(), &span);
        let common_names = |dim: Dim| {
            let mut values = traffic.split(points.iter().copied(), &span, dim);
            values.retain(|(value, calls)| LabelSet::is_named(*value) && *calls >= params::LINKING_SHARE * all_calls);
            values.into_iter().map(|(value, _)| facts.name(value)).collect()
        };
        let operation_use = |(point, samples): (&&DataPoint, &'a Samples)| OperationUse {
            operation: traffic.name(point, Dim::Operation),
            service: traffic.name(point, Dim::Service),
            resources: common_resources(samples),
            messages: common_messages(samples),
        };
        let (bindings_answer, operation_answers) = answers.split_last().expect("every plan ends with a bindings query");
        Footprint {
            account: facts.name(traffic.account),
            region: top_name(Dim::Region),
            namespaces: common_names(Dim::Namespace),
            caller: top_name(Dim::Caller),
            principals: common_names(Dim::Principal),
            sessions: common_names(Dim::Session),
            has_sessions: !top_name(Dim::Session).is_empty(),
            program: program(top_name(Dim::ShortAgent)),
            user_agent: top_name(Dim::UserAgent),
            uses: self.operation_points.iter().zip(operation_answers).map(operation_use).collect(),
            bindings: bindings_answer.bindings.keys().map(String::as_str).collect(),
        }
    }
}

/// All that the culprit did, whatever its user agent.
fn points_at_any_version<'t>(traffic: &'t Traffic, culprit: &Candidate) -> Vec<&'t DataPoint> {
    let Some(caller) = culprit.slice.caller() else { return Vec::new() };
    let slice = culprit.slice.without(&[Dim::ShortAgent]);
    traffic.of_caller(caller).iter().filter(|point| slice.is_culprit(traffic.label_set(point))).collect()
}

fn common_resources(samples: &Samples) -> Vec<&str> {
    let least = params::LINKING_SHARE * samples.times.len() as f64;
    ranked(&samples.resources).into_iter().filter(|(_, calls)| *calls >= least).map(|(name, _)| name).collect()
}

/// The error messages that a real share of the calls got. Messages that quote a session or a request's id all differ,
/// so if only their total is large, the commonest stands for them all.
fn common_messages(samples: &Samples) -> Vec<&str> {
    let messages = ranked(&samples.messages);
    let least_calls = params::LINKING_SHARE * samples.times.len() as f64;
    let is_total_large = messages.iter().map(|(_, calls)| calls).sum::<f64>() >= least_calls;
    let common_count = messages.iter().filter(|(_, calls)| *calls >= least_calls).count();
    let kept_count = if is_total_large { common_count.max(1) } else { common_count };
    messages.into_iter().take(kept_count).map(|(text, _)| text).collect()
}

/// The words of an error's message, without the marks around them.
pub fn words_of(message: &str) -> impl Iterator<Item = &str> {
    let words = message.split(|c: char| c.is_whitespace() || "\"'`()[],".contains(c));
    words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| !word.is_empty())
}
