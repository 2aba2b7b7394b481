"""What a task says of the vehicle's figures that its episodes draw afresh."""

from tiller.envs.vehicles import Vehicle

Span = tuple[float, float]


def scaled_ranges(vehicle: Vehicle, shares: dict[str, Span]) -> dict[str, Span]:
    """For `Options.ranges`, from each key's least and greatest share of the vehicle's own figure."""
    return {
        key: (low * getattr(vehicle, key), high * getattr(vehicle, key))
        for key, (low, high) in shares.items()
    }
