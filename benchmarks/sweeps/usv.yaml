name: usv
description: The USV paper's ablation at Tiller's defaults. Its PPO-UUV is trained-in-water.
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
metric: {name: test/success_rate, goal: maximize}
parameters:
  seed: {values: [1, 2, 3]}
  arm:
    values:
      - full
      - no-curriculum --curriculum none
      - no-consistency --consistency 0
      - no-randomization --randomization none
      - trained-in-water --physics full
  trainer: {value: ppo_consistency}
  eval_worlds: {value: [scene1, scene2, scene3, scene4, channel1, channel2]}
  eval_rate: {value: 5}
  eval_episodes: {value: 500}
  validate_every: {value: 100000}
