"""How well scores tell hosts from other stars, and their calibration."""
