//! A session, whose `run` does no more in Python than it must.

use onnxsmith::SessionOptions;
use onnxsmith::embedding::contents;
use onnxsmith_graph::quote_name;
use pyo3::prelude::*;

use crate::data;
use crate::model::Model;
use crate::work::{detached, detached_until, raise};

#[pyclass(frozen, module = "onnxsmith._native")]
pub(crate) struct Session {
    model: Py<Model>,
    session: onnxsmith::Session,
    /// In the order in which a run gives them.
    outputs: Vec<String>,
}

fn heed_terminate(py: Python, run_options: Option<&Py<PyAny>>) -> PyResult<()> {
    match run_options {
        Some(options) if options.getattr(py, "terminate")?.is_truthy(py)? => {
            Err(raise(py, "run", "the run was ended by `RunOptions.terminate`", None))
        }
        _ => Ok(()),
    }
}

impl Session {
    fn place_of(&self, py: Python, name: &str) -> PyResult<usize> {
        self.outputs.iter().position(|output| output == name).ok_or_else(|| {
            let listed: Vec<_> = self.outputs.iter().map(|it| quote_name(it)).collect();
            let (name, listed) = (quote_name(name), listed.join(", "));
            raise(py, "usage", &format!("the model has no output {name}; it gives {listed}"), None)
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python,
        model: Py<Model>,
        threads: usize,
        keep: Vec<String>,
        bfloat16: bool,
    ) -> PyResult<Session> {
        let (own, mut options) = (&model.get().0, SessionOptions::default());
        let graph = &contents(own).graph;
        let mut outputs: Vec<_> =
            graph.main().outputs.iter().map(|port| graph[port.value].name.clone()).collect();
        for name in &keep {
            outputs.extend((!outputs.contains(name)).then(|| name.clone()));
        }
        (options.threads, options.keep, options.bfloat16) = (threads, keep, bfloat16);
        let session = detached(py, || onnxsmith::Session::new(own, &options))?;
        Ok(Session { model, session, outputs })
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        output_names: Option<Vec<String>>,
        input_feed: &Bound<'py, PyAny>,
        run_options: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let wanted: Vec<_> = match output_names.filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(|it| self.place_of(py, it)).collect::<PyResult<_>>()?,
            None => (0..self.outputs.len()).collect(),
        };
        let inputs = data::feed(self.model.get(), input_feed)?;
        heed_terminate(py, run_options.as_ref())?;
        let ask = move |py: Python| heed_terminate(py, run_options.as_ref());
        let outputs = detached_until(py, ask, || self.session.run_data(&inputs))?;
        wanted.into_iter().map(|place| data::to_value(py, &outputs[place].1)).collect()
    }
}
