"""Stable-Baselines3's algorithm for each control task, with the RL Zoo's settings."""

# For each task: the algorithm, its copies of the environment, its steps and its options.
SETTINGS = {
    "CartPole-v1": (
        "PPO",
        8,
        100_000,
        {
            "n_steps": 32,
            "batch_size": 256,
            "n_epochs": 20,
            "gamma": 0.98,
            "gae_lambda": 0.8,
            "learning_rate": lambda remaining: 1e-3 * remaining,
            "clip_range": lambda remaining: 0.2 * remaining,
        },
    ),
    "MountainCar-v0": (
        "DQN",
        1,
        120_000,
        {
            "learning_rate": 4e-3,
            "batch_size": 128,
            "buffer_size": 10_000,
            "learning_starts": 1000,
            "gamma": 0.98,
            "target_update_interval": 600,
            "train_freq": 16,
            "gradient_steps": 8,
            "exploration_fraction": 0.2,
            "exploration_final_eps": 0.07,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "Acrobot-v1": (
        "DQN",
        1,
        100_000,
        {
            "learning_rate": 6.3e-4,
            "batch_size": 128,
            "buffer_size": 50_000,
            "learning_starts": 0,
            "target_update_interval": 250,
            "gradient_steps": -1,
            "exploration_fraction": 0.12,
            "exploration_final_eps": 0.1,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "Pendulum-v1": ("SAC", 1, 20_000, {"learning_rate": 1e-3}),
    "MountainCarContinuous-v0": (
        "SAC",
        1,
        50_000,
        {
            "buffer_size": 50_000,
            "batch_size": 512,
            "ent_coef": 0.1,
            "train_freq": 32,
            "gradient_steps": 32,
            "gamma": 0.9999,
            "tau": 0.01,
            "learning_starts": 0,
            "use_sde": True,
            "policy_kwargs": {"log_std_init": -3.67, "net_arch": [64, 64]},
        },
    ),
    "LunarLander-v3": (
        "PPO",
        16,
        1_000_000,
        {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01},
    ),
}


def tuned(task, seed):
    """An untrained model, and the steps over which its schedules run."""
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    algorithm, copies, steps, options = SETTINGS[task]
    env = make_vec_env(task, copies, seed=seed)
    return getattr(stable_baselines3, algorithm)("MlpPolicy", env, seed=seed, **options), steps
