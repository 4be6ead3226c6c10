"""Fills the holes of a step so that it suits the tensor, and now and then so that it does not."""

import re

_INNERMOST = re.compile(r"\{(\w+) ?([^{}]*)\}")
# Filled text has this for a space, so that it stays one argument of the hole around it.
_GLUE = "\x00"

SLIP_RATE = 0.05


class Holes:
    def __init__(self, random, x, known, earlier):
        """`known` has each of x's dims as a number, or None where it is a symbol."""
        self._random, self._x, self._known, self._earlier = random, x, known, earlier
        self._rank = len(known)
        self._axis = random.randrange(-self._rank, self._rank) if self._rank else 0
        self._number = random.randint(1, 4)

    def fill(self, step):
        while match := _INNERMOST.search(step):
            text = str(getattr(self, match[1])(*match[2].split()))
            step = step[: match.start()] + text.replace(" ", _GLUE) + step[match.end() :]
        return step.replace(_GLUE, " ")

    def _slips(self):
        return self._random.random() < SLIP_RATE

    def one(self, *options):
        return self._random.choice(options)

    def earlier(self):
        return self.one(*self._earlier)

    def flag(self):
        return self.one(True, False)

    def reduction(self):
        return repr(self.one("mean", "sum", "none"))

    def int(self):
        return self._random.randint(1, 3)

    def pair(self):
        return self.one(self.int(), (self.int(), self.int()))

    def n(self):
        """A number that is the same throughout the step."""
        return self._number + self._slips()

    def axis(self):
        if self._slips() or not self._rank:
            return self.one(self._rank + 1, -self._rank - 2, 0)
        return self._random.randrange(-self._rank, self._rank)

    def k(self):
        """An axis that is the same throughout the step."""
        return self._axis

    def axes(self):
        return self.one(None, self.axis(), self.axis(), (self.axis(), self.axis()))

    def permutation(self):
        axes = self._random.sample(range(self._rank), self._rank)
        return ", ".join(map(str, [*axes[1:], 0] if self._slips() else axes))

    def _size(self, axis):
        if not -self._rank <= axis < self._rank:
            return "2"
        if self._known[axis] is not None and self.flag():
            return str(self._known[axis])
        return f"x.shape[{axis % self._rank - self.one(0, self._rank, self._rank)}]"

    def size(self, axis):
        if self._slips():
            return self.one(f"({self._size(int(axis))} + 1)", self._size(self._axis))
        return self._size(int(axis))

    def _sizes(self):
        return [self._size(axis) for axis in range(self._rank)]

    def _tuple(self, sizes):
        if sizes and self._slips():
            sizes = self.one(sizes[::-1], sizes[1:], [*sizes, "1"], [*sizes[:-1], f"{sizes[-1]} + 1"])
        return "(" + "".join(f"{size}, " for size in sizes) + ")"

    def shape(self):
        return self.one("x.shape", self._tuple(self._sizes()))

    def sizes(self):
        return "*" + self.shape()

    def shape_with(self, axis, size):
        return self._tuple([size if at == int(axis) % self._rank else old for at, old in enumerate(self._sizes())])

    def shape_before(self, axis):
        return self.one(f"x.shape[:{axis}]", self._tuple(self._sizes()[: int(axis)]))

    def stretchable(self):
        kept = self._sizes()[self._random.randint(0, self._rank) :]
        return self.one(self.shape(), self._tuple([self.one(size, size, "1") for size in kept]))

    def regrouped(self):
        """The sizes with two neighbours merged, or one split."""
        sizes = self._sizes() or ["1"]
        at = self._random.randrange(len(sizes))
        if self.flag():
            sizes[at : at + 2] = [" * ".join(sizes[at : at + 2])]
        else:
            sizes[at : at + 1] = [f"{sizes[at]} // {self.n()}", self.n()]
        if self.flag():
            sizes[self._random.randrange(len(sizes))] = -1
        return self.one("", "*") + self._tuple(sizes)

    def widths(self):
        return [(self.int() - 1, self.int()) for _ in range(self._rank + self._slips())]

    def index(self):
        slices = ":", ":", "1:", ":-1", "::2", "1::2", ":2", "-2:", "1:3", "::-1", "1:-1:3"
        options = *slices, "0", "-1", "2", "None", self.indices("(2,)"), "[0, 0]"
        items = [self.one(*options) for _ in range(self._random.randint(0, self._rank) + self._slips())]
        if not items or self.flag():
            items.insert(self._random.randint(0, len(items)), "...")
        return ", ".join(items)

    def _tensor(self, maker, shape, dtype):
        if self._slips():
            dtype = self.one("tt.float32", "tt.float64", "tt.int64", "tt.bool_")
        device = "" if self._slips() and self.flag() else ", device=device"
        return f"tt.{maker}({' '.join(shape)}, dtype={dtype}{device})" + self.one("", "", "", ".trace()")

    def like(self, *shape):
        made = self._tensor("ones", shape, self.one("x.dtype", f"tt.{self._x.dtype}"))
        return f"nn.parameter({made})" if self._x.dtype.kind == "float" and self._random.random() < 0.15 else made

    def indices(self, *shape):
        return self._tensor("zeros", shape, self.one("tt.int64", "tt.int32"))

    def mask(self, *shape):
        return self._tensor("ones", shape, "tt.bool_")

    def layer(self, *construction):
        moved = " ".join(construction) + ("" if self._slips() else ".to(device)")
        return moved if self._slips() or self._x.dtype.kind != "float" else f"{moved}.astype(tt.{self._x.dtype})"
