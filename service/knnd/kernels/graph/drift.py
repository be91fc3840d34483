"""Noticing that the traits of a stream of queries have moved, by Page's CUSUM."""

from knnd.kernels.compiler.jit import keep_loops_rolled, kernel
from knnd.model.arrays import Floats

# These three are in standard deviations of a trait.
CLIP = 4.0
HARMLESS = 0.15
_ALARM = 30.0


@kernel
def find_drift(records: Floats, mean: Floats, spread: Floats, allowance: float, excess: Floats) -> int:
    """Add the records' deviations to `excess`, which has a sum above and a sum below each trait's mean.

    Returns the place where the first sum to pass the alarm began to grow, or -1.
    """
    keep_loops_rolled()
    alarm, began = len(records), -1
    for side in range(len(excess)):
        trait, sign, calm = side // 2, 1 - side % 2 * 2, 0
        for place in range(alarm):
            deviation = min(max((records[place, trait] - mean[trait]) / spread[trait], -CLIP), CLIP)
            excess[side] = max(0.0, excess[side] + sign * deviation - allowance)
            calm = calm if excess[side] else place
            if excess[side] >= _ALARM:
                alarm, began = place, calm
                break
    return began
