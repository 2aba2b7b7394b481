"""The flags that every trainer has, and how per-task defaults and a resumed run fill them in."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from tiller.algos.toolkit.runtime.stored import Source, read_config
from tiller.algos.toolkit.runtime.threads import default_threads
from tiller.common.errors import UserError
from tiller.common.flags import Fraction, Seed, checked, field_hints, parse, peek
from tiller.envs.extensions import PLUGINS, REWARD_TERMS, load_plugins
from tiller.envs.interface import Options, Rate
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle, load_vehicle

DEFAULT_VALIDATIONS = 20
# These leave what is learned alone, or only lengthen it.
FREE_ON_RESUME = ("total_steps", "resume", "device", "threads", "watch", "checkpoint_seconds", "arm")
# These shape a network's weights, so --init-from takes them over.
NETWORK_FLAGS = (
    "hidden_size",
    "memory_size",
    "network",
    "variant",
    "join_vectors",
    "symmetric",
    "symmetric_until",
    "critic_hints",
    "learn_noise",
)


@dataclass
class RunArgs:
    env: str = "navigate"
    """navigate, car2d, line, lane or a Gymnasium id. It decides the defaults, and the flags in --help."""
    seed: Seed = 1
    """Seeds the network and the training episodes."""
    total_steps: PositiveInt = 1_000_000
    """Simulator steps to train for."""
    num_envs: PositiveInt = 256
    """Environments stepped together."""
    action_repeat: PositiveInt = 1
    """Decisions for which training holds each action. The policy itself decides every time."""
    run_dir: Path | None = None
    """The folder to make for this run. None is a new one under runs/."""
    resume: Path | None = None
    """A run folder to go on with, under its own flags."""
    init_from: str | None = None
    """A run folder, policy file or shipped policy to start from. Its task, sensors and network carry over."""
    arm: str | None = None
    """A name for this run's settings. Reports pool the seeds of one arm."""
    device: str = "cpu"
    """cpu, cuda or any other torch device."""
    threads: PositiveInt = field(default_factory=default_threads)
    """Processor threads: OMP_NUM_THREADS, or else one a core, up to 8. Use 1 for runs side by side."""
    watch: bool = False
    """Show one vehicle, its inputs and its reward while training."""
    wandb: Literal["offline", "online", "disabled"] = "offline"
    """Offline keeps everything in the run folder. A run that an agent starts goes online."""
    wandb_project: str = "tiller"
    """The wandb project."""
    wandb_entity: str | None = None
    """The wandb user or team."""
    wandb_group: str | None = None
    """The wandb group."""
    checkpoint_seconds: PositiveFloat = 20.0
    """Time between checkpoints."""
    validate_every: NonNegativeInt = 0
    """Steps between trials without exploration. 0 is none, or 20 in all if a flag below needs them."""
    validate_episodes: PositiveInt = 200
    """Episodes in each of those trials."""
    validate_videos: bool = False
    """Save a rollout from each of those trials."""
    keep_best: bool = False
    """Export the weights that did best in those trials, and not the last."""
    keep_within: Fraction = 0.0
    """Later weights count as the best while their success rate is this close to the highest."""
    stop_at_success: Fraction | None = None
    """End the run when one of those trials reaches this success rate."""
    eval_worlds: tuple[str, ...] = ()
    """Worlds of the closing evaluation. None given is the task's standard test."""
    eval_episodes: PositiveInt = 500
    """Its episodes in each world."""
    eval_rate: Rate | None = None
    """Its decisions a second. None is the policy's own rate."""
    task: Options = field(default_factory=NavigateOptions)

    def __post_init__(self) -> None:
        if not self.validate_every and (
            self.keep_best or self.validate_videos or self.stop_at_success is not None
        ):
            self.validate_every = max(self.total_steps // DEFAULT_VALIDATIONS, 1)


Args = TypeVar("Args", bound=RunArgs)
Flags = dict[str, Any]
# A row for each task that a script trains: its flags and the task's, or a function from the vehicle to them.
Defaults = dict[str, Flags | Callable[[Vehicle], Flags]]


def parse_run(kind: type[Args], defaults: Defaults, argv: Sequence[str] | None = None) -> Args:
    """The command line, over what --init-from brings, over the task's row of `defaults`."""
    argv = sys.argv[1:] if argv is None else argv
    resumed, source = (None if it == "None" else it for it in (peek("resume", argv), peek("init_from", argv)))
    if resumed:
        return _parse_resumed(kind, Path(resumed), argv)
    earlier = Source.open(source) if source else None
    env = peek("env", argv) or (earlier.flags["env"] if earlier else next(iter(defaults)))
    if env in TASKS:
        env = TASKS[env].options.task  # Tiller's own Gymnasium ids are its tasks
    row = defaults.get(env) or (defaults.get(TASKS[env].like) if env in TASKS else None)
    if row is None or env not in TASKS:
        names = " or ".join("a Gymnasium id" if name == "gymnasium" else name for name in defaults)
        raise UserError(f"--env {env}: this script trains {names}")
    if earlier and earlier.flags["env"] != env:
        raise UserError(f"--init-from {source} is for {earlier.flags['env']}, not for {env}")
    if callable(row):
        named = peek("vehicle", argv)
        row = row(
            earlier.vehicle if earlier and not named else load_vehicle(named or TASKS[env].options.vehicle)
        )
    flags = {"env": env} | row
    if earlier:
        own = {it.name: it.default for it in fields(kind)}
        # A flag that an earlier release lacked was as its class gives it.
        flags |= {name: earlier.flags.get(name, own[name]) for name in NETWORK_FLAGS if name in own}
        options = TASKS[env].options
        flags |= {name: earlier.flags.get(name, getattr(options, name)) for name in options.remembered}
        flags |= {"vehicle": earlier.flags["vehicle"]} | (
            {"curriculum": "none"} if "curriculum" in own else {}
        )
    load_plugins()
    if "symmetric" in flags and (env not in defaults or REWARD_TERMS[env]):
        flags["symmetric"] = False  # a plugin's task or reward may tell left from right
    return parse(kind, argv, _build(kind, flags))


def flatten(args: RunArgs) -> dict[str, Any]:
    """Every flag and its value."""
    flags = asdict(args)
    options: dict[str, Any] = flags.pop("task")
    return flags | options


def _build(kind: type[Args], flags: dict[str, Any]) -> Args:
    hints = field_hints(cast(type, kind))
    own = {name: checked(name, hints[name], value) for name, value in flags.items() if name in hints}
    options = {name: value for name, value in flags.items() if name not in hints}
    return kind(**own, task=TASKS[flags["env"]].make_options(**options))


def _parse_resumed(kind: type[Args], folder: Path, argv: Sequence[str]) -> Args:
    config = read_config(folder)
    load_plugins()
    if config["args"]["env"] not in TASKS or config.get("reward_terms", []) != list(
        REWARD_TERMS[config["args"]["env"]]
    ):
        raise UserError(
            f"{folder} was trained with {PLUGINS}={config.get('plugins', '')}; resume it with the same"
        )
    known = {it.name for it in fields(kind) + fields(TASKS[config["args"]["env"]].options)}
    if config["args"].keys() - known:
        raise UserError(f"{folder} was trained by {config['algorithm']}; resume it with that script")
    # A flag that an earlier release lacked was as its class gives it.
    saved = _build(kind, config["args"] | {"run_dir": None})
    args = parse(kind, argv, saved)
    if args.run_dir and args.run_dir.resolve() != folder.resolve():
        raise UserError(f"--resume goes on in {folder}; to branch off into {args.run_dir}, use --init-from")
    before = flatten(saved) | {"run_dir": args.run_dir}
    for name, value in flatten(args).items():
        free = name in FREE_ON_RESUME or name.startswith(("wandb", "eval"))
        if value != before[name] and not free:
            raise UserError(
                f"--{name.replace('_', '-')} is {before[name]} in {folder} and cannot change on --resume; "
                "start a new run with --init-from"
            )
    return args
