//! Where in the user's program a node came from.

use super::schema::Metadata;

pub(super) struct Origin {
    /// As in `layer1.0.conv1`.
    pub(super) module: String,
    /// As in `net.py:12: y = self.conv(x)`.
    pub(super) source: String,
}

impl Origin {
    pub(super) fn of(metadata: &Metadata) -> Origin {
        let innermost = metadata.nn_module_stack.rsplit(';').next().unwrap_or_default();
        let module = innermost.split(',').nth(1).unwrap_or_default().to_owned();
        Origin { module, source: own_line(&metadata.stack_trace).unwrap_or_default() }
    }

    pub(super) fn place(&self, node: &str) -> String {
        let module =
            if self.module.is_empty() { String::new() } else { format!(" (in {})", self.module) };
        if self.source.is_empty() {
            format!("the node {node}{module}")
        } else {
            format!("{}{module}", self.source)
        }
    }
}

/// The innermost frame that is not PyTorch's own. Only the name of its file is kept, since the
/// model will leave the machine.
fn own_line(trace: &str) -> Option<String> {
    let frames = trace.split("File \"").filter_map(|frame| {
        let (path, rest) = frame.split_once("\", line ")?;
        let code = rest.lines().nth(1).unwrap_or_default().trim();
        Some((path.replace('\\', "/"), rest.split([',', '\n']).next()?, code))
    });
    let frames: Vec<_> = frames.collect();
    let is_own = |path: &str| {
        !["-packages/torch/", "-packages/torchvision/ops/", "<eval_with_key>"]
            .iter()
            .any(|it| path.contains(it))
    };
    let (path, line, code) = frames.iter().rfind(|frame| is_own(&frame.0)).or(frames.last())?;
    let file = path.rsplit('/').next()?;
    Some(if code.is_empty() { format!("{file}:{line}") } else { format!("{file}:{line}: {code}") })
}
