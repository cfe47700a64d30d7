//! The results of `compare` and of `tune` as SVG bar charts.

use super::print::speed_change;
use crate::actions::tune::Run;
use crate::judge::statistics::{Comparison, Spread};

const COLOURS: [&str; 2] = ["#0072b2", "#e69f00"];
const MARGIN: f64 = 16.0;
const LEFT: f64 = 120.0;
const LONGEST_BAR: f64 = 420.0;
const ROW: f64 = 20.0;
const BAR_HEIGHT: f64 = ROW - 4.0;

pub fn svg(model: &str, names: [&str; 2], results: &[Comparison]) -> String {
    let mut chart = Chart::default();
    chart.title(model);
    chart.legend(names);
    for panel in results.chunk_by(|a, b| a.test.kind() == b.test.kind()) {
        chart.panel(panel);
    }
    chart.finish()
}

/// One bar for each candidate, in a panel for the prompt and one for generation.
pub fn ranking(model: &str, speeds: &[(&str, Run)], winner: &str) -> String {
    let mut chart = Chart::default();
    chart.title(model);
    chart.ranking_panel("prompt", speeds, |run| run.prompt, winner);
    if speeds.iter().all(|(_, run)| run.generation.is_some()) {
        chart.ranking_panel(
            "generation",
            speeds,
            |run| run.generation.unwrap_or_default(),
            winner,
        );
    }
    chart.finish()
}

/// A chart is drawn from the top down.
#[derive(Default)]
struct Chart {
    elements: Vec<String>,
    /// The top of the next row.
    y: f64,
}

impl Chart {
    fn finish(self) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{:.0}\" \
             font-family=\"sans-serif\" font-size=\"13\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
            self.y + ROW,
            self.elements.join("\n")
        )
    }

    fn heading(&mut self, kind: &str) {
        self.text(
            MARGIN,
            28.0,
            r#"font-weight="bold""#,
            &format!("{kind}, tokens a second"),
        );
        self.y += 2.0 * ROW;
    }

    fn ranking_panel(
        &mut self,
        kind: &str,
        speeds: &[(&str, Run)],
        speed_of: fn(&Run) -> f64,
        winner: &str,
    ) {
        const NAMES: f64 = 320.0;
        let fastest = speeds
            .iter()
            .map(|(_, run)| speed_of(run))
            .fold(0.0, f64::max);
        self.heading(kind);
        for (label, run) in speeds {
            let width = speed_of(run) / fastest * NAMES;
            self.text(NAMES - 8.0, 13.0, r#"text-anchor="end""#, label);
            self.bar(NAMES, width, COLOURS[usize::from(*label == winner)]);
            self.text(
                NAMES + width + 6.0,
                13.0,
                "",
                &format!("{:.1}", speed_of(run)),
            );
            self.y += ROW;
        }
    }

    fn title(&mut self, model: &str) {
        self.text(MARGIN, 28.0, r#"font-size="16" font-weight="bold""#, model);
        self.y += 2.0 * ROW;
    }

    fn legend(&mut self, names: [&str; 2]) {
        for (name, colour) in names.into_iter().zip(COLOURS) {
            self.bar(MARGIN, BAR_HEIGHT, colour);
            self.text(40.0, 13.0, "", name);
            self.y += ROW;
        }
    }

    /// The results of one kind of test share a scale.
    fn panel(&mut self, results: &[Comparison]) {
        let reach = results
            .iter()
            .flat_map(|result| [result.a, result.b])
            .map(|speed| speed.mean + speed.deviation)
            .fold(0.0, f64::max);
        let scale = LONGEST_BAR / reach;
        self.heading(results[0].test.kind());
        for result in results {
            let depth = format!("depth {}", result.test.n_depth);
            self.text(LEFT - 8.0, ROW + 2.0, r#"text-anchor="end""#, &depth);
            self.speed(result.a, scale, COLOURS[0], "");
            self.speed(result.b, scale, COLOURS[1], &speed_change(result));
            self.y += ROW / 2.0;
        }
    }

    /// Draws a bar, with a line across its end for the deviation.
    fn speed(&mut self, speed: Spread, scale: f64, colour: &str, remark: &str) {
        let from = LEFT + (speed.mean - speed.deviation).max(0.0) * scale;
        let to = LEFT + (speed.mean + speed.deviation).max(0.0) * scale;
        let middle = self.y + BAR_HEIGHT / 2.0;
        self.bar(LEFT, speed.mean * scale, colour);
        self.elements.push(format!(
            r#"<path d="M{from:.1} {middle:.0}H{to:.1}" stroke="black"/>"#
        ));
        let label = format!("{:.1}   {remark}", speed.mean);
        self.text(to + 6.0, 13.0, r#"xml:space="preserve""#, &label);
        self.y += ROW;
    }

    fn text(&mut self, x: f64, below: f64, attributes: &str, words: &str) {
        let y = self.y + below;
        // XML has no way to write most control characters.
        let words = words.replace(char::is_control, " ");
        let words = words
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        self.elements.push(format!(
            r#"<text x="{x:.0}" y="{y:.0}" {attributes}>{words}</text>"#
        ));
    }

    fn bar(&mut self, x: f64, width: f64, colour: &str) {
        let y = self.y;
        self.elements.push(format!(
            r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.1}" height="{BAR_HEIGHT}" fill="{colour}"/>"#
        ));
    }
}
