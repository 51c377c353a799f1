import pytest

from headrace._kernel import table as kernel


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def each_instruction_set():
    """Calls a function once under each way to parse, and gives the results by name."""
    names = kernel.instruction_sets()

    def run(call):
        results = {}
        for name in names:
            kernel.use_instruction_set(name)
            results[name.decode()] = call()
        return results

    yield run
    kernel.use_instruction_set(names[-1])
