//! What a model's file says about it for people.

use std::collections::BTreeMap;

use crate::proto::schema::{entry, graph, model};
use crate::{Extra, Model};

/// What the file leaves out is empty.
pub struct About {
    pub domain: String,
    pub version: Option<i64>,
    pub description: String,
    pub graph_description: String,
    pub metadata: BTreeMap<String, String>,
}

impl Model {
    pub fn about(&self) -> About {
        let entries = self.extra.list(model::METADATA).filter_map(|it| Extra::open([it]).ok());
        About {
            domain: self.extra.string(model::DOMAIN),
            version: self.extra.int(model::MODEL_VERSION),
            description: self.extra.string(model::DOC_STRING),
            graph_description: self.graph.main().extra.string(graph::DOC_STRING),
            metadata: entries.map(|it| (it.string(entry::KEY), it.string(entry::VALUE))).collect(),
        }
    }
}
