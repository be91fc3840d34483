"""Places for peers that have no haversine metric."""

import numpy as np

from knnd.model.arrays import Floats


def unit_vectors(places: Floats) -> Floats:
    """From [lat, lon] in degrees."""
    latitude, longitude = np.radians(places).T
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)
