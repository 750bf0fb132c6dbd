"""Fine-tuning: the loop that both tasks share, and the data and losses of pose estimators."""
