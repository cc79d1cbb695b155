"""Models from the galleries of PyMC, NumPyro and Bambi, against those libraries' samplers."""
