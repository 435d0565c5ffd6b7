//! Fills in the templates. In them, `$` is the prefix, `@` is that in capitals, and `{word}` is a gap.

use std::collections::HashSet;

use onnxsmith_graph::{Graph, NodeId};

use super::arena::Arena;
use super::program::{Buffer, Home, Invocation};
use super::scalar::{element, harmless, list, type_of, words};
use super::translate::{Port, Translation};
use super::weights::{HEADER_BYTES, MAGIC, VERSION, Weights};
use super::{Style, library};
use crate::File;

const ELEMENTS_PER_LINE: usize = 8;

pub(super) struct Text<'a> {
    pub(super) graph: &'a Graph,
    pub(super) style: &'a Style,
    pub(super) translation: &'a Translation,
    pub(super) arena: &'a Arena,
    pub(super) weights: &'a Weights,
}

fn filled(template: &str, gaps: &[(&str, &str)]) -> String {
    let fill =
        |text: String, (gap, filling): &(&str, &str)| text.replace(&format!("{{{gap}}}"), filling);
    gaps.iter().fold(template.replace("{version}", env!("CARGO_PKG_VERSION")), fill)
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

fn count_name(port: &Port) -> String {
    format!("@_{}_COUNT", port.name.to_ascii_uppercase())
}

impl Text<'_> {
    fn file(&self, name: &str, text: &str) -> File {
        let prefix = &self.style.prefix;
        let text = text.replace('$', prefix).replace('@', &prefix.to_ascii_uppercase());
        File::new(name, text.into_bytes())
    }

    /// Each with whether it is an input.
    fn ports(&self) -> impl Iterator<Item = (&Port, bool)> {
        let Translation { inputs, outputs, .. } = self.translation;
        inputs.iter().map(|port| (port, true)).chain(outputs.iter().map(|port| (port, false)))
    }

    fn unless_embedded(&self, text: String) -> String {
        if self.style.embeds { String::new() } else { text }
    }

    fn signature(&self) -> String {
        let weights = self.unless_embedded("const $_weights *weights, ".to_owned());
        let declare = |(port, is_input): (&Port, bool)| {
            format!(
                ",\n    {}{} *{}",
                if is_input { "const " } else { "" },
                type_of(port.dtype),
                port.name
            )
        };
        format!(
            "$_status $_run(\n    {weights}void *arena{})",
            self.ports().map(declare).collect::<String>()
        )
    }

    pub(super) fn header(&self) -> File {
        let count = |(port, _): (&Port, bool)| {
            format!("#define {} {}", count_name(port), port.shape.iter().product::<usize>())
        };
        let describe = |(port, _): (&Port, bool)| {
            let given = harmless(&self.graph[port.value].name);
            format!(" * {}: \"{given}\", {}[{}]", port.name, port.dtype, list(&port.shape))
        };
        let size = self.weights.file.len().to_string();
        let loading = filled(include_str!("templates/loading.h"), &[("weights_bytes", &size)]);
        let gaps = [
            ("arena_bytes", &*self.arena.bytes.to_string()),
            ("counts", &lines(self.ports().map(count))),
            ("loading", &self.unless_embedded(loading)),
            ("ports", &lines(self.ports().map(describe))),
            ("signature", &self.signature()),
        ];
        self.file("model.h", &filled(include_str!("templates/model.h"), &gaps))
    }

    pub(super) fn source(&self) -> File {
        let program = &self.translation.program;
        let functions = lines(program.functions.iter().cloned());
        let format = [
            ("checksum", &*list(self.weights.checksum.map(|sum| format!("{sum:#x}u")))),
            ("magic", MAGIC),
            ("format", &VERSION.to_string()),
            ("header_bytes", &HEADER_BYTES.to_string()),
        ];
        let embedded = program.buffers.iter().filter(|_| self.style.embeds);
        let gaps = [
            (
                "contraction",
                if program.level >= 2 { include_str!("templates/contraction.c") } else { "" },
            ),
            (
                "loading",
                &self.unless_embedded(filled(include_str!("templates/loading.c"), &format)),
            ),
            ("signature", &self.signature()),
            ("body", &self.body()),
            ("library", &library::needed_by(&functions)),
            ("functions", &functions),
            ("constants", &embedded.filter_map(constant).collect::<String>()),
        ];
        self.file("model.c", &filled(include_str!("templates/model.c"), &gaps))
    }

    fn body(&self) -> String {
        let program = &self.translation.program;
        let (mut body, mut declared, mut section) = (Vec::new(), HashSet::new(), None);
        for call in &program.calls {
            if section.replace(call.section) != Some(call.section) {
                body.push(String::new());
                body.extend(program.sections[call.section].iter().map(|&node| self.comment(node)));
            }
            let fresh = call.arguments.iter().filter(|(buffer, _)| declared.insert(*buffer));
            body.extend(fresh.filter_map(|&(buffer, _)| self.declaration(buffer)));
            body.push(self.invocation(call));
        }
        let body = lines(body);
        let used: HashSet<&str> = words(&body).collect();
        let mut opening =
            self.unless_embedded("    if (!weights->bytes) return @_NOT_WEIGHTS;\n".to_owned());
        opening += "    if ((uintptr_t)arena % 8 != 0) return @_MISALIGNED;\n";
        if program.calls.iter().any(|call| call.can_fail) {
            opening += "    $_status status;\n";
        }
        let unused = self.ports().filter(|(port, _)| !used.contains(&*port.name));
        opening + &lines(unused.map(|(port, _)| format!("    (void){};", port.name))) + &body
    }

    fn comment(&self, node: NodeId) -> String {
        let node = &self.graph[node];
        let results = node
            .outputs
            .iter()
            .flatten()
            .map(|&value| format!("\"{}\"", harmless(&self.graph[value].name)));
        format!("    /* {} gives {} */", harmless(&node.op_type), list(results))
    }

    fn declaration(&self, index: usize) -> Option<String> {
        let Buffer { name, home, dtype, .. } = &self.translation.program.buffers[index];
        let own = type_of(*dtype);
        match home {
            Home::Arena => Some(format!(
                "    {own} *{name} = (void *)((char *)arena + {});",
                self.arena.starts[index]
            )),
            Home::Weights(_) if !self.style.embeds => {
                let start = self.weights.starts[index];
                Some(format!("    const {own} *{name} = (const void *)(weights->bytes + {start});"))
            }
            _ => None,
        }
    }

    fn invocation(&self, call: &Invocation) -> String {
        let argument = |&(buffer, offset): &(usize, isize)| match &self.translation.program.buffers
            [buffer]
            .name
        {
            name if offset == 0 => name.clone(),
            name => format!("{name} + {offset}"),
        };
        let text = format!("{}({})", call.function, list(call.arguments.iter().map(argument)));
        match call.can_fail {
            true => format!("    if ((status = {text}) != @_OK) return status;"),
            false => format!("    {text};"),
        }
    }

    pub(super) fn driver(&self) -> File {
        let part = |name: &str, usage: &str, size: &str| {
            format!("        {{\"{name}\", {usage}, {size}, NULL}},")
        };
        let has_file = !self.style.embeds;
        let mut parts =
            Vec::from_iter(has_file.then(|| part("model.weights", "READ", "@_WEIGHTS_BYTES")));
        let first_port = parts.len();
        for (port, is_input) in self.ports() {
            let size = format!("{} * sizeof({})", count_name(port), type_of(port.dtype));
            parts.push(part(
                &format!("{}.raw", port.name),
                if is_input { "READ" } else { "WRITTEN" },
                &size,
            ));
        }
        let arena = parts.len();
        parts.push(part(
            "the arena",
            if self.style.is_traced { "WRITTEN" } else { "SCRATCH" },
            "@_ARENA_BYTES",
        ));
        let tensors =
            list([arena].into_iter().chain(first_port..arena).map(|n| format!("parts[{n}].data")));
        let run = match has_file {
            false => vec![format!("$_status status = $_run({tensors});")],
            true => vec![
                "$_weights weights;".to_owned(),
                "$_status status = $_load(&weights, parts[0].data, parts[0].size);".to_owned(),
                "if (status != @_OK) return fail(arguments[1], $_explain(status));".to_owned(),
                format!("status = $_run(&weights, {tensors});"),
            ],
        };
        let gaps = [
            ("run", &*lines(run.iter().map(|line| format!("    {line}")))),
            ("files", &(arena + usize::from(self.style.is_traced)).to_string()),
            ("parts", &lines(parts)),
        ];
        self.file("main.c", &filled(include_str!("templates/main.c"), &gaps))
    }
}

fn constant(Buffer { name, home, dtype, len }: &Buffer) -> Option<String> {
    let Home::Weights(tensor) = home else { return None };
    let line = |first: usize| {
        format!(
            "    {},",
            list(
                (first..(first + ELEMENTS_PER_LINE).min(*len)).map(|index| element(tensor, index))
            )
        )
    };
    let elements = if *len == 0 {
        "    0,\n".to_owned()
    } else {
        lines((0..*len).step_by(ELEMENTS_PER_LINE).map(line))
    };
    Some(format!("static const {} {name}[] = {{\n{elements}}};\n\n", type_of(*dtype)))
}
