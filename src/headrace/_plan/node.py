"""The base of all operators. A node is frozen data; whatever runs lives in its generator."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from enum import Enum
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from headrace._core.blocks import Failure, Item
from headrace._core.specs import Spec
from headrace._lazy import load_all
from headrace._plan import checks, functions
from headrace._plan.depth import SHALLOW, make_room
from headrace._plan.indices import Strides
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run

T = TypeVar("T")
N = TypeVar("N", bound="Node")

INFINITE = -1
UNKNOWN = -2

KINDS: dict[str, type] = {}
"""The dataclasses that plan JSON may name."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Resume(Enum):
    SEEK = "seek"
    REPLAY = "replay"
    NEVER = "not at all"


def arg(check: checks.Check[T], default: Any = MISSING, *, tuning: bool = False) -> T:
    """A field that is checked when the node is made. A `tuning` one cannot change the output."""
    made: T = field(default=default, metadata={"check": check, "tuning": tuning})
    return made


def _users_line() -> str:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, "<string>")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"


def function_name(fn: Any) -> str:
    fn = functions.given(fn)
    fn = getattr(fn, "func", fn)  # As `functools.partial` has it.
    return str(getattr(fn, "__name__", type(fn).__name__))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    name: str | None = field(default=None, metadata={"tuning": True})
    origin: str = field(default_factory=_users_line, metadata={"tuning": True})

    kind: ClassVar[str]
    pins_epoch: ClassVar[bool] = False
    """Whether its input is always read as in the first epoch."""
    gives_nulls: ClassVar[bool] = False
    """Whether it may give None where its spec has a value."""
    _checks: ClassVar[tuple[tuple[str, checks.Check[Any]], ...]]
    _links: ClassVar[tuple[str, ...]]

    inputs: tuple[Node, ...] = field(init=False)
    random_states: tuple[RandomState, ...] = field(init=False)
    """Those of this stage and all before it."""
    depth: int = field(init=False)
    """The stages of the longest chain that ends in this one."""

    def __post_init__(self) -> None:
        own = self.__dict__
        if self.name is not None:
            checks.text("name", self.name)
        for name, check in self._checks:
            value = check(name, own[name])
            own[name] = functions.held(value) if callable(value) else value
        inputs: tuple[Node, ...] = ()
        random_states: tuple[RandomState, ...] = ()
        for name in self._links:
            value = own[name]
            if isinstance(value, Node):
                inputs += (value,)
            elif isinstance(value, RandomState):
                random_states += (value,)
            elif isinstance(value, tuple):
                inputs += tuple(part for part in value if isinstance(part, Node))
        if len(inputs) == 1 and not random_states:
            random_states = inputs[0].random_states
        elif inputs:
            random_states = tuple(
                dict.fromkeys([*(c for n in inputs for c in n.random_states), *random_states])
            )
        own["inputs"], own["random_states"] = inputs, random_states
        own["depth"] = depth = 1 + max([node.depth for node in inputs]) if inputs else 1
        if depth > SHALLOW:
            make_room(depth)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        """The stream from `at` on. Starting and resuming are the same code."""
        raise NotImplementedError

    def spec(self, guess: bool) -> Spec:
        """Without `guess`, nothing is run or read, and what that would tell is `UNSEEN`."""
        raise NotImplementedError

    def cardinality(self) -> int:
        return UNKNOWN

    def resume(self) -> Resume:
        return Resume.SEEK

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        """A plan for one of `count` disjoint shares that skips the others' work, if there is one.

        Shares are whole multiples of `grain` rows, where the source can arrange that.
        """
        return None

    def select(self, strides: Strides) -> Node:
        """A plan for just these positions of the output, which skips the others' work if it can.

        A process cannot know of a failure in work that it skips. So here a failure always takes
        up one position, and stands for the whole of a batch. How far down the turns pass must not
        depend on their period, or the output after a failure would.
        """
        from headrace._plan.selecting import KeepRows

        hoisted = self.hoisted()
        return hoisted.select(strides) if hoisted else KeepRows(self, strides, origin=self.origin)

    def hoisted(self) -> Elementwise | None:
        """An equal plan whose last stage makes one row of each row, wherever that row stands."""
        return None

    def is_sound(self) -> bool:
        """Whether the fields that only headrace fills agree. It is asked of a stage from JSON."""
        return True

    def files(self) -> Sequence[str]:
        """The files that this stage names, which must not change under a saved state."""
        return ()

    def files_in_state(self) -> Sequence[str]:
        """Those, and any others that its positions count."""
        return self.files()

    def reorders(self) -> bool:
        """Whether this stage may put other rows at a position in another epoch."""
        return False

    def place(self) -> tuple[int, int] | None:
        """The count and index, if this stage gives one of several shares."""
        return None

    def agreed_on(self) -> Sequence[Node]:
        """The stages whose draws must be the same for all of those shares."""
        return ()

    def is_endless(self) -> bool:
        """Also where the length counts as unknown, as after `filter`. Later stages must not work
        out a length from this, or `split` and `for_rank` would pick other rows than they have."""
        if (size := self.cardinality()) != UNKNOWN:
            return size == INFINITE
        return bool(self.inputs) and all(part.is_endless() for part in self.inputs)

    def may_drop_all(self) -> bool:
        return False

    def advice(self) -> str:
        """What to try when this stage is the slowest."""
        return ""

    def shuffled_advice(self) -> str:
        """The same before a `global_shuffle`, which cannot follow `cache`."""
        return self.advice()

    def held_bytes(self) -> int:
        """About how much data this keeps alive, for when a dataset is an element."""
        return sum(node.held_bytes() for node in self.inputs)

    def altered(self, **changes: Any) -> Self:
        """A copy that a profile counts as this stage."""
        other = replace(self, **changes)
        other.__dict__["stands_for"] = getattr(self, "stands_for", self)
        return other

    def stand_in(self, helper: N) -> N:
        """Marks a node that does part of this stage's work, so that its errors name this one."""
        helper.__dict__["_principal"] = self
        return helper

    def arguments(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init}

    def functions(self) -> list[Callable[..., Any]]:
        return [functions.given(value) for value in self.arguments().values() if callable(value)]

    def label(self) -> str:
        names = ", ".join(map(function_name, self.functions()))
        return self.kind + f"({names})" * bool(names) + f" {self.name!r}" * bool(self.name)

    def annotate_error(self, error: Exception) -> Exception:
        """`error`, with a note that says where in the pipeline it arose."""
        if isinstance(error, StopIteration):  # It would pass for the end of the data.
            cause, error = error, RuntimeError("the function raised StopIteration")
            error.__cause__ = cause
        stage = getattr(self, "_principal", self)
        note = f"Raised in {stage.label()}, added at {stage.origin}."
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)
        return error

    def annotate_errors(self, items: Iterator[Item]) -> Generator[Item, None, None]:
        """`items`, with that note on each of their errors."""
        try:
            for item in items:
                if isinstance(item, Failure):
                    item.error = self.annotate_error(item.error)
                yield item
        except Exception as error:
            self.annotate_error(error)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        # Inputs stay with the outer pickler, which keeps a shared one shared.
        given = self.arguments()
        links = {name: given.pop(name) for name in self._links}
        return _unpickle, (type(self), links, cloudpickle.dumps(given))


def _unpickle(cls: type[Node], links: dict[str, Any], pickled: bytes) -> Node:
    import pickle

    load_all()
    return cls(**links, **pickle.loads(pickled))


@dataclass(frozen=True, eq=False, repr=False)
class Stage(Node):
    """A node with one input, whose spec and cardinality it keeps unless it says otherwise."""

    source: Node

    def spec(self, guess: bool) -> Spec:
        return self.source.spec(guess)

    def cardinality(self) -> int:
        return self.source.cardinality()

    def on_partition(self, count: int, index: int, alignment: int, **changes: Any) -> Node | None:
        """This stage over a share of its input, with its rows dealt out if need be."""
        part = self.source.partition(count, index, alignment)
        if part is None and not reordering(self.source):
            part = KINDS["shard"](self.source, count, index, origin=self.origin)
        return part and self.altered(source=part, **changes)

    def under_hoisted(self) -> Elementwise | None:
        """`hoisted`, for a stage that picks and orders rows without looking at them."""
        last = self.source.hoisted()
        return last and last.altered(source=self.altered(source=last.source))


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Stage):
    """A stage that gives a row or a failure for each row, whatever the rows around it are."""

    def select(self, strides: Strides) -> Node:
        return self.altered(source=self.source.select(strides))

    def hoisted(self) -> Elementwise:
        return self

    def is_random(self) -> bool:
        """Whether it draws anew in each pass of a `repeat` around it."""
        return False


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def operator(kind: str, stored: bool = True) -> Callable[[type[N]], type[N]]:
    """Makes a node class a frozen dataclass, known to plan JSON as `kind` if it is `stored`."""

    def register(cls: type[N]) -> type[N]:
        cls = dataclass(frozen=True, eq=False, repr=False)(cls)
        given = [f for f in fields(cls) if f.init]
        cls.kind = kind
        cls._checks = tuple((f.name, f.metadata["check"]) for f in given if "check" in f.metadata)
        cls._links = tuple(
            f.name for f in given if "Node" in str(f.type) or f.type == "RandomState"
        )
        if stored:
            KINDS[kind] = cls
        return cls

    return register


def walk(last: Node) -> list[Node]:
    """Each node of a plan once, with inputs before what reads them."""
    done: dict[Node, None] = {}
    pending = [last]
    while pending:
        node = pending[-1]
        unseen = [part for part in node.inputs if part not in done]
        if unseen:
            pending += reversed(unseen)
        else:
            done[pending.pop()] = None
    return list(done)


def unpinned(last: Node) -> Iterator[Node]:
    """The stages that follow the epoch, which those before a cache do not."""
    pending, seen = [last], {last}
    while pending:
        yield (node := pending.pop())
        if not node.pins_epoch:
            pending += (part for part in node.inputs if part not in seen)
            seen.update(node.inputs)


def reordering(last: Node) -> Node | None:
    """A stage that makes this plan's order differ from one epoch to the next."""
    return next((node for node in unpinned(last) if node.reorders()), None)


def unseeded(last: Node) -> Node | None:
    """A stage that gives this plan another order in each process."""
    for node in walk(last) if last.random_states else ():
        random_state = getattr(node, "random_state", None)
        if random_state and random_state.drawn and node.kind != "random_map":
            return node
    return None


def shown_length(last: Node) -> int:
    """The cardinality as users and frameworks are told it. As in tf.data, it stays unknown where a
    stage might leave out all but a few of an endless input's elements."""
    if (size := last.cardinality()) != UNKNOWN or not last.is_endless():
        return size
    thinned = any(node.may_drop_all() and node.is_endless() for node in walk(last))
    return UNKNOWN if thinned else INFINITE
