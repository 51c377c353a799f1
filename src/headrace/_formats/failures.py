"""Putting the failures of bad rows among the good rows of a block."""

from collections.abc import Iterable, Iterator

from headrace._core.blocks import Block, Failure, Item


def with_failures(block: Block, failures: Iterable[tuple[int, int, Failure]]) -> Iterator[Item]:
    """Each failure comes with the range of rows whose place it takes, which may be empty."""
    done = 0
    for start, stop, failure in failures:
        if done < start:
            yield block.cut(done, start)
        yield failure
        done = stop
    if done < len(block):
        yield block.cut(done, len(block)) if done else block


def around(block: Block, errors: dict[int, Exception]) -> Iterator[Item]:
    """`block`, with a failure in the place of each of these rows. It empties `errors`."""
    return with_failures(block, ((at, at + 1, Failure(errors.pop(at))) for at in sorted(errors)))
