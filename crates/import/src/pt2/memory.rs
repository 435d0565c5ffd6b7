//! Turns writes into new values, and lets every view of the same memory see them.
//!
//! A view remembers the call that made it. A write goes up through those calls to the tensor that
//! owns the memory, and a view that is read after it is made anew from there.

use crate::aten::{Call, Operator, Value};
use crate::sheet::{Sheet, Term};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CellId(usize);

struct Cell<'g> {
    value: Value<'g>,
    /// The owner of its memory, and how often that had been written when the value was made.
    owner: CellId,
    version: usize,
    view: Option<View<'g>>,
    /// Owners that may share its memory in a way that cannot be followed.
    entangled: Vec<CellId>,
    is_doubtful: bool,
}

pub(super) struct View<'g> {
    pub(super) of: CellId,
    pub(super) operator: &'static Operator,
    pub(super) call: Call<'g>,
    /// Which of the call's results it is.
    pub(super) result: usize,
}

impl<'g> View<'g> {
    fn apply(&self, source: &Value<'g>) -> Value<'g> {
        let mut call = self.call.clone();
        match call.arguments.first_mut().map(|argument| &mut argument.value) {
            Some(Value::List(items)) if self.result < items.len() => {
                items[self.result] = source.clone()
            }
            Some(first) => *first = source.clone(),
            None => {}
        }
        self.operator.lower(&call).items().get(self.result).cloned().unwrap_or(Value::Other)
    }
}

pub(super) struct Memory<'g> {
    sheet: &'g Sheet,
    cells: Vec<Cell<'g>>,
}

impl<'g> Memory<'g> {
    pub(super) fn new(sheet: &'g Sheet) -> Memory<'g> {
        Memory { sheet, cells: Vec::new() }
    }

    pub(super) fn add(&mut self, value: Value<'g>, view: Option<View<'g>>) -> CellId {
        let id = CellId(self.cells.len());
        let owner = view.as_ref().map_or(id, |view| self.cells[view.of.0].owner);
        let version = self.cells.get(owner.0).map_or(0, |owner| owner.version);
        self.cells.push(Cell {
            value,
            owner,
            version,
            view,
            entangled: Vec::new(),
            is_doubtful: false,
        });
        id
    }

    /// After a write to one of the two, the other cannot be read.
    pub(super) fn entangle(&mut self, a: CellId, b: CellId) {
        let [a, b] = [a, b].map(|cell| self.cells[cell.0].owner);
        self.cells[a.0].entangled.push(b);
        self.cells[b.0].entangled.push(a);
    }

    pub(super) fn was_written(&self, cell: CellId) -> bool {
        self.cells[self.cells[cell.0].owner.0].version > 0
    }

    /// The cell and the views above it, without the owner.
    fn views(&self, cell: CellId) -> impl Iterator<Item = (CellId, &View<'g>)> {
        let step = |cell: CellId| Some((cell, self.cells[cell.0].view.as_ref()?));
        std::iter::successors(step(cell), move |(_, view)| step(view.of))
    }

    pub(super) fn read(&mut self, cell: CellId) -> Value<'g> {
        let owner = &self.cells[self.cells[cell.0].owner.0];
        if owner.is_doubtful {
            let cause = "it reads a tensor that an earlier in-place write may have changed through a view that cannot be followed; write to a `.clone()`";
            return self.sheet.refuse(cause).into();
        }
        let version = owner.version;
        let stale =
            self.views(cell).map(|it| it.0).take_while(|it| self.cells[it.0].version != version);
        for id in stale.collect::<Vec<_>>().into_iter().rev() {
            let value =
                self.cells[id.0].view.as_ref().map(|view| view.apply(&self.cells[view.of.0].value));
            (self.cells[id.0].value, self.cells[id.0].version) =
                (value.unwrap_or(Value::Other), version);
        }
        self.cells[cell.0].value.clone()
    }

    pub(super) fn write(&mut self, cell: CellId, value: Value<'g>) {
        self.read(cell);
        let owner = self.cells[cell.0].owner;
        let whole = match (&value, &self.cells[owner.0].value) {
            _ if cell == owner => value.clone(),
            (&Value::Tensor(part), &Value::Tensor(old)) => {
                self.written_back(cell, old, part).into()
            }
            _ => self.sheet.refuse("it writes to a view of a complex tensor").into(),
        };
        let version = self.cells[owner.0].version + 1;
        for (id, value) in [(owner, whole), (cell, value)] {
            (self.cells[id.0].value, self.cells[id.0].version) = (value, version);
        }
        let mut pending = self.cells[owner.0].entangled.clone();
        while let Some(other) = pending.pop() {
            if other != owner && !std::mem::replace(&mut self.cells[other.0].is_doubtful, true) {
                pending.extend(&self.cells[other.0].entangled);
            }
        }
    }

    /// The owner's contents after a view's have changed.
    fn written_back(&self, cell: CellId, old: Term<'g>, part: Term<'g>) -> Term<'g> {
        let views: Vec<_> = self.views(cell).map(|it| it.1).collect();
        let term = |value: &Value<'g>| {
            value.term(self.sheet).unwrap_or_else(|| self.sheet.refuse("it writes to no tensor"))
        };
        if let Some(steps) =
            views.iter().map(|view| view.operator.write_back).collect::<Option<Vec<_>>>()
        {
            let step = |part, (view, back): (&&View<'g>, crate::aten::WriteBack)| {
                back(&view.call, term(&self.cells[view.of.0].value), part)
            };
            return views.iter().zip(steps).fold(part, step);
        }
        // The same views of the elements' positions say where each one goes.
        let places = views
            .iter()
            .rev()
            .fold(Value::from(old.addresses()), |places, view| view.apply(&places));
        old.flat().scatter(0, (term(&places).flat(), part.flat()), "none").reshape(old.shape())
    }
}
