//! If, Loop, Scan and SequenceMap, as Python's own control flow.

use onnxsmith_graph::BodyId;
use onnxsmith_ops::{Call, Container, Fact, Result, ensure, fault, operators as op};
use onnxsmith_tensor::Tensor;

use super::literal::{joined, list, typed, unless};
use super::nodes::Job;
use super::script::{Kind, Script};
use super::term::{Term, Value};
use super::translate::Translator;

/// Python compiles no more than 20 nested blocks.
const DEEPEST: usize = 19;

pub(super) fn check(call: &Call, job: &Job) -> Result<()> {
    let has_form = call.get::<op::If>().is_some()
        || call.get::<op::Loop>().is_some()
        || call.get::<op::Scan>().is_some_and(|scan| !scan.has_batches)
        || call.get::<op::SequenceMap>().is_some();
    ensure!(has_form, Unsupported, "PyTorch has no form for {}", job.node.op_type);
    ensure!(job.script.depth() < DEEPEST, Unsupported, "Python cannot nest blocks so deeply");
    job.check_types()
}

pub(super) fn print(own: &Translator, call: &Call, job: &Job) -> Result<Vec<Term>> {
    check(call, job)?;
    let results = match (call.get(), call.get(), call.get(), call.get()) {
        (Some(operator), ..) => branch(own, operator, job),
        (_, Some(operator), ..) => repeat(own, operator, job),
        (_, _, Some(operator), _) => scan(own, operator, job),
        (.., Some(operator)) => map(own, operator, job),
        _ => unreachable!("it was checked"),
    };
    Ok(results?.into_iter().map(Term::Code).collect())
}

fn block(
    script: &Script,
    kind: Kind,
    head: String,
    fill: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    script.block(kind, head, || outcome = fill());
    outcome
}

fn condition(script: &Script, value: &Value) -> Result<String> {
    value.literal().map_or_else(|| script.tensor(value), Ok)
}

/// All at once, since a new value may be the old one of another variable.
fn assign(script: &Script, variables: &[String], values: Vec<String>) {
    let (variables, values): (Vec<_>, Vec<_>) =
        variables.iter().zip(values).filter(|(old, new)| *old != new).unzip();
    if !variables.is_empty() {
        script.statement(format!("{} = {}", joined(variables), joined(values)));
    }
}

fn tensors(script: &Script, values: &[Value]) -> Result<Vec<String>> {
    values.iter().map(|value| script.tensor(value)).collect()
}

fn run(
    own: &Translator,
    body: BodyId,
    inputs: impl IntoIterator<Item = Term>,
    outputs: usize,
) -> Result<Vec<Value>> {
    own.graph[body].inputs.iter().zip(inputs).for_each(|(port, term)| own.bind(port.value, term));
    let results = own.body(body);
    ensure!(
        results.len() == outputs,
        Form,
        "its subgraph gives {} values, not {outputs}",
        results.len()
    );
    Ok(results)
}

fn branch(own: &Translator, operator: &op::If, job: &Job) -> Result<Vec<String>> {
    let script = job.script;
    let results: Vec<_> = job.outputs.iter().map(|_| script.variable("x")).collect();
    let head = format!("if {}", condition(script, &job.inputs[0])?);
    for (head, body) in [(head, operator.then_branch), ("else".to_owned(), operator.else_branch)] {
        block(script, Kind::Statement, head, || {
            assign(script, &results, tensors(script, &run(own, body, [], results.len())?)?);
            Ok(())
        })?;
    }
    Ok(results)
}

/// The variables that a loop carries from pass to pass, and the lists that get a part from each.
struct Passes<'a> {
    script: &'a Script,
    state: Vec<String>,
    parts: Vec<String>,
}

impl<'a> Passes<'a> {
    fn begin(job: &Job<'a>, initial: &[Value]) -> Result<Passes<'a>> {
        let script = job.script;
        let start = |stem: &str, value: String| {
            let variable = script.variable(stem);
            script.statement(format!("{variable} = {value}"));
            variable
        };
        let state = initial
            .iter()
            .map(|it| Ok(start("state", script.tensor(it)?)))
            .collect::<Result<_>>()?;
        let parts =
            (initial.len()..job.outputs.len()).map(|_| start("parts", "[]".to_owned())).collect();
        Ok(Passes { script, state, parts })
    }

    fn state_terms(&self) -> impl Iterator<Item = Term> {
        self.state.iter().cloned().map(Term::Code)
    }

    /// Keeps the parts, and gives the next state.
    fn end(&self, results: &[Value]) -> Result<Vec<String>> {
        let (state, parts) = results.split_at(self.state.len());
        for (all, part) in self.parts.iter().zip(parts) {
            self.script.statement(format!("{all}.append({})", self.script.tensor(part)?));
        }
        tensors(self.script, state)
    }

    fn results(self, job: &Job, sweep: impl Fn(usize) -> op::Sweep) -> Result<Vec<String>> {
        let stack = |(index, parts): (usize, &String)| {
            let (fact, op::Sweep { axis, is_reversed }) =
                (&job.outputs[self.state.len() + index], sweep(index));
            let mut shape: Vec<_> = fact
                .dims()
                .map_or(vec![0], |dims| dims.iter().map(|it| it.size().unwrap_or(0)).collect());
            shape[fact.axis(axis).unwrap_or(0)] = 0;
            let none = format!(
                "torch.empty({}{}, device=device)",
                list(shape),
                fact.dtype.map_or(Ok(String::new()), typed)?
            );
            let order = if is_reversed { "[::-1]" } else { "" };
            Ok(self.script.set(
                "x",
                format!(
                    "torch.stack({parts}{order}{}) if {parts} else {none}",
                    unless("0", "dim", axis)
                ),
            ))
        };
        self.state.iter().cloned().map(Ok).chain(self.parts.iter().enumerate().map(stack)).collect()
    }
}

fn repeat(own: &Translator, operator: &op::Loop, job: &Job) -> Result<Vec<String>> {
    let (script, body) = (job.script, &own.graph[operator.body]);
    let ([counter, holds, ..], [next, ..]) = (&body.inputs[..], &body.outputs[..]) else {
        return Err(fault!(Form, "its subgraph lacks the counter or the condition"));
    };
    let initial: Vec<_> = job.inputs.0.iter().skip(2).flatten().cloned().collect();
    let passes = Passes::begin(job, &initial)?;
    let first = job.inputs.get(1).map_or(Ok("True".to_owned()), |it| condition(script, it))?;
    let is_counted = first == "True" && own.facts[next.value].scalar() == Some(1.0);
    let goes_on = (!is_counted).then(|| script.variable("goes_on"));
    assign(script, goes_on.as_slice(), vec![first]);
    let (step, shape_of) =
        (script.variable("step"), |value| own.facts[value].fixed_shape().unwrap_or_default());
    let steps = job.inputs.get(0).map(|_| job.number(0)).transpose()?;
    let steps = steps.map_or("itertools.count()".to_owned(), |most| format!("range({most})"));
    block(script, Kind::Loop, format!("for {step} in {steps}"), || {
        if let Some(goes_on) = &goes_on {
            script.block(Kind::Statement, format!("if not {goes_on}"), || {
                script.statement("break".to_owned())
            });
        }
        let counter = Term::Sizes { items: vec![step], shape: shape_of(counter.value) };
        let leading = [counter, Term::Constant(Tensor::new(&shape_of(holds.value), vec![true])?)];
        let results = run(
            own,
            operator.body,
            leading.into_iter().chain(passes.state_terms()),
            job.outputs.len() + 1,
        )?;
        let mut values = passes.end(&results[1..])?;
        values.extend(goes_on.as_ref().map(|_| condition(script, &results[0])).transpose()?);
        let variables: Vec<_> = passes.state.iter().chain(&goes_on).cloned().collect();
        assign(script, &variables, values);
        Ok(())
    })?;
    passes.results(job, |_| op::Sweep { axis: 0, is_reversed: false })
}

/// The head of a loop over sequences of one length, and its variables.
fn in_step(script: &Script, sequences: &[String]) -> (String, Vec<String>) {
    let items: Vec<_> = sequences.iter().map(|_| script.variable("item")).collect();
    let all = if let [only] = sequences {
        only.clone()
    } else {
        format!("zip({}, strict=True)", joined(sequences))
    };
    (format!("for {} in {all}", joined(&items)), items)
}

fn scan(own: &Translator, operator: &op::Scan, job: &Job) -> Result<Vec<String>> {
    let (script, inputs) = (job.script, job.inputs.iter().cloned().collect::<Vec<_>>());
    let (initial, scanned) = inputs.split_at(operator.states);
    let passes = Passes::begin(job, initial)?;
    let slices = |(whole, sweep): (String, &op::Sweep)| {
        format!("{whole}.unbind({}){}", sweep.axis, if sweep.is_reversed { "[::-1]" } else { "" })
    };
    let sequences: Vec<_> =
        tensors(script, scanned)?.into_iter().zip(&operator.scanned).map(slices).collect();
    let (head, items) = in_step(script, &sequences);
    block(script, Kind::Loop, head, || {
        let inputs = passes.state_terms().chain(items.into_iter().map(Term::Code));
        assign(
            script,
            &passes.state,
            passes.end(&run(own, operator.body, inputs, job.outputs.len())?)?,
        );
        Ok(())
    })?;
    passes.results(job, |index| operator.gathered[index])
}

fn map(own: &Translator, operator: &op::SequenceMap, job: &Job) -> Result<Vec<String>> {
    let is_sequence =
        |fact: &Fact| matches!(fact.container.as_deref(), Some(Container::Sequence { .. }));
    let is_known = job.inputs.iter().all(|it| is_sequence(&it.fact) || it.fact.dtype.is_some());
    ensure!(is_known, Undecided, "it needs to know which operands are sequences");
    let sequences: Vec<_> = job.inputs.iter().filter(|it| is_sequence(&it.fact)).cloned().collect();
    let passes = Passes::begin(job, &[])?;
    let (head, mut items) = in_step(job.script, &tensors(job.script, &sequences)?);
    block(job.script, Kind::Loop, head, || {
        let term = |value: &Value| {
            if is_sequence(&value.fact) { Term::Code(items.remove(0)) } else { value.term.clone() }
        };
        passes
            .end(&run(own, operator.body, job.inputs.iter().map(term), job.outputs.len())?)
            .map(drop)
    })?;
    Ok(passes.parts)
}
