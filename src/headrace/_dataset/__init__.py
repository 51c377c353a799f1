"""The fluent API. Its methods build nodes, which check their own arguments."""

from headrace._dataset.bridging import Bridging
from headrace._dataset.constructors import Constructors
from headrace._dataset.images import Images
from headrace._dataset.reading import Reading
from headrace._dataset.regrouping import Regrouping
from headrace._dataset.storing import Storing
from headrace._dataset.tokens import Tokens
from headrace._dataset.transformations import Transformations
from headrace._plan.handle import Handle


class Dataset(
    Constructors, Transformations, Regrouping, Images, Tokens, Storing, Reading, Bridging
):
    """A description of a sequence of elements, which is read each time that you iterate over it.

    A dataset is immutable: each method returns a new one. Start from a reader such as
    `TableDataset`, or from a static method such as `from_tensor_slices`. `len(ds)` works where the
    length is known, and raises `TypeError` otherwise.

    `ds[i]` returns one element of the next epoch. It works wherever `global_shuffle` could follow,
    and also after `global_shuffle` and `batch`. For data that is stored in groups, such as Parquet,
    each call reads a whole group.

    Datasets can be pickled and deep-copied, lambdas included, and keep their epoch count. A pickle
    is only for another process of the same release: use `to_json` to store a dataset.

    >>> squares = hr.Dataset.range(5).map(lambda x: x * x).batch(3)
    >>> list(squares)
    [array([0, 1, 4]), array([ 9, 16])]
    """

    def __init__(self) -> None:
        raise TypeError("start a Dataset from a source, such as Dataset.from_tensor_slices")


Handle._public = Dataset
