import pytest

from headrace._images import reading


@pytest.fixture(params=["libjpeg-turbo", "Pillow"])
def decoder(request, monkeypatch):
    if request.param == "Pillow":
        monkeypatch.setattr(reading, "JPEG_LIBRARY", "")
    elif not reading.JPEG_LIBRARY:
        pytest.skip("this build has no libjpeg-turbo")
