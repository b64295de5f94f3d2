"""An ordinary Stable-Baselines3 script, except for the line that makes the model."""

import gymnasium as gym
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from hf_agents import Agent

env, eval_env = Monitor(gym.make("FrozenLake-v1")), Monitor(gym.make("FrozenLake-v1"))

model = Agent(env, seed=0)  # In place of DQN("MlpPolicy", env, seed=0).

callbacks = [EvalCallback(eval_env, eval_freq=5000), CheckpointCallback(5000, "checkpoints")]
model.learn(total_timesteps=10_000, callback=callbacks)
model.save("frozen_lake")

mean, _ = evaluate_policy(model, eval_env, n_eval_episodes=300)
print(f"Mean return: {mean:.2f}")

vec_env = model.get_env()
observation = vec_env.reset()
for _ in range(100):
    action, _ = model.predict(observation, deterministic=True)
    observation, reward, done, info = vec_env.step(action)
