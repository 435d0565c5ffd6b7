//! A PyTorch or MXNet model, read and given the caller's names.

use std::path::{Path, PathBuf};

use onnxsmith_graph::{DeclaredSize, Graph, Port as GraphPort, ValueId, quote_name};
use onnxsmith_import::{Failure, Imported};
use onnxsmith_ops::Dim;
use onnxsmith_repair::annotations::for_each_size;
use onnxsmith_tensor::files::AtomicFile;

use crate::{Diagnostic, Error, Model, Options, Port, Tensor, inputs};

/// What [`Source::read`] needs besides the [`Options`]. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SourceOptions {
    /// The weights of an MXNet model. The default is the one `.params` file beside the symbol file.
    pub params: Option<PathBuf>,
    /// New names for the first inputs.
    pub input_names: Vec<String>,
    /// Names for the first outputs. The others are `output_0`, `output_1` and so on, by position.
    pub output_names: Vec<String>,
    /// For a dynamic axis: the input by its new name, the axis, and what to call it.
    pub axis_names: Vec<(String, usize, String)>,
    /// Leaves out the nodes that make a maximum or a sort treat NaN as PyTorch does.
    pub assume_no_nan: bool,
    /// Axes that get one name are equal from then on, as with `torch.onnx.export`.
    pub(crate) ties_axes: bool,
}

/// A PyTorch or MXNet model that has been read, for [`import`](crate::import()).
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) path: PathBuf,
    /// The second file of an MXNet model.
    pub(super) params: Option<PathBuf>,
    pub(super) model: Model,
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) sample: Option<Vec<Tensor>>,
}

impl Source {
    /// Reads a `.pt2` archive, or an MXNet symbol file, whose name ends in `.json`.
    ///
    /// Of `options` it takes the definitions, and for MXNet the input shapes. An operator that
    /// cannot be imported is no failure yet. No other program may change the files while the model
    /// or its import is in use.
    pub fn read(
        path: impl AsRef<Path>,
        source: &SourceOptions,
        options: &Options,
    ) -> Result<Source, Error> {
        let (path, definitions) = (path.as_ref(), &options.definitions.0);
        let is_mxnet = path.extension().is_some_and(|it| it == "json" || it == "params")
            || source.params.is_some();
        let params =
            is_mxnet.then(|| source.params.clone().map_or_else(|| params_beside(path), Ok));
        let params = params.transpose()?;
        let imported = if let Some(params) = &params {
            let shape_of = |name: &str, count: usize| given_shape(name, count, source, options);
            onnxsmith_import::read_mxnet(path, params, &shape_of, definitions)
        } else {
            onnxsmith_import::read_pt2(path, definitions, source.assume_no_nan)
        };
        let Imported { mut model, diagnostics, sample } =
            imported.map_err(|failure| match failure {
                Failure::File(error) => Error::file(error),
                Failure::Usage(message) => Error::usage(message),
            })?;
        if !diagnostics.iter().any(Diagnostic::blocks) {
            rename_ports(&mut model.graph, source)?;
            source.axis_names.iter().try_for_each(|it| name_axis(&mut model.graph, it, source))?;
        }
        Ok(Source { path: path.to_owned(), params, model: Model(model), diagnostics, sample })
    }

    /// The inputs that its import will have.
    pub fn inputs(&self) -> Vec<Port> {
        self.model.inputs()
    }

    /// The outputs that its import will have.
    pub fn outputs(&self) -> Vec<Port> {
        self.model.outputs()
    }

    /// Why it cannot be imported, if an operator or an input stands in the way.
    pub fn check(&self) -> Result<(), Error> {
        match self.diagnostics.iter().any(Diagnostic::blocks) {
            true => {
                Err(Error::refused(crate::Report::new(&self.model.0, self.diagnostics.clone())))
            }
            false => Ok(()),
        }
    }
}

/// `model-0000.params` for `model-symbol.json`.
fn params_beside(symbol: &Path) -> Result<PathBuf, Error> {
    let name = symbol.file_name().unwrap_or_default().to_string_lossy();
    let Some(prefix) = name.strip_suffix("symbol.json").filter(|_| symbol.is_file()) else {
        // The symbol file is read first, so what is wrong with it is said first.
        return Ok(symbol.with_extension("params"));
    };
    let is_epoch =
        |rest: &str| rest.strip_suffix(".params").is_some_and(|it| it.parse::<u32>().is_ok());
    let folder = AtomicFile::folder_of(symbol);
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let found: Vec<_> = names
        .filter(|it| it.to_string_lossy().strip_prefix(prefix).is_some_and(is_epoch))
        .collect();
    match &found[..] {
        [only] => Ok(symbol.with_file_name(only)),
        _ => Err(Error::usage(format!(
            "give the weights with --params: there are {} files {prefix}NNNN.params beside the symbol file",
            found.len()
        ))),
    }
}

/// The shape may be given under the input's new name, or without a name if there is one input.
fn given_shape(
    name: &str,
    inputs: usize,
    source: &SourceOptions,
    options: &Options,
) -> Option<Vec<Dim>> {
    let is_meant = |given: &Option<String>| match given {
        Some(given) => given == name || inputs == 1 && source.input_names.contains(given),
        None => inputs == 1,
    };
    let shape = options.input_shapes.iter().find(|shape| is_meant(&shape.name))?;
    let dim = |(axis, size): (usize, &DeclaredSize)| match size {
        DeclaredSize::Fixed(size) => Dim::from(*size),
        DeclaredSize::Named(word) => Dim::symbol(word),
        DeclaredSize::Unknown => Dim::symbol(&format!("{name}_{axis}")),
    };
    Some(shape.sizes.iter().enumerate().map(dim).collect())
}

fn rename_ports(graph: &mut Graph, source: &SourceOptions) -> Result<(), Error> {
    let values = |ports: &[GraphPort]| ports.iter().map(|port| port.value).collect::<Vec<_>>();
    let (inputs, outputs) = (values(&graph.main().inputs), values(&graph.main().outputs));
    let mut names = Vec::new();
    for (role, ports, given) in
        [("input", &inputs, &source.input_names), ("output", &outputs, &source.output_names)]
    {
        if given.len() > ports.len() {
            return Err(Error::usage(format!(
                "{} {role} names are given, and the model has {}",
                given.len(),
                ports.len()
            )));
        }
        let name = |(at, &port): (usize, &ValueId)| {
            (port, given.get(at).unwrap_or(&graph[port].name).clone())
        };
        names.extend(ports.iter().enumerate().map(name));
    }
    for (at, (port, name)) in names.iter().enumerate() {
        if name.is_empty() || names[..at].iter().any(|(_, other)| other == name) {
            return Err(Error::usage(format!(
                "the inputs and outputs need distinct names, and {name:?} is none"
            )));
        }
        if graph[*port].name != *name {
            let holder = graph.values().find(|&value| graph[value].name == *name);
            graph.fresh_name(name);
            holder.inspect(|&holder| graph.rename_value_apart(holder, name));
            graph.rename_value(*port, name.clone());
        }
    }
    Ok(())
}

fn name_axis(
    graph: &mut Graph,
    (input, axis, name): &(String, usize, String),
    source: &SourceOptions,
) -> Result<(), Error> {
    let port = Port::new(graph, &graph.main().inputs[inputs::position(graph, input)?]);
    let Some(crate::Size::Named(old)) = port.shape.as_ref().and_then(|shape| shape.get(*axis))
    else {
        return Err(Error::usage(format!(
            "{} is {}, so it has no dynamic axis {axis}; an axis is made dynamic by `dynamic_shapes` in torch.export.export",
            quote_name(input),
            port.type_text()
        )));
    };
    let (old, mut is_taken) = (DeclaredSize::Named(old.clone()), false);
    let new = DeclaredSize::Named(name.clone());
    for_each_size(graph, |size| is_taken |= *size == new && new != old);
    if is_taken && !source.ties_axes {
        return Err(Error::usage(format!(
            "two axes whose sizes the model does not tie together cannot both be called {name:?}"
        )));
    }
    for_each_size(graph, |size| *size = if *size == old { new.clone() } else { size.clone() });
    Ok(())
}
