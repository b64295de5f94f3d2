"""Average-reward learners. docs/average-reward.md says which parts follow the papers."""
