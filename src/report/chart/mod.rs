//! Charts that stand alone in a bug. Each is laid out top to bottom on a canvas, and grows to fit its text.

mod account;
mod bars;
mod canvas;
mod captions;
mod diff;
mod diff_runs;
mod finding;
mod font;
mod limit;
mod palette;
mod timeline;
mod waste;

pub use account::account;
pub use canvas::Canvas;
pub use diff::diff;
pub use diff_runs::runs;
pub use finding::finding;
pub use limit::limit;
pub use waste::waste;

#[cfg(test)]
mod tests {
    use super::bars::Bar;
    use super::palette::{CULPRIT, NEUTRAL, THROTTLED};
    use super::timeline::{Band, TimeChart};
    use super::*;
    use crate::model::{DAY, HOUR, Time, Window};

    #[test]
    fn labels_never_overlap_or_leave_the_chart() {
        let names = ["W".repeat(120), "監視サービス".repeat(20), "сервис-учёта".into(), "a".into()];
        for (name, length) in
            names.iter().flat_map(|name| [HOUR, 5 * HOUR, 2 * DAY, 90 * DAY].map(|length| (name, length)))
        {
            let frame = Window::starting(Time(20_000 * DAY), length);
            let bins: Vec<Window> = frame
                .steps(HOUR)
                .enumerate()
                .filter(|(at, _)| at % 40 < 30)
                .map(|(_, start)| Window::starting(start, HOUR))
                .collect();
            let band = |color| Band { label: name.clone(), color, rates: vec![1.234e9; bins.len()] };
            let mut timeline = TimeChart::new(frame, &bins, vec![band(NEUTRAL), band(CULPRIT)]);
            timeline.marks = [0, 1, length - 1].map(|offset| (frame.start + offset, "starts Wed 04:00".into())).into();
            timeline.marks.push((frame.start + length / 2, format!("DeleteSecret by {name}")));
            timeline.end_label = Some("still going at end of data".into());
            let mut canvas = Canvas::new(&format!("{name} makes calls"), name);
            canvas.heading(name);
            timeline.draw(&mut canvas, 300);
            timeline.draw_shares(&mut canvas, &vec![Some(1.0); bins.len()], THROTTLED);
            let bar = |highlighted| Bar {
                label: name.clone(),
                highlighted,
                parts: vec![(5.0, NEUTRAL)],
                figure: "1,000,000,000,000  100%  (99.9% throttled)".into(),
            };
            bars::draw(&mut canvas, &[bar(true), bar(false)]);
            canvas.footer(name);
            canvas.assert_labels_are_clear();
        }
    }
}
