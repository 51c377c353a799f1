"""How values are stored in cells."""

from headrace._schema.codecs import CompressedImageCodec as CompressedImageCodec
from headrace._schema.codecs import CompressedNdarrayCodec as CompressedNdarrayCodec
from headrace._schema.codecs import DataframeColumnCodec as DataframeColumnCodec
from headrace._schema.codecs import NdarrayCodec as NdarrayCodec
from headrace._schema.codecs import ScalarCodec as ScalarCodec
