"""The rows of `petastorm_frames` as CarbonData, and ways to read them."""

from petastorm_frames import IDS, SCHEMA, row

import headrace as hr
from headrace.compat import pycarbon


def write(folder, **options):
    """Six blocklets of ten rows."""
    hr.write_dataset(folder, map(row, IDS), SCHEMA, format="carbon", row_group_rows=10, **options)
    return folder if isinstance(folder, str) else folder.as_uri()


def read(url, fields=None, make=pycarbon.make_carbon_reader, **options):
    with make(url, schema_fields=fields, **{"shuffle_blocklets": False, **options}) as reader:
        return list(reader)


def ids(url, **options):
    return [int(found.id) for found in read(url, ["id"], **options)]
