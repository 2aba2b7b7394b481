"""A toy task: drive along a line to a mark."""

from dataclasses import dataclass

from tiller.envs.interface import Channel, Input, Options


@dataclass(frozen=True)
class ToyOptions(Options):
    task = "toy"
    judged_on = {"world": "line"}  # noqa: RUF012

    remembered = ("discrete", "pixels")

    world: str = "line"
    vehicle: str = "usv"
    discrete: bool = False
    pixels: bool = False

    def inputs(self, vehicle):
        if self.pixels:
            return {"image": Input(shape=(12, 12, 1), dtype="uint8", low=0, high=255, meaning="bright ahead")}
        return {"gap": Input(shape=(1,), low=-5, high=5, meaning="metres to the mark")}

    def choices(self, vehicle):
        return ((-vehicle.max_speed_mps,), (vehicle.max_speed_mps,)) if self.discrete else None

    def channels(self, vehicle):
        return (Channel(name="v", unit="m/s", low=-vehicle.max_speed_mps, high=vehicle.max_speed_mps),)
