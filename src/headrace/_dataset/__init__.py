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
    """A plan for a stream of elements. It does not change: each method gives a new dataset.

    >>> squares = hr.Dataset.range(5).map(lambda x: x * x).batch(3)
    >>> list(squares)
    [array([0, 1, 4]), array([ 9, 16])]
    """

    def __init__(self) -> None:
        raise TypeError("start a Dataset from a source, such as Dataset.from_tensor_slices")


Handle._public = Dataset
