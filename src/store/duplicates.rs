//! Finds the same call in two inputs when one of them gives it no id.
//!
//! Rows are duplicates if they are of one second and differ in no field that both have. Each row has at most one
//! duplicate in each other input, so a tight loop is not collapsed. Of the two, the more detailed is kept.
//!
//! Such a pair is certain. A pair is only probable if its rows are alike and less than a minute apart.
//!
//! Every row has an `id`. A row "with no id" is one that its log gave none, so that its `id` is a hash of its content.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use hashbrown::hash_map::Entry;

use super::merge::{filled_fields, is_short_for};
use crate::model::{
    Batch, CallRow, Dim, Fields, MILLISECOND, MINUTE, Map, NO_LOG_ID, Outcome, RecordKind, SECOND, Set, Sym, Time,
    UNKNOWN, Window, is_opaque_id,
};

/// What every export spells alike, if it has it at all.
const RELIABLE_DIMS: [Dim; 6] = [Dim::Account, Dim::Region, Dim::Service, Dim::Session, Dim::SourceIp, Dim::Namespace];
/// What a tool may cut short or spell in its own way.
const REWRITABLE_DIMS: [Dim; 4] = [Dim::UserAgent, Dim::Via, Dim::Resource, Dim::Error];
/// Rows that differ in which of these they have come from exports with different columns.
const MAIN_COLUMNS: [Dim; 6] =
    [Dim::Account, Dim::Principal, Dim::PrincipalId, Dim::SourceIp, Dim::UserAgent, Dim::Region];
/// An export may round a time, or give a call's end where the log gives its start.
const PROBABLE_WITHIN: i64 = MINUTE;

/// Counts of rows left out as likely, but not certain, duplicates: another input has such calls at nearly those times.
#[derive(Default)]
pub struct ProbableDuplicates {
    /// By the number of their input. `None` is for calls that were joined from several records.
    pub rows: BTreeMap<Option<u32>, u64>,
}

impl ProbableDuplicates {
    /// Adds `other`'s counts under `None`, since a call joined from several records has no single input.
    pub fn absorb_joined(&mut self, other: ProbableDuplicates) {
        for rows in other.rows.into_values() {
            *self.rows.entry(None).or_default() += rows;
        }
    }

    pub fn absorb(&mut self, other: ProbableDuplicates) {
        for (input, rows) in other.rows {
            *self.rows.entry(input).or_default() += rows;
        }
    }
}

/// What one hour's matching remembers from one batch of its rows to the next.
#[derive(Default)]
pub struct DuplicateFinder {
    /// By input, the ids of the calls that the input is known to hold: its own rows, and the rows that have a duplicate
    /// in it. Only inputs that have given a row with no id are tracked, since `can_pair` asks about no others.
    calls_in_input: Map<u32, Set<u128>>,
    pub probable: ProbableDuplicates,
}

/// The key by which arriving rows are grouped. A group's rows are paired with the stored rows and the rows of earlier
/// groups, never with each other. The groups are taken in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ArrivalGroup {
    /// The rows that have ids, of all inputs.
    WithIds,
    /// One input's rows that have no id.
    WithoutIds { input: u32 },
}

#[derive(Clone, Copy)]
struct SeenRow {
    row: CallRow,
    is_stored: bool,
}

impl SeenRow {
    fn fields<'s, 'a>(&self, label_sets: &'s [Fields<'a>]) -> &'s Fields<'a> {
        &label_sets[self.row.label_set as usize]
    }
}

/// A row that is arriving, and one that was there before it.
struct Pair {
    new: SeenRow,
    known: SeenRow,
    is_only_probable: bool,
}

impl Pair {
    /// Of the two copies of the call, the one to leave out.
    fn worse_copy(&self, label_sets: &[Fields]) -> CallRow {
        // A stored row's input may be gone, so deleting the row cannot be undone. Only a certain match deletes it.
        if self.is_only_probable && self.known.is_stored {
            return self.new.row;
        }
        let is_new_better = preference(self.new.fields(label_sets)) > preference(self.known.fields(label_sets));
        if is_new_better { self.known.row } else { self.new.row }
    }
}

fn has_id(fields: &Fields) -> bool {
    fields[Dim::LogId as usize] != NO_LOG_ID
}

pub fn has_rows_without_id(batch: &Batch<CallRow>) -> bool {
    batch.label_sets_with_value_at_or_after(Dim::LogId).any(|fields| !has_id(&fields))
}

impl DuplicateFinder {
    /// Finds pairs of copies of one call, of which at least one has no id. Removes the worse copy if it is arriving,
    /// and gives the ids of all the worse copies, so that `stored` ones can be deleted.
    pub fn remove(&mut self, arriving: &mut Batch<CallRow>, stored: &Batch<CallRow>) -> Set<u128> {
        let mut all = Batch::default();
        all.append(stored);
        all.append(arriving);
        let label_sets: Vec<Fields> = (0..all.label_sets.len() as Sym).map(|label_set| all.fields(label_set)).collect();
        let (stored_rows, arriving_rows) = all.rows.split_at(stored.rows.len());
        let worse = self.find_worse_copies(arriving_rows, stored_rows, &label_sets);
        arriving.rows.retain(|row| !worse.contains(&row.id));
        worse
    }

    /// Pairs the arriving rows, one [`ArrivalGroup`] at a time, and gives the id of the worse copy in each pair.
    fn find_worse_copies(&mut self, arriving: &[CallRow], stored: &[CallRow], label_sets: &[Fields]) -> Set<u128> {
        let mut known: Map<u128, SeenRow> =
            stored.iter().map(|&row| (row.id, SeenRow { row, is_stored: true })).collect();
        let groups = group_arrivals(arriving, label_sets);
        self.note_calls_in_inputs(groups.keys().copied(), arriving);

        let mut worse = Set::default();
        for (group, rows) in groups {
            // The candidates are picked first, so that the group's rows are not among them.
            let candidates: Vec<SeenRow> =
                known.values().filter(|seen| self.can_pair(seen, group, label_sets)).copied().collect();
            let new = add_unknown(rows, &mut known);
            for pair in pairs(new, candidates, label_sets) {
                let worse_copy = pair.worse_copy(label_sets);
                known.remove(&worse_copy.id);
                worse.insert(worse_copy.id);
                self.note_pair(&pair, group, &worse_copy);
            }
        }
        // A later input may have brought the same id back, and then the row stays.
        worse.retain(|id| !known.contains_key(id));
        worse
    }

    /// Notes which input each arriving row came from, so that `can_pair` never pairs two rows of one input. Only the
    /// inputs that have given a row with no id, in `groups` or in an earlier batch, need this.
    fn note_calls_in_inputs(&mut self, groups: impl Iterator<Item = ArrivalGroup>, arriving: &[CallRow]) {
        for group in groups {
            if let ArrivalGroup::WithoutIds { input } = group {
                self.calls_in_input.entry(input).or_default();
            }
        }
        for row in arriving {
            if let Some(calls) = self.calls_in_input.get_mut(&row.input) {
                calls.insert(row.id);
            }
        }
    }

    /// Notes that the known row has a duplicate in the group's input, so that `can_pair` allows it no second one there.
    /// Also counts the worse copy if the pair is only probable.
    fn note_pair(&mut self, pair: &Pair, group: ArrivalGroup, worse_copy: &CallRow) {
        if let ArrivalGroup::WithoutIds { input } = group {
            self.calls_in_input.entry(input).or_default().insert(pair.known.row.id);
        }
        if pair.is_only_probable {
            *self.probable.rows.entry(Some(worse_copy.input)).or_default() += 1;
        }
    }

    /// Whether `known` may be paired with a row of `group`.
    fn can_pair(&self, known: &SeenRow, group: ArrivalGroup, label_sets: &[Fields]) -> bool {
        match group {
            // Two rows that both have ids are compared by those ids, in `merge`.
            ArrivalGroup::WithIds => !has_id(known.fields(label_sets)),
            // An input lists each call once. So if `known` is the input's own row, or has a duplicate there already,
            // any other row of that input is a separate call.
            ArrivalGroup::WithoutIds { input } => !self.calls_in_input[&input].contains(&known.row.id),
        }
    }
}

fn group_arrivals(rows: &[CallRow], label_sets: &[Fields]) -> BTreeMap<ArrivalGroup, Vec<CallRow>> {
    let mut groups: BTreeMap<ArrivalGroup, Vec<CallRow>> = BTreeMap::new();
    for row in rows {
        let fields = &label_sets[row.label_set as usize];
        let group = if has_id(fields) { ArrivalGroup::WithIds } else { ArrivalGroup::WithoutIds { input: row.input } };
        groups.entry(group).or_default().push(*row);
    }
    groups
}

/// Adds to `known` the rows whose ids it lacks, and gives those rows.
fn add_unknown(rows: Vec<CallRow>, known: &mut Map<u128, SeenRow>) -> Vec<SeenRow> {
    let mut new = Vec::new();
    for row in rows {
        if let Entry::Vacant(place) = known.entry(row.id) {
            new.push(*place.insert(SeenRow { row, is_stored: false }));
        }
    }
    new
}

/// A sort key by which the better of two copies of a call is greater. The text itself only breaks ties.
fn preference<'a>(fields: &Fields<'a>) -> impl Ord + use<'a> {
    (has_id(fields), RecordKind::named(fields[Dim::Record as usize]), filled_fields(fields), Reverse(*fields))
}

/// Pairs `new` rows with `known` rows of the same call: the certain matches, and the probable ones if those are so
/// many that the two inputs must cover the same calls.
fn pairs(mut new: Vec<SeenRow>, mut known: Vec<SeenRow>, label_sets: &[Fields]) -> Vec<Pair> {
    if new.is_empty() || known.is_empty() {
        return Vec::new();
    }
    // The order of arrival must not decide which of several alike rows is paired.
    new.sort_unstable_by_key(|it| (it.row.time, it.row.id));
    known.sort_unstable_by_key(|it| (it.row.time, it.row.id));
    let certain = take_certain_pairs(&mut new, &mut known, label_sets);
    let unmatched = new.len().min(known.len());
    let mut probable = take_probable_pairs(&mut new, &mut known, label_sets);
    // Inputs that only adjoin have a few similar rows at their border, far fewer than the rows left unmatched.
    let inputs_overlap = probable.len() * 2 > unmatched;
    // If most pairs match to the second, the inputs give a call the same time, and rows at other times are other calls.
    let inputs_agree_on_times = certain.len() >= probable.len();
    if !inputs_overlap || inputs_agree_on_times {
        probable.clear();
    }
    let certain = certain.into_iter().map(|(new, known)| Pair { new, known, is_only_probable: false });
    certain.chain(probable.into_iter().map(|(new, known)| Pair { new, known, is_only_probable: true })).collect()
}

/// Removes and gives the pairs that agree even in the fields that a tool may rewrite, such as the user agent. The two
/// rows must share a millisecond, or a second if one time lost its fraction.
fn take_certain_pairs(
    new: &mut Vec<SeenRow>,
    known: &mut Vec<SeenRow>,
    label_sets: &[Fields],
) -> Vec<(SeenRow, SeenRow)> {
    let are_duplicates = |a: &SeenRow, b: &SeenRow| {
        let a = a.fields(label_sets);
        let b = b.fields(label_sets);
        may_be_same_call(a, b) && agree_in_rewritable_dims(a, b)
    };
    let its_millisecond = |time: Time| Window::starting(time.floor(MILLISECOND), MILLISECOND);
    let its_second = |time: Time| Window::starting(time.floor(SECOND), SECOND);
    let mut pairs = take_pairs(new, known, its_millisecond, are_duplicates);
    pairs.extend(take_pairs(new, known, its_second, |a, b| one_is_truncated_to(SECOND, a, b) && are_duplicates(a, b)));
    pairs
}

/// Removes and gives the pairs that are close in time, and differ only as two tools' exports of one call would.
fn take_probable_pairs(
    new: &mut Vec<SeenRow>,
    known: &mut Vec<SeenRow>,
    label_sets: &[Fields],
) -> Vec<(SeenRow, SeenRow)> {
    let may_be_duplicates = |a: &SeenRow, b: &SeenRow| {
        let has_coarse_time = one_is_truncated_to(MINUTE, a, b);
        let a = a.fields(label_sets);
        let b = b.fields(label_sets);
        // Two copies of a call differ in time only if one time was cut to the minute, or two tools exported them.
        let may_differ_in_time = has_coarse_time || come_from_different_tools(a, b);
        may_differ_in_time && may_be_same_call(a, b) && may_be_same_program(a, b)
    };
    // A window includes its start, so `+ 1` leaves out a row that is exactly `PROBABLE_WITHIN` earlier.
    let nearby = |time: Time| Window::new(time - PROBABLE_WITHIN + 1, time + PROBABLE_WITHIN);
    take_pairs(new, known, nearby, may_be_duplicates)
}

/// The known rows within a sliding window, oldest first. They are by label set, so that a busy second has few to try.
#[derive(Default)]
struct NearRows {
    by_label_set: BTreeMap<Sym, VecDeque<SeenRow>>,
}

impl NearRows {
    fn push(&mut self, seen: SeenRow) {
        self.by_label_set.entry(seen.row.label_set).or_default().push_back(seen);
    }

    /// Drops the rows from before `start`, and the label sets that have no rows left.
    fn drop_before(&mut self, start: Time) {
        self.by_label_set.retain(|_, alike| {
            let too_old = alike.partition_point(|it| it.row.time < start);
            alike.drain(..too_old);
            !alike.is_empty()
        });
    }

    /// Tries the oldest row of each label set, and removes and gives the first that `fits`.
    fn take_first(&mut self, fits: impl Fn(&SeenRow) -> bool) -> Option<SeenRow> {
        let alike = self.by_label_set.values_mut().find(|alike| alike.front().is_some_and(&fits))?;
        alike.pop_front()
    }
}

/// Pairs each of `new` with one of `known` that `fits` it, within the window that `window_for` gives for its time. Both
/// lists are sorted by time, and are left with only their unpaired rows.
fn take_pairs(
    new: &mut Vec<SeenRow>,
    known: &mut Vec<SeenRow>,
    window_for: fn(Time) -> Window,
    fits: impl Fn(&SeenRow, &SeenRow) -> bool,
) -> Vec<(SeenRow, SeenRow)> {
    let mut pairs = Vec::new();
    let mut unseen = known.iter().copied().peekable();
    let mut near = NearRows::default();
    new.retain(|arrival| {
        let around = window_for(arrival.row.time);
        while let Some(next) = unseen.next_if(|it| it.row.time < around.end) {
            near.push(next);
        }
        near.drop_before(around.start);
        let duplicate = near.take_first(|candidate| fits(arrival, candidate));
        if let Some(duplicate) = duplicate {
            pairs.push((*arrival, duplicate));
        }
        duplicate.is_none()
    });
    let taken: Set<u128> = pairs.iter().map(|(_, duplicate)| duplicate.row.id).collect();
    known.retain(|it| !taken.contains(&it.row.id));
    pairs
}

/// Whether exactly one of the two times is a whole number of `unit`s, which suggests that a tool truncated it.
fn one_is_truncated_to(unit: i64, a: &SeenRow, b: &SeenRow) -> bool {
    (a.row.time.floor(unit) == a.row.time) != (b.row.time.floor(unit) == b.row.time)
}

/// Whether one user agent contains the other, as when an export cuts it short or lacks it.
fn may_be_same_program(a: &Fields, b: &Fields) -> bool {
    let a = a[Dim::UserAgent as usize];
    let b = b[Dim::UserAgent as usize];
    a.contains(b) || b.contains(a)
}

/// Whether the values for `dim` are equal, ignoring case, or either is missing.
fn agree(a: &Fields, b: &Fields, dim: Dim) -> bool {
    let a = a[dim as usize];
    let b = b[dim as usize];
    a.eq_ignore_ascii_case(b) || [a, b].iter().any(|value| matches!(*value, "" | UNKNOWN))
}

/// Whether the rows seem to have been exported by different tools: one has an id or a main field that the other lacks.
fn come_from_different_tools(a: &Fields, b: &Fields) -> bool {
    let lacks = |fields: &Fields, dim: &Dim| matches!(fields[*dim as usize], "" | UNKNOWN);
    has_id(a) != has_id(b) || MAIN_COLUMNS.iter().any(|dim| lacks(a, dim) != lacks(b, dim))
}

fn agree_in_rewritable_dims(a: &Fields, b: &Fields) -> bool {
    REWRITABLE_DIMS.iter().all(|dim| agree(a, b, *dim))
}

/// Compares the operation, principal, outcome and [`RELIABLE_DIMS`]. It ignores the [`REWRITABLE_DIMS`].
fn may_be_same_call(a: &Fields, b: &Fields) -> bool {
    may_be_same_operation(a, b)
        && RELIABLE_DIMS.iter().all(|dim| agree(a, b, *dim))
        && may_be_same_principal(a, b)
        && may_be_same_outcome(a, b)
}

fn may_be_same_operation(a: &Fields, b: &Fields) -> bool {
    agree(a, b, Dim::Operation) || has_other_name_for_operation(a, b) || has_other_name_for_operation(b, a)
}

fn may_be_same_principal(a: &Fields, b: &Fields) -> bool {
    agree(a, b, Dim::Principal) || has_other_name_for_principal(a, b) || has_other_name_for_principal(b, a)
}

fn may_be_same_outcome(a: &Fields, b: &Fields) -> bool {
    let is_ok = |it: &Fields| it[Dim::Outcome as usize] == Outcome::Ok.name();
    // The kinds up to `NoOutcome` do not say how the call ended.
    let has_no_outcome = |it: &Fields| RecordKind::named(it[Dim::Record as usize]) <= RecordKind::NoOutcome;
    is_ok(a) == is_ok(b) || has_no_outcome(a) || has_no_outcome(b)
}

/// Whether `export`'s operation may be `log`'s under another name: without its service or API group, or as a title from
/// Azure's portal. It can be only if `export` has no id, and comes from a different tool than `log`.
fn has_other_name_for_operation(export: &Fields, log: &Fields) -> bool {
    let short = export[Dim::Operation as usize];
    let whole = log[Dim::Operation as usize];
    let is_title = short.contains(' ') && short.starts_with(char::is_uppercase) && !whole.contains(' ');
    // If one tool had exported both rows, it would have given the operation the same name in both.
    !has_id(export) && come_from_different_tools(export, log) && (is_title || is_short_for(short, whole))
}

/// Whether `export`'s principal may be `log`'s under another name: the role's session, or an id in place of a name.
fn has_other_name_for_principal(export: &Fields, log: &Fields) -> bool {
    let name = export[Dim::Principal as usize];
    let other = log[Dim::Principal as usize];
    name == log[Dim::Session as usize] || (is_opaque_id(name) && !is_opaque_id(other))
}
