name: usv_paper
description: The USV paper's ablation at its own settings. Its PPO-UUV is trained-in-water.
program: tiller.benchmarks.launch
# An arm changes the consistency weight. As a parameter, wandb would show it unchanged.
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}", "--consistency=0.1"]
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
  validate_every: {value: 20000}
  # Table 1, and the half a million steps that its 12,000 episodes took.
  total_steps: {value: 500000}
  learning_rate: {value: 0.0001}
  critic_learning_rate: {value: 0.001}
  gamma: {value: 0.99}
  clip: {value: 0.2}
  epochs: {value: 4}
  minibatches: {value: 1}
  num_envs: {value: 16}
  rollout_steps: {value: 48}
  # The paper's 0.03, read as rad/s against its limit of 0.1. As a share of the limit, it learned nothing.
  noise: {value: 0.3}
  final_noise: {value: 0.3}
  # The paper gives neither.
  gae_lambda: {value: 0.9}
  value_weight: {value: 0.5}
  # Tiller's additions, turned off.
  anneal: {value: false}
  muon: {value: false}
  overlap: {value: false}
  symmetric: {value: false}
  critic_hints: {value: false}
  observe_surroundings: {value: false}
  saturation_weight: {value: 0}
  drifting: {value: 0}
  open_ground: {value: 0}
  margin: {value: 0}
  turn_penalty: {value: 0}
  progress_reward: {value: 0}
  success_reward: {value: 2}
  first_mean: {value: 0}
  consistency_unit: {value: 1}
  # The paper gives no window or thresholds. These suit its 12,000 episodes and its 60% success.
  lesson_episodes: {value: 1000}
  mastery: {value: 0.4}
