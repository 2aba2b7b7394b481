name: line_writeup
description: The four algorithms at the write-up's settings, trained on the simple circuit alone.
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
metric: {name: test/success_rate, goal: maximize}
parameters:
  seed: {values: [1, 2, 3]}
  arm:
    values:
      - >-
        q-learning --trainer qlearning --reward stepped --row 10
        --learning-rate 0.2 --epsilon 0.95 --final-epsilon 0.05 --no-keep-best
      # The write-up gives DQN no optimiser step size, and counts target copies in episodes: both are ours.
      - >-
        dqn --trainer dqn --reward proximity --proximity-share 0.7
        --epsilon 0.2 --final-epsilon 0.03 --buffer-size 50000 --batch-size 64
        --learning-rate 0.001 --tau 0.01 --n-steps 1 --no-muon --no-symmetric --ending-share 0
      - >-
        ddpg --trainer ddpg --variant ddpg --reward proximity --proximity-share 0.7
        --learning-rate 0.002 --critic-learning-rate 0.003 --tau 0.01 --noise 0.2 --final-noise 0.03
        --buffer-size 100000 --batch-size 256 --n-steps 1 --saturation-weight 0 --no-muon
        --no-symmetric --ending-share 0
      # About 1,000 steps an update. The number of epochs is ours.
      - >-
        ppo --trainer ppo_consistency --reward proximity --proximity-share 0.5 --turn-limit 1.5
        --learning-rate 0.002 --critic-learning-rate 0.003 --clip 0.1 --noise 0.2 --final-noise 0.03
        --rollout-steps 63 --minibatches 1 --epochs 4 --consistency 0 --no-muon
        --saturation-weight 0 --no-overlap --no-symmetric --no-join-vectors --memory-size 64
        --deviation-decay 0 --max-grad-norm 1
  env: {value: line}
  world: {value: simple}
  randomization: {value: none}
  gamma: {value: 0.9}
  anneal: {value: false}
  # Its slowest agent converged at 980,000 steps. It drove one car, where these drive 16 at once.
  total_steps: {value: 1000000}
  num_envs: {value: 16}
  eval_worlds: {value: [simple, many-curves]}
  eval_episodes: {value: 200}
  validate_every: {value: 25000}
  validate_episodes: {value: 20}
