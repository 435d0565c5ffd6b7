//! The commands, and the flags that several of them share.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use onnxsmith::{DType, Error, InputShape, Options};

use crate::commands;

const EXIT_CODES: &str = "\
Exit codes:
  0  Done, with warnings at most
  1  The model has errors, the job cannot be done, or the results differ
  2  A wrong call, or a file that cannot be read or written";

/// Takes an ONNX model that a toolchain rejects and writes one that it accepts, verified to compute the same
#[derive(Parser)]
#[command(name = "onnxsmith", version, after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// With json, one object goes to standard output
    #[arg(long, global = true, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Report every fault of a model, and every obstacle for a target
    Check(commands::CheckAll),
    /// Repair a model, lower it to what a target takes, and verify the result
    Fix(FixOrSplit),
    /// Write a model at another opset or precision, and verify the result
    #[command(group(ArgGroup::new("goal").args(["opset", "dtype"]).required(true).multiple(true)))]
    Convert(Fix),
    /// Write the same model with fewer nodes, and verify the result
    #[command(mut_arg("output", |output| output.required_unless_present("result")))]
    Simplify(commands::Simplify),
    /// Write a PyTorch or MXNet model as ONNX, and verify the result
    #[command(mut_arg("model", |it| it.help("A .pt2 archive from torch.export.save, or MXNet's model-symbol.json")))]
    #[command(mut_arg("output", |it| it.help("Where the result goes")))]
    #[command(mut_arg("opset", |it| it.help("The opset of the result [default: 18, or the first after it that can hold the model]")))]
    #[command(mut_arg("assume_opset", |it| it.hide(true).conflicts_with("model")))]
    #[command(mut_arg("report", |it| it.hide(true)))]
    Import(commands::Import),
    /// Write a model as standalone C or as a PyTorch module, and verify the code
    Compile(commands::Compile),
    /// Store the type and shape of every tensor in a model
    Infer(commands::Infer),
    /// Compute a model's outputs
    Run(commands::Run),
    /// Time a model
    Bench(commands::Bench),
    /// Show a model's inputs, outputs, operators, parameters and FLOPs
    Inspect(Inspect),
    /// Draw a model as a page that works offline, or as a picture
    View(commands::View),
    /// Compare two models, or a model with the tensors that a device computed
    Diff(commands::Diff),
    /// Write the part of a model that lies between some tensors
    Extract(commands::Extract),
    /// Find the smallest model on which another tool's command still fails
    Reduce(commands::Reduce),
    /// List the operators, or show the versions and the signature of one
    Ops(commands::Ops),
    /// List the toolchains that --target knows, or show what one takes
    Targets(commands::Targets),
    /// Explain another tool's error message, or one of onnxsmith's rules and diagnostic codes
    Explain(commands::Explain),
    /// Check that the installed TensorRT, CUDA, cuDNN, GPU, ONNX Runtime, MNN and NumPy go together
    Doctor(commands::Doctor),
    /// Print the script that completes these commands in a shell
    Completions(commands::Completions),
    /// Print the manual page, or write those of all commands
    Man(commands::Man),
}

#[derive(Args)]
pub(crate) struct FixOrSplit {
    #[command(flatten)]
    pub(crate) fix: Fix,
    /// Leave a head or a tail that the target cannot take to the host, in a file beside the result
    #[arg(long, requires = "target", conflicts_with = "dtype")]
    pub(crate) split: bool,
}

#[derive(Args)]
pub(crate) struct Inspect {
    /// An .onnx file, or one as text: .onnxtxt, .json or .txtpb
    pub(crate) model: PathBuf,
    /// The shape of an input, as in image=1x3x224x224 or image=batch,3,224,224 (repeatable)
    #[arg(long = "input-shape", value_name = "NAME=SHAPE")]
    pub(crate) input_shapes: Vec<InputShape>,
}

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    pub(crate) subject: Inspect,
    /// The toolchain that must take the model: one that `targets` lists, or a .toml profile
    #[arg(long)]
    target: Option<String>,
    /// The opset that the model must have
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Read the nodes at this opset, whatever the model's stamp says
    #[arg(long, value_name = "N")]
    assume_opset: Option<i64>,
    /// Do not report this rule or code, and leave what the rule finds as it is (repeatable)
    #[arg(long, value_name = "RULE")]
    ignore: Vec<String>,
    /// Functions in ONNX's textual syntax that define missing or custom operators (repeatable)
    #[arg(long, value_name = "FILE")]
    define: Vec<PathBuf>,
}

impl Check {
    pub(crate) fn options(&self) -> Result<Options, Error> {
        let mut options = Options::default();
        options.target = self.target.as_deref().map(str::parse).transpose()?;
        options.opset = self.opset;
        options.assume_opset = self.assume_opset;
        options.ignore = self.ignore.clone();
        options.input_shapes = self.subject.input_shapes.clone();
        self.define.iter().try_for_each(|path| options.definitions.add_file(path))?;
        Ok(options)
    }
}

#[derive(Args)]
pub(crate) struct Fix {
    #[command(flatten)]
    pub(crate) check: Check,
    /// Where the result goes; it may be the model itself
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    pub(crate) output: Option<PathBuf>,
    /// Do everything but write the result
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Also write an .html page that shows the model before and after, with what each rule changed
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
    /// The precision in which the result computes
    #[arg(long, value_enum)]
    pub(crate) dtype: Option<Precision>,
    /// Give the inputs and outputs that precision too
    #[arg(long, requires = "dtype")]
    pub(crate) convert_io: bool,
    #[command(flatten)]
    pub(crate) inputs: Inputs,
    /// Do not compare the result with the original
    #[arg(long, conflicts_with_all = ["strict", "inputs", "input"])]
    pub(crate) no_verify: bool,
    /// Fail if the result cannot be verified
    #[arg(long)]
    pub(crate) strict: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Precision {
    #[value(alias = "float16")]
    Fp16,
    #[value(alias = "float32")]
    Fp32,
}

impl From<Precision> for DType {
    fn from(precision: Precision) -> DType {
        match precision {
            Precision::Fp16 => DType::F16,
            Precision::Fp32 => DType::F32,
        }
    }
}

#[derive(Args)]
#[group(skip)]
pub(crate) struct Inputs {
    /// An .npz or .safetensors file keyed by input name, or a folder of input_N.pb files
    #[arg(long, value_name = "PATH")]
    pub(crate) inputs: Option<PathBuf>,
    /// One input from an .npy or .pb file (repeatable)
    #[arg(long, value_name = "NAME=FILE")]
    pub(crate) input: Vec<String>,
}

impl Inputs {
    pub(crate) fn are_given(&self) -> bool {
        self.inputs.is_some() || !self.input.is_empty()
    }
}
