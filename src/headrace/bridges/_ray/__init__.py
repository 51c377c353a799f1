"""Into Ray Data, and back."""

from headrace._core.packages import needing

with needing("ray", "Ray Data", '"ray[data]"'):
    from headrace.bridges._ray.source import from_ray
    from headrace.bridges._ray.tasks import to_ray

__all__ = ["from_ray", "to_ray"]
