"""Label tables, the stars that they describe, and their division into training and test sets."""
