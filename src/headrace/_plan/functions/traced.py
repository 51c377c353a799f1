"""Calling a `tf.function` as tf.data does: on tensors, through one graph for each spec."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.blocks import layout
from headrace._core.composite import Composite
from headrace._core.errors import SpecError
from headrace._core.ragged import RaggedTensor
from headrace._core.sparse import SparseTensor
from headrace._core.specs import Spec
from headrace._core.tensors import on_host_if_possible
from headrace._plan.functions.code import function_of, usage
from headrace._plan.random_state import nesting

_MOST_LAYOUTS = 4096
_PLAIN = values.SCALARS | {np.ndarray, bytes, str}
_NUMPY_ERRORS = (
    "'set_shape'",
    "'dtype'",
    "'base_dtype'",
    'not "bytes") to str',
    "str to bytes",
    "byte indices must",
)


def is_tf_function(fn: Any) -> bool:
    kind = type(fn.func if type(fn) is partial else fn)
    return hasattr(kind, "get_concrete_function") and hasattr(kind, "python_function")


def python_of(fn: Any) -> Any:
    """The function under the decorator. A method has its object, which TensorFlow holds weakly."""
    method = getattr(fn.python_function, "__wrapped__", None)
    if type(owner := getattr(method, "__self__", None)).__name__ == "TfMethodTarget":
        return MethodType(method.__func__, owner.target)  # type: ignore[union-attr]
    return fn.python_function


def untraced(fn: Any) -> Any:
    """A copy without its graphs, which cannot be pickled."""
    if isinstance(fn, partial):
        return partial(untraced(fn.func), *fn.args, **fn.keywords)
    return fn._clone(python_of(fn))


def owning(fn: Any) -> Any:
    """`fn`, or for a method a copy that keeps its object alive."""
    return fn if python_of(inner := _inner(fn)) is inner.python_function else untraced(fn)


def _inner(fn: Any) -> Any:
    return fn.func if isinstance(fn, partial) else fn


def needs_tensors(error: Exception) -> bool:
    """Whether a plain function may have failed because it got NumPy values."""
    tf = sys.modules.get("tensorflow")
    if tf is None or isinstance(error, tf.errors.OpError):
        return False
    frame, packages = error.__traceback__, set()
    while frame:
        packages.add(frame.tb_frame.f_globals.get("__name__", "").partition(".")[0])
        frame = frame.tb_next
    in_library = not packages.isdisjoint({"tensorflow", "keras", "tf_keras"})
    return in_library or any(words in str(error) for words in _NUMPY_ERRORS)


class Graphs:
    """Those of one function. `declared` is the spec of its stage's input."""

    def __init__(self, fn: Any, declared: Spec) -> None:
        self.fn, self._declared = fn, declared
        python = (inner := _inner(fn)).python_function
        self._python = partial(python, *fn.args, **fn.keywords) if fn is not inner else python
        code = function_of(python)
        names = usage(code.__code__).names if code else ()
        self._makes_datasets = any(name.endswith("Dataset") for name in names)
        self._graphs: list[_Graph] = []
        self._in_inner_dataset = nesting.call is not None
        if self._in_inner_dataset and fn is inner:  # Each element's dataset would trace it anew.
            self._graphs = vars(fn).setdefault(f"_headrace_graphs_{os.getpid()}", [])
        self.process = os.getpid()
        self._output: tuple[Spec] | None = None
        self._by_layout: dict[Any, _Graph] = {}
        self._tracing = threading.RLock()

    def __call__(self, *args: Any) -> Any:
        tf = sys.modules["tensorflow"]
        if not tf.executing_eagerly():
            with tf.init_scope():
                return self._call(args)
        return self._call(args)

    def _call(self, args: Any) -> Any:
        leaves = nests.leaves(args)
        eager = self._makes_datasets or nesting.call is not None
        if not _PLAIN.issuperset(map(type, leaves)):
            args = nests.map_leaves(_as_array, args)
            leaves = nests.leaves(args)
            eager |= not all(map(_has_tensor, leaves))
        if eager:  # A dataset of headrace's cannot be part of a graph.
            return self._python(*nests.map_leaves(_as_tensor, args))
        if (graph := self._by_layout.get(key := layout(args))) is None:
            if len(self._by_layout) >= _MOST_LAYOUTS:
                self._by_layout.clear()
            graph = self._by_layout[key] = self._graph_for(specs.spec_of(args))
        return graph.run(args)

    def output_spec(self) -> Spec:
        """For the declared input. It is unseen if the graph does not tell every rank."""
        with self._tracing:
            if self._output is None:
                self._output = (specs.UNSEEN,)
                if specs.is_known(declared := self._declared) and not self._makes_datasets:
                    graph = self._traced(declared if type(declared) is tuple else (declared,))
                    if graph.error:  # It may name a variable that is still to be assigned.
                        self._graphs.remove(graph)
                    elif all(leaf.shape is not None for leaf in nests.leaves(graph.gives)):
                        self._output = (graph.gives,)
            return self._output[0]

    @property
    def is_traced(self) -> bool:
        return any(not graph.error for graph in self._graphs)

    def _graph_for(self, found: Spec) -> _Graph:
        """With the declared spec, or else with the sizes open that have varied so far."""
        with self._tracing:
            declared = self._declared
            # `scan` gives its function a state, and then the element whole.
            for takes in (declared, (*found[:-1], declared)) if specs.is_known(declared) else ():
                if specs.compatible(takes, found) and not (graph := self._traced(takes)).error:
                    return graph
            for earlier in reversed(self._graphs):
                if specs.compatible(earlier.takes, found) and not earlier.error:
                    return earlier
            for earlier in self._graphs[::-1]:
                with suppress(SpecError):
                    if not (graph := self._traced(specs.widened(earlier.takes, found))).error:
                        return graph
            return self._traced(found)

    def _traced(self, takes: Spec) -> _Graph:
        with self._tracing:
            graph = next((graph for graph in self._graphs if graph.takes == takes), None)
            if graph is None:
                self._graphs.append(graph := _Graph(self._body, takes))
            return graph

    def _body(self, *args: Any) -> Any:
        """Called as a `tf.function`, it could not change a dict that it is given."""
        tf, inner = sys.modules["tensorflow"], _inner(self.fn)
        if self._in_inner_dataset and (graph := tf.compat.v1.get_default_graph()).seed is not None:
            # A function that is made for each element would have the same draws for each.
            with tf.init_scope():
                graph.seed = tf.compat.v1.get_seed(None)[1]
        if inner.input_signature is not None or inner._jit_compile:
            return self.fn(*args)
        autograph = tf.__internal__.autograph
        now = autograph.control_status_ctx()
        context = type(now)(type(now.status)["ENABLED" if inner._autograph else "DISABLED"])
        return autograph.tf_convert(self._python, context)(*args)


class _Graph:
    def __init__(self, fn: Callable[..., Any], takes: Spec) -> None:
        tf = sys.modules["tensorflow"]
        self.takes = takes
        self.gives: Spec = None
        self.error: Exception | None = None
        self._call = tf.raw_ops.StatefulPartitionedCall

        def flat(*tensors: Any) -> list[Any]:
            leaves = tf.nest.pack_sequence_as(given, list(tensors), True)
            result = fn(*nests.with_leaves(takes, leaves))
            result = nests.map_leaves(_returned, tuple(result) if type(result) is list else result)
            self.gives = nests.map_leaves(_our_spec, result)
            return list(tf.nest.flatten(nests.leaves(result), True))

        try:
            given = list(map(_tf_spec, nests.leaves(takes)))
            signature = tf.nest.flatten(given, True)
            with tf.init_scope(), tf.device("/CPU:0"):
                self._function = tf.function(flat, autograph=False).get_concrete_function(
                    *signature
                )
                self._function.add_to_graph()
        except Exception as error:
            self.error, self._traceback = error, error.__traceback__
            return
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in signature]
        self._captured = self._function.captured_inputs
        self._made = [tensor.dtype for tensor in self._function.outputs]

    def run(self, args: Any) -> Any:
        if self.error:
            raise self.error.with_traceback(self._traceback)
        inputs = list(map(np.asarray, _components(self.takes, args), self._dtypes))
        made = self._call(args=inputs + self._captured, Tout=self._made, f=self._function)
        return nests.map_leaves(partial(_assembled, iter(made or ())), self.gives)


def _components(spec: Spec, value: Any) -> Iterator[Any]:
    """In the order of the spec's keys, and within a composite, of TensorFlow's."""
    if nests.is_nest(spec):
        for key in nests.keys_of(spec):
            yield from _components(spec[key], value[key])
    elif isinstance(value, RaggedTensor):
        splits = []
        while isinstance(value, RaggedTensor):
            splits.append(value.row_splits)
            value = value.values
        yield from (value, *splits)
    elif isinstance(value, SparseTensor):
        yield from value._components()
    else:
        yield value


def _assembled(tensors: Iterator[Any], spec: Spec) -> Any:
    made = next(tensors).numpy()
    if isinstance(spec, specs.SparseTensorSpec):
        return SparseTensor._of(made, next(tensors).numpy(), next(tensors).numpy())
    for splits in [next(tensors).numpy() for _ in range(getattr(spec, "ragged_rank", 0))][::-1]:
        made = RaggedTensor._of(made, splits.astype(np.int64))
    return made


def _as_array(leaf: Any) -> Any:
    listed = type(leaf) is list or type(leaf) in values.PYTHON_NUMBERS
    return values.convert_result(leaf) if listed else on_host_if_possible(leaf)


def _has_tensor(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | bytes | str | Composite)


def _as_tensor(leaf: Any) -> Any:
    tf = sys.modules["tensorflow"]
    if not _has_tensor(leaf):
        return leaf
    spec = _tf_spec(ours := specs.spec_of(leaf))
    parts = zip(_components(ours, leaf), tf.nest.flatten(spec, True), strict=True)
    tensors = [tf.convert_to_tensor(array, each.dtype) for array, each in parts]
    return tf.nest.pack_sequence_as(spec, tensors, True)


def _returned(leaf: Any) -> Any:
    return sys.modules["tensorflow"].convert_to_tensor(leaf) if isinstance(leaf, list) else leaf


def _tf_spec(spec: Spec) -> Any:
    tf = sys.modules["tensorflow"]
    dtype = tf.string if spec.dtype == specs.string else tf.as_dtype(spec.dtype)
    if isinstance(spec, specs.RaggedTensorSpec):
        return tf.RaggedTensorSpec(spec.shape, dtype, spec.ragged_rank)
    sparse = isinstance(spec, specs.SparseTensorSpec)
    return (tf.SparseTensorSpec if sparse else tf.TensorSpec)(spec.shape, dtype)


def _our_spec(leaf: Any) -> Spec:
    spec = specs.check_spec("the result", sys.modules["tensorflow"].type_spec_from_value(leaf))
    if not isinstance(spec, specs.RaggedTensorSpec) or spec.shape is None:
        return spec
    # TensorFlow knows the size of a ragged axis whose rows are all equally long.
    rank = spec.ragged_rank
    return spec._like((spec.shape[0], *[None] * rank, *spec.shape[rank + 1 :]), spec.dtype)
