"""Evidence from counts: a confidence set for the outcomes of each state-action pair."""
