//! The C back end.

mod arena;
mod files;
mod formulas;
mod lanes;
mod library;
mod moves;
mod nodes;
mod program;
mod routine;
mod scalar;
mod steps;
mod translate;
mod view;
mod weights;

use onnxsmith_graph::{Graph, ValueId};
use onnxsmith_ops::interpreter::Values;
use onnxsmith_ops::{Call, Fact, Operands, Result, Written, fault};
use onnxsmith_rewrite::Profile;
use onnxsmith_tensor::DType;

use crate::{File, Refusal, fact_of};
use arena::Arena;
use program::{Home, Program};
use view::{Source, View, row_major};
use weights::Weights;

/// Compilers need about a hundred times as much memory for the text.
const MOST_EMBEDDED_BYTES: u64 = 128 << 20;

#[derive(Clone)]
pub struct Style {
    /// It must pass `is_prefix`.
    pub prefix: String,
    pub level: u8,
    pub embeds: bool,
    /// Every result stays in the arena, which the driver writes to one more file.
    pub is_traced: bool,
}

pub struct Code {
    /// The header, the source and any weights.
    pub files: Vec<File>,
    pub driver: File,
    pub arena_bytes: usize,
    /// The element type and the shape of each.
    pub outputs: Vec<(DType, Vec<usize>)>,
    /// Each value that lies in the arena, with the place of its buffer.
    held: Vec<(ValueId, usize, View)>,
}

impl Code {
    /// What a traced run has left in its arena.
    pub fn values_in(&self, arena: &[u8]) -> Values {
        let read = |(value, start, view): &(ValueId, usize, View)| {
            Some((*value, view.read_from(arena.get(*start..)?)?.into()))
        };
        self.held.iter().filter_map(read).collect()
    }
}

/// Whether symbols can start with this. The code's own helpers start with `ox_`.
pub fn is_prefix(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !format!("{name}_").to_ascii_lowercase().starts_with("ox_")
}

pub fn profile() -> Profile {
    let mut profile = Profile::back_end("C", judge);
    profile.fixed_shapes = true;
    profile
}

/// Prints the node into the void.
fn judge(written: &Written) -> Result<()> {
    let (node, call) = (written.node, Call::read(written.node)?);
    // What is wrong with these is the open shape, which is reported where it arises.
    let is_source = node.is("ConstantOfShape") || node.is("Range");
    if is_source && written.outputs.iter().any(|fact| fact.fixed_shape().is_none()) {
        return Ok(());
    }
    call.with_facts(
        |value| fact_of(written, value),
        |facts| {
            nodes::check(&call, &node.op_type, facts)?;
            let stand_in = |fact: &Fact| match fact.tensor() {
                Some(tensor) => Some(View::from(tensor.clone())),
                None => {
                    let (dtype, shape) = nodes::fixed(fact).ok()?;
                    Some(View::dense(Source::Buffer(0), dtype, &shape, &row_major(shape.len())))
                }
            };
            let inputs = Operands(facts.0.iter().map(|fact| stand_in((*fact)?)).collect());
            // An open shape is reported where it arises.
            if inputs.iter().count() < facts.iter().count() {
                return Ok(());
            }
            let mut program = Program::default();
            program.is_dry = true;
            nodes::print(&mut program, &call, &node.op_type, &inputs).map(drop)
        },
    )
}

/// The graph must be lowered for `profile`.
pub fn print(graph: &Graph, style: &Style) -> Result<Code, Vec<Refusal>> {
    let translation = translate::translate(graph, style)?;
    let program = &translation.program;
    let (arena, weights) = (Arena::of(program, !style.is_traced), Weights::of(program));
    if style.embeds && weights.file.len() > MOST_EMBEDDED_BYTES {
        let (size, most) = (weights.file.len() >> 20, MOST_EMBEDDED_BYTES >> 20);
        let fault =
            fault!(Unsupported, "the weights take {size} MiB, and at most {most} can be embedded");
        return Err(vec![Refusal { node: None, fault }]);
    }
    let text =
        files::Text { graph, style, translation: &translation, arena: &arena, weights: &weights };
    let (mut files, driver) = (vec![text.header(), text.source()], text.driver());
    if !style.embeds {
        files.push(File::new("model.weights", weights.file));
    }
    let place = |(&value, view): (&ValueId, &View)| match view.source {
        Source::Buffer(buffer) if matches!(program.buffers[buffer].home, Home::Arena) => {
            Some((value, arena.starts[buffer], view.clone()))
        }
        _ => None,
    };
    let outputs = translation.outputs.iter().map(|port| (port.dtype, port.shape.clone())).collect();
    let held = translation.values.iter().filter_map(place).collect();
    Ok(Code { files, driver, arena_bytes: arena.bytes, outputs, held })
}
