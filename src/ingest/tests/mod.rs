//! A model-based test: however the records of random calls are filed, ordered, raced and killed, the store ends with
//! the calls that were made, row for row as after one clean ingest.

mod calls;
mod chaos;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::{Settings, ingest};
use crate::blob::{Access, Blobs, Scratch};
use crate::model::{Dim, Measures, Time};
use crate::source::{self, Files, Found, Progress, TimeBounds, Work};
use crate::store::parquet::{ExtraColumns, ParquetFile, Shape};
use crate::store::{Store, StoredSegment};
use chaos::Chaos;

const SEEDS: u64 = 8;
/// A file is full after a handful of calls.
const FULL_FILE_BYTES: std::ops::Range<usize> = 300..2500;

struct Silent;

impl Progress for Silent {
    fn expect(&self, _: Work) {}
    fn advance(&self, _: u64) {}
    fn finish(&self) {}
    fn say(&self, _: &str) {}
    fn warn(&self, _: &str) {}
}

fn run(store: &Store, files: &[String]) -> anyhow::Result<()> {
    let now = "2026-04-01".parse().unwrap();
    let found = files.iter().map(|file| {
        source::files::find(&Files::Path(file.clone()), &Access::default(), TimeBounds::default(), now).unwrap()
    });
    let tally = ingest(store, found.fold(Found::default(), Found::joined), &Settings::default(), now, &Silent)?;
    assert_eq!((tally.rejected, tally.not_a_call), (0, 0));
    Ok(())
}

/// Each call's provider, time and id, its fields and its measures.
fn stored(store: &Store) -> Vec<(&'static str, Time, u128, [String; Dim::STORED], Measures)> {
    let mut rows = Vec::new();
    for stored in store.segments().unwrap() {
        let provider = stored.segment.partition.provider.name();
        for chunk in store.scan_segment(&stored, Shape::Calls, Shape::Calls.dims(), ExtraColumns::ALL).unwrap().1 {
            for run in chunk.runs() {
                let fields = chunk.fields(&run).map(String::from);
                let calls = run.rows.map(|row| chunk.call(row, 0));
                rows.extend(calls.map(|call| (provider, call.time, call.id, fields.clone(), call.measures)));
            }
        }
    }
    rows.sort();
    rows
}

fn write(folder: &Path, name: &str, records: &[String]) -> String {
    std::fs::write(folder.join(name), records.join("\n")).unwrap();
    folder.join(name).display().to_string()
}

/// Writes the records to files in any order, some of them twice. Gives the files that each run is to read.
fn deal_into_runs(random: &mut Rng, folder: &Path, mut records: Vec<String>) -> Vec<Vec<String>> {
    random.shuffle(&mut records);
    let mut files = Vec::new();
    for (number, some) in records.chunks(random.usize(4..16)).enumerate() {
        let redelivered = random.choose_multiple(&records, 2).into_iter().filter(|it| !some.contains(it));
        files.push(write(folder, &number.to_string(), &Vec::from_iter(some.iter().chain(redelivered).cloned())));
    }
    let mut runs: Vec<Vec<String>> = files.chunks(random.usize(1..4)).map(<[String]>::to_vec).collect();
    runs.push(random.choose_multiple(files, 3));
    random.shuffle(&mut runs);
    runs
}

/// Gives how many races were lost, how many runs were killed, and how many files were not the first of their hour.
fn check(seed: u64) -> [usize; 3] {
    let mut random = Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let (records, made) = calls::random(&mut random);
    let clean = Store::on(Arc::new(Scratch::new().unwrap()));
    run(&clean, &[write(folder.path(), "all", &records)]).unwrap();
    let mut found = BTreeMap::new();
    for (provider, time, _, fields, _) in stored(&clean) {
        *found.entry((provider, time, fields[Dim::Outcome as usize] == "failed")).or_default() += 1;
    }
    assert_eq!(found, made, "seed {seed}");

    let runs = deal_into_runs(&mut random, folder.path(), records);
    let blobs: Arc<dyn Blobs> = Arc::new(Scratch::new().unwrap());
    let full_file_bytes = random.usize(FULL_FILE_BYTES);
    let store_on = move |blobs| {
        let mut store = Store::on(blobs);
        store.full_file_bytes = full_file_bytes;
        store
    };
    let [races, kills] = Chaos::play(blobs.clone(), random, runs, move |blobs, files| run(&store_on(blobs), files));

    let messy = store_on(blobs);
    assert_eq!(stored(&messy), stored(&clean), "seed {seed}");
    assert_eq!(messy.verify().unwrap().problems, [""; 0], "seed {seed}");
    [races, kills, messy.segments().unwrap().iter().filter(|it| it.segment.number > 0).count()]
}

#[test]
fn any_filing_order_race_and_kill_gives_the_calls_of_one_clean_ingest() {
    let seeds = std::env::var("APIHOG_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    // On one thread, a seed always plays out the same way.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build().unwrap();
    let met = pool.install(|| (0..seeds).map(check).reduce(|a, b| [0, 1, 2].map(|at| a[at] + b[at])));
    assert!(met.unwrap().iter().all(|times| *times as u64 >= seeds), "too few races, kills or files: {met:?}");
}

#[test]
fn a_writer_that_is_overtaken_by_pruning_leaves_the_hours_rollup_alone() {
    let blobs = Arc::new(Scratch::new().unwrap());
    let store = Store::on(blobs.clone());
    let folder = tempfile::tempdir().unwrap();
    run(&store, &[write(folder.path(), "all", &calls::random(&mut Rng::with_seed(1)).0)]).unwrap();
    let StoredSegment { segment, calls, .. } = store.segments().unwrap().remove(0);
    let (content, _) = blobs.get(&calls.unwrap().key).unwrap().unwrap();
    let mut late = ParquetFile::open(content, Shape::Calls).unwrap().calls().unwrap();
    late.rows.truncate(1);
    store.prune(Some("2026-04-01".parse().unwrap()), None, false).unwrap();
    let rollups = || Vec::from_iter(store.segments().unwrap().into_iter().map(|it| it.rollup.unwrap().0.key));
    let before = rollups();
    assert!(store.calls_writer(segment.partition).add(late).is_err());
    assert_eq!(rollups(), before);
}
