"""Hidden files, and auxiliary ones such as a README, which are not part of a folder's data."""

import re
from collections.abc import Sequence

# Operating systems and tools create these by themselves. The names are in lower case.
_SYSTEM_FILES = frozenset({"thumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__"})

# Hadoop, Spark and Databricks write these markers and working folders beside a job's output.
JOB_FOLDERS = ("_temporary", "_spark_metadata")
_MARKER = re.compile(
    r"(?:^|/)(?:_SUCCESS|_(?:started|committed)_\w+|_(?:common_)?metadata|[^/]*_\$folder\$"
    rf"|(?:{'|'.join(JOB_FOLDERS)})/.*)\Z"
)
# "notice.txt" may be a sample, so the ordinary words count only in capitals.
_DOCUMENT = re.compile(
    r"(?:(?i:read_?me)|L(?i:icen[cs]e)|licen[cs]e(?!\.txt)|LICEN[CS]E-[A-Z]+|README\.(?:dataset|roboflow)"
    r"|COPYING|NOTICE|CHANGELOG|CITATION|AUTHORS|(?:MD5|SHA\d+)SUMS)"
    r"(?i:\.(?:md|txt|rst|html|pdf|cff))?"
)
_DESCRIPTIONS = frozenset(
    f"{stem}.json"
    for stem in ("dataset_info", "dataset_infos", "dataset-metadata", "datapackage", "metadata")
)


def is_hidden(name: str) -> bool:
    """Office locks an open file with one named "~$...", and editors back one up as "...~"."""
    return name.startswith((".", "~$")) or name[-1] == "~" or name.lower() in _SYSTEM_FILES


def auxiliary_files(names: Sequence[str], any_text: bool = False) -> set[str]:
    """The markers, documents and JSON descriptions among `names`, which are paths in one folder.

    JSON counts as data if there is no other data. `any_text` is for a reader of lines, to which
    JSON and prose can be data. JSON is then auxiliary only if every such file has a known name
    such as metadata.json, and documents count as data if there is nothing else.
    """
    markers, documents, json = set(), set(), set()
    for path in names:
        if (path[0] == "_" or "/_" in path or path[-1] == "$") and _MARKER.search(path):
            markers.add(path)
        elif _DOCUMENT.fullmatch(path, path.rfind("/") + 1):
            documents.add(path)
        elif path[-5:].lower() == ".json":
            json.add(path)
    if len(markers) + len(documents) + len(json) == len(names):
        return markers if any_text and not json else markers | documents
    if any_text and not _DESCRIPTIONS.issuperset(path.rpartition("/")[2] for path in json):
        return markers | documents
    return markers | documents | json
