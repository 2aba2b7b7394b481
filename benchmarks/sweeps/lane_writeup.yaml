name: lane_writeup
description: The write-up's experiment, with its network and settings, on this simulator and its reward.
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
metric: {name: test/success_rate, goal: maximize}
parameters:
  seed: {values: [1, 2, 3]}
  arm:
    values:
      - straight --world straight
      - small-loop --world small-loop
  trainer: {value: ppo_atari_lane}
  network: {value: atari}
  total_steps: {value: 1000000}
  # 2,048 steps an update.
  num_envs: {value: 8}
  rollout_steps: {value: 256}
  minibatches: {value: 32}
  epochs: {value: 10}
  gamma: {value: 0.99}
  gae_lambda: {value: 0.95}
  clip: {value: 0.2}
  entropy_weight: {value: 0.1}
  value_weight: {value: 0.5}
  # The defaults of CleanRL's script, which it ran.
  learning_rate: {value: 0.0003}
  learn_noise: {value: true}
  noise: {value: 1.0}
  # Tiller's additions, turned off.
  hint_weight: {value: 0}
  overlap: {value: false}
  muon: {value: false}
  saturation_weight: {value: 0}
  # An evaluation every ten updates.
  validate_every: {value: 20480}
  validate_episodes: {value: 8}
  eval_worlds: {value: [straight, small-loop]}
  eval_episodes: {value: 100}
