//! Reads the tensors in what `torch.save` wrote.
//!
//! A pickle is a program. This reader runs none of it: it knows the few constructors that make
//! tensors and plain containers, and refuses every other name.

use std::collections::HashMap;

use bytes::Bytes;
use onnxsmith_tensor::DType;

use super::archive::Archive;
use super::weights::Strided;
use crate::aten::Layout;

/// A constructor reads no more of a container, which the memo may hand to it again and again.
const MOST_READ: usize = 65;

/// A position in [`Reader::objects`]. The memo shares objects, and containers change after that.
type Id = usize;

#[derive(Clone)]
enum Object {
    Int(i64),
    Text(std::rc::Rc<str>),
    /// A tuple or a list, or the keys and values of a dictionary in turn.
    Items(Vec<Id>),
    Constructor(Constructor),
    Type(DType),
    Storage(DType, Bytes),
    Tensor(std::rc::Rc<Strided>),
    Other,
}

#[derive(Clone, Copy)]
enum Constructor {
    Tensor,
    Parameter,
    Dictionary,
}

/// The tensors in the order of the containers, each with the last text before it, which in a
/// dictionary is its key.
pub(super) fn tensors(file: Bytes) -> Result<Vec<(String, Strided)>, String> {
    let archive = Archive::open(file)?;
    archive.check_byte_order()?;
    let pickle = archive.read("data.pkl")?;
    let mut reader = Reader {
        archive: &archive,
        rest: &pickle,
        objects: Vec::new(),
        stack: Vec::new(),
        marks: Vec::new(),
        memo: HashMap::new(),
        storages: HashMap::new(),
    };
    let (mut pending, mut key, mut found) = (vec![reader.run()?], "".into(), Vec::new());
    while let Some(id) = pending.pop() {
        match &mut reader.objects[id] {
            // Emptied, since a container may hold itself.
            Object::Items(items) => pending.extend(items.drain(..).rev()),
            Object::Text(text) => key = text.clone(),
            Object::Tensor(tensor) => found.push((key.to_string(), Strided::clone(tensor))),
            _ => {}
        }
    }
    Ok(found)
}

fn allowed(module: &str, name: &str) -> Result<Object, String> {
    use DType::*;
    const TYPES: [(&str, &str, DType); 12] = [
        ("FloatStorage", "float32", F32),
        ("DoubleStorage", "float64", F64),
        ("HalfStorage", "float16", F16),
        ("BFloat16Storage", "bfloat16", BF16),
        ("LongStorage", "int64", I64),
        ("IntStorage", "int32", I32),
        ("ShortStorage", "int16", I16),
        ("CharStorage", "int8", I8),
        ("ByteStorage", "uint8", U8),
        ("BoolStorage", "bool", Bool),
        ("ComplexFloatStorage", "complex64", Complex64),
        ("ComplexDoubleStorage", "complex128", Complex128),
    ];
    let dtype = TYPES.iter().find(|it| module == "torch" && [it.0, it.1].contains(&name));
    Ok(match (module, name, dtype) {
        (_, _, Some(found)) => Object::Type(found.2),
        ("torch._utils", "_rebuild_tensor_v2", _) => Object::Constructor(Constructor::Tensor),
        ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state", _) => {
            Object::Constructor(Constructor::Parameter)
        }
        ("collections", "OrderedDict", _) => Object::Constructor(Constructor::Dictionary),
        _ => {
            return Err(format!(
                "its pickle calls {module}.{name}, and onnxsmith reads only plain tensors and runs no code"
            ));
        }
    })
}

struct Reader<'a> {
    archive: &'a Archive,
    rest: &'a [u8],
    objects: Vec<Object>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
    storages: HashMap<String, Bytes>,
}

fn damaged() -> String {
    "its pickle is damaged".to_owned()
}

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: u64) -> Result<&'a [u8], String> {
        usize::try_from(count)
            .ok()
            .and_then(|count| self.rest.split_off(..count))
            .ok_or_else(damaged)
    }

    fn unsigned(&mut self, width: u64) -> Result<u64, String> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn signed(&mut self, width: u64) -> Result<Object, String> {
        let (number, spare) = (self.unsigned(width)? as i64, 64 - 8 * width.clamp(1, 8));
        Ok(if width > 8 { Object::Other } else { Object::Int(number << spare >> spare) })
    }

    fn text(&mut self, width: u64) -> Result<Object, String> {
        let length = self.unsigned(width)?;
        Ok(Object::Text(String::from_utf8_lossy(self.bytes(length)?).into()))
    }

    fn line(&mut self) -> Result<String, String> {
        let length = self.rest.iter().position(|&byte| byte == b'\n').ok_or_else(damaged)?;
        Ok(String::from_utf8_lossy(self.bytes(length as u64 + 1)?).trim_end().to_owned())
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Id>, String> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(damaged)?))
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>, String> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop(count.ok_or_else(damaged)?)
    }

    fn top(&self) -> Result<Id, String> {
        self.stack.last().copied().ok_or_else(damaged)
    }

    fn extend(&mut self, more: Vec<Id>) -> Result<(), String> {
        let top = self.top()?;
        let Object::Items(items) = &mut self.objects[top] else { return Err(damaged()) };
        items.extend(more);
        Ok(())
    }

    /// The first few items, which are all that a constructor reads.
    fn items(&self, id: Id) -> Vec<&Object> {
        let Object::Items(items) = &self.objects[id] else { return Vec::new() };
        items.iter().take(MOST_READ).map(|&item| &self.objects[item]).collect()
    }

    fn run(&mut self) -> Result<Id, String> {
        loop {
            let opcode = self.unsigned(1)? as u8;
            if opcode == b'.' {
                return self.top();
            }
            if !self.rearrange(opcode)? {
                let object = self.make(opcode)?;
                self.objects.push(object);
                self.stack.push(self.objects.len() - 1);
            }
        }
    }

    /// Follows an opcode that makes no object, and says whether it is one.
    fn rearrange(&mut self, opcode: u8) -> Result<bool, String> {
        let width = if matches!(opcode, b'q' | b'h') { 1 } else { 4 };
        match opcode {
            0x80 => _ = self.bytes(1)?,
            0x95 => _ = self.bytes(8)?,
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' => {
                _ = self.unsigned(width).and_then(|key| Ok(self.memo.insert(key, self.top()?)))?
            }
            0x94 => _ = self.memo.insert(self.memo.len() as u64, self.top()?),
            b'h' | b'j' => {
                let key = self.unsigned(width)?;
                self.stack.push(*self.memo.get(&key).ok_or_else(damaged)?);
            }
            b'a' => self.pop(1).and_then(|item| self.extend(item))?,
            b's' => self.pop(2).and_then(|pair| self.extend(pair))?,
            b'e' | b'u' => self.pop_marked().and_then(|items| self.extend(items))?,
            // The attributes of a state dictionary.
            b'b' => _ = self.pop(1)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn make(&mut self, opcode: u8) -> Result<Object, String> {
        Ok(match opcode {
            b'N' | 0x88 | 0x89 => Object::Other,
            b'G' => self.bytes(8).map(|_| Object::Other)?,
            b'K' => Object::Int(self.unsigned(1)? as i64),
            b'M' => Object::Int(self.unsigned(2)? as i64),
            b'J' => self.signed(4)?,
            0x8a => self.unsigned(1).and_then(|width| self.signed(width))?,
            0x8c => self.text(1)?,
            b'X' => self.text(4)?,
            b')' | b']' | b'}' => Object::Items(Vec::new()),
            b't' => Object::Items(self.pop_marked()?),
            0x85..=0x87 => Object::Items(self.pop(usize::from(opcode - 0x84))?),
            b'c' => allowed(&self.line()?, &self.line()?)?,
            0x93 => match &self.pop(2)?.into_iter().map(|id| &self.objects[id]).collect::<Vec<_>>()
                [..]
            {
                [Object::Text(module), Object::Text(name)] => allowed(module, name)?,
                _ => return Err(damaged()),
            },
            b'Q' => self.pop(1).and_then(|id| self.storage(id[0]))?,
            b'R' => {
                self.pop(2).and_then(|call| self.construct(call[0], call[1]).ok_or_else(damaged))?
            }
            _ => {
                return Err(format!(
                    "its pickle has the opcode {opcode:#04x}, which plain tensors do not need"
                ));
            }
        })
    }

    fn storage(&mut self, description: Id) -> Result<Object, String> {
        let [_, &Object::Type(dtype), Object::Text(key), ..] = self.items(description)[..] else {
            return Err(damaged());
        };
        let entry = format!("data/{key}");
        if !self.storages.contains_key(&entry) {
            self.storages.insert(entry.clone(), self.archive.read(&entry)?);
        }
        Ok(Object::Storage(dtype, self.storages[&entry].clone()))
    }

    fn construct(&self, constructor: Id, arguments: Id) -> Option<Object> {
        let Object::Constructor(constructor) = self.objects[constructor] else { return None };
        let numbers = |object: &Object| {
            let Object::Items(items) = object else { return None };
            let number = |&id: &Id| {
                if let Object::Int(number) = self.objects[id] { Some(number) } else { None }
            };
            items.iter().take(MOST_READ).map(number).collect()
        };
        match (constructor, &self.items(arguments)[..]) {
            (Constructor::Dictionary, []) => Some(Object::Items(Vec::new())),
            (Constructor::Parameter, [tensor @ Object::Tensor(_), ..]) => {
                Some(Object::clone(tensor))
            }
            // A seventh argument marks a tensor as conjugated or negated.
            (
                Constructor::Tensor,
                [Object::Storage(dtype, storage), Object::Int(offset), sizes, strides, _, _],
            ) => {
                let layout =
                    Layout { sizes: numbers(sizes)?, strides: numbers(strides)?, offset: *offset };
                Some(Object::Tensor(
                    Strided { dtype: *dtype, storage: storage.clone(), layout }.into(),
                ))
            }
            _ => None,
        }
    }
}
