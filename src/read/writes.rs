//! Looks up what was changed at some times, by anyone.

use anyhow::Result;
use rayon::prelude::*;

use super::dataset::Dataset;
use super::plan::Step;
use super::search::stored_calls;
use crate::model::{CallAccess, Dim, Fields, Map, Provider, Time, Window};
use crate::store::parquet::{ExtraColumns, Shape};
use crate::traffic::Writes;

/// A cluster as its calls identify it in the store.
#[derive(PartialEq, Eq, Hash)]
struct LoggedCluster<'a> {
    name: &'a str,
    owner: &'a str,
    region: &'a str,
}

/// Clusters that share a name are shown under qualified names, such as `prod/us-east-1`. Files have only `prod`.
type QualifiedNames<'a> = Map<LoggedCluster<'a>, &'a str>;

/// The successful writes during `times` that `is_wanted` accepts, in order of time.
pub fn find(
    dataset: &Dataset,
    times: &[(Provider, Window)],
    is_wanted: fn(Provider, &Fields) -> bool,
) -> Result<Writes> {
    let qualified_names = qualified_cluster_names(dataset);
    let of_file = |step: &Step| {
        let times = times_in_file(times, step);
        if times.is_empty() || step.stored.calls.is_none() {
            return Ok(Writes::default());
        }
        in_file(dataset, step, &times, &qualified_names, is_wanted)
    };
    let mut all = Writes::default();
    for found in dataset.plan.steps.par_iter().with_max_len(1).map(of_file).collect::<Result<Vec<_>>>()? {
        all.calls.extend(found.calls);
        all.hours_in_old_format.extend(found.hours_in_old_format);
    }
    all.calls.sort_by(|a, b| (a.time, &a.id).cmp(&(b.time, &b.id)));
    Ok(all)
}

/// The `times` that have the step's provider and touch its hour, merged where they meet.
fn times_in_file(times: &[(Provider, Window)], step: &Step) -> Vec<Window> {
    let touching = times.iter().filter(|(provider, time)| *provider == step.provider() && time.overlaps(step.hour()));
    Window::union(touching.map(|(_, time)| *time))
}

/// One file's wanted writes during `times`. The hour is added to `hours_in_old_format` if some of its calls do not say
/// whether they are writes.
fn in_file(
    dataset: &Dataset,
    step: &Step,
    times: &[Window],
    qualified_names: &QualifiedNames,
    is_wanted: fn(Provider, &Fields) -> bool,
) -> Result<Writes> {
    let mut writes = Writes::default();
    let provider = step.provider();
    let is_in_times = |at: Time| times.iter().any(|time| time.contains(at));
    // The same columns as a finding's samples, so that a watch decodes the file once.
    let (_, chunks) = dataset.store.scan_segment(&step.stored, Shape::Calls, Shape::Calls.dims(), ExtraColumns::ALL)?;
    for chunk in chunks {
        for run in chunk.runs() {
            let mut fields = chunk.fields(&run);
            let [access, error] = [Dim::Access, Dim::Error].map(|dim| fields[dim as usize]);
            // An older format did not store the access.
            if access.is_empty() {
                writes.hours_in_old_format.insert((provider, step.hour().start));
            }
            let is_successful_write = access == CallAccess::Write.name() && error.is_empty();
            if !is_successful_write || !is_wanted(provider, &fields) {
                continue;
            }
            // A cluster's name is kept in `Dim::Account`. It must be the name that the rest of the dataset shows.
            let cluster = LoggedCluster {
                name: fields[Dim::Account as usize],
                owner: fields[Dim::RecipientAccount as usize],
                region: fields[Dim::Region as usize],
            };
            if let Some(qualified_name) = qualified_names.get(&cluster) {
                fields[Dim::Account as usize] = qualified_name;
            }
            let rows = run.rows.filter(|row| is_in_times(Time(chunk.times[*row])));
            writes.calls.extend(stored_calls(provider, &chunk, &fields, rows));
        }
    }
    Ok(writes)
}

/// Maps each renamed cluster, as it was logged, to the name that the dataset shows for it.
fn qualified_cluster_names<'a>(Dataset { facts, logged_cluster_names, .. }: &'a Dataset) -> QualifiedNames<'a> {
    let mut names = QualifiedNames::default();
    for label_set in &facts.label_sets {
        let qualified_name = label_set[Dim::Account];
        if let Some(&logged_name) = logged_cluster_names.get(&qualified_name) {
            let cluster = LoggedCluster {
                name: facts.name(logged_name),
                owner: facts.name(label_set[Dim::RecipientAccount]),
                region: facts.name(label_set[Dim::Region]),
            };
            names.insert(cluster, facts.name(qualified_name));
        }
    }
    names
}
