//! The picture: one flat graph, unfolded as far as stays readable.

use std::collections::BTreeSet;

use crate::card::{self, Card, SMALL_SIZE};
use crate::colouring::{Colouring, Paint};
use crate::html::GRAPH_STYLE;
use crate::layout::Layout;
use crate::links::{self, Link};
use crate::subject::Subject;
use crate::text::{self, shown};
use crate::tree::Tree;

const MOST_ITEMS: usize = 200;
const MARGIN: i32 = 64;
const ROW_GAP: i32 = 10;
const LABEL_HEIGHT: i32 = 12;
const LEGEND_LINE: i32 = 20;

type Point = (i32, i32);

pub(crate) fn draw(
    title: &str,
    subject: &Subject,
    tree: &mut Tree,
    colouring: &Colouring,
    alerts: &[Option<&str>],
) -> String {
    let cards = card::cards(subject, tree);
    tree.dissolve(&tree.unfolded(MOST_ITEMS));
    let items = &tree.items[tree.root()].children;
    let wiring = links::connect(subject, tree).remove(&tree.root()).unwrap_or_default();
    let (links, problem) = wiring.plan(subject, items, &cards);
    let cards: Vec<_> = items.iter().map(|&item| &cards[item]).collect();
    let legend_height = LEGEND_LINE * (colouring.legend.len() as i32 + 2);
    let grid = Grid::new(problem.careful_layout(), &cards, &links, legend_height);

    let mut body = legend(title, colouring);
    body.extend(links.iter().enumerate().map(|(index, link)| grid.line(index, link)));
    // Lines that share a trunk share its label.
    let labels = links.iter().enumerate().filter_map(|(index, link)| grid.label(index, link));
    body.extend(labels.collect::<BTreeSet<_>>());
    for (slot, &item) in items.iter().enumerate() {
        let is_group = !tree.items[item].children.is_empty();
        let inside = card(cards[slot], is_group, &colouring.paints[item], alerts[item]);
        let (x, y) = grid.top_of(slot);
        let (x, kind) = (x - cards[slot].width as i32 / 2, cards[slot].kind);
        let tone = colouring.paints[item].tone.unwrap_or_default();
        body += &format!(
            "<g class=\"item {kind} {tone}\" transform=\"translate({x} {y})\">{inside}</g>\n"
        );
    }
    let width = grid.width().max(text::width(title, 13) as i32 + MARGIN).max(4 * MARGIN);
    let height = grid.bands.last().map_or(legend_height, |band| band.1) + MARGIN / 2;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"graph\" width=\"{width}\" \
         height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n<title>{}</title>\n\
         <style>{}</style>\n<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n{body}</svg>\n",
        escaped(title),
        with_plain_colours(GRAPH_STYLE),
    )
}

fn escaped(text: &str) -> String {
    shown(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Most programs that read SVG know no CSS variables, so each gets its value in the light theme.
fn with_plain_colours(style: &str) -> String {
    let mut plain = String::new();
    let (variables, rules): (Vec<_>, Vec<_>) =
        style.lines().map(str::trim).partition(|line| line.starts_with("--"));
    plain.extend(rules.iter().flat_map(|line| [line, "\n"]));
    for (name, value) in variables.iter().filter_map(|line| line.split_once(": light-dark(")) {
        plain = plain.replace(&format!("var({name})"), value.split(',').next().unwrap_or_default());
    }
    plain
}

fn legend(title: &str, colouring: &Colouring) -> String {
    let mut text = format!("<text class=\"title\" x=\"16\" y=\"26\">{}</text>\n", escaped(title));
    for ((tone, word), line) in colouring.legend.iter().zip(0..) {
        text += &format!(
            "<g class=\"{tone}\" transform=\"translate(16 {})\"><rect class=\"box\" width=\"12\" \
             height=\"12\" rx=\"3\"/><text class=\"subtitle\" x=\"18\" y=\"10\">{}</text></g>\n",
            38 + LEGEND_LINE * line,
            escaped(word)
        );
    }
    text
}

fn card(card: &Card, is_group: bool, paint: &Paint, alert: Option<&str>) -> String {
    let (width, height, middle) = (card.width, card.height, card.width / 2);
    let radius = if is_group || card.kind == "node" { 7 } else { height / 2 };
    let outline = |offset| {
        format!(
            "<rect class=\"box\" x=\"{offset}\" y=\"{offset}\" width=\"{width}\" \
             height=\"{height}\" rx=\"{radius}\"/>"
        )
    };
    let words = |class, y, words| {
        format!(
            "<text class=\"{class} centred\" x=\"{middle}\" y=\"{y}\">{}</text>",
            escaped(words)
        )
    };
    let mut text = if is_group { outline(3) } else { String::new() } + &outline(0);
    text += &match card.subtitle.as_str() {
        "" => words("title", height / 2 + 5, &card.title),
        subtitle => {
            words("title", height / 2 - 1, &card.title)
                + &words("subtitle", height / 2 + 12, subtitle)
        }
    };
    let mut right = width as i32 + 8;
    for (tone, word) in paint.badges.iter().rev() {
        let width = text::width(word, SMALL_SIZE) as i32 + 8;
        right -= width + 2;
        text += &format!(
            "<g class=\"badge {tone}\" transform=\"translate({right} {})\"><rect width=\"{width}\" \
             height=\"13\" rx=\"6.5\"/><text x=\"{}\" y=\"10\">{}</text></g>",
            height - 5,
            width / 2,
            escaped(word)
        );
    }
    text.extend(alert.map(|severity| {
        format!("<g class=\"alert {severity}\"><circle r=\"7\"/><text y=\"4\">!</text></g>")
    }));
    text
}

/// A layout, with a place for each row.
struct Grid<'a> {
    layout: Layout,
    cards: &'a [&'a Card],
    /// The top and the bottom of each row.
    bands: Vec<(i32, i32)>,
}

impl<'a> Grid<'a> {
    fn new(mut layout: Layout, cards: &'a [&Card], links: &[Link], top: i32) -> Grid<'a> {
        let passes = layout.routes.iter_mut().flatten().flat_map(|route| &mut route.xs);
        passes.chain(&mut layout.xs).for_each(|x| *x += MARGIN);
        let mut heights = vec![LABEL_HEIGHT; layout.rows.iter().max().map_or(0, |last| last + 1)];
        for (card, &row) in cards.iter().zip(&layout.rows) {
            heights[row] = heights[row].max(card.height as i32);
        }
        // A line that goes far sideways needs room to bend.
        let mut gaps = vec![ROW_GAP; heights.len()];
        for (link, route) in links.iter().zip(&layout.routes) {
            let Some(route) = route else { continue };
            let xs = [&[layout.xs[link.from]][..], &route.xs, &[layout.xs[link.to]]].concat();
            for (pair, gap) in xs.windows(2).zip(&mut gaps[layout.rows[link.from]..]) {
                *gap = (*gap).max(ROW_GAP + ((pair[0] - pair[1]).abs() / 8).min(36));
            }
        }
        let band = |y: &mut i32, (height, gap)| {
            let top = std::mem::replace(y, *y + height + gap);
            Some((top, top + height))
        };
        Grid { layout, cards, bands: heights.into_iter().zip(gaps).scan(top, band).collect() }
    }

    fn width(&self) -> i32 {
        let boxes = self.layout.xs.iter().zip(self.cards).map(|(x, it)| x + it.width as i32 / 2);
        let passes = self.layout.routes.iter().flatten().flat_map(|route| route.xs.iter().copied());
        boxes.chain(passes).max().unwrap_or(0) + 2 * MARGIN
    }

    fn top_of(&self, slot: usize) -> Point {
        let (top, bottom) = self.bands[self.layout.rows[slot]];
        (self.layout.xs[slot], (top + bottom - self.cards[slot].height as i32) / 2)
    }

    fn line(&self, index: usize, link: &Link) -> String {
        let ((x, top), end) = (self.top_of(link.from), self.top_of(link.to));
        let start = (x, top + self.cards[link.from].height as i32);
        let arrow = format!("<path class=\"arrow\" d=\"M{} {}l-3.5 -6h7z\"/>", end.0, end.1);
        let Some(route) = &self.layout.routes[index] else {
            let (side, (x, y), (to_x, to_y)) = (MARGIN * 2, start, end);
            let bend = format!("{} {} {} {}", x + side, y + MARGIN, to_x + side, to_y - MARGIN);
            return format!(
                "<path class=\"line loose\" d=\"M{x} {y}C{bend} {to_x} {to_y}\"/>{arrow}\n"
            );
        };
        let (mut x, mut path) = (start.0, format!("M{} {}", start.0, start.1));
        let bands = self.bands[self.layout.rows[link.from]..].windows(2);
        for (&next, pair) in route.xs.iter().chain([&end.0]).zip(bands) {
            let (from, to) = (pair[0].1, pair[1].0);
            if next != x {
                let middle = (from + to) / 2;
                path += &format!("V{from}C{x} {middle} {next} {middle} {next} {to}");
            }
            x = next;
        }
        format!("<path class=\"line\" d=\"{path}V{}\"/>{arrow}\n", end.1)
    }

    fn label(&self, index: usize, link: &Link) -> Option<String> {
        let route = self.layout.routes[index].as_ref().filter(|_| !link.label.is_empty())?;
        let (top, _) = self.bands[self.layout.rows[link.from] + 1 + route.label];
        let (x, width) = (route.xs[route.label], text::width(&link.label, SMALL_SIZE) as i32);
        Some(format!(
            "<rect class=\"paper\" x=\"{}\" y=\"{top}\" width=\"{width}\" height=\"{LABEL_HEIGHT}\"/>\
             <text class=\"shape\" x=\"{x}\" y=\"{}\">{}</text>\n",
            x - width / 2,
            top + 10,
            escaped(&link.label)
        ))
    }
}
