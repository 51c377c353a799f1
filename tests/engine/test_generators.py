"""A generator that `random_map` seeds again cannot be told from a new one."""

import pickle
import weakref

import numpy as np
import pytest

from headrace import Dataset
from headrace._kernel import rng as kernel
from headrace._ops.map import _generator

NUMBERS = [0, 1, 2, 2**32 - 1, 2**32, 2**62 + 5, 7]


def described(rng):
    sequence = rng.bit_generator.seed_seq
    return pickle.dumps(rng), repr(sequence), sequence.generate_state(3).tolist()


def set_state(rng):
    rng.bit_generator.__setstate__(np.random.PCG64(1).__getstate__())
    return rng.random()


USES = {
    "nothing": lambda rng: None,
    "half a word": lambda rng: rng.integers(1000, dtype=np.uint32),
    "binomial": lambda rng: [rng.binomial(n, 0.3) for n in (5, 500, 5)],
    "spawn": lambda rng: [child.random() for child in rng.spawn(2)],
    "advance": lambda rng: rng.bit_generator.advance(5).random_raw(),
    "set state": set_state,
    "add entropy": lambda rng: rng.bit_generator.seed_seq.entropy.append(1),
    "write to the pool": lambda rng: rng.bit_generator.seed_seq.pool.fill(0),
}


@pytest.mark.parametrize("key", [0, 5, 2**32 - 1, 2**32, 2**64 - 1])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_each_row_gets_what_a_new_generator_would_give(key, use):
    def fn(_, rng):
        return type(rng), described(rng), use(rng), rng.random()

    call = kernel.with_generator(fn, key, _generator)
    assert [call(np.int64(n), 0) for n in NUMBERS] == [fn(0, _generator(key, n)) for n in NUMBERS]


PARTS = {
    "generator": (lambda rng: rng, described),
    "method": (lambda rng: rng.random, lambda draw: draw()),
    "bits": (lambda rng: rng.bit_generator, lambda bits: bits.state),
    "sequence": (lambda rng: rng.bit_generator.seed_seq, repr),
    "entropy": (lambda rng: rng.bit_generator.seed_seq.entropy, list),
    "view of the pool": (lambda rng: rng.bit_generator.seed_seq.pool[1:], list),
    "child": (lambda rng: rng.spawn(1)[0], described),
}


@pytest.mark.parametrize(("keep", "read"), PARTS.values(), ids=PARTS)
def test_what_a_function_keeps_is_not_changed_by_later_rows(keep, read):
    call = kernel.with_generator(lambda _, rng: keep(rng), 9, _generator)
    kept = [call(number, 0) for number in NUMBERS]
    assert list(map(read, kept)) == [read(keep(_generator(9, number))) for number in NUMBERS]


def test_numpy_has_no_other_way_to_hold_on_to_a_generator():
    rng = _generator(0, 0)
    for part in rng, rng.bit_generator, rng.bit_generator.seed_seq:
        assert not hasattr(part, "__dict__")
        with pytest.raises(TypeError):
            weakref.ref(part)


def test_one_generator_serves_all_rows_that_do_not_keep_it():
    made = []

    def make(key, number):
        made.append(number)
        return _generator(key, number)

    call = kernel.with_generator(lambda a, b, rng: a + b + rng.random(), 9, make)
    assert [call(n, (1, 2)) for n in range(9)] == [3 + _generator(9, n).random() for n in range(9)]
    assert made == [0]


@pytest.mark.parametrize("threads", [None, 4])
def test_a_random_map_within_a_function_leaves_its_draws_alone(threads):
    def nested(x, rng):
        list(Dataset.range(3).random_map(lambda _, inner: inner.random(), seed=1))
        return rng.random()

    rows = Dataset.range(40)
    plain = rows.random_map(lambda _, rng: rng.random(), seed=0)
    assert list(rows.random_map(nested, seed=0, num_parallel_calls=threads)) == list(plain)
