//! Where in a user's program a node came from, kept in the node's metadata.

use crate::proto::schema::{entry, node};
use crate::{Extra, Node};

const MODULE: &str = "onnxsmith.module";
const SOURCE: &str = "onnxsmith.source";

impl Node {
    /// The file, the line and its text.
    pub fn source(&self) -> Option<String> {
        self.metadata(SOURCE)
    }

    /// A path such as `layer1.0.conv1`.
    pub fn module(&self) -> Option<String> {
        self.metadata(MODULE)
    }

    pub fn metadata(&self, key: &str) -> Option<String> {
        let mut entries = self.extra.list(node::METADATA).filter_map(|it| Extra::open([it]).ok());
        entries.find(|it| it.string(entry::KEY) == key).map(|it| it.string(entry::VALUE))
    }
}

impl Extra {
    /// A node's metadata. `module` is a path such as `layer1.0.conv1`. What is empty is left out.
    pub fn of_source(module: &str, source: &str) -> Extra {
        let mut extra = Extra::default();
        for (key, value) in [(MODULE, module), (SOURCE, source)] {
            if !value.is_empty() {
                let mut pair = Extra::default();
                pair.push_bytes(entry::KEY, key);
                pair.push_bytes(entry::VALUE, value.to_owned());
                extra.push_bytes(node::METADATA, pair.encode());
            }
        }
        extra
    }
}
