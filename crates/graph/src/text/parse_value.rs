//! Parses types and tensors.

use bytes::Bytes;
use onnxsmith_tensor::DType;

use super::parse::push_name;
use super::scanner::{Result, Scanner};
use crate::Extra;
use crate::proto::elements::typed_field;
use crate::proto::schema::{
    EXTERNAL, container, dim, entry, map, opaque, shape, tensor, tensor_type, type_proto,
    value_info,
};
use crate::proto::wire::write_varint;

impl Scanner<'_> {
    /// A name, with or without a type before it.
    pub(super) fn port(&mut self) -> Result<Extra> {
        let mut fields = Extra::default();
        let mut ahead = *self;
        let is_word = !ahead.take_word().is_empty();
        let is_name = !ahead.at_name() && !ahead.at("[") && !ahead.at("(");
        if is_word && !is_name {
            fields.push_bytes(value_info::TYPE, self.declared_type()?);
        }
        push_name(&mut fields, value_info::NAME, self.name("the name of a value")?);
        Ok(fields)
    }

    pub(super) fn declared_type(&mut self) -> Result<Bytes> {
        let number = match self.word() {
            "seq" => type_proto::SEQUENCE,
            "optional" => type_proto::OPTIONAL,
            "map" => type_proto::MAP,
            "sparse_tensor" => type_proto::SPARSE_TENSOR,
            "opaque" => type_proto::OPAQUE,
            _ => type_proto::TENSOR,
        };
        let inner = if number == type_proto::TENSOR {
            self.tensor_type()?
        } else {
            self.take_word();
            self.expect("(")?;
            let inner = self.nested(|scanner| scanner.type_arguments(number))?;
            self.expect(")")?;
            inner
        };
        let mut fields = Extra::default();
        fields.push_bytes(number, inner.encode());
        Ok(fields.encode())
    }

    fn type_arguments(&mut self, kind: u32) -> Result<Extra> {
        let mut fields = Extra::default();
        match kind {
            type_proto::SPARSE_TENSOR => return self.tensor_type(),
            type_proto::MAP => {
                self.element_type(&mut fields, map::KEY)?;
                self.expect(",")?;
                if !self.at(")") {
                    fields.push_bytes(map::VALUE, self.declared_type()?);
                }
            }
            _ if self.at(")") => {}
            type_proto::OPAQUE => {
                let first = self.dotted("a name")?.join(".");
                let has_domain = self.eat(",");
                fields.push_bytes(if has_domain { opaque::DOMAIN } else { opaque::NAME }, first);
                if has_domain && !self.at(")") {
                    fields.push_bytes(opaque::NAME, self.dotted("a name")?.join("."));
                }
            }
            _ => fields.push_bytes(container::ELEMENT, self.declared_type()?),
        }
        Ok(fields)
    }

    fn element_type(&mut self, fields: &mut Extra, number: u32) -> Result<()> {
        match DType::from_name(self.word()) {
            Some(dtype) => fields.push_int(number, dtype.code().into()),
            None if self.word() == "undefined" => {}
            None => return Err(self.expected("a type, such as `float` or `int64`")),
        }
        self.take_word();
        Ok(())
    }

    /// `float` is a scalar, and `float[]` has an unknown rank.
    fn tensor_type(&mut self) -> Result<Extra> {
        let (mut fields, mut dims) = (Extra::default(), Extra::default());
        self.element_type(&mut fields, tensor_type::ELEMENT)?;
        let is_scalar = !self.at("[");
        if !is_scalar {
            self.list("[]", |scanner| {
                let mut size = Extra::default();
                if scanner.at_name() {
                    size.push_bytes(dim::PARAM, scanner.name("")?);
                } else if !scanner.eat("?") {
                    size.push_int(dim::VALUE, scanner.number("a size, a name or `?`")?);
                }
                dims.push_bytes(shape::DIM, size.encode());
                Ok(())
            })?;
        }
        if is_scalar || dims.has(shape::DIM) {
            fields.push_bytes(tensor_type::SHAPE, dims.encode());
        }
        Ok(fields)
    }

    /// `float[2] name = {1, 2}`, where the name and `=` may be left out.
    pub(super) fn tensor(&mut self) -> Result<Bytes> {
        let mut fields = Extra::default();
        let dtype = DType::from_name(self.word());
        let dtype = dtype.ok_or_else(|| self.expected("the element type of a tensor"))?;
        self.element_type(&mut fields, tensor::DATA_TYPE)?;
        if self.at("[") {
            let start = *self;
            self.list("[]", |scanner| {
                fields.push_int(tensor::DIMS, scanner.number("a fixed size")?);
                Ok(())
            })?;
            if !fields.has(tensor::DIMS) {
                return Err(start.error("expected a shape; a scalar has no brackets".into()));
            }
        }
        if self.at_name() {
            push_name(&mut fields, tensor::NAME, self.name("")?);
        }
        self.eat("=");
        if self.at("[") {
            self.entries(&mut fields, tensor::EXTERNAL_DATA)?;
            fields.push_int(tensor::DATA_LOCATION, EXTERNAL);
        } else {
            self.elements(&mut fields, dtype)?;
        }
        Ok(fields.encode())
    }

    fn elements(&mut self, fields: &mut Extra, dtype: DType) -> Result<()> {
        let (field, mut packed) = (typed_field(dtype), Vec::new());
        let integer = if dtype.is_float() {
            format!("the bits of a {dtype} as an integer")
        } else {
            format!("an integer that fits {dtype}")
        };
        self.list("{}", |scanner| {
            match field {
                tensor::FLOAT_DATA => packed.extend(scanner.float::<f32>()?.to_le_bytes()),
                tensor::DOUBLE_DATA => packed.extend(scanner.float::<f64>()?.to_le_bytes()),
                tensor::STRING_DATA => fields.push_bytes(field, scanner.string()?),
                tensor::INT64_DATA => write_varint(&mut packed, scanner.int()? as u64),
                tensor::UINT64_DATA => write_varint(&mut packed, scanner.number(&integer)?),
                _ => write_varint(&mut packed, scanner.number::<i32>(&integer)? as u64),
            }
            Ok(())
        })?;
        if !packed.is_empty() {
            fields.push_bytes(field, packed);
        }
        Ok(())
    }

    /// `["key": "value", …]`
    pub(super) fn entries(&mut self, fields: &mut Extra, number: u32) -> Result<()> {
        self.list("[]", |scanner| {
            let mut pair = Extra::default();
            pair.push_bytes(entry::KEY, scanner.string()?);
            scanner.expect(":")?;
            pair.push_bytes(entry::VALUE, scanner.string()?);
            fields.push_bytes(number, pair.encode());
            Ok(())
        })
    }
}
