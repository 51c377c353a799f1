import base64
import pickle

from headrace._plan.stored.pickling import loads
from headrace._storage.urls import ObjectMetadata

# A listed URL with credentials, with the class names and keys of version 0.1.0.
RELEASED = (
    "gASV1gAAAAAAAACMFmhlYWRyYWNlLl9zdG9yYWdlLnVybHOUjANVcmyUk5SMGGh0dHA6Ly8xMjcuMC4wLjEvZC9hLnR4"
    "dJRoAIwGQWNjZXNzlJOUfZSMAWuUSwFzjAZtZTpwd0CUjAQ/cT0xlIeUUpSGlFKUfZQojAVmYWN0c5RoAIwFRmFjdHOU"
    "k5QpgZRdlChLA4wCdjGUZWKMBm9yaWdpbpRoAIwGT3JpZ2lulJOUaAKME2h0dHA6Ly8xMjcuMC4wLjEvZC+UToaUUpR9"
    "lChoD05oFU51YomGlIGUdWIu"
)


def test_a_url_in_a_released_plan_keeps_its_credentials_and_metadata():
    loaded = loads(base64.b64decode(RELEASED))
    for url in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert url.address == "http://me:pw@127.0.0.1/d/a.txt?q=1"
        assert url.access.options == {"k": 1}
        assert url.metadata == ObjectMetadata(3, "v1")
        assert url.origin == ("http://127.0.0.1/d/", False)
