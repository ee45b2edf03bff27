"""Networks, training, calibration and evaluation. Needs the `train` extra."""
