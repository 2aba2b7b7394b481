"""A toy task: drive along a line to a mark."""

from dataclasses import dataclass

from tiller.envs.interface import Channel, Input, Options


@dataclass(frozen=True)
class ToyOptions(Options):
    task = "toy"
    judged_on = {"world": "line"}  # noqa: RUF012

    world: str = "line"
    vehicle: str = "usv"

    def inputs(self, vehicle):
        return {"gap": Input(shape=(1,), low=-5, high=5, meaning="metres to the mark")}

    def channels(self, vehicle):
        return (Channel(name="v", unit="m/s", low=-vehicle.max_speed_mps, high=vehicle.max_speed_mps),)
