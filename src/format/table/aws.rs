//! CloudTrail as a table: any projection or `GROUP BY` of it, from Athena, Lake or the console.

use std::borrow::Cow;
use std::str::FromStr;

use csv::ByteRecord;

use super::header::{ColumnOverride, Layout, plain_name};
use super::{athena_struct, cells};
use crate::format::cloudtrail::{self, Event};
use crate::format::harvest::{Counts, Harvest};
use crate::format::identity::Identity;
use crate::format::json::Tape;
use crate::format::timestamp::{self, BadTime, DateOrder};
use crate::model::{DAY, HOUR, MINUTE, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Role {
    Count, Time, Operation, Service, Region, Recipient, Address, UserAgent, Error, Message, Identity, Arn, UserName,
    IdentityType, Account, PrincipalId, InvokedBy, IssuerArn, IssuerName, OnBehalfOf, EventId, SharedEventId,
    EventType, Category, Addendum, Additional, Request, Resources, Year, Month, Day, Hour, DrillDown,
}

/// Each role's name in `--column`, and the headers taken for it, the most telling first.
#[rustfmt::skip]
const ROLES: [(Role, &str, &[&str]); 33] = [
    (Role::Count, "count", &["count", "calls", "cnt", "count1", "callcount", "eventcount", "requestcount", "apicalls",
        "numcalls", "numevents", "totalcalls", "totalevents", "total", "requests", "events", "hits"]),
    (Role::Time, "time", &["eventtime", "eventtimeutc", "minute", "eventminute", "hour", "eventhour", "bucket", "timebucket",
        "time", "datetime", "eventdate", "eventday", "date", "day", "dt", "week", "timestamp"]),
    (Role::Operation, "operation", &["eventname", "operation", "action", "api"]),
    (Role::Service, "service", &["eventsource", "service"]),
    (Role::Region, "region", &["awsregion", "region"]),
    (Role::Recipient, "account", &["recipientaccountid", "account", "awsaccountid"]),
    (Role::Address, "source_ip", &["sourceipaddress", "sourceip", "ip"]),
    (Role::UserAgent, "user_agent", &["useragent", "agent"]),
    (Role::Error, "error", &["errorcode", "error"]),
    (Role::Message, "message", &["errormessage"]),
    (Role::Identity, "identity", &["useridentity"]),
    (Role::Arn, "arn", &["useridentityarn", "arn", "userarn", "principalarn", "identityarn", "callerarn"]),
    (Role::UserName, "principal", &["useridentityusername", "username", "user", "principal", "caller"]),
    (Role::IdentityType, "identity_type", &["useridentitytype", "identitytype", "usertype", "type"]),
    (Role::Account, "caller_account", &["useridentityaccountid", "accountid"]),
    (Role::PrincipalId, "principal_id", &["useridentityprincipalid", "principalid"]),
    (Role::InvokedBy, "invoked_by", &["useridentityinvokedby", "invokedby"]),
    (Role::IssuerArn, "role_arn", &["useridentitysessioncontextsessionissuerarn", "sessionissuerarn", "issuerarn", "rolearn"]),
    (Role::IssuerName, "role", &["useridentitysessioncontextsessionissuerusername", "rolename", "role"]),
    (Role::OnBehalfOf, "on_behalf_of", &["useridentityonbehalfofuserid", "onbehalfofuserid"]),
    (Role::EventId, "id", &["eventid"]),
    (Role::SharedEventId, "shared_id", &["sharedeventid"]),
    (Role::EventType, "event_type", &["eventtype"]),
    (Role::Category, "event_category", &["eventcategory"]),
    (Role::Addendum, "addendum", &["addendum", "addendumoriginaleventid"]),
    (Role::Additional, "additional_data", &["additionaleventdata", "additionaleventdataparentrequestid"]),
    (Role::Request, "request", &["requestparameters"]),
    (Role::Resources, "resource", &["resources", "resource", "resourcename"]),
    (Role::Year, "year", &["year"]),
    (Role::Month, "month", &["month"]),
    (Role::Day, "day", &["day", "date", "dt", "timestamp"]),
    (Role::Hour, "hour", &["hour"]),
    (Role::DrillDown, "drilldown", &["drilldown"]),
];

impl Role {
    pub fn name(self) -> &'static str {
        ROLES[self as usize].1
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Role, String> {
        let found = ROLES.iter().find(|(_, name, _)| *name == text.trim()).map(|(role, ..)| *role);
        found.ok_or_else(|| format!("`{text}` is not one of {}", ROLES.map(|(_, name, _)| name).join(", ")))
    }
}

type Positions = [Option<usize>; ROLES.len()];

fn positions(names: &[String], overrides: &[ColumnOverride]) -> Positions {
    let plain: Vec<String> = names.iter().map(|name| plain_name(name)).collect();
    let find = |wanted: &str| plain.iter().position(|name| name.strip_prefix("records").unwrap_or(name) == wanted);
    let claimed = |column: &usize| overrides.iter().any(|given| find(&plain_name(&given.header)) == Some(*column));
    ROLES.map(|(role, _, headers)| match overrides.iter().rfind(|given| given.role == role) {
        Some(given) if given.header.is_empty() => None,
        Some(given) => find(&plain_name(&given.header)),
        None => headers.iter().filter_map(|header| find(header)).find(|column| !claimed(column)),
    })
}

pub fn is_header(names: &[String], overrides: &[ColumnOverride]) -> bool {
    let at = positions(names, overrides);
    let has = |role: Role| at[role as usize].is_some();
    let is_named = |headers: &[&str]| names.iter().any(|name| headers.iter().any(|it| plain_name(name).ends_with(it)));
    let counted = has(Role::Count) || names.iter().any(|name| name.starts_with("_col"));
    let mapped = overrides.iter().any(|given| given.role == Role::Operation);
    has(Role::Operation) && (mapped || is_named(&["eventname", "eventsource"]))
        || counted
            && is_named(&[
                "eventsource",
                "useragent",
                "useridentity",
                "sourceipaddress",
                "operation",
                "username",
                "arn",
            ])
}

pub struct Columns {
    at: Positions,
    order: Option<DateOrder>,
    three_decimals: bool,
    named_bucket: Option<i64>,
}

impl Columns {
    /// Settles what each column holds, from the header and the first rows. Refuses rather than guess.
    pub fn choose(
        layout: &Layout,
        sample: &[ByteRecord],
        overrides: &[ColumnOverride],
        order_of: impl Fn(Option<usize>) -> Option<DateOrder>,
    ) -> Result<Columns, String> {
        let (names, mut at) = (&layout.names, positions(&layout.names, overrides));
        if let Some(given) =
            overrides.iter().find(|given| !given.header.is_empty() && at[given.role as usize].is_none())
        {
            return Err(format!("--column names `{}`, but the headers are {}", given.header, names.join(", ")));
        }
        let is_free = |role: Role, at: &Positions| {
            at[role as usize].is_none() && overrides.iter().all(|given| given.role != role)
        };
        let unknown: Vec<usize> =
            (0..names.len()).filter(|column| !at.contains(&Some(*column)) && !names[*column].is_empty()).collect();
        let holding = |test: &dyn Fn(&str) -> bool| -> Vec<usize> {
            let holds = |column: usize| {
                cells::column(sample, column).next().is_some() && cells::column(sample, column).all(test)
            };
            unknown.iter().copied().filter(|&column| holds(column)).collect()
        };
        if is_free(Role::Count, &at) && at[Role::EventId as usize].is_none() {
            let numeric = holding(&|text| cells::whole_number(text, false).is_some());
            match numeric[..] {
                [column] if names[column].starts_with("_col") => at[Role::Count as usize] = Some(column),
                [column, ..] => {
                    let name = &names[column];
                    return Err(format!(
                        "column `{name}` may be a count of calls; say so with --column count={name}, or say with --column count= that each row is one call"
                    ));
                }
                [] => {}
            }
        }
        let counts: Vec<&String> =
            names.iter().filter(|name| ROLES[Role::Count as usize].2.contains(&&*plain_name(name))).collect();
        if let [one, other, ..] = counts[..]
            && overrides.iter().all(|given| given.role != Role::Count)
        {
            return Err(format!(
                "both `{one}` and `{other}` may be the count of calls; say which with --column count={one}"
            ));
        }
        if is_free(Role::Time, &at) {
            let starts_bucket = |text: &str| timestamp::parse(text, None).is_ok_and(|time| time.floor(MINUTE) == time);
            let buckets = holding(&|text| text.contains(['-', '/']) && starts_bucket(text));
            at[Role::Time as usize] = if let [column] = buckets[..] { Some(column) } else { None };
        }
        let (count, time) = (at[Role::Count as usize], at[Role::Time as usize]);
        if time.is_none() && at[Role::Month as usize].is_some() {
            return Err("it is grouped by month, and months differ in length; group by day or hour".into());
        }
        if count.is_none() && time.is_none() {
            return Err(
                "it has neither a time nor a count; name one with --column time=HEADER or --column count=HEADER".into(),
            );
        }
        let named_bucket = time.and_then(|column| {
            let units =
                [("minute", MINUTE), ("hour", HOUR), ("day", DAY), ("date", DAY), ("dt", DAY), ("week", 7 * DAY)];
            let only_dates =
                cells::column(sample, column).all(|text| text.len() <= 10 && text.contains(['-', '/', '.']));
            units
                .into_iter()
                .find(|(unit, _)| plain_name(&names[column]).ends_with(unit))
                .map(|(_, length)| length)
                .or(only_dates.then_some(DAY))
        });
        let three_decimals = count.is_some_and(|column| cells::has_three_decimals(cells::column(sample, column)));
        Ok(Columns { at, order: order_of(time), three_decimals, named_bucket })
    }

    fn has(&self, role: Role) -> bool {
        self.at[role as usize].is_some()
    }

    /// What the header says of a `GROUP BY`, or `None` if rows are single calls.
    pub fn counts(&self) -> Option<Counts> {
        self.has(Role::Count).then(|| Counts {
            timed: self.has(Role::Time),
            named_bucket: self.named_bucket,
            has_errors: self.has(Role::Error),
            drill_down: self.has(Role::DrillDown),
        })
    }

    pub fn take(&self, row: &ByteRecord, layout: &Layout, harvest: &mut Harvest) -> Result<(), String> {
        let mut values = [""; ROLES.len()];
        for (value, column) in values.iter_mut().zip(self.at) {
            *value = column.map_or(Ok(""), |column| cells::text(row, column))?;
        }
        let cell = |role: Role| values[role as usize];
        let (mut identity_tape, mut tape) = (Tape::default(), Tape::default());
        let mut account = |role: Role| {
            cells::account(cell(role)).unwrap_or_else(|| {
                let (text, header) = (cell(role), self.at[role as usize].map_or("", |column| &layout.names[column]));
                if harvest.reading.warnings.is_empty() {
                    harvest.reading.warnings.insert(format!(
                        "line {}: a spreadsheet turned the account id in `{header}` into {text}, which cannot be undone; give it with --account, or export again",
                        layout.line_of(row)
                    ));
                }
                Cow::Borrowed("")
            })
        };
        let identity = match cell(Role::Identity) {
            json if json.starts_with("{\"") => {
                Identity::from_json(identity_tape.parse_whole(json).ok_or("its identity is malformed JSON")?)
            }
            text if text.starts_with('{') && text.ends_with('}') => athena_struct::identity(text),
            text if text.starts_with('{') => return Err("its identity is cut short".into()),
            text => Identity {
                kind: cell(Role::IdentityType).into(),
                arn: if text.is_empty() { cell(Role::Arn) } else { text }.into(),
                account: account(Role::Account),
                user_name: cell(Role::UserName).into(),
                principal_id: cell(Role::PrincipalId).into(),
                invoked_by: cell(Role::InvokedBy).into(),
                issuer_arn: cell(Role::IssuerArn).into(),
                issuer_name: cell(Role::IssuerName).into(),
                on_behalf_of: cell(Role::OnBehalfOf).into(),
            },
        };
        let (source, name) = match (cell(Role::Service), cell(Role::Operation)) {
            (_, name) if name.ends_with(".amazonaws.com") => {
                return Err(format!("`{name}` is no operation, so its columns are shifted"));
            }
            ("", name) => name.rsplit_once(['.', ':']).unwrap_or(("", name)),
            (source, name) => {
                (source, name.strip_prefix(source).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name))
            }
        };
        let (addendum, additional) = (cell(Role::Addendum), cell(Role::Additional));
        let event = Event {
            identity,
            source: source.into(),
            name: name.into(),
            region: cell(Role::Region).into(),
            address: cell(Role::Address).into(),
            user_agent: cell(Role::UserAgent).into(),
            error: cell(Role::Error).into(),
            message: cell(Role::Message).into(),
            resource: resource(cell(Role::Request), cell(Role::Resources), &mut tape).into(),
            recipient: account(Role::Recipient),
            kind: cell(Role::EventType).into(),
            category: cell(Role::Category).into(),
            id: cell(Role::EventId).into(),
            shared_id: cell(Role::SharedEventId).into(),
            original_id: match tape.parse_whole(addendum) {
                Some(json) => cloudtrail::member(json, "originalEventID"),
                None if addendum.starts_with('{') => athena_struct::member(addendum, "originaleventid").into(),
                None => addendum.into(),
            },
            is_child: additional.to_ascii_lowercase().contains("parentrequestid")
                || !additional.is_empty() && !additional.starts_with('{'),
        };
        let count = match self.has(Role::Count).then(|| cell(Role::Count)) {
            Some("") => return Err("it has no count".into()),
            Some(text) => Some(cells::whole_number(text, self.three_decimals).ok_or_else(|| cells::bad_count(text))?),
            None => None,
        };
        if !event.is_call() || count == Some(0) {
            harvest.not_a_call();
        } else if name.is_empty() && self.has(Role::Operation) {
            return Err("it names no operation".into());
        } else {
            event.emit(self.time(cell, layout.line_of(row), harvest)?, count, harvest);
        }
        Ok(())
    }

    fn time<'a>(&self, cell: impl Fn(Role) -> &'a str, line: u64, harvest: &mut Harvest) -> Result<Time, String> {
        if !self.has(Role::Time) {
            return Ok(Time(0));
        }
        // Partition columns give a time in pieces.
        let day = || match (cell(Role::Year), cell(Role::Month)) {
            ("", _) | (_, "") => cell(Role::Day).to_owned(),
            (year, month) => format!("{year}-{month}-{}", cell(Role::Day)),
        };
        let text: Cow<str> = match cell(Role::Time) {
            text if !(1..=2).contains(&text.len()) || !self.has(Role::Day) => text.into(),
            hour if self.named_bucket == Some(HOUR) => format!("{} {hour}:00", day()).into(),
            minute if self.named_bucket == Some(MINUTE) => {
                format!("{} {}:{minute:0>2}", day(), cell(Role::Hour)).into()
            }
            _ => day().into(),
        };
        timestamp::parse(&text, self.order).map_err(|bad| {
            if bad == BadTime::Ambiguous {
                harvest.reading.refusal.get_or_insert_with(|| format!("line {line}: {}", bad.describe(&text)));
            }
            bad.describe(&text)
        })
    }
}

fn resource(request: &str, resources: &str, tape: &mut Tape) -> String {
    let requested = tape.parse_whole(request).map(|json| cloudtrail::resource_in_request(json).into_owned());
    requested.filter(|name| !name.is_empty()).unwrap_or_else(|| match tape.parse_whole(resources) {
        Some(json) => cloudtrail::resource_in_list(json).into_owned(),
        None => match resources.strip_prefix('[') {
            Some(structs) => athena_struct::member(structs.split_inclusive('}').next().unwrap_or(""), "arn").to_owned(),
            None => resources.to_owned(),
        },
    })
}
