name: gymnasium
description: The algorithms on two problems with known results, each at its defaults.
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
metric: {name: test/mean_return, goal: maximize}
parameters:
  seed: {values: [1, 2, 3]}
  arm:
    values:
      - ppo --trainer ppo_consistency --env Pendulum-v1
      - td3 --trainer ddpg --variant td3 --env Pendulum-v1
      - sac --trainer sac --env Pendulum-v1
      - dqn --trainer dqn --env CartPole-v1
