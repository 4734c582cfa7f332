"""The Keras networks, and the loop that fits them."""
