//! One model, with what `check` found in it.

use onnxsmith::{Diagnostic, Error, Model, Options};

use crate::colouring::{self, Colouring, Timings};
use crate::findings::{self, Finding};
use crate::html::{Page, Side};
use crate::subject::Subject;
use crate::text::shown;
use crate::tree::Tree;
use crate::{folding, svg};

pub struct View<'a> {
    subject: Subject,
    tree: Tree,
    diagnostics: &'a [Diagnostic],
    /// The most telling one is first.
    colourings: Vec<Colouring>,
}

impl<'a> View<'a> {
    pub fn new(
        model: &Model,
        options: &Options,
        diagnostics: &'a [Diagnostic],
        timings: Option<&Timings>,
    ) -> Result<View<'a>, Error> {
        let subject = Subject::new(model, &options.input_shapes)?;
        let tree = folding::fold(&subject);
        let by_time = timings.map(|it| colouring::by_time(&subject, &tree, it)).transpose()?;
        let by_target = |target| colouring::by_target(&subject, &tree, target, diagnostics);
        let mut colourings = Vec::from_iter(by_time);
        colourings.extend(options.target.as_ref().map(by_target));
        colourings.push(colouring::by_operator(&subject, &tree));
        Ok(View { subject, tree, diagnostics, colourings })
    }

    pub fn into_html(self, title: &str) -> String {
        let View { subject, tree, diagnostics, colourings } = self;
        let cells = |node: &_| vec![Vec::from_iter(findings::cell_of(&subject, &tree, node))];
        let alerts = findings::alerts(&subject, &tree, diagnostics);
        let page = Page {
            title: shown(title),
            verification: None,
            findings: diagnostics.iter().map(|it| Finding::of(it, false, cells)).collect(),
            sides: vec![Side::new(subject.outline(), &subject, &tree, colourings, alerts)],
        };
        page.to_html()
    }

    pub fn into_svg(mut self, title: &str) -> String {
        let alerts = findings::alerts(&self.subject, &self.tree, self.diagnostics);
        svg::draw(title, &self.subject, &mut self.tree, &self.colourings[0], &alerts)
    }
}
