"""The base of all operators. A node is frozen data; whatever runs lives in its generator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field, fields
from functools import wraps
from typing import TypeVar, cast, dataclass_transform

from headrace._core.specs import Spec, is_known
from headrace._plan.fields import Frozen, link, state
from headrace._plan.fields import abstract as abstract
from headrace._plan.groups import RowGroups
from headrace._plan.indices import Share, Strides
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits

F = TypeVar("F", bound=Callable[..., Spec])
N = TypeVar("N", bound="Node")

INFINITE = INFINITE_CARDINALITY = -1
UNKNOWN = UNKNOWN_CARDINALITY = -2

KINDS: dict[str, type] = {}
"""The operators that plan JSON may name."""

_NO_TRAITS = Traits()


@abstract
class Node(Frozen):
    """An operator needs `chunks` and `spec`. The rest only lets others skip work or know more."""

    inputs: tuple[Node, ...] = field(init=False)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        """The stream from `at` on. Starting and resuming are the same code."""
        raise NotImplementedError

    def spec(self, guess: bool) -> Spec:
        """Without `guess`, nothing is run or read, and what that would tell is `UNSEEN`."""
        raise NotImplementedError

    def cardinality(self) -> int:
        return UNKNOWN

    def traits(self) -> Traits:
        return _NO_TRAITS

    def note(self) -> str:
        """What `explain` says of how it runs, beyond its line."""
        return ""

    def files(self, in_state: bool = False) -> Sequence[str]:
        """Those that must not change under a state. `in_state` adds any that positions count."""
        return ()

    def partition(self, share: Share) -> Node | None:
        """A plan for one of several disjoint shares, which skips the others' work."""
        return None

    def row_count(self, read: bool) -> int | None:
        """The length, if any rows can be selected: `ALL` for no end. It may take reading files,
        and without `read` it is then made up."""
        return None

    def row_groups(self) -> RowGroups | None:
        """With a `row_count`: the rows that must be read together. None if any row is cheap."""
        return None

    def select(self, indices: Strides | Node) -> Node | None:
        """A plan for just these positions, which skips the others' work. See `selecting.py`."""
        return None

    def hoisted(self) -> Stage | None:
        """An equal plan whose last stage is elementwise, so that it can run on selected rows."""
        return None


def kept_if_known(spec: F) -> F:
    """For the `spec` of a stage that checks its inputs' as it is made. In a chain of such stages,
    each would otherwise work out those of all before it."""

    @wraps(spec)
    def kept(node: Node, guess: bool) -> Spec:
        if guess:
            return spec(node, True)
        if spec not in node.memo:
            if not is_known(found := spec(node, False)):
                return found
            node.memo[spec] = found
        return node.memo[spec]

    return cast(F, kept)


@abstract
class Stage(Node):
    """A node with one input, whose spec it keeps unless it says otherwise."""

    source: Node = link()

    def spec(self, guess: bool) -> Spec:
        return self.source.spec(guess)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field, link, state))
def operator(kind: str, stored: bool = True) -> Callable[[type[N]], type[N]]:
    """Makes a node class a frozen dataclass, known to plan JSON as `kind` if it is `stored`."""

    def register(cls: type[N]) -> type[N]:
        taken = vars(cls).get("__annotations__", {}).keys() & {*dir(Node), *Frozen.__annotations__}
        if taken:
            raise TypeError(f"{cls.__name__} cannot have a field {taken.pop()!r}, which Node has")
        if stored and KINDS.get(kind, cls).__module__ != cls.__module__:
            raise TypeError(f"{KINDS[kind].__module__} has the operator {kind!r} already")
        cls = abstract(cls)
        given = fields(cls)
        cls.kind = kind
        cls._checks = tuple((f.name, f.metadata["check"]) for f in given if "check" in f.metadata)
        cls._links = tuple(f.name for f in given if "link" in f.metadata)
        if stored:
            KINDS[kind] = cls
        return cls

    return register
