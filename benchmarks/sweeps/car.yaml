name: car
description: The hierarchy against a flat DQN, each with and without the curriculum.
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
metric: {name: test/success_rate, goal: maximize}
parameters:
  seed: {values: [1, 2, 3]}
  arm:
    values:
      - hierarchical --trainer dqn_hierarchical --curriculum adaptive
      - hierarchical-no-curriculum --trainer dqn_hierarchical --curriculum none
      - flat --trainer dqn --curriculum adaptive
      - flat-no-curriculum --trainer dqn --curriculum none
  env: {value: car2d}
  eval_worlds: {value: [single, multiple, irregular, open, gap]}
  eval_rate: {value: 30}
  eval_episodes: {value: 500}
  validate_every: {value: 100000}
