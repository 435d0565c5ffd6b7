//! TfIdfVectorizer.

use std::collections::HashMap;
use std::sync::OnceLock;

use onnxsmith_graph::AttributeValue;
use onnxsmith_tensor::Text;

use crate::operators::ml::attributes::{check_element_type, check_len, count, exactly_one};
use crate::operators::ml::table::{Repeated, Table};
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Counts,
    WeightedPresence,
    WeightedCounts,
}

const MODES: &[(&str, Mode)] =
    &[("TF", Mode::Counts), ("IDF", Mode::WeightedPresence), ("TFIDF", Mode::WeightedCounts)];

#[derive(Debug)]
pub struct TfIdfVectorizer {
    mode: Mode,
    shortest: usize,
    longest: usize,
    most_skipped: usize,
    pool: Table,
    /// Where the grams of each length, from 1 on, start in the pool.
    starts: Vec<usize>,
    /// The column of the output for each gram of the pool.
    columns: Vec<usize>,
    width: usize,
    /// For each gram of the pool. ONNX's reference takes them in the order of the columns instead.
    weights: Option<Vec<f32>>,
    trie: OnceLock<Result<Trie>>,
}

/// The grams of the pool, as paths from node 0. A token is its first position in the pool.
#[derive(Debug)]
struct Trie {
    edges: HashMap<(usize, usize), usize>,
    /// For each node, the number of the gram that ends there.
    grams: Vec<Option<usize>>,
}

impl TfIdfVectorizer {
    /// Each length of gram, with its part of the pool.
    fn sections(&self) -> impl Iterator<Item = (usize, Positions<usize>)> {
        let ends = self.starts.iter().skip(1).copied().chain([self.pool.keys.len()]);
        (1..).zip(self.starts.iter().zip(ends).map(|(&start, end)| start..end))
    }

    fn check_layout(&self) -> Result<()> {
        let mut grams = 0;
        for (len, section) in self.sections() {
            if section.start > section.end || !section.len().is_multiple_of(len) {
                let fault =
                    fault!(Form, "the pool has no whole number of {len}-grams at {section:?}");
                return Err(fault.at_attribute("ngram_counts", ""));
            }
            grams = (section.len() / len).saturating_add(grams);
        }
        if self.columns.len() < grams {
            check_len("ngram_indexes", self.columns.len(), grams)?;
        }
        self.weights
            .as_ref()
            .map_or(Ok(()), |weights| check_len("weights", weights.len(), self.columns.len()))
    }

    fn build_trie(&self) -> Result<Trie> {
        let tokens: Vec<_> = self.pool.positions(&self.pool.keys)?.into_iter().flatten().collect();
        let grams = self.sections().flat_map(|(len, section)| tokens[section].chunks_exact(len));
        let mut trie = Trie { edges: HashMap::new(), grams: vec![None] };
        for (number, gram) in grams.enumerate() {
            if !(self.shortest..=self.longest).contains(&gram.len()) {
                continue;
            }
            let mut node = 0;
            for &token in gram {
                node = *trie.edges.entry((node, token)).or_insert(trie.grams.len());
                trie.grams.resize(trie.edges.len() + 1, None);
            }
            let is_new = trie.grams[node].replace(number).is_none();
            ensure!(is_new, Form, "the pool has a {}-gram twice", gram.len());
        }
        Ok(trie)
    }

    fn count_grams(&self, trie: &Trie, tokens: &[Option<usize>], counts: &mut [f32]) {
        let widest_step = if self.longest > 1 { self.most_skipped + 1 } else { 1 };
        for start in 0..tokens.len() {
            for step in 1..=widest_step.min(tokens.len() - start) {
                let mut node = 0;
                for (earlier, token) in tokens[start..].iter().step_by(step).enumerate() {
                    let Some(&next) = token.and_then(|token| trie.edges.get(&(node, token))) else {
                        break;
                    };
                    node = next;
                    // A single token is the same gram at every step.
                    if let Some(gram) = trie.grams[node].filter(|_| earlier > 0 || step == 1) {
                        self.record(gram, counts);
                    }
                }
            }
        }
    }

    fn record(&self, gram: usize, counts: &mut [f32]) {
        let weight = self.weights.as_ref().map_or(1.0, |weights| weights[gram]);
        let count = &mut counts[self.columns[gram]];
        *count = match self.mode {
            Mode::Counts => *count + 1.0,
            Mode::WeightedPresence => weight,
            Mode::WeightedCounts => *count + weight,
        };
    }
}

impl Operator for TfIdfVectorizer {
    fn read(node: &mut Reader) -> Result<Self> {
        let number = |name, least| count(name, node.int(name).unwrap_or_default(), least);
        let positions = |name| -> Result<Vec<usize>> {
            let given = exactly_one(node, &[name])?.to_vec()?;
            given.into_iter().map(|position| count(name, position, 0)).collect()
        };
        let (shortest, columns) = (number("min_gram_length", 1)?, positions("ngram_indexes")?);
        let width = columns.iter().max().map_or(0, |last| last + 1);
        ensure!(i64::try_from(width).is_ok(), Form, "the size of the output overflows");
        let vectorizer = TfIdfVectorizer {
            mode: node.choice("mode", MODES)?,
            shortest,
            longest: number("max_gram_length", shortest)?,
            most_skipped: number("max_skip_count", 0)?,
            pool: Table::new(exactly_one(node, &["pool_int64s", "pool_strings"])?, Repeated::First),
            starts: positions("ngram_counts")?,
            columns,
            width,
            weights: node.floats("weights").filter(|weights| !weights.is_empty()),
            trie: OnceLock::new(),
        };
        vectorizer.check_layout()?;
        Ok(vectorizer)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let ints = |values: &[usize]| values.iter().map(|&value| value as i64).collect::<Vec<_>>();
        let (pool_name, pool) = match self.pool.keys.as_slice::<Text>() {
            Ok(words) => ("pool_strings", AttributeValue::Strings(words.to_vec())),
            Err(_) => ("pool_int64s", AttributeValue::Ints(self.pool.keys.to_vec()?)),
        };
        b.node("TfIdfVectorizer", inputs)
            .set("mode", word_for(self.mode, MODES))
            .set("min_gram_length", self.shortest as i64)
            .set("max_gram_length", self.longest as i64)
            .set("max_skip_count", self.most_skipped as i64)
            .set("ngram_counts", ints(&self.starts))
            .set("ngram_indexes", ints(&self.columns))
            .set(pool_name, pool)
            .set_some("weights", self.weights.clone().map(AttributeValue::Floats))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let x = inputs[0];
        let widened = x.dtype.map(|dtype| if dtype == DType::I32 { DType::I64 } else { dtype });
        check_element_type(widened, self.pool.keys.dtype(), "the tokens of the pool")?;
        let shape = match x.dims()? {
            [_] => vec![self.width.into()],
            [rows, _] => vec![rows.clone(), self.width.into()],
            _ => {
                let fault =
                    fault!(Operands, "the input must be a row of tokens, or a matrix of rows");
                return Err(fault.at_input(0, format!("is {x}")));
            }
        };
        Ok(vec![Fact::new(DType::F32, shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let trie = self.trie.get_or_init(|| self.build_trie()).as_ref().map_err(Clone::clone)?;
        let (x, shape) = (&inputs[0], job.shape(0)?);
        let (tokens, len) = (self.pool.positions(x)?, x.shape()[x.rank() - 1]);
        let mut counts = vec![0.0; shape.iter().product()];
        for (row, counts) in counts.chunks_exact_mut(self.width).enumerate() {
            self.count_grams(trie, &tokens[row * len..][..len], counts);
        }
        Ok(vec![Tensor::new(&shape, counts)?])
    }
}
