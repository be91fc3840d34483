"""SIFT descriptors of the photographs that come with scikit-image, which are in the public domain or under CC0."""

import numpy as np

from benchmarks.data.store import Dataset, cached

_PICTURES = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "coins",
    "grass",
    "gravel",
    "hubble_deep_field",
    "rocket",
)


def sift() -> np.ndarray:
    """Shuffled float32 rows of 128 dimensions."""
    return _sift().vectors


@cached
def _sift() -> Dataset:
    from skimage import color, data, feature

    descriptors = []
    for name in _PICTURES:
        picture, detector = getattr(data, name)(), feature.SIFT(c_dog=0.002)
        detector.detect_and_extract(color.rgb2gray(picture) if picture.ndim == 3 else picture)
        descriptors.append(detector.descriptors)
    return Dataset(np.random.default_rng(0).permutation(np.concatenate(descriptors)).astype(np.float32))
