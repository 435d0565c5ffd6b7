//! What the table says of an ATen operator, found by importing a small call of it.

use onnxsmith_graph::{BodyId, Graph};
use onnxsmith_ops::{Dim, Fact, Facts, OLDEST_WRITTEN_OPSET};
use onnxsmith_repair::first_writable_opset;
use onnxsmith_tensor::DType;

use crate::aten::{self, Parameter, Signature, Value};
use crate::sheet::Sheet;

pub struct AtenOperator {
    pub name: &'static str,
    pub overloads: Vec<Overload>,
}

pub struct Overload {
    pub signature: &'static str,
    pub is_core: bool,
    pub is_imported: bool,
    /// What a small call of it becomes, if operands were found that it takes.
    pub example: Option<Example>,
}

pub struct Example {
    pub operators: Vec<String>,
    pub first_opset: i64,
    /// From this one on it is those very operators, and before it their expansions.
    pub plain_opset: i64,
}

impl Example {
    fn of(graph: &Graph) -> Option<Example> {
        let mut operators: Vec<String> = Vec::new();
        for id in graph.nodes(BodyId::MAIN).filter(|&id| !graph[id].is("Identity")) {
            operators.extend(Some(graph[id].op_type.clone()).filter(|it| !operators.contains(it)));
        }
        let first_opset = first_writable_opset(graph, &Facts::of(graph), OLDEST_WRITTEN_OPSET)?;
        let since =
            |name: &String| Some(onnxsmith_ops::Signature::history("ai.onnx", name).first()?.since);
        let plain_opset = operators.iter().filter_map(since).fold(first_opset, i64::max);
        Some(Example { operators, first_opset, plain_opset })
    }
}

/// `name` is as in `aten::mv`, `aten::add.Tensor` or `torchvision::nms`.
pub fn describe(name: &str) -> Option<AtenOperator> {
    let (name, overload) =
        name.split_once('.').map_or((name, None), |(name, overload)| (name, Some(overload)));
    let is_meant = |it: &&Signature| {
        overload.is_none_or(|overload| it.overload == overload.trim_start_matches("default"))
    };
    let signatures: Vec<_> = Signature::overloads(name).iter().filter(is_meant).collect();
    let overload = |signature: &&'static Signature| Overload {
        signature: signature.text,
        is_core: signature.is_core,
        is_imported: aten::find(name, signature.overload).is_some(),
        example: example(signature).as_ref().and_then(Example::of),
    };
    Some(AtenOperator {
        name: signatures.first()?.name,
        overloads: signatures.iter().map(overload).collect(),
    })
}

pub fn similar_operators(name: &str) -> Vec<&'static str> {
    let mut near: Vec<_> =
        Signature::names().map(|known| (strsim::levenshtein(name, known), known)).collect();
    near.sort_unstable();
    near.into_iter().filter(|it| it.0 <= 2).take(4).map(|it| it.1).collect()
}

/// The ranks that an operator's name stands for, where others would be lowered without a fault too.
fn usual_ranks(name: &str) -> Vec<[usize; 3]> {
    let planes = (1..=3).find(|count| name.contains(&format!("{count}d")));
    let first = match name.trim_start_matches("aten::") {
        "mv" => [2, 1, 1],
        "addmv" => [1, 2, 1],
        "dot" | "vdot" | "outer" | "ger" => [1, 1, 1],
        _ => planes.map_or([2, 2, 2], |count| [count + 2; 3]),
    };
    let others = [2, 3, 4, 1]
        .into_iter()
        .flat_map(|rank| [[rank; 3], [rank, rank, 1], [rank, 1, 1], [rank, 2, 1]]);
    std::iter::once(first).chain(others).collect()
}

fn example(signature: &Signature) -> Option<Graph> {
    let (operator, _) = aten::find(signature.name, signature.overload)?;
    let attempt = |ranks: [usize; 3], dtype: DType, number: i64| {
        let sheet = Sheet::default();
        let required = signature.parameters().into_iter().filter(|it| it.default().is_none());
        let mut ranks = ranks.into_iter().chain(std::iter::repeat(1));
        let given = required
            .map(|it| (it.name.to_owned(), operand(&sheet, &it, &mut ranks, dtype, number)));
        let result = operator.lower(&aten::bind(&sheet, signature, given.collect()));
        let first = result.items().first().and_then(|it| {
            if let Value::Complex(real, _) = it { Some(*real) } else { it.term(&sheet) }
        });
        first.inspect(|&it| sheet.output("output", it));
        let graph = (!sheet.has_failed()).then(|| sheet.take_model().graph)?;
        let computes = graph.nodes(BodyId::MAIN).any(|id| !graph[id].is("Identity"));
        Some((computes, graph))
    };
    let operands = [DType::F32, DType::I64]
        .into_iter()
        .flat_map(|dtype| [1, 0, 2, -1].map(|number| (dtype, number)));
    let trials = operands.flat_map(|(dtype, number)| {
        usual_ranks(signature.name).into_iter().map(move |ranks| (ranks, dtype, number))
    });
    let mut idle = None;
    for (computes, graph) in
        trials.filter_map(|(ranks, dtype, number)| attempt(ranks, dtype, number))
    {
        if computes {
            return Some(graph);
        }
        idle.get_or_insert(graph);
    }
    idle
}

fn operand<'g>(
    sheet: &'g Sheet,
    parameter: &Parameter,
    ranks: &mut impl Iterator<Item = usize>,
    dtype: DType,
    number: i64,
) -> Value<'g> {
    let mut single = || match (parameter.element(), parameter.name) {
        ("Tensor", name) => {
            let dtype = match name {
                "index" | "indices" | "offsets" | "repeats" => DType::I64,
                "mask" | "condition" => DType::Bool,
                _ => dtype,
            };
            let name = sheet.edit(|graph, _| graph.fresh_name(name));
            sheet
                .input(&name, Fact::new(dtype, vec![Dim::from(4); ranks.next().unwrap_or(1)]))
                .into()
        }
        ("int", "groups") => Value::Int(1),
        ("int", "normalized_shape" | "size" | "shape" | "output_size") if number == 2 => {
            Value::Int(4)
        }
        ("int", _) => Value::Int(number),
        ("bool", _) => Value::Bool(false),
        ("float" | "Scalar", _) => Value::Int(2),
        ("ScalarType", _) => Value::DType(DType::I32),
        _ => Value::None,
    };
    match (parameter.is_list(), parameter.element()) {
        (true, "Tensor") => Value::List(vec![single(), single()]),
        (true, _) => Value::List(vec![single(); parameter.length().unwrap_or(2)]),
        (false, _) => single(),
    }
}
