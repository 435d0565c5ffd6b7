//! The field numbers of the messages in `onnx.proto` that are interpreted.

macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal),* })*) => {$(
        pub(crate) mod $message {
            $(pub(crate) const $field: u32 = $number;)*
        }
    )*};
}

messages! {
    model {
        IR_VERSION = 1, PRODUCER_NAME = 2, PRODUCER_VERSION = 3, DOMAIN = 4, MODEL_VERSION = 5,
        DOC_STRING = 6, GRAPH = 7, OPSET_IMPORT = 8, METADATA = 14, TRAINING_INFO = 20,
        FUNCTION = 25
    }
    opset { DOMAIN = 1, VERSION = 2 }
    entry { KEY = 1, VALUE = 2 }
    function {
        NAME = 1, INPUT = 4, OUTPUT = 5, ATTRIBUTE_NAME = 6, NODE = 7, DOC_STRING = 8,
        OPSET_IMPORT = 9, DOMAIN = 10, ATTRIBUTE_DEFAULT = 11, VALUE_INFO = 12, OVERLOAD = 13
    }
    graph {
        NODE = 1, NAME = 2, INITIALIZER = 5, INPUT = 11, OUTPUT = 12, VALUE_INFO = 13,
        SPARSE_INITIALIZER = 15, DOC_STRING = 10, METADATA = 16
    }
    node {
        INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7, OVERLOAD = 8,
        DOC_STRING = 6, METADATA = 9
    }
    attribute {
        NAME = 1, FLOAT = 2, INT = 3, STRING = 4, TENSOR = 5, GRAPH = 6, FLOATS = 7, INTS = 8,
        STRINGS = 9, TENSORS = 10, GRAPHS = 11, TYPE_PROTO = 14, TYPE_PROTOS = 15, KIND = 20,
        REFERENCE = 21, SPARSE_TENSOR = 22, SPARSE_TENSORS = 23
    }
    value_info { NAME = 1, TYPE = 2 }
    type_proto {
        TENSOR = 1, SEQUENCE = 4, MAP = 5, OPAQUE = 7, SPARSE_TENSOR = 8, OPTIONAL = 9
    }
    tensor_type { ELEMENT = 1, SHAPE = 2 }
    container { ELEMENT = 1 }
    map { KEY = 1, VALUE = 2 }
    opaque { DOMAIN = 1, NAME = 2 }
    shape { DIM = 1 }
    dim { VALUE = 1, PARAM = 2 }
    tensor {
        DIMS = 1, DATA_TYPE = 2, SEGMENT = 3, FLOAT_DATA = 4, INT32_DATA = 5, STRING_DATA = 6,
        INT64_DATA = 7, NAME = 8, RAW_DATA = 9, DOUBLE_DATA = 10, UINT64_DATA = 11,
        EXTERNAL_DATA = 13, DATA_LOCATION = 14
    }
    sparse_tensor { VALUES = 1, INDICES = 2, DIMS = 3 }
}

/// One value of `AttributeProto.type`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kind {
    pub(crate) code: i64,
    /// As in the textual syntax.
    pub(crate) name: &'static str,
    /// The field that holds such a value.
    pub(crate) field: u32,
}

pub(crate) const KINDS: [Kind; 14] = [
    Kind { code: 1, name: "float", field: attribute::FLOAT },
    Kind { code: 2, name: "int", field: attribute::INT },
    Kind { code: 3, name: "string", field: attribute::STRING },
    Kind { code: 4, name: "tensor", field: attribute::TENSOR },
    Kind { code: 5, name: "graph", field: attribute::GRAPH },
    Kind { code: 6, name: "floats", field: attribute::FLOATS },
    Kind { code: 7, name: "ints", field: attribute::INTS },
    Kind { code: 8, name: "strings", field: attribute::STRINGS },
    Kind { code: 9, name: "tensors", field: attribute::TENSORS },
    Kind { code: 10, name: "graphs", field: attribute::GRAPHS },
    Kind { code: 11, name: "sparse_tensor", field: attribute::SPARSE_TENSOR },
    Kind { code: 12, name: "sparse_tensors", field: attribute::SPARSE_TENSORS },
    Kind { code: 13, name: "type_proto", field: attribute::TYPE_PROTO },
    Kind { code: 14, name: "type_protos", field: attribute::TYPE_PROTOS },
];

impl Kind {
    pub(crate) fn from_code(code: i64) -> Option<Kind> {
        KINDS.into_iter().find(|kind| kind.code == code)
    }

    pub(crate) fn from_name(name: &str) -> Option<Kind> {
        KINDS.into_iter().find(|kind| kind.name == name)
    }
}

/// The value of `TensorProto.data_location` for data in another file.
pub(crate) const EXTERNAL: i64 = 1;
