//! Prints C, and builds it with the system's compiler.

use std::env::{self, consts};
use std::process::Command;

use onnxsmith_ambient::progress;
use onnxsmith_codegen::File;
use onnxsmith_codegen::c::{self, Code, Style};
use onnxsmith_graph::Graph;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_tensor::{Datum, Tensor};
use onnxsmith_verify::{Failure, Feed, Program};

use super::process::Bench;
use super::{Built, CompileOptions, Setback};
use crate::Error;

const DEFAULT_LEVEL: u8 = 2;
const PROBE: &str = "#include <math.h>\n#include <stdlib.h>\n#ifdef __FAST_MATH__\n#error \"-ffast-math is set\"\n#endif\n\
                     int main(void) { free(aligned_alloc(64, 64)); return 0; }\n";

pub(super) fn build<'a>(
    graph: &'a Graph,
    how: &CompileOptions,
    verifies: bool,
) -> Result<Built<'a>, Setback> {
    let prefix = how.name.clone().unwrap_or("model".to_owned());
    let style = Style {
        prefix,
        level: how.level.unwrap_or(DEFAULT_LEVEL),
        embeds: how.embed,
        is_traced: false,
    };
    let mut code = c::print(graph, &style).map_err(Setback::Refused)?;
    let library =
        how.library.then(|| library(&code, &style.prefix)).transpose().map_err(|failure| {
            let (Failure::Wrong(cause) | Failure::Untried(cause)) = failure;
            Setback::Failed(Error::file(format!("cannot build the library: {cause}")))
        })?;
    let bench = verifies.then(|| executable(&code));
    let mut files = std::mem::take(&mut code.files);
    files.extend(how.main.then(|| code.driver.clone()).into_iter().chain(library));
    let arena_bytes = Some(code.arena_bytes);
    let program =
        |bench| -> Box<dyn Program> { Box::new(Executable { graph, style, code, bench }) };
    Ok(Built { files, program: bench.map(|bench| bench.map(program)), arena_bytes })
}

/// `CC` and `CFLAGS` may each hold several words.
fn compiler(bench: &Bench, sources: &[&str], output: &str) -> Command {
    let setting = |name| env::var(name).ok().filter(|text| !text.trim().is_empty());
    let line = format!(
        "{} {}",
        setting("CC").unwrap_or("cc".into()),
        setting("CFLAGS").unwrap_or("-O2".into())
    );
    progress::begin("building the C code");
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args(sources.iter().map(|source| bench.path(source)));
    command.arg("-o").arg(bench.path(output)).arg("-lm");
    command
}

fn library(code: &Code, prefix: &str) -> Result<File, Failure> {
    let (bench, name) =
        (Bench::new()?, format!("{}{prefix}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX));
    let mut sources = code.files.iter().filter(|file| !file.name.ends_with(".weights"));
    sources.try_for_each(|file| bench.put(&file.name, &file.contents))?;
    bench.run(compiler(&bench, &["model.c"], &name).args(["-shared", "-fPIC"]))?;
    Ok(File::new(&name, bench.get(&name)?))
}

/// A failure is the code's only if the compiler can build an empty program that runs here.
fn executable(code: &Code) -> Result<Bench, Failure> {
    let bench = Bench::new()?;
    bench.put("probe.c", &Vec::from(PROBE).into())?;
    let probed = bench.run(&mut compiler(&bench, &["probe.c"], "probe"));
    probed.and_then(|()| bench.run(&mut Command::new(bench.path("probe")))).map_err(|failure| {
        let (Failure::Wrong(cause) | Failure::Untried(cause)) = failure;
        Failure::Untried(format!("no C compiler makes programs for this machine ({cause})"))
    })?;
    code.files
        .iter()
        .chain([&code.driver])
        .try_for_each(|file| bench.put(&file.name, &file.contents))?;
    bench.run(&mut compiler(&bench, &["model.c", "main.c"], "model")).map(|()| bench)
}

struct Executable<'a> {
    graph: &'a Graph,
    style: Style,
    code: Code,
    bench: Bench,
}

impl Executable<'_> {
    /// The contents of the files that the driver writes.
    fn execute(
        &self,
        bench: &Bench,
        inputs: &[Datum],
        results: usize,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let mut command = Command::new(bench.path("model"));
        command.args((!self.style.embeds).then(|| bench.path("model.weights")));
        for (index, input) in inputs.iter().enumerate() {
            let name = format!("input_{index}");
            bench.put(&name, &input.as_tensor().map(Tensor::shared_bytes).into_iter().collect())?;
            command.arg(bench.path(name));
        }
        let names: Vec<_> = (0..results).map(|index| format!("output_{index}")).collect();
        bench.run(command.args(names.iter().map(|name| bench.path(name))))?;
        names.iter().map(|name| bench.get(name)).collect()
    }

    fn outputs(&self, files: Vec<Vec<u8>>) -> Result<Vec<Datum>, Failure> {
        let tensors = self.code.outputs.iter().zip(files).map(|((dtype, shape), bytes)| {
            Tensor::from_bytes(*dtype, shape, bytes)
                .map_err(|error| Failure::Wrong(error.to_string()))
        });
        tensors.map(|tensor| tensor.map(Datum::from)).collect()
    }
}

impl Program for Executable<'_> {
    fn run(&mut self, feed: &Feed) -> Result<Vec<Datum>, Failure> {
        self.outputs(self.execute(&self.bench, &feed.inputs, self.code.outputs.len())?)
    }

    fn trace(&mut self, feed: &Feed) -> Result<Values, Failure> {
        let traced = c::print(self.graph, &Style { is_traced: true, ..self.style.clone() });
        let traced =
            traced.map_err(|_| Failure::Untried("the code cannot be traced".to_owned()))?;
        let mut files =
            self.execute(&executable(&traced)?, &feed.inputs, traced.outputs.len() + 1)?;
        let mut values = traced.values_in(&files.pop().unwrap_or_default());
        values.extend(
            self.graph.main().outputs.iter().map(|port| port.value).zip(self.outputs(files)?),
        );
        Ok(values)
    }
}
