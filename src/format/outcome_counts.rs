//! The numbers in one row of an export of counts.

use super::collector::CallCollector;
use super::provider::outcome;
use super::record::numbers::{self, NumberStyle};
use super::record::{Field, Record};
use crate::model::outline::PlainKey;
use crate::model::{Amounts, Call, RequestCounts};

/// The calls that a row stands for, by outcome.
#[derive(Clone, Copy)]
pub struct OutcomeCounts {
    /// The calls that keep the error in the row's own error column. They succeeded if the row has no error.
    with_row_outcome: u64,
    throttled: u64,
    failed: u64,
    /// How many distinct requests the row's calls made. All zero, for unknown, if `throttled` or `failed` has calls.
    requests: RequestCounts,
}

impl OutcomeCounts {
    /// Divides the row's count by outcome. Throttled calls are set apart first, and the rest depend on the columns:
    /// - With a column of successes, those calls keep the row's outcome, which is success unless the row also names an
    ///   error. The remaining calls have failed.
    /// - Without that column, they all keep the row's outcome: its error, or success if it names none.
    pub fn of(record: &Record, style: NumberStyle) -> Result<OutcomeCounts, String> {
        let total = count(record, Field::Count, style)?.ok_or("it has no count")?;
        let succeeded = count(record, Field::Succeeded, style)?;
        let throttled = count(record, Field::Throttled, style)?.unwrap_or(0);
        let not_throttled = total.saturating_sub(throttled);
        let with_row_outcome = succeeded.unwrap_or(not_throttled);
        let failed =
            total.checked_sub(with_row_outcome + throttled).ok_or("its outcomes add up to more than its total")?;
        // Counts of distinct requests are of the whole row, and cannot be divided between outcomes.
        let requests =
            if with_row_outcome == total { requests(record, total, style)? } else { RequestCounts::default() };
        Ok(OutcomeCounts { with_row_outcome, throttled, failed, requests })
    }

    pub fn total(self) -> u64 {
        self.with_row_outcome + self.throttled + self.failed
    }

    /// Gives the collector a copy of `call` for each outcome, with the number of calls that ended so.
    pub fn emit(self, call: Call, collector: &mut CallCollector) {
        let records_before = collector.summary.calls;
        let outcomes = [(self.with_row_outcome, None), (self.throttled, Some("429")), (self.failed, Some("Failed"))];
        for (calls, new_error) in outcomes {
            if calls == 0 {
                continue;
            }
            let mut copy = call.clone();
            if let Some(error) = new_error {
                copy.set_result(error, outcome::is_throttle(error));
            }
            // `of` keeps `requests` only for a row that gives a single copy, so no request is counted twice.
            collector.call(copy, Some(Amounts { requests: self.requests, ..Amounts::of_calls(calls) }));
        }
        // `summary.calls` counts records. The collector has added one for each copy, but the row is a single record.
        collector.summary.calls = records_before + 1;
    }
}

/// The whole number in `field`. `None` if the field is missing or empty.
fn count(record: &Record, field: Field, style: NumberStyle) -> Result<Option<u64>, String> {
    let Some(found) = record.find(field).filter(|found| !found.value.is_empty()) else { return Ok(None) };
    if record.non_empty(|it| it == field).filter(|it| it.key == found.key).count() > 1 {
        return Err("its count is a list; make it one number".to_owned());
    }
    numbers::whole_number(found.value, style).map(Some).ok_or_else(|| numbers::bad_count(found.value))
}

/// The counts of distinct requests, which are known only if the row has all of their columns.
fn requests(record: &Record, calls: u64, style: NumberStyle) -> Result<RequestCounts, String> {
    let mut columns = [0; RequestCounts::COLUMNS.len()];
    for (name, column) in RequestCounts::COLUMNS.into_iter().zip(&mut columns) {
        let wanted = PlainKey::new(name);
        let mut given = record.non_empty(|field| field == Field::RequestCount);
        let Some(found) = given.find(|it| PlainKey::new(it.key).letters().ends_with(wanted.letters())) else {
            return Ok(RequestCounts::default());
        };
        let number = numbers::whole_number(found.value, style).ok_or_else(|| numbers::bad_count(found.value))?;
        *column = match u32::try_from(number) {
            Ok(requests) if number <= calls => requests,
            _ => return Err(format!("its `{}` is {number}, but it has only {calls} calls", found.key)),
        };
    }
    Ok(RequestCounts::from_columns(columns))
}
