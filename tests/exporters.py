"""Slices and assignments to them, in the forms that PyTorch 2.13's two exporters write.

An index is a tuple as in NumPy, whose bounds may be names of scalars.
"""

import numpy as np
from onnx import helper
from sketch import INT64, Sketch

END = np.iinfo(np.int64).max
WHOLE = slice(None)


class Exporter(Sketch):
    def unsqueeze(self, x, axis):
        return self.with_axes("Unsqueeze", x, [axis])

    def cut(self, x, axis, part):
        def bound(value, default):
            if isinstance(value, str):
                return self.unsqueeze(value, 0)
            return [default if value is None else value]

        return self.Slice(x, bound(part.start, 0), bound(part.stop, END), [axis], [part.step or 1])

    def views(self, x, index):
        """The tensor before each step of an index, with the step's axis, and then the result."""
        steps, axis = [], 0
        for part in index:
            if part != WHOLE:
                steps.append((x, axis, part))
                x = (
                    self.cut(x, axis, part)
                    if isinstance(part, slice)
                    else self.Gather(x, part, axis=axis)
                )
            axis += isinstance(part, slice)
        return steps, x

    def take(self, x, index):
        return self.views(x, index)[1]

    def ramp(self, x, axis):
        return self.Range(0, self.Gather(self.Shape(x), axis), 1)


class Tracing(Exporter):
    """The TorchScript-based exporter: one ScatterND, with an index for every element."""

    def expand(self, x, shape):
        ones = self.ConstantOfShape(
            self.Shape(shape), value=helper.make_tensor("one", INT64, [1], [1])
        )
        return self.Expand(x, self.Where(self.Equal(shape, self.Mul(ones, -1)), ones, shape))

    def assign(self, x, rank, index, value):
        value = self.Expand(value, self.Shape(self.take(x, index)))
        lists = []
        for axis, part in enumerate(index):
            if isinstance(part, slice):
                places = self.ramp(x, axis)
                places = places if part == WHOLE else self.cut(places, 0, part)
            else:
                places = self.unsqueeze(part, 0)
            lists.append(self.Reshape(places, [-1] + [1] * (len(index) - axis - 1)))
        grid = lists[0]
        for places in lists[1:]:
            grid = self.Add(grid, places)
        shape = self.Shape(grid)
        columns = [self.unsqueeze(self.expand(places, shape), -1) for places in lists]
        rest = self.Slice(self.Shape(x), [len(index)], [END], [0])
        updates = self.Reshape(value, self.Concat(shape, rest, axis=0))
        return self.ScatterND(x, self.Concat(*columns, axis=-1), updates)


class Dynamo(Exporter):
    """The torch.export-based exporter: a scatter for each step, from the innermost view out."""

    def assign(self, x, rank, index, value):
        steps, view = self.views(x, index)
        value = self.Expand(value, self.Shape(view))
        rank -= sum(not isinstance(part, slice) for part in index)
        for outer, axis, part in reversed(steps):
            if isinstance(part, slice):
                order = list(range(rank))
                order[0], order[axis] = axis, 0
                places = self.unsqueeze(self.cut(self.ramp(outer, axis), 0, part), -1)
                data, updates = (self.Transpose(it, perm=order) for it in (outer, value))
                value = self.Transpose(self.ScatterND(data, places, updates), perm=order)
            else:
                value, rank = self.unsqueeze(value, axis), rank + 1
                places = self.Expand(part, self.Shape(value))
                value = self.ScatterElements(outer, places, value, axis=axis)
        return value
