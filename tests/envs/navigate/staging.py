"""Navigate batches for tests."""

import gymnasium

import tiller.envs  # noqa: F401


def started(size=1, seed=0, **options):
    envs = gymnasium.make_vec("tiller/Navigate-v0", size, **{"sensors": "lidar"} | options)
    envs.reset(seed=seed)
    return envs


def boxes_world(folder, *boxes):
    """A Gazebo world of boxes, each an x, a y and two sides."""
    models = "".join(
        f'<model name="m{k}"><static>1</static><pose>{x} {y} 0.5 0 0 0</pose><link name="l">'
        f'<collision name="c"><geometry><box><size>{along} {across} 1</size></box></geometry></collision>'
        "</link></model>"
        for k, (x, y, along, across) in enumerate(boxes)
    )
    path = folder / "boxes.world"
    path.write_text(f'<sdf version="1.6"><world name="w">{models}</world></sdf>')
    return str(path)
