//! `compare`'s results as an SVG bar chart.

use super::compare::change;
use crate::measure::bench::Comparison;

const COLOURS: [&str; 2] = ["#0072b2", "#e69f00"];
const LEFT: f64 = 120.0;
const LONGEST_BAR: f64 = 420.0;
const ROW: f64 = 20.0;

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!(
        r#"<text x="{x:.0}" y="{y:.0}" {attributes}>{}</text>"#,
        words.replace('&', "&amp;").replace('<', "&lt;")
    )
}

fn bar(x: f64, y: f64, width: f64, colour: &str) -> String {
    format!(
        r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.1}" height="{}" fill="{colour}"/>"#,
        ROW - 4.0
    )
}

pub fn svg(model: &str, names: [&str; 2], results: &[Comparison]) -> String {
    let (mut parts, mut y) = (
        vec![text(
            16.0,
            28.0,
            r#"font-size="16" font-weight="bold""#,
            model,
        )],
        40.0,
    );
    for (name, colour) in names.iter().zip(COLOURS) {
        parts.extend([
            bar(16.0, y, ROW - 4.0, colour),
            text(40.0, y + 13.0, "", name),
        ]);
        y += ROW;
    }
    for panel in results.chunk_by(|a, b| a.test.kind() == b.test.kind()) {
        let reach = panel
            .iter()
            .flat_map(|it| [it.a, it.b])
            .map(|speed| speed.mean + speed.deviation)
            .fold(0.0, f64::max);
        let scale = LONGEST_BAR / reach;
        parts.push(text(
            16.0,
            y + 28.0,
            r#"font-weight="bold""#,
            &format!("{}, tokens a second", panel[0].test.kind()),
        ));
        y += 2.0 * ROW;
        for result in panel {
            parts.push(text(
                LEFT - 8.0,
                y + ROW + 2.0,
                r#"text-anchor="end""#,
                &format!("depth {}", result.test.n_depth),
            ));
            for ((speed, colour), remark) in [result.a, result.b]
                .into_iter()
                .zip(COLOURS)
                .zip([String::new(), change(result)])
            {
                let [from, to] = [-1.0, 1.0]
                    .map(|side| LEFT + (speed.mean + side * speed.deviation).max(0.0) * scale);
                parts.push(bar(LEFT, y, speed.mean * scale, colour));
                parts.push(format!(
                    r#"<path d="M{from:.1} {:.0}H{to:.1}" stroke="black"/>"#,
                    y + 8.0
                ));
                parts.push(text(
                    to + 6.0,
                    y + 13.0,
                    r#"xml:space="preserve""#,
                    &format!("{:.1}   {remark}", speed.mean),
                ));
                y += ROW;
            }
            y += ROW / 2.0;
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{:.0}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        y + ROW,
        parts.join("\n")
    )
}
