"""The `program` of a sweep with named arms: it turns one arm into a trainer's command.

wandb has no notion of an arm, so `--arm` holds a name and then flags: `--arm="plain --consistency 0"`.
`--trainer` is a script in algos/, by name, or a .py file. Every other flag goes to the trainer.
"""

import os
import subprocess
import sys
from pathlib import Path

from tiller.benchmarks.sweeping.jobs import Job, group_flags, launched_job, split_arm
from tiller.benchmarks.sweeping.manifest import claim
from tiller.common.errors import reported


def agents_job(words: list[str]) -> Job:
    flags = group_flags(words)
    names, own = split_arm(flags)
    return launched_job(names[0] if names else "default", flags | own)


if __name__ == "__main__":
    with reported():
        if {"-h", "--help"} & set(sys.argv) or len(sys.argv) == 1:
            print(__doc__)
            sys.exit()
        job = agents_job(sys.argv[1:])
        folder = claim(Path("runs", os.environ.get("WANDB_SWEEP_ID", "")), job)
        if sys.platform == "win32":  # its exec leaves the trainer running, and the agent would not wait
            sys.exit(subprocess.call(job.command(folder)))
        # The trainer takes this process's place, so that the agent's signals reach it.
        os.execv(sys.executable, job.command(folder))
