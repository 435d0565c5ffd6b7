//! The commands, and the flags that several of them share or that are few.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use onnxsmith::{DType, Error, InputShape, Options};

use crate::commands;
use crate::doctor::{Gpu, Version};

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
    Infer(Infer),
    /// Compute a model's outputs
    Run(Run),
    /// Time a model
    Bench(Bench),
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
    Ops(Ops),
    /// List the toolchains that --target knows, or show what one takes
    Targets(Targets),
    /// Explain another tool's error message, or one of onnxsmith's rules and diagnostic codes
    Explain(Explain),
    /// Check that the installed TensorRT, CUDA, cuDNN, GPU, ONNX Runtime, MNN and NumPy go together
    Doctor(Doctor),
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
pub(crate) struct Explain {
    /// A pasted message, - to read one from standard input, or a code such as mixed-index-types [default: list the codes]
    #[arg(value_name = "MESSAGE")]
    pub(crate) words: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Targets {
    /// A built-in target, or a .toml profile
    pub(crate) name: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Another machine (with any of these, nothing is read from this one)")]
pub(crate) struct Doctor {
    /// The Python whose packages are looked at [default: python3]
    #[arg(long, value_name = "PROGRAM", help_heading = "Options", conflicts_with = "described")]
    pub(crate) python: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) described: Described,
}

#[derive(Args)]
#[group(id = "described")]
pub(crate) struct Described {
    /// A GPU's name or compute capability, as in "RTX 4090" or 8.9 (repeatable)
    #[arg(long)]
    pub(crate) gpu: Vec<Gpu>,
    /// The "CUDA Version" that nvidia-smi shows
    #[arg(long, value_name = "VERSION")]
    pub(crate) driver_cuda: Option<Version>,
    /// The version of CUDA
    #[arg(long, value_name = "VERSION")]
    pub(crate) cuda: Option<Version>,
    /// The version of cuDNN
    #[arg(long, value_name = "VERSION")]
    pub(crate) cudnn: Option<Version>,
    /// The version of TensorRT
    #[arg(long, value_name = "VERSION")]
    pub(crate) tensorrt: Option<Version>,
    /// The version of ONNX Runtime
    #[arg(long, value_name = "VERSION")]
    pub(crate) onnxruntime: Option<Version>,
    /// The version of MNN
    #[arg(long, value_name = "VERSION")]
    pub(crate) mnn: Option<Version>,
    /// The version of NumPy
    #[arg(long, value_name = "VERSION")]
    pub(crate) numpy: Option<Version>,
}

#[derive(Args)]
pub(crate) struct Ops {
    /// An operator, as in Resize, com.microsoft.Attention or aten::mv
    pub(crate) name: Option<String>,
    /// Show the signature at this opset [default: the newest]
    #[arg(long, value_name = "N", requires = "name")]
    pub(crate) opset: Option<i64>,
}

#[derive(Args)]
pub(crate) struct Infer {
    #[command(flatten)]
    pub(crate) subject: Inspect,
    /// Where the result goes; it may be the model itself
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: PathBuf,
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

#[derive(Args)]
pub(crate) struct Execution {
    /// An .onnx file, or one as text: .onnxtxt, .json or .txtpb
    pub(crate) model: PathBuf,
    #[command(flatten)]
    pub(crate) inputs: Inputs,
    /// The shape of an input that is generated, as in image=1x3x224x224 (repeatable)
    #[arg(long = "input-shape", value_name = "NAME=SHAPE", conflicts_with_all = ["inputs", "input"])]
    pub(crate) input_shapes: Vec<InputShape>,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) threads: Option<NonZeroUsize>,
    /// What linear layers and convolutions multiply in
    #[arg(long, default_value = "fp32")]
    pub(crate) precision: ProductPrecision,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ProductPrecision {
    /// The model's own types
    #[value(alias = "float32")]
    Fp32,
    /// Faster and less exact, where the processor has it
    #[value(alias = "bfloat16")]
    Bf16,
}

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) execution: Execution,
    /// An .npz file, or an existing folder for output_N.pb files
    #[arg(short, long, value_name = "PATH")]
    pub(crate) output: Option<PathBuf>,
    /// Return this inner tensor too (repeatable)
    #[arg(long, value_name = "NAME")]
    pub(crate) keep: Vec<String>,
    /// Show the shapes and the range of values that each node gives, and mark the first NaN
    #[arg(short, long, conflicts_with = "precision")]
    pub(crate) verbose: bool,
}

#[derive(Args)]
pub(crate) struct Bench {
    #[command(flatten)]
    pub(crate) execution: Execution,
    /// The number of timed runs
    #[arg(long, value_name = "N", default_value = "20")]
    pub(crate) runs: NonZeroUsize,
    /// Also show the time, the GFLOP/s and the share of the processor's peak of each step
    #[arg(long)]
    pub(crate) profile: bool,
    /// Write the profile as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
}
