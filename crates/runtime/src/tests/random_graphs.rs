//! Seeded graphs in which steps and layouts meet in ways that nobody wrote down.

use onnxsmith_graph::BodyId;
use onnxsmith_ops::Facts;

use super::*;

const GRAPHS: u64 = 80;
const ATTEMPTS: usize = 16;

/// A graph under construction. Value `v0` is the input.
#[derive(Clone, Default)]
struct Draft {
    weights: Vec<String>,
    nodes: Vec<String>,
    shapes: Vec<Vec<usize>>,
}

impl Draft {
    fn text(&self, input: &str, outputs: &[String]) -> String {
        let (weights, nodes, outputs) =
            (self.weights.concat(), self.nodes.join("\n"), outputs.join(", "));
        format!(
            "(float{input} v0{weights}) => ({outputs}) <int64[4] regrouped = {{0, -1, 2, 1}}> {{\n{nodes} }}"
        )
    }

    fn weight(&mut self, stem: &str, shape: &[usize]) -> String {
        let name = format!("{stem}{}", self.weights.len());
        self.weights.push(format!(", float{shape:?} {name}"));
        name
    }

    /// The draft with one more node, unless that node's operands do not fit.
    fn grown(mut self, rng: &mut Rng) -> Option<Draft> {
        let count = self.shapes.len();
        let picked = if rng.usize(..4) > 0 { count - 1 } else { rng.usize(..count) };
        let (x, other, shape) =
            (format!("v{picked}"), format!("v{}", rng.usize(..count)), self.shapes[picked].clone());
        let (axis, channels, width) = (rng.usize(..4), shape[1], shape[3]);
        let arithmetic = ["Add", "Add", "Mul", "Sub"][rng.usize(..4)];
        // What follows a product is most often something that it could take in.
        let follows_product = self
            .nodes
            .iter()
            .rev()
            .take(2)
            .any(|node| node.contains("Conv") || node.contains("MatMul"));
        let node =
            match if follows_product && rng.bool() { rng.usize(5..10) } else { rng.usize(..18) } {
                0 | 1 => format!(
                    "Conv <pads = [1, 0, 1, 0]> ({x}, {})",
                    self.weight("w", &[4, channels, 3, 1])
                ),
                2 | 3 => format!("MatMul ({x}, {})", self.weight("w", &[width, 4])),
                4 => format!("MatMul ({x}, {other})"),
                5 | 6 => format!("{arithmetic} ({other}, {x})"),
                7 | 8 => {
                    let stretched: Vec<_> = shape[axis..]
                        .iter()
                        .map(|&size| if rng.bool() { size } else { 1 })
                        .collect();
                    format!("{arithmetic} ({x}, {})", self.weight("w", &stretched))
                }
                9 => format!(
                    "{} ({x})",
                    ["Relu", "Tanh", "HardSwish", "Neg", "Identity"][rng.usize(..5)]
                ),
                10 | 11 => {
                    let mut order = [0, 1, 2, 3];
                    rng.shuffle(&mut order);
                    format!("Transpose <perm = {order:?}> ({x})")
                }
                12 => format!("Reshape ({x}, regrouped)"),
                13 => format!("Softmax <axis = {axis}> ({x})"),
                14 => format!("Concat <axis = {axis}> ({x}, {other})"),
                15 => format!("Split <axis = {axis}, num_outputs = 2> ({x})"),
                16 => {
                    let (w, var) = (self.weight("w", &[channels]), self.weight("var", &[channels]));
                    format!("BatchNormalization ({x}, {w}, {w}, {w}, {var})")
                }
                _ => match rng.usize(..3) {
                    0 => format!("GlobalAveragePool ({x})"),
                    1 => format!("AveragePool <kernel_shape = [2, 1], pads = [1, 0, 0, 0]> ({x})"),
                    _ => format!(
                        "LayerNormalization <epsilon = 0.5> ({x}, {})",
                        self.weight("w", &[width])
                    ),
                },
            };
        let unused = if node.starts_with("Split") { format!("u{count}, ") } else { String::new() };
        self.nodes.push(format!("{unused}v{count} = {node}"));
        let graph = parse(20, &self.text(&format!("{:?}", self.shapes[0]), &[format!("v{count}")]));
        let shape = Facts::of(&graph)[graph.main().outputs[0].value].fixed_shape()?;
        (1..600).contains(&shape.iter().product::<usize>()).then(|| {
            self.shapes.push(shape);
            self
        })
    }
}

#[test]
fn random_graphs_agree_with_the_interpreter() {
    let mut fused_steps = 0;
    for seed in 0..GRAPHS {
        let rng = &mut Rng::with_seed(seed);
        let shape = [(); 4].map(|()| [1, 2, 3, 4, 4, 4][rng.usize(..6)]);
        let mut draft = Draft { shapes: vec![shape.to_vec()], ..Draft::default() };
        for _ in 0..ATTEMPTS {
            draft = draft.clone().grown(rng).unwrap_or(draft);
        }
        // No node is dead, since the interpreter would report the faults of dead nodes too.
        let graph = parse(20, &draft.text("[]", &["v0".to_owned()]));
        let results =
            graph.nodes(BodyId::MAIN).flat_map(|node| graph[node].outputs.iter().flatten());
        let outputs = results.filter(|&&value| graph[value].uses.is_empty() || rng.usize(..8) == 0);
        let outputs: Vec<String> = outputs.map(|&value| graph[value].name.clone()).collect();

        let case = Case::new(&draft.text("[N,C,H,W]", &outputs));
        fused_steps += case.plan().matches('+').count();
        case.agrees_on(&[&shape]);
        for size in [0, 1, 5] {
            let mut shape = shape;
            shape[rng.usize(..4)] = size;
            let inputs = random_inputs(&[&shape], 0);
            match interpret(&case.graph, &inputs) {
                Ok(_) => case.agrees_for(&inputs),
                Err(_) => assert!(
                    case.runtimes[0].run_tensors(inputs, SEED).is_err(),
                    "{shape:?} in {}",
                    case.text
                ),
            }
        }
    }
    assert!(fused_steps > GRAPHS as usize / 2, "only {fused_steps} nodes were fused");
}
