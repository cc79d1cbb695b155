"""Other priors, hypotheses, and averages over models."""
