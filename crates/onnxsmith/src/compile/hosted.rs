//! A PyTorch module for the Python in which onnxsmith runs, and which therefore verifies it too.

use onnxsmith_codegen::torch::{self, Listing, Style, Trace};
use onnxsmith_graph::{Graph, ValueId};
use onnxsmith_ops::interpreter::Values;
use onnxsmith_verify::{Failure, Feed, Program};

use super::{Backend, Compilation, lower, refused, verify_code};
use crate::{Datum, Error, Model, Options, Verify};

/// The outputs of a run, and what it left in the module's `trace`.
pub type Ran = (Vec<Datum>, Vec<(usize, Datum)>);
/// Runs a module that has been made.
pub type Module<'a> = Box<dyn FnMut(&Feed) -> Result<Ran, Failure> + 'a>;
/// Executes a listing, whose class is called `Model`.
pub type Host<'a> = &'a dyn Fn(&Listing) -> Result<Module<'a>, Failure>;

/// Like [`compile`](super::compile), without files. It also gives the lowered model.
pub fn compile_hosted(
    model: &Model,
    trace: Trace,
    options: &Options,
    host: Host,
) -> Result<(Listing, Model, Compilation), Error> {
    let (lowered, mut report) = lower(model, Backend::Torch, options)?;
    let (graph, weight_names) = (&lowered.0.graph, torch::weight_names(&model.0.graph));
    let style = Style { class: "Model".to_owned(), weight_names, trace };
    let listing = torch::list(graph, &style).map_err(|it| refused(graph, it, report.clone()))?;
    let program = (options.verify != Verify::Skip).then(|| {
        let hosted = Hosted { graph, style, host, module: host(&listing)?, traced: None };
        Ok(Box::new(hosted) as Box<dyn Program>)
    });
    let code_verification = verify_code(graph, program, options, &mut report)?;
    let done = Compilation { report, code_verification, files: Vec::new(), arena_bytes: None };
    Ok((listing, lowered, done))
}

struct Hosted<'g, 'h> {
    graph: &'g Graph,
    style: Style,
    host: Host<'h>,
    module: Module<'h>,
    traced: Option<Module<'h>>,
}

impl Program for Hosted<'_, '_> {
    fn run(&mut self, feed: &Feed) -> Result<Vec<Datum>, Failure> {
        Ok((self.module)(feed)?.0)
    }

    fn trace(&mut self, feed: &Feed) -> Result<Values, Failure> {
        let traced = match self.traced.take() {
            Some(traced) => traced,
            None => {
                let style = Style { trace: Trace::Values, ..self.style.clone() };
                let untried = |_| Failure::Untried("the code cannot be traced".to_owned());
                (self.host)(&torch::list(self.graph, &style).map_err(untried)?)?
            }
        };
        let (outputs, inner) = self.traced.insert(traced)(feed)?;
        let inner = inner.into_iter().map(|(index, datum)| (ValueId::new(index), datum));
        let ports = self.graph.main().outputs.iter().map(|port| port.value);
        Ok(inner.filter(|(_, datum)| *datum != Datum::Absent).chain(ports.zip(outputs)).collect())
    }
}
