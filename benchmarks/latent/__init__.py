"""`marginalize` beside glmmTMB, lme4, TMB, GPBoost and NumPyro's NUTS."""
