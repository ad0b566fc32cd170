//! Named series with the episodes that they must give, and properties of random ones.

use std::sync::Arc;

use super::*;
use crate::model::{HOUR, MINUTE, Time, Window};

const SENSITIVITY: Sensitivity = Sensitivity { factor: 4.0, floor: 300.0 };
const WEEKS: usize = 14 * 24;

/// `hours` hourly intervals and then `minutes` minutes, at the rate that `rate` gives for each interval's number.
fn series(hours: usize, minutes: usize, rate: impl Fn(usize) -> f64) -> Series {
    let hourly = (0..hours as i64).map(|hour| Window::starting(Time(hour * HOUR), HOUR));
    let fine = (0..minutes as i64).map(|minute| Window::starting(Time(hours as i64 * HOUR + minute * MINUTE), MINUTE));
    let timeline = Arc::new(Timeline::new(hourly.chain(fine).collect()));
    Series::new(&timeline, timeline.all().map(|at| (at, rate(at) * timeline.intervals[at].hours())))
}

/// `usual`, but `high` during `spans`.
fn steps(usual: f64, high: f64, spans: &[(usize, usize)]) -> impl Fn(usize) -> f64 {
    move |at| if spans.iter().any(|(start, end)| (*start..*end).contains(&at)) { high } else { usual }
}

/// Its start and end, and whether it is still going.
type Plateau = (usize, usize, bool);

fn plateaus(episodes: Vec<Episode>) -> Vec<Plateau> {
    episodes.iter().filter(|it| it.has_plateau()).map(|it| (it.span.start, it.span.end, it.ongoing)).collect()
}

#[test]
fn named_series_give_their_plateaus() {
    let daily = |at: usize| if (8..18).contains(&(at % 24)) { 9000.0 } else { 100.0 };
    let hourly_burst =
        |at: usize| if at < WEEKS { 6000.0 } else { steps(0.0, 30_000.0, &[(0, 12)])((at - WEEKS) % 60) };
    let table: [(&str, Series, &[Plateau]); 19] = [
        ("constant", series(WEEKS, 0, |_| 500.0), &[]),
        ("all zero", series(WEEKS, 60, |_| 0.0), &[]),
        ("too short to have a past", series(8, 0, steps(100.0, 9000.0, &[(2, 8)])), &[]),
        ("twice as busy", series(WEEKS, 0, steps(500.0, 1100.0, &[(300, WEEKS)])), &[]),
        ("many times a tiny rate", series(WEEKS, 0, steps(1.0, 100.0, &[(300, WEEKS)])), &[]),
        ("a spike of two hours", series(WEEKS, 0, steps(500.0, 1e6, &[(WEEKS - 2, WEEKS)])), &[]),
        ("a step", series(WEEKS, 0, steps(500.0, 5000.0, &[(300, WEEKS)])), &[(300, WEEKS, true)]),
        ("a step that ended", series(WEEKS, 0, steps(500.0, 5000.0, &[(300, 320)])), &[(300, 320, false)]),
        (
            "an old spike excuses no loop",
            series(WEEKS, 0, |at| if at == 290 { 1e7 } else { steps(500.0, 5000.0, &[(300, WEEKS)])(at) }),
            &[(300, WEEKS, true)],
        ),
        (
            "a relapse",
            series(WEEKS, 0, steps(500.0, 20_000.0, &[(280, 300), (328, WEEKS)])),
            &[(280, 300, false), (328, WEEKS, true)],
        ),
        ("a daily cycle is new only once", series(WEEKS, 0, |at| daily(at + 12)), &[(20, 30, false)]),
        (
            "a nightly job that never ends",
            series(WEEKS, 0, |at| if at % 24 < 2 || at >= 312 { 9000.0 } else { 0.0 }),
            &[(312, WEEKS, true)],
        ),
        (
            "ten minutes after weeks",
            series(WEEKS, 90, steps(500.0, 30_000.0, &[(WEEKS + 80, 999)])),
            &[(WEEKS + 80, WEEKS + 90, true)],
        ),
        ("five minutes are a burst", series(WEEKS, 90, steps(500.0, 30_000.0, &[(WEEKS + 85, 999)])), &[]),
        ("an hour's work in its first twelve minutes", series(WEEKS, 72, hourly_burst), &[]),
        ("a restart on the way", series(0, 25, steps(600.0, 3000.0, &[(12, 18), (19, 25)])), &[(12, 25, true)]),
        (
            "a loop that begins in bursts",
            series(WEEKS, 90, steps(100.0, 9000.0, &[(WEEKS + 60, WEEKS + 62), (WEEKS + 65, 999)])),
            &[(WEEKS + 60, WEEKS + 90, true)],
        ),
        (
            "a loop that begins after a poller's usual burst",
            series(WEEKS, 90, |at| match at.checked_sub(WEEKS) {
                None => 1500.0,
                Some(63..) => 21_000.0,
                Some(minute) if minute % 5 == 0 => 7500.0,
                Some(_) => 0.0,
            }),
            &[(WEEKS + 63, WEEKS + 90, true)],
        ),
        ("a lone half hour", series(0, 30, steps(600.0, 6000.0, &[(15, 30)])), &[(15, 30, true)]),
    ];
    for (name, series, wanted) in table {
        assert_eq!(plateaus(series.episodes(0, SENSITIVITY)), wanted, "{name}");
    }
}

#[test]
fn a_leak_is_not_its_own_baseline_and_a_step_on_a_step_is_another_episode() {
    let leak = series(WEEKS, 0, |at| 1000.0 + 9000.0 * (at.saturating_sub(240) as f64 / 96.0).powi(2));
    let [(start, WEEKS, true)] = plateaus(leak.episodes(0, SENSITIVITY))[..] else {
        panic!("{:?}", leak.episodes(0, SENSITIVITY))
    };
    assert!((240..290).contains(&start), "{start}");
    let stairs = series(WEEKS, 0, |at| [100.0, 1000.0, 9000.0][usize::from(at >= 200) + usize::from(at >= 320)]);
    assert_eq!(plateaus(stairs.episodes(0, SENSITIVITY)), [(200, WEEKS, true), (320, WEEKS, true)]);
}

#[test]
fn spikes_add_up_only_when_they_dwarf_the_past() {
    let plateau_length = |high: f64| {
        let spiky = series(WEEKS, 0, |at| if at >= 300 && at % 4 == 0 { high } else { 100.0 });
        spiky.episodes(0, SENSITIVITY).iter().map(|it| it.plateau_length).max()
    };
    assert_eq!([plateau_length(1000.0), plateau_length(9000.0)], [Some(0), Some(9 * HOUR)]);
}

#[test]
fn schedules_and_habits_are_told_from_a_second_incident() {
    let judge = |spans: &[(usize, usize)]| {
        let series = series(WEEKS, 0, steps(100.0, 9000.0, spans));
        let episode = series.episodes(0, SENSITIVITY).pop().unwrap();
        (series.recurs_every(7 * 24 * HOUR, &episode), series.precedents(&episode))
    };
    assert_eq!(judge(&[(152, 156), (320, 324)]), (true, 1));
    assert_eq!(judge(&[(140, 156), (320, 324)]), (false, 1));
    assert_eq!(judge(&[(50, 53), (100, 103), (320, 324)]), (false, 2));
    assert_eq!(judge(&[(50, 52), (100, 102), (310, 334)]), (false, 0));
    // As many calls in three hours of yesterday are no schedule for a loop of nineteen.
    let spike_then_loop =
        series(WEEKS, 0, |at| steps(100.0, 9000.0, &[(317, WEEKS)])(at) + steps(0.0, 40_000.0, &[(300, 303)])(at));
    assert!(!spike_then_loop.recurs_every(24 * HOUR, spike_then_loop.episodes(0, SENSITIVITY).last().unwrap()));
}

#[test]
fn named_series_give_their_silences() {
    let taken_late = |at: usize| if at == 0 { 1.0 } else { steps(1800.0, 0.0, &[(1, 6)])(at) };
    let wavy = |at: usize| 1000.0 + 900.0 * (at as f64).sin();
    let hourly_burst = |at: usize| if at < WEEKS { 600.0 } else { steps(0.0, 3000.0, &[(0, 12)])((at - WEEKS) % 60) };
    let table: [(&str, Series, bool, &[Plateau]); 8] = [
        ("a poller stops", series(0, 30, steps(900.0, 0.0, &[(18, 30)])), false, &[(18, 30, true)]),
        ("a poller restarts", series(0, 30, steps(900.0, 0.0, &[(18, 20)])), true, &[]),
        ("a lease, in ten minutes of log", series(0, 10, steps(1800.0, 0.0, &[(5, 10)])), true, &[(5, 10, true)]),
        ("a lease is renewed once, hours before it is held", series(24, 0, taken_late), true, &[]),
        ("a job within a short log", series(0, 60, steps(0.0, 900.0, &[(20, 40)])), false, &[]),
        ("the pause after an hourly burst", series(WEEKS, 58, hourly_burst), false, &[]),
        ("an uneven caller pauses", series(WEEKS, 0, |at| wavy(at) * steps(1.0, 0.0, &[(320, 324)])(at)), false, &[]),
        (
            "an uneven caller stops",
            series(WEEKS, 0, |at| wavy(at) * steps(1.0, 0.0, &[(332, WEEKS)])(at)),
            false,
            &[(332, WEEKS, true)],
        ),
    ];
    for (name, series, heartbeat, wanted) in table {
        assert_eq!(plateaus(series.silences(heartbeat)), wanted, "{name}");
    }
}

/// Two weeks of noisy rates with a daily cycle, at any level.
fn healthy(random: &mut fastrand::Rng) -> Vec<f64> {
    let level = 10f64.powf(2.0 + 3.0 * random.f64());
    let swing = 0.5 * random.f64();
    let cycle = |at: usize| 1.0 + swing * (at as f64 * std::f64::consts::TAU / 24.0).sin();
    (0..WEEKS).map(|at| level * cycle(at) * (0.7 + 0.6 * random.f64())).collect()
}

#[test]
fn a_loop_is_found_at_its_onset_and_more_data_never_loses_it() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rates = healthy(&mut random);
        let onset = random.usize(48..WEEKS - 12);
        assert_eq!(plateaus(series(WEEKS, 0, |at| rates[at]).episodes(0, SENSITIVITY)), [], "seed {seed}");
        let extra = rates.iter().copied().fold(0.0, f64::max) * (5.0 + 100.0 * random.f64());
        let looping = |at: usize| rates[at] + if at >= onset { extra } else { 0.0 };
        for end in [onset + 3, onset + 12, WEEKS] {
            assert_eq!(plateaus(series(end, 0, looping).episodes(0, SENSITIVITY)), [(onset, end, true)], "seed {seed}");
        }
    }
}

#[test]
fn the_same_calls_by_the_minute_give_the_same_long_plateau() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rates = healthy(&mut random);
        let onset = random.usize(300..326);
        let period = [1, 5, 15, 60][random.usize(..4)];
        let rate = |hour: usize| rates[hour] * if hour >= onset { 20.0 } else { 1.0 };
        // The last four hours' calls come in a burst at the start of each period.
        let in_bursts = |at: usize| match at.checked_sub(WEEKS - 4) {
            Some(minute) => rate(WEEKS - 4 + minute / 60) * if minute % period == 0 { period as f64 } else { 0.0 },
            None => rate(at),
        };
        let episodes = series(WEEKS - 4, 240, in_bursts).episodes(0, SENSITIVITY);
        let long: Vec<_> = episodes.iter().filter(|it| it.is_long()).map(|it| (it.span.start, it.ongoing)).collect();
        assert_eq!(long, [(onset, true)], "seed {seed}, every {period} minutes");
    }
}

#[test]
fn any_series_gives_episodes_that_lie_within_it_and_have_figures() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let hours = random.usize(..200);
        let minutes = random.usize(..100);
        let rates: Vec<f64> = (0..=hours + minutes).map(|_| 10f64.powi(random.i32(-2..7)).floor()).collect();
        let width = random.usize(1..20);
        let series = series(hours, minutes, |at| rates[at / width]);
        let all = [series.episodes(0, SENSITIVITY), series.episodes_above(300.0, 0.0), series.silences(seed % 2 == 0)]
            .concat();
        for it in all {
            let is_sound = !it.span.is_empty()
                && it.span.end <= hours + minutes
                && it.score >= 1.0
                && it.expected_calls.is_finite();
            assert!(is_sound && it.calls == series.calls(&it.span), "seed {seed}: {it:?}");
        }
    }
}
