import numpy as np
from images.pictures import passing, write_folders, write_tar

import headrace as hr
from headrace.testing import assert_resumes


def test_class_folders(store, tmp_path):
    top = write_folders(tmp_path / "pets", files=2)
    for path in top.glob("*/*"):
        store.put(f"pets/{path.relative_to(top)}", path.read_bytes())
    store.put("pets/dog/bad.jpg", b"<html>")
    remote = hr.ImageFolderDataset(f"{store.url}/pets", storage_options=store.options)
    found, (error,) = passing(remote.decode_images(0, size=4))
    np.testing.assert_equal(found, list(hr.ImageFolderDataset(top).decode_images(0, size=4)))
    assert "pets/dog/bad.jpg: this is not" in error


def test_shards(store, tmp_path):
    for shard, mode in enumerate(["w", "w:gz"]):
        members = [(f"{shard}{n}.{end}", b"%d" % n) for n in range(3) for end in ("a", "b")]
        store.put(
            f"{shard}.tar", write_tar(tmp_path / f"{shard}.tar", members, mode=mode).read_bytes()
        )
    remote = hr.WebDataset(store.url + "/{0..1}.tar", storage_options=store.options)
    assert list(remote) == list(hr.WebDataset(tmp_path / "{0..1}.tar"))
    assert len(list(remote.global_shuffle())) == 6
    assert_resumes(remote)
