//! `compare`'s results as an SVG bar chart.

use super::compare::change;
use crate::measure::statistics::{Comparison, Spread};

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
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{:.0}\" \
         font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        chart.y + ROW,
        chart.elements.join("\n")
    )
}

/// A chart is drawn from the top down.
#[derive(Default)]
struct Chart {
    elements: Vec<String>,
    /// The top of the next row.
    y: f64,
}

impl Chart {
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
        let heading = format!("{}, tokens a second", results[0].test.kind());
        self.text(MARGIN, 28.0, r#"font-weight="bold""#, &heading);
        self.y += 2.0 * ROW;
        for result in results {
            let depth = format!("depth {}", result.test.n_depth);
            self.text(LEFT - 8.0, ROW + 2.0, r#"text-anchor="end""#, &depth);
            self.speed(result.a, scale, COLOURS[0], "");
            self.speed(result.b, scale, COLOURS[1], &change(result));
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
