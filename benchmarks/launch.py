"""The `program` of a sweep with named arms: it turns one arm into a trainer's command.

wandb has no notion of an arm, so `--arm` holds a name and then flags: `--arm="plain --consistency 0"`.
`--trainer` is a script in algos/, by name, or a .py file. Every other flag goes to the trainer.
"""

import os
import sys
from pathlib import Path

from tiller.benchmarks.sweeping.jobs import expand_arm, group_flags
from tiller.common.errors import reported

if __name__ == "__main__":
    with reported():
        if {"-h", "--help"} & set(sys.argv) or len(sys.argv) == 1:
            print(__doc__)
            sys.exit()
        job = expand_arm(group_flags(sys.argv[1:]), {})
        # The trainer takes this process's place, so that the agent's signals reach it.
        os.execv(sys.executable, job.command(Path("runs", os.environ.get("WANDB_SWEEP_ID", ""), job.name)))
