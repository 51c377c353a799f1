"""pycarbon's TensorFlow dataset. Importing this imports TensorFlow."""

from typing import Any, NoReturn

from headrace.bridges.tensorflow._errors import BridgedDataset
from headrace.compat._reader.errors import ReaderError
from headrace.compat._tensorflow import reader_dataset


class OnePass(BridgedDataset):
    """A Python loop is refused before it starts, since TensorFlow keeps only an error's text."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        super().__init__(reader_dataset(reader, _refuse))

    def __iter__(self) -> Any:
        if self._reader.last_row_consumed:
            _refuse(self._reader)
        return super().__iter__()


def _refuse(reader: Any) -> NoReturn:
    raise ReaderError(
        "the dataset's reader is at its end, so there is no second pass. Make the reader with "
        "num_epochs= in place of repeat(), or call its reset()"
    )
