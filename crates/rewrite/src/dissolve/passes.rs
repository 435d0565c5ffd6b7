//! Loop, Scan and SequenceMap, as their passes one after another.

use onnxsmith_graph::{Node, ValueId};
use onnxsmith_ops::operators::{Binary, Gather, Loop, Scan, SequenceMap};
use onnxsmith_ops::{NEWEST_OPSET, Operands, Result, ensure, fault};
use onnxsmith_tensor::Tensor;

use super::{Dissolver, stack};

/// For each gathered output, the parts that the passes gave.
fn note_parts(gathered: &mut [Vec<ValueId>], results: Vec<ValueId>) {
    gathered.iter_mut().zip(results).for_each(|(parts, result)| parts.push(result));
}

impl Dissolver<'_, '_> {
    pub(super) fn repeat(
        &mut self,
        &Loop { body, .. }: &Loop,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let most = inputs.get(0).map(|&count| {
            let count = self.b.fact(count).ints().ok().and_then(|mut list| list.pop());
            count.ok_or_else(|| fault!(Unsupported, "its number of passes is not a constant"))
        });
        let most = most.transpose()?;
        let mut state: Vec<_> = inputs.0.iter().skip(2).flatten().copied().collect();
        let outputs = self.graph[body].outputs.len();
        let mut gathered = vec![Vec::new(); outputs.saturating_sub(1 + state.len())];
        let mut condition = inputs.get(1).copied();
        // Once the data may end the loop, this says whether it still goes on.
        let mut goes_on: Option<ValueId> = None;
        let was_speculative = self.is_speculative;
        for pass in 0..most.unwrap_or(i64::MAX) {
            match condition.map(|condition| (condition, self.b.fact(condition).scalar())) {
                Some((_, Some(0.0))) => break,
                Some((open, None)) => {
                    // PyTorch writes the largest int64 for a `while`.
                    let is_bounded = most.is_some_and(|most| most < i32::MAX.into());
                    ensure!(is_bounded, Unsupported, "only the data says when it ends");
                    ensure!(
                        gathered.is_empty(),
                        Unsupported,
                        "the data says when it ends, and so how long its gathered outputs are"
                    );
                    let both = goes_on.map(|so_far| self.b.add(Binary::AND, [so_far, open]));
                    goes_on = Some(both.unwrap_or(Ok(open))?);
                    self.is_speculative = true;
                }
                _ => {}
            }
            let leading = Loop::leading_inputs(pass, |index| self.declared_input(body, index))?;
            let leading = leading.map(|tensor| self.b.constant(tensor));
            let mut results = self.pass(body, &[&leading[..], &state].concat())?;
            ensure!(results.len() > state.len(), Form, "its subgraph gives too few values");
            condition = Some(results.remove(0));
            note_parts(&mut gathered, results.split_off(state.len()));
            state = match goes_on {
                Some(goes_on) => self.choose(goes_on, &results, &state)?,
                None => results,
            };
        }
        self.is_speculative = was_speculative;
        for parts in gathered {
            state.push(stack(self.b, &parts, 0)?);
        }
        Ok(state)
    }

    pub(super) fn scan(&mut self, scan: &Scan, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(!scan.has_batches, Unsupported, "it has the batch axis of opset 8");
        let mut state: Vec<_> = inputs.iter().copied().collect();
        let scanned: Vec<_> = state.split_off(scan.states).into_iter().zip(&scan.scanned).collect();
        let length = scanned.iter().find_map(|&(whole, sweep)| {
            let fact = self.b.fact(whole);
            fact.dims().ok()?[fact.axis(sweep.axis).ok()?].number()
        });
        let passes = length
            .ok_or_else(|| fault!(Unsupported, "the axis that it scans has no fixed size"))?;
        let mut gathered = vec![Vec::new(); scan.gathered.len()];
        for pass in 0..passes {
            for &(whole, sweep) in &scanned {
                let index = if sweep.is_reversed { passes - 1 - pass } else { pass };
                let index = self.b.constant(Tensor::scalar(index));
                state.push(self.b.add(Gather { axis: sweep.axis }, [whole, index])?);
            }
            state = self.pass(scan.body, &state)?;
            ensure!(state.len() >= scan.states, Form, "its subgraph gives too few values");
            note_parts(&mut gathered, state.split_off(scan.states));
        }
        for (mut parts, sweep) in gathered.into_iter().zip(&scan.gathered) {
            if sweep.is_reversed {
                parts.reverse();
            }
            state.push(stack(self.b, &parts, sweep.axis)?);
        }
        Ok(state)
    }

    /// The sequences stay, and `static-sequence` removes them if the goal has none.
    pub(super) fn map(
        &mut self,
        map: &SequenceMap,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let len = self.b.fact(inputs[0]).items().map_or(0, <[_]>::len);
        ensure!(len > 0, Unsupported, "the items of its sequence are not known");
        let mut gathered = vec![Vec::new(); self.graph[map.body].outputs.len()];
        for index in 0..len {
            let index = self.b.constant(Tensor::scalar(index as i64));
            let item = |&input: &ValueId| match self.b.fact(input).container {
                Some(_) => self.on_sequences("SequenceAt", &[input, index]),
                None => Ok(input),
            };
            let items = inputs.iter().map(item).collect::<Result<Vec<_>>>()?;
            note_parts(&mut gathered, self.pass(map.body, &items)?);
        }
        gathered.iter().map(|items| self.on_sequences("SequenceConstruct", items)).collect()
    }

    fn on_sequences(&mut self, operator: &str, inputs: &[ValueId]) -> Result<ValueId> {
        let node = Node {
            op_type: operator.to_owned(),
            opset: Some(NEWEST_OPSET),
            inputs: inputs.iter().copied().map(Some).collect(),
            ..Node::default()
        };
        self.b.adopt_single(node)
    }
}
