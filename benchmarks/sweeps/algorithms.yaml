name: algorithms
description: Five algorithms drive the boat with its lidar, each at its defaults.
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
metric: {name: test/success_rate, goal: maximize}
parameters:
  seed: {values: [1, 2, 3]}
  arm:
    values:
      - ppo --trainer ppo_consistency
      - dqn --trainer dqn
      - ddpg --trainer ddpg --variant ddpg
      - td3 --trainer ddpg --variant td3
      - sac --trainer sac
  env: {value: navigate}
  sensors: {value: lidar}
  validate_every: {value: 50000}
  eval_worlds: {value: [field, scene1, scene2, scene3, scene4]}
  eval_episodes: {value: 500}
